"""Files that are easy to misread in silence, each with its right value or its refusal."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conjugacy import BetaBernoulli, NormalNormal, fit, summary_table
from conjugacy.cli.main import make_parser, run
from fit_groups import groups_read

FLAT = BetaBernoulli(alpha=1, beta=1)
NORMAL = NormalNormal(prior_mean=0, prior_sd=100, noise_sd=1)
COUNTS = {"model": FLAT, "successes": "k", "trials": "n"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


def read(source, model=NORMAL, **options):
    """Each group's n and total."""
    groups = groups_read(source, model, **options)
    return dict(zip(groups.names, zip(groups.n, groups.total.round(9), strict=True), strict=True))


def read_text(path, text, encoding="utf-8", **options):
    path.write_bytes(text.encode(encoding))
    return read(path, **options)


def workbook(path, rows, merge=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if merge:
        book.active.merge_cells(merge)
    book.save(path)
    return path


@pytest.mark.parametrize("orient", ["columns", "records", "split", "index", "table", "lines"])
def test_json_as_pandas_writes_it(orient, path):
    frame = pd.DataFrame({"y": [9.1, 11.4, 10.2, 12.0], "g": "a"})
    frame.to_json(path, orient=orient.replace("lines", "records"), lines=orient == "lines")
    assert read(path, column="y", by="g") == {"a": (4, 42.7)}


def test_json_columns_are_matched_by_their_keys(path):
    document = {"k": {"a": 1, "b": 5}, "n": {"b": 9, "a": 2}}
    assert read_text(path, json.dumps(document), **COUNTS) == {"1": (2, 1), "2": (9, 5)}


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(("text", "total"), [([], 3.5), (["3,5"], 7)])
def test_a_typed_number_is_never_parsed(decimal, text, total, path):
    cells = [1.125, 2.375, *text]
    expected = {"all": (len(cells), total)}
    book = workbook(path, [["y"], *([cell] for cell in cells)])
    assert read(book, column="y", decimal=decimal) == expected
    assert read(pd.DataFrame({"y": cells}), column="y", decimal=decimal) == expected
    assert read_text(path, json.dumps({"y": cells}), column="y", decimal=decimal) == expected


@pytest.mark.parametrize("options", [{}, {"model": FLAT}, {"model": FLAT, "success": "1"}])
def test_an_error_in_a_workbook_is_refused(options, path):
    with pytest.raises(ValueError, match="row 3, column 'y': '#DIV/0!'"):
        read(workbook(path, [["y"], [1], ["#DIV/0!"], [0]]), column="y", **options)


@pytest.mark.parametrize("name", [2024, datetime.date(2024, 3, 1), "North"])
def test_a_merged_group_fills_down(name, path):
    workbook(path, [["g", "y"], [name, 1], [None, 2], [None, 3]], merge="A2:A4")
    assert read(path, column="y", by="g") == {str(name): (3, 6)}


def test_a_merged_measurement_counts_once(path):
    workbook(path, [["g", "y"], ["a", 5], ["a", None], ["a", 1]], merge="B2:B3")
    assert read(path, column="y") == {"all": (2, 6)}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.to_timedelta([1, 2], unit="s"), "is not a number"),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), "is not a number"),
        ([[1, 2], [3]], "holds lists"),
        ([{"a": 1}, {"a": 2}], "holds lists"),
    ],
)
def test_what_is_typed_but_no_number_is_refused(values, message, path):
    frame = pd.DataFrame({"y": values})
    frame.to_parquet(path)
    for source in (frame, path):
        with pytest.raises(ValueError, match=message):
            read(source, column="y")


def test_nan_names_no_group(path):
    pq.write_table(pa.table({"g": [1.0, np.nan, 1.0], "y": [1, 2, 4]}), path)
    assert read(path, column="y", by="g") == {"1": (2, 5)}


@pytest.mark.parametrize("delimiter", ["\t", ",", ";", ", "])
@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("marks", [1, 2, 3])
def test_ditto_marks_lose_no_row(delimiter, place, marks, path):
    rows = [["g", "k", "n"], *([name, "1", "9"] for name in ("East", "South", "West", "North"))]
    for row, note in zip(rows, ["note", *'"' * marks, *"xxx"], strict=False):
        row.insert(place, note)
    with pytest.raises(ValueError, match="row 2: a quote runs on"):
        read_text(path, "\n".join(map(delimiter.join, rows)), by="g", **COUNTS)


