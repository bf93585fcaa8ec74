"""The document model, on a result that the package knows nothing of and on its own results."""

import csv
import io
import json
from pathlib import Path

import pytest

import mdpc
from mdpc.render.blocks import Html, Lines, Remark, Section, Table
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.render.encoding import Raw, as_json, json_items

INVEST = Path(__file__).parents[2] / "specs" / "invest.mdp"
HOSTILE = '=<b>|"x_1", 50%'


class CountsDocument(Document):
    def sections(self):
        table = Table([["name", "count"], [HOSTILE, "7"], ["short"]], right=[1], below=["the end"])
        yield Section([Lines(["a <", "b"]), Lines([]), Remark(""), Html("<hr>"), table], "Counts")

    def data(self):
        return {"total": 7, "names": iter([HOSTILE, "short"])}

    def rows(self):
        return [("name", "count", "is_long"), (HOSTILE, 7, True), ("short", None, False)]


class Counts(Result):
    def document(self, detail=USUAL):
        return CountsDocument()


def rendered(result, form, detail=USUAL):
    return "".join(result.document(detail).render(form))


def test_text_aligns_tables_and_leaves_out_empty_blocks():
    assert rendered(Counts(), "text").split("\n") == [
        *("Counts", "", "  a <", "  b", ""),
        *("  name             count", f"  {HOSTILE}      7", "  short", "  the end", ""),
    ]


def test_users_text_stays_text_in_every_format():
    assert '| =\\<b\\>\\|"x\\_1", 50% | 7 |\n| short |  |' in rendered(Counts(), "markdown")
    assert r'=$<$b$> |$"x$\_$1", 50$\%$ & 7 \\' in rendered(Counts(), "latex")
    html = Counts()._repr_html_()
    assert "<td>=&lt;b&gt;|&quot;x_1&quot;, 50%</td>" in html and "<pre>a &lt;\nb</pre><hr>" in html
    assert json.loads(rendered(Counts(), "json")) == {"total": 7, "names": [HOSTILE, "short"]}
    rows = list(csv.reader(io.StringIO(rendered(Counts(), "csv"))))
    assert rows[1:] == [[f"'{HOSTILE}", "7", "true"], ["short", "", "false"]]


def test_a_data_frame_has_the_rows_of_the_csv():
    pytest.importorskip("pandas")
    frame = Counts().to_dataframe()
    assert (list(frame.name), list(frame.is_long)) == ([HOSTILE, "short"], [True, False])


def test_a_result_without_a_picture_is_refused_by_name():
    with pytest.raises(mdpc.SpecError, match="a Counts cannot be shown"):
        mdpc.show(Counts())


@pytest.mark.parametrize("layout", ["members", "compact"])
def test_json_is_streamed(layout):
    items = iter([json_items(["1", "2"]), {"a": None}, 4])
    pieces = as_json({"none": iter([]), "raw": Raw("[0]"), "items": items, "last": 1}, layout)
    start = ""
    while '"a"' not in start:
        start += next(pieces)
    assert next(items) == 4, "it has not been read ahead"
    data = json.loads(start + "".join(pieces))
    assert data == {"none": [], "raw": [0], "items": [1, 2, {"a": None}], "last": 1}


@pytest.mark.parametrize(
    "make",
    [
        lambda: mdpc.solve(INVEST),
        lambda: mdpc.solve(INVEST, symbolic="gamma"),
        lambda: mdpc.simulate(INVEST, episodes=5),
        lambda: mdpc.learn(INVEST, steps=100, seeds=1),
        lambda: mdpc.sweep(INVEST, {"gamma": [0, 1]}, workers=1),
        lambda: mdpc.verify(INVEST, policy="uniform"),
    ],
)
def test_every_result_has_every_format(make):
    result = make()
    assert isinstance(json.loads(rendered(result, "json")), dict)
    rows = list(csv.reader(io.StringIO(rendered(result, "csv"))))
    assert len(rows) > 1 and len(set(map(len, rows))) == 1
    first_word = rendered(result, "text").split()[0]
    for form in "markdown", "latex":
        assert first_word in rendered(result, form)


def test_a_summary_leaves_out_the_states():
    solution = mdpc.solve(INVEST)
    assert "states" in json.loads(rendered(solution, "json"))
    assert "states" not in json.loads(rendered(solution, "json", Detail(summary=True)))
