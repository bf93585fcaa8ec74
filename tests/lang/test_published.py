"""The Quantitative Verification Benchmark Set, against its published results."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

import mdpc

QVBS = Path(__file__).resolve().parents[3] / "shared" / "qvbs"
QUICK, SMALL = 700, 10_000

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


def cases():
    if not QVBS.is_dir():
        return
    for case in map(json.loads, (QVBS / "results.jsonl").read_text().splitlines()):
        name = "-".join(
            map(str, [Path(case["model"]).stem, case["property"], *case["constants"].values()])
        )
        is_quick = case["states"] <= QUICK and case["constants"].get("B", 0) <= QUICK
        if case["states"] <= SMALL:
            yield pytest.param(case, id=name, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize("case", list(cases()))
def test_published_value(case):
    model = mdpc.load(
        QVBS / case["model"],
        case["constants"],
        property=case["property"],
        properties=QVBS / case["properties"],
    )
    published = case["value"]
    close = published if isinstance(published, bool) else pytest.approx(published, rel=1e-6, abs=0)
    for mode in (None, "numeric"):
        value = mdpc.solve(model, mode=mode).start_value
        assert (value if isinstance(value, bool) else float(value)) == close
    if "exact" in case:
        assert mdpc.solve(model, mode="exact").start_value == Fraction(case["exact"])