def test_a_line_break_in_a_cell(path):
    expected = {"all": (2, 1)}
    assert read_text(path, 'y,"weight\n(kg)"\n1,1.5\n0,2.5', column="y") == expected
    assert read(path, column="weight (kg)") == {"all": (2, 4)}
    assert read_text(path, '"weight\n(kg)"\n1\n0', column="weight (kg)") == expected
    address = 'id,address,y\n1,"1 Main St, Apt 2\nSpringfield, IL",1\n2,,0'
    assert read_text(path, address, column="y") == expected
    assert read(workbook(path, [["y", "weight\n(kg)"], [1, 1.5], [0, 2.5]]), column="y") == expected


@pytest.mark.parametrize(
    ("label", "place"), [("Total", 3), ("SUM", 0), ("All sites", 2), ("overall:", 3)]
)
def test_a_row_of_totals_is_refused_wherever_it_stands(label, place, path):
    rows = [["a", 9], ["b", 11], ["c", 10]]
    rows.insert(place, [label, 30])
    frame = pd.DataFrame(rows, columns=["id", "y"])
    indexed = frame.set_index("id").rename_axis(None)
    path.write_text(frame.to_csv(index=False) + "# exported 2024")
    frame.to_json(path.with_suffix(".json"))
    indexed.to_parquet(path.with_suffix(".parquet"))
    workbook(path.with_suffix(".xlsx"), [["id", "y"], *rows])
    for source in (frame, indexed, *path.parent.iterdir()):
        with pytest.raises(ValueError, match="'30' is the total"):
            read(source, column="y")


@pytest.mark.parametrize("grand_total", ["", "Total,10,100"])
def test_subtotals_are_refused(grand_total, path):
    text = "g,k,n\na,1,10\nb,2,20\nNorth total,3,30\nc,3,30\nd,4,40\nSouth total,7,70\n"
    with pytest.raises(ValueError, match=r"row 4.*subtotal"):
        read_text(path, text + grand_total, **COUNTS)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("Total,34", "total"),
        ("Sum,33.7", "total"),
        ("Mean,11.24", "mean"),
        ("Average,11.2", "mean"),
    ],
)
def test_a_rounded_total_or_a_mean_is_refused(last, message, path):
    rows = "id,y\na,9.14\nb,11.24\nc,13.34\n"
    with pytest.raises(ValueError, match=f"row 5.*is the {message} of the rows"):
        read_text(path, rows + last, column="y")
    assert read_text(path, rows + "Average,12", column="y") == {"all": (4, 45.72)}


def test_average_may_be_a_rating(path):
    text = "rating,y\npoor,1\naverage,2\ngood,3\n"
    assert read_text(path, text, column="y") == {"all": (3, 6)}


def test_a_sum_alone_or_a_label_alone_is_data(path):
    assert read_text(path, "id,y\na,9\nb,11\nc,20", column="y") == {"all": (3, 40)}
    assert read_text(path, "id,y\na,9\nb,11\nTotal,12", column="y") == {"all": (3, 32)}
    arms = "arm,y\n" + "all,1\nall,0\nsome,1\nsome,0\n" * 3
    assert read_text(path, arms, model=FLAT, column="y") == {"all": (12, 6)}


@pytest.mark.parametrize(
    ("text", "n", "total"),
    [
        ("1\n0\n0\n1\n0\n0\n0\n0", 8, 2),
        ("0\n1\n1", 3, 2),
        ("# outcomes\nyes\nno\nNA\nno", 3, 1),
        ("y\n1\n0", 2, 1),
        ("Did it work\n1\n0", 2, 1),
        (",won\n0,1\n1,1\n2,0", 3, 2),
        ('{"N": 3, "y": [1, 0, 1]}', 3, 2),
        ("[1, 0, 1]", 3, 2),
    ],
)
def test_one_column_needs_no_name(text, n, total, path):
    assert read_text(path, text, model=FLAT) == {"all": (n, total)}


