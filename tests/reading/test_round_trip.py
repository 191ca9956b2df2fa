"""Every record that a writer saves is used, or counted as left out, or the reason for a refusal."""

import csv
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from conjugacy import NormalNormal
from fit_groups import groups_read

SEEDS = 25
MODEL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
NAMES = ["a", "New York", "007", "Zürich", "x,y", "p;q", '6" nail', "two\nlines", "#1", "y", None]
NOTES = ["", "fine", '"', "one, two", "first line\nsecond line", "tab\there", "12", "a|b"]


def random_frame(rng):
    size = rng.integers(2, 15)
    y = rng.normal(0, 10.0 ** rng.integers(4), size).round(rng.choice([0, 1, 2, 4]))
    y[1:][rng.random(size - 1) < 0.15] = np.nan
    columns = {
        "g": ["a", *rng.choice(np.array(NAMES), size - 1)],
        "y": y,
        rng.choice(["note", "weight\n(kg)", "size, cm"]): rng.choice(NOTES, size),
    }
    return pd.DataFrame(columns).iloc[:, rng.permutation(3)]


def with_layout(frame, rng):
    """The records to write, and how many of them are titles, remarks or gaps among the rows."""
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    extras = [[], ["# checked up to here"], [None] * 3][: rng.integers(4)]
    for extra in extras:
        rows.insert(rng.integers(1, len(rows)), extra)
    titles = [["Results, 2024"], ["# g, y"]][: rng.integers(3)]
    return [*titles, list(frame), *rows], len(titles) + len(extras)


def pandas_text(frame, path, rng):
    delimiter = rng.choice(list(",;\t|"))
    frame.to_csv(
        path,
        sep=delimiter,
        decimal="," if delimiter == ";" else ".",
        index=rng.random() < 0.5,
        na_rep="",
        encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    return 0


def pandas_typed(frame, path, rng):
    match rng.integers(3):
        case 0:
            frame.to_parquet(path)
        case 1:
            frame.to_json(path, orient=rng.choice(["columns", "records", "split", "table"]))
        case 2:
            offset = int(rng.integers(3))
            frame.to_excel(path, startrow=offset, startcol=offset, index=rng.random() < 0.5)
    return 0


def csv_module(frame, path, rng):
    records, skipped = with_layout(frame, rng)
    quoting = int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]))
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=rng.choice(list(",\t|")), quoting=quoting).writerows(records)
    return skipped


def openpyxl_book(frame, path, rng):
    records, skipped = with_layout(frame, rng)
    book = openpyxl.Workbook()
    for record in records:
        book.active.append(record)
    book.save(path)
    return skipped


@pytest.mark.parametrize("write", [pandas_text, pandas_typed, csv_module, openpyxl_book])
def test_every_record_is_accounted_for(write, tmp_path):
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        frame = random_frame(rng)
        path = tmp_path / f"{seed}.xlsx"
        skipped = write(frame, path, rng)
        groups = groups_read(path, MODEL, column="y", by="g")

        expected = frame.dropna(subset=["g", "y"]).groupby("g")["y"].agg(["size", "sum"])
        assert sorted(groups.names) == sorted(expected.index), path
        np.testing.assert_array_equal(groups.rows, expected.loc[groups.names, "size"])
        np.testing.assert_allclose(groups.total, expected.loc[groups.names, "sum"], atol=1e-9)
        counted = sum(map(int, re.findall(r"(?:Skipped|Left out) (\d+)", " ".join(groups.notes))))
        unused = len(frame) + skipped - groups.rows.sum()
        # Blank records after the last row hold nothing, and are not reported.
        blank = int((frame.isna() | frame.eq("")).all(axis=1).sum())
        assert unused - 3 * blank <= counted <= unused, path
