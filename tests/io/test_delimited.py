"""Native splitting of long CSV texts agrees with the `csv` module, or leaves the text to it."""

import csv
import io
import random

import pytest

import mdpc
from mdpc.io.sheets import delimited
from mdpc.io.sheets.delimited import scan_columns

USUAL = ["1", "-2.5", "", " a", "b ", '"x=1,y=2"', ' "q"', 'a"b', "γγγγ", "12345678", "123456789"]
UNUSUAL = ['"a""b"', '"a\nb"', '"a"b', '"', "\0", "#", " ", "\r", ",", ";", "\u2028", '""']


def random_text(rng, separator, width, rows, oddness):
    def line():
        cells = [rng.choice(UNUSUAL if rng.random() < oddness else USUAL) for _ in range(width)]
        return separator.join(cells) + rng.choice(["\n", "\n", "\r\n", "\r", "\n\n"])

    return "".join(line() for _ in range(rows))


def test_cells_are_those_of_the_csv_module():
    scanned = 0
    for seed in range(1500):
        rng = random.Random(seed)
        separator, width = rng.choice(",;\t| "), rng.randint(1, 4)
        parts = [random_text(rng, separator, width, rng.randint(0, 4), 0.1) for _ in range(2)]
        parts[1] = parts[1][: rng.choice([None, -1])]
        if (columns := scan_columns(parts, separator, width, range(width))) is None:
            continue
        scanned += 1
        lines = io.StringIO("".join(parts), newline="")
        rows = list(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        assert list(map(list, zip(*columns, strict=True))) == rows, seed
        assert all(map(any, rows))
        assert all(column.texts == [*dict.fromkeys(column)] for column in columns)
    assert scanned > 300


@pytest.mark.parametrize(
    "row",
    ["", "state,action,value", ",,", "# note", "# a,b,c", "s=1,up", "s=1,up,lots", '"s=1",up," 2"'],
)
def test_a_long_table_is_read_like_a_short_one(row, tmp_path, monkeypatch):
    model = mdpc.parse("discount 0.5\nvar s in 0..2\naction up { s' = min(s + 1, 2), reward 1 }")
    path = tmp_path / "q.csv"
    path.write_text(f"γ = 0.5\nstate,action,value\ns=0,up,2\n{row}\ns=2,up,2.5\n", "utf-8")

    def outcome():
        try:
            return str(mdpc.verify(model, q=path))
        except mdpc.SpecError as error:
            return str(error)

    expected = outcome()
    monkeypatch.setattr(delimited, "_LEAST_SCANNED", 0)
    monkeypatch.setattr(delimited, "_SCANNED_AT_ONCE", 5)
    assert outcome() == expected