def test_one_column_of_another_kind(path):
    assert read_text(path, "y\n1,5\n2,5") == {"all": (2, 4)}
    assert read(workbook(path, [[1.5], [2.5]])) == {"all": (2, 4)}
    assert read(pd.DataFrame([1.5, 2.5])) == {"all": (2, 4)}
    assert read_text(path, "2024\n1.5\n2.5", column="2024") == {"all": (2, 4)}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1\n0\n0\n1", {"column": "1"}, "no header row, so its columns are 'column 1'"),
        ("1\n0\n0\n1", {"column": "0"}, "no header row"),
        ("a,1\nb,0", {"column": "y"}, "no header row"),
        ("g,y\na,1", {}, "with column=.*has 'g', 'y'"),
        ("0\n1.5\n2.0", {}, "may be a header or a value"),
        ("y\nn\nn", {"model": FLAT}, "may be a header or a value"),
        ("won\nlost\nwon", {"model": FLAT, "success": "won"}, "may be a header or a value"),
        ("g  k  n\na  1  2\nb     4\nc  1  5", COUNTS, "row 3: too few fields"),
        ("g k n\na 1 2\nNew York 1 4\nc 1 5", COUNTS, "row 3: 4 fields"),
        ("est <- c(5, 3)", {"column": "est"}, "R's dump format"),
        ('# schools\n"est" <-\nc(5, 3)', {"column": "est"}, "R's dump format"),
    ],
)
def test_refusals_name_the_cause(text, options, message, path):
    with pytest.raises(ValueError, match=message):
        read_text(path, text, **options)


@pytest.mark.parametrize(
    "text",
    [
        '  g          k    n  \n"New York"   3   10\n  Oslo      12  200 \n',
        '"g" "k" "n"\n"1" "New York" 3 10\n"2" "Oslo" 12 200\n',
        'Counts, by town\n\ng\t\tk n\r\n"New York"\t3 10\r\nOslo\t\t12 200',
    ],
)
def test_columns_lined_up_with_spaces(text, path):
    assert read_text(path, text, by="g", **COUNTS) == {"New York": (10, 3), "Oslo": (200, 12)}


def test_a_hash_may_start_a_name_or_a_comment(path):
    text = "g,y\n#1,1\n#red,2\n# exported, 2024\n"
    assert read_text(path, text, column="y", by="g") == {"#1": (1, 1), "#red": (1, 2)}


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("東京 大阪 京都", "shift_jis"),
        ("Москва Казань Омск", "cp1251"),
        ("Málaga Córdoba", "cp1252"),
        ("Besançon Orléans", "cp1252"),
        ("Éire", "cp1252"),
        ("£5 €6", "cp1252"),
    ],
)
@pytest.mark.parametrize("repeats", [1, 30])
def test_code_pages(names, encoding, repeats, path):
    text = "site,y\n" + "".join(f"{name},1\n" for name in names.split()) * repeats
    assert list(read_text(path, text, encoding, column="y", by="site")) == names.split()


def test_a_column_of_row_numbers_may_be_headed_by_a_hash(path):
    assert read_text(path, "#,y\n1,n\n2,y\n3,y", model=FLAT, column="y") == {"all": (3, 2)}


def test_names_that_look_the_same_are_one_group_and_near_misses_are_pointed_out():
    frame = pd.DataFrame({"g": ["Z\u00fcrich", "Zu\u0308rich", "Bern", "BERN"], "y": 1})
    result = fit(frame, FLAT, column="y", by="g", exact_only=True)
    assert result["summary"]["n"].values.tolist() == [2, 1, 1]
    assert "separate groups: 'Bern', 'BERN'" in result.notes


def test_groups_are_crossed(path):
    path.write_text("segment,variant,y\nA,old,1\nA,new,0\nB,old,0\nA,old,1\nB,,1\n")
    result = fit(path, FLAT, column="y", by=["segment", "variant"], exact_only=True)
    table = summary_table(result)
    assert table["group"].tolist() == ["A / old", "A / new", "B / old"]
    assert (table["n"].tolist(), result.missing) == ([2, 1, 1], 1)
    alike = pd.DataFrame({"a": ["x / y", "x"], "b": ["z", "y / z"], "y": 1})
    assert len(read(alike, column="y", by=("a", "b"))) == 2


