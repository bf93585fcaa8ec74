"""Claims as assertions."""

from os import PathLike
from typing import Any

from mdpc.claims.deciding import Outcome, check
from mdpc.model.model import Model
from mdpc.testing.failures import require_pass
from mdpc.verification.verdict import Verdict


def assert_claim(
    model: Model | str | PathLike[Any], claim: str, *, time_limit: float | None = None
) -> Verdict:
    """Fail unless the claim, written as after `expect`, is proved of a model or a spec file."""
    __tracebackhide__ = True
    (outcome,) = check(model, claim, time_limit=time_limit)
    return require_pass(verdict_of(outcome))


def verdict_of(outcome: Outcome) -> Verdict:
    claim, details = " ".join(outcome.span.text.split()), tuple(outcome.details)
    if outcome.verdict == "inconclusive":
        return Verdict("inconclusive", claim, details)
    return Verdict("pass" if outcome.holds else "fail", claim, details)
