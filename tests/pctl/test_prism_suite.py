"""PRISM's own regression tests, run in place."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tests.pctl.prism_suite import cases, outcome

SUITE = Path(__file__).parents[3] / "shared" / "prism-tests"
# PRISM records an error for these. mdpc takes negative rewards, and step bounds under A and E.
BEYOND_PRISM = re.compile(r"negative-rewards|[AE]\[ F\[1,2\]")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SUITE.exists(), reason="no prism-tests")]


@pytest.mark.parametrize(
    ("mode", "whole"), [("exact", False), ("numeric", False), ("numeric", True)]
)
def test_none_is_wrong_and_only_ltl_is_refused(mode, whole):
    counts = Counter()
    for case in cases(SUITE):
        # `check` answers a `multi` just as `solve` does, and some take seconds.
        if BEYOND_PRISM.search(str(case)) or (whole and case.text.startswith("multi")):
            continue
        verdict, said = outcome(case, mode, whole)
        assert verdict != "wrong", f"{case}: {said}, and not {case.expected}"
        assert verdict == "right" or "(LTL) are not supported" in said, f"{case}: {said}"
        assert "unexpected" not in said, f"{case}: {said}"
        counts[verdict] += 1
    assert counts["right"] >= (550 if whole else 620)