@pytest.mark.parametrize(
    ("command", "name", "values"),
    [
        ("fit f --model beta-bernoulli --by a --by b", "by", ["a", "b"]),
        ("sweep --n 5,10 --n 20", "n", [5, 10, 20]),
        ("sweep --strength 1 --strength 2", "strength", [1, 2]),
        ("validate batched --targets a,b --suite hard", "targets", ["a", "b", "hard"]),
    ],
)
def test_a_repeated_list_accumulates(command, name, values):
    assert getattr(make_parser().parse_args(command.split()), name) == values


@pytest.mark.parametrize(
    "command",
    [
        "fit f --model beta-bernoulli --column a --column b",
        "fit f --model beta-bernoulli --model normal-normal",
        "sweep --prior-range 0.1,0.2 --prior-range 0.3,0.4",
        "sweep --workers 1 --workers 2",
        "check f --model beta-bernoulli --n 5 --n 6",
        "validate batched --seed 1 --seed=2",
    ],
)
def test_any_other_repeated_flag_is_refused(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(command.split())
    assert "more than once" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("delimiter", "quote"), [(" ", '"'), ("\t", '"'), (",", '"'), (";", '"'), (" ", ""), ("\t", "")]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_rs_write_table_with_named_rows(path, delimiter, quote, line_end):
    text = "'k' 'n'\n'red' 12 40\n'blue' 19 42\n".replace(" ", delimiter).replace("'", quote)
    found = read_text(path, text.replace("\n", line_end), by="column 1", **COUNTS)
    assert found == {"red": (40, 12), "blue": (42, 19)}


def test_rs_row_names_may_be_any_numbers_or_hold_spaces(path):
    subset = '"arm" "k" "n"\n"3" "old" 12 40\n"7" "new" 19 42\n'
    assert read_text(path, subset, by="arm", **COUNTS) == {"old": (40, 12), "new": (42, 19)}
    cities = '"k" "n"\n"New York" 12 40\n"Oslo" 19 42\n'
    assert list(read_text(path, cities, by="column 1", **COUNTS)) == ["New York", "Oslo"]
    with pytest.raises(ValueError, match="its columns are 'column 1', 'k', 'n'"):
        read(path, by="city", **COUNTS)


@pytest.mark.parametrize(
    "text",
    ["city k n\nNew York 12 40\nSan Jose 19 42\n", "city,k,n\nOslo,12,1,040\nRome,19,1,042\n"],
)
def test_a_delimiter_within_each_rows_value_is_not_taken_for_row_names(path, text):
    with pytest.raises(ValueError, match=r"has no column|4 fields"):
        read_text(path, text, by="city", **COUNTS)


@pytest.mark.parametrize(
    "unused",
    [
        pa.array([2**31 - 1, -(2**31)], pa.date32()),
        pa.array([1, 2], pa.time64("ns")),
        pa.array([2**62, 0], pa.timestamp("ms")),
        pa.array([2**62, 0], pa.timestamp("us", tz="Europe/Oslo")),
        pa.array([2**63 - 1, None], pa.duration("s")),
        pa.array([[2**31 - 1], []], pa.list_(pa.date32())),
        pa.array([{"at": 1}, None], pa.struct({"at": pa.time64("ns")})),
        pa.array([b"\xff", b""]),
    ],
    ids=lambda unused: str(unused.type),
)
def test_an_unused_column_of_parquet_does_not_matter(path, unused):
    table = pa.table({"y": [1.5, 2.5], "other": unused})
    pq.write_table(table, path)
    for source in (path, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert list(read(source, column="y").values()) == [(2, 4)]


@pytest.mark.parametrize("days", [1.5e9, 1e300, -1e12])
def test_an_unused_huge_duration_in_a_workbook_does_not_matter(path, days):
    book = openpyxl.Workbook()
    for row in [["y", "took"], [1.5, days], [2e9, 0.5]]:
        book.active.append(row)
    for cell in ("B2", "B3"):
        book.active[cell].number_format = "[h]:mm:ss"
    book.save(path)
    assert list(read(path, column="y").values()) == [(2, 2e9 + 1.5)]
    with pytest.raises(ValueError, match=r"row 3.*is not a number"):
        read(path, column="took")
