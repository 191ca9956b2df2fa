"""A file as people save it gives the clean file's result, or a message that names the cause."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conjugacy import BetaBernoulli, NormalNormal, fit, summary_table
from conjugacy.cli.main import run

FLAT, NORMAL = BetaBernoulli(alpha=1, beta=1), NormalNormal(prior_mean=0, prior_sd=100, noise_sd=1)
CLEAN = "site,y,won\n007,1.5,1\nNA,-2.25,0\nZürich,1200.5,1\n007,2.5,0\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def analyse(folder, content, model=FLAT, name="data.csv", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return fit(path, model, exact_only=True, **options)


def assert_clean(path):
    for model, column, mle in ((NORMAL, "y", [2, -2.25, 1200.5]), (FLAT, "won", [0.5, 0, 1])):
        result = fit(path, model, column=column, by="site", exact_only=True)
        table = summary_table(result)
        assert (table["group"].tolist(), table["mle"].tolist()) == (["007", "NA", "Zürich"], mle)
        assert (table["n"].tolist(), result.missing) == ([2, 1, 1], 0)


VARIANTS = {
    "clean": CLEAN.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "decimal commas": EUROPEAN.encode(),
    "thousands": EUROPEAN.replace("1200", "1.200").encode(),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"').encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "comments": f"# site, y, won\n# more; text\n{CLEAN}".encode(),
    "title": f"Trial results, 2026;;\n;;\n{EUROPEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n").encode(),
    "headers": CLEAN.replace("site,y,won", " Site , Y,WON ").encode(),
    "spaces": CLEAN.replace(",", ", ").encode(),
    "spaces and quotes": CLEAN.replace("site,y,won", '"site", "y", "won"').encode(),
    "words": CLEAN.replace(",1\n", ",Yes\n", 1)
    .replace(",1\n", ",TRUE\n")
    .replace(",0\n", ",no\n")
    .encode(),
    "trailing commas": CLEAN.replace("1\n", "1,,\n").encode(),
    "no last newline": CLEAN.strip().encode(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_text_files(name, tmp_path):
    (tmp_path / "data.xlsx").write_bytes(VARIANTS[name])
    assert_clean(tmp_path / "data.xlsx")


def test_other_formats_whatever_the_extension(tmp_path):
    frame = pd.DataFrame(
        {
            "site": ["007", "NA", "Zürich", "007"],
            "y": [1.5, -2.25, 1200.5, 2.5],
            "won": [True, False, True, False],
        }
    )
    path = tmp_path / "data.txt"
    assert_clean(frame)
    assert_clean(frame.astype({"site": "category"}).set_index("site"))
    frame.to_parquet(path)
    assert_clean(path)
    path.write_text(json.dumps({"N": 4, **frame.to_dict("list")}))
    assert_clean(path)
    with path.open("wb") as file, pd.ExcelWriter(file) as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    assert_clean(path)


def test_a_merged_name_belongs_to_each_of_its_rows(tmp_path):
    index = pd.MultiIndex.from_arrays([list("aab"), [1, 2, 3]], names=["g", "id"])
    pd.DataFrame({"won": [1, 0, 1]}, index).to_excel(tmp_path / "book.xlsx", merge_cells=True)
    result = fit(tmp_path / "book.xlsx", FLAT, column="won", by="g", exact_only=True)
    assert result["summary"]["n"].values.tolist() == [2, 1]


def test_two_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, value in (("old", 0), ("new", 1)):
            pd.DataFrame({"won": [value]}).to_excel(book, sheet_name=name)
    with pytest.raises(ValueError, match="with sheet="):
        fit(tmp_path / "book.xlsx", FLAT, column="won")
    assert (
        fit(tmp_path / "book.xlsx", FLAT, column="won", sheet="new", exact_only=True)["summary"][
            "mle"
        ]
        == 1
    )


def test_one_column_with_decimal_commas(tmp_path):
    assert analyse(tmp_path, "y\n1,5\n2\n-0,5\n", NORMAL, column="y")["summary"]["mle"] == 1


@pytest.mark.parametrize(("decimal", "mle"), [(",", 2), (".", 2000)])
def test_an_ambiguous_number_needs_a_flag(decimal, mle, tmp_path):
    content = "y\n1,500\n2,500\n"
    with pytest.raises(ValueError, match=r"row 2, column 'y': '1,500' is ambiguous.*decimal=','"):
        analyse(tmp_path, content, NORMAL, column="y")
    assert analyse(tmp_path, content, NORMAL, column="y", decimal=decimal)["summary"]["mle"] == mle


@pytest.mark.parametrize("content", ['k,n\n3,"1,200"\n', "k;n\n3;1.200\n", "k;n\n3;1 200\n"])
def test_a_count_can_only_have_a_thousands_separator(content, tmp_path):
    assert analyse(tmp_path, content, successes="k", trials="n")["summary"]["n"] == 1200


def test_missing_values_are_counted(tmp_path):
    result = analyse(
        tmp_path, "id,g,won\n1,a,1\n2,a,\n\n3,a,NA\n4,,1\n5,a\n6,a,0\n", column="won", by="g"
    )
    assert (result.missing, result["summary"]["n"].item()) == (4, 2)
    assert "Left out 4 of 6 rows" in result.notes


def test_other_labels(tmp_path):
    content = "outcome\nWon\nlost\nwon\n"
    with pytest.raises(ValueError, match="pass success="):
        analyse(tmp_path, content, column="outcome")
    assert analyse(tmp_path, content, column="outcome", success="won")["summary"]["mle"] == 2 / 3
    with pytest.raises(ValueError, match="'win' is not in column"):
        analyse(tmp_path, content, column="outcome", success="win")


COUNTS = {"successes": "k", "trials": "n"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("# note\nwon\n1\n\n0.9\n", {"column": "won"}, "row 5, column 'won': '0.9'"),
        ("id,won\n1,1\n2\n3,2\n", {"column": "won"}, "row 4, column 'won': '2'"),
        (
            "y\n1\nabout 3\n",
            {"column": "y", "model": NORMAL},
            "row 3, column 'y': 'about 3' is not a number",
        ),
        ("y\n1\ninf\n", {"column": "y", "model": NORMAL}, "row 3, column 'y': 'inf'"),
        (
            "id,y\n1,2,5\n",
            {"column": "y", "model": NORMAL},
            "row 2: 3 fields, but the header has 2",
        ),
        (
            "y,se\n1,0\n",
            {"column": "y", "se": "se", "model": NORMAL},
            "row 2, column 'se': '0' is not positive",
        ),
        ("k,n\n1,2\n5,4\n", COUNTS, "row 3, column 'k': '5' is more successes than trials"),
        ("k,n\n1.5,2\n", COUNTS, "row 2, column 'k': '1.5' is not a whole number"),
        ("g,k,n\na,1,2\nb,2,4\nTotal,3,6\n", COUNTS, "row 4.*total of the rows above"),
        (
            "Title\nsite,y\n1,2\n3,4\n",
            {"column": "won"},
            "no column 'won'; its columns are 'site', 'y'",
        ),
        ("won,won\n1,0\n", {"column": "won"}, "2 columns named 'won'"),
        ('won,note\n1,"open\n0,x\n1,y\n', {"column": "won"}, "quote"),
        ("won\n", {"column": "won"}, "no row with a value"),
        ("", {"column": "won"}, "is empty"),
        ('{"k": [1, 2], "n": [3]}', COUNTS, "differ in length"),
        ('{"k": [1, 2', COUNTS, "not valid JSON"),
        (b"PAR1 broken", COUNTS, "damaged Parquet"),
        (b"PK\x03\x04 broken", COUNTS, "not a workbook"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        analyse(tmp_path, content, **options)


names = st.text(st.characters(codec="utf-8", exclude_categories=["C", "Z"]), min_size=1, max_size=8)


@given(
    groups=st.lists(names, min_size=1, max_size=4, unique=True), delimiter=st.sampled_from(",;\t")
)
def test_names_stay_as_typed(groups, delimiter, tmp_path_factory):
    content = pd.DataFrame({"g": groups, "won": 1}).to_csv(index=False, sep=delimiter)
    result = analyse(tmp_path_factory.mktemp("names"), content, column="won", by="g")
    assert result["summary"]["group"].values.tolist() == groups


def test_names_stay_text_in_every_output(tmp_path):
    groups = [
        "=1+1",
        "@x",
        "-5",
        "+x",
        "a-b",
        "$\\oops{$",
        "<script>alert(1)</script>",
        "[/red]",
        "東京",
    ]
    pd.DataFrame({"g": groups, "won": 1}).to_csv(tmp_path / "data.csv", index=False)
    flags = "--model beta-bernoulli --column won --by g --alpha 1 --beta 1 --out".split()
    assert run(["fit", str(tmp_path / "data.csv"), *flags, str(tmp_path / "out")]) == 0
    written = pd.read_csv(tmp_path / "out" / "summary.csv", dtype=str)["group"].tolist()
    assert written == ["'=1+1", "'@x", "-5", "'+x", *groups[4:]]
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_the_input_is_never_overwritten(tmp_path):
    with pytest.raises(ValueError, match="is the input"):
        analyse(tmp_path, CLEAN, name="summary.csv", column="won", out=tmp_path, overwrite=True)
    assert (tmp_path / "summary.csv").read_text(encoding="utf-8") == CLEAN
