"""Models written as their books state them, whose claims are the published answers."""

from pathlib import Path

import pytest

import mdpc

MODELS = sorted((Path(__file__).parent / "textbook").glob("*.mdp"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_published_answers(path):
    outcomes = mdpc.check(mdpc.load(path))
    assert {outcome.verdict for outcome in outcomes} == {"holds"}, "\n".join(map(str, outcomes))
