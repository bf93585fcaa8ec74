"""Assert that an agent's values or policy are right. The options are those of `mdpc.verify`."""

from typing import Any

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike
from mdpc.model.model import Model
from mdpc.testing.failures import require_pass
from mdpc.verification.verdict import Verdict
from mdpc.verification.verify import verify

__tracebackhide__ = True


def assert_q(model: Model | PathLike, q: Any, **options: Any) -> Verdict:
    """Every entry is Q* or, with `of`, the Q of that policy."""
    return require_pass(verify(model, q=q, **options))


def assert_v(model: Model | PathLike, v: Any, **options: Any) -> Verdict:
    """Every entry is V* or, with `of`, the V of that policy."""
    return require_pass(verify(model, v=v, **options))


def assert_optimal(
    model: Model | PathLike, policy: Any, *, max_regret: float | None = None, **options: Any
) -> Verdict:
    """The policy's exact value is the best there is, or within `max_regret` of it."""
    if max_regret is not None and options.setdefault("tolerance", max_regret) != max_regret:
        raise SpecError("`max_regret` is a policy's `tolerance`; give only one of them")
    return require_pass(verify(model, policy=policy, **options))
