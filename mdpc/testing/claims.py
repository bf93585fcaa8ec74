"""Claims as assertions."""

from mdpc.base.files import PathLike
from mdpc.claims.checker import check
from mdpc.claims.outcome import Outcome
from mdpc.model.model import Model
from mdpc.testing.failures import require_pass
from mdpc.verification.verdict import Verdict


def assert_claim(
    model: Model | PathLike, claim: str, *, time_limit: float | None = None
) -> Verdict:
    """Raise `VerdictError` unless a claim is proved. An inconclusive claim fails too.

    Args:
        model: A model, or the path of a spec.
        claim: The text that would follow `expect` in the spec.
        time_limit: Seconds of processor time for a claim about all values of a parameter.

    Returns:
        The passing verdict.

    Example:
        >>> assert_claim("specs/invest.mdp", "V(A) == 4.5").passed
        True
    """
    __tracebackhide__ = True
    (outcome,) = check(model, claim, time_limit=time_limit)
    return require_pass(verdict_of(outcome))


def verdict_of(outcome: Outcome) -> Verdict:
    claim, details = " ".join(outcome.span.text.split()), tuple(outcome.details)
    if outcome.verdict == "inconclusive":
        return Verdict("inconclusive", claim, details)
    return Verdict("pass" if outcome.holds else "fail", claim, details)
