"""Decides claims about a spec with real variables, in ball arithmetic on its proved solution."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NoReturn

from mdpc.base.diagnostics import Diagnostic, Fault, LimitError, OverLimit, SpecError, Undecided
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.parametric import current_value
from mdpc.claims.outcome import Outcome, spell
from mdpc.control.solution import ControlSolution
from mdpc.io.loading import build
from mdpc.lang.ir.closures import closure
from mdpc.lang.mdp.checked import QualifiedTerm
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import ClaimNode
from mdpc.model.model import Model

_UNDECIDED = "bounds cannot decide this; a margin such as `+- 1e-9` may help"


class ContinuousChecker:
    """Keeps the solutions that one spec's claims share."""

    def __init__(self, model: Model) -> None:
        assert isinstance(model.origin, Spec)
        self.model, self.spec = model, model.origin
        self.solutions: dict[str | None, ControlSolution] = {}

    def variant(self, node: ClaimNode) -> "ContinuousChecker":
        if not (node.settings or node.is_fully_observed):
            return self
        values = {**self.spec.settings.values, **node.settings}
        model = build(self.spec.variant(self.spec.settings._replace(values=values)))
        is_seen = node.is_fully_observed or self.model.is_fully_observed
        return ContinuousChecker(model.fully_observed(is_seen))

    def decide(self, node: ClaimNode) -> Outcome:
        checker = self.variant(node)
        claim = checker.spec.lower_claim(node)
        if claim.parameters or claim.where is not None:
            reason = "with real variables, a claim `for all` cannot be decided; name the cases"
            return Outcome(claim.span, "inconclusive", reason=reason)
        registers = {claim.oracle.number: _Oracle(checker, claim.policy, claim.step)}
        try:
            if closure(claim.test)(registers):
                return Outcome(claim.span, "holds")
            outcome = Outcome(claim.span, "fails")
        except Undecided:
            outcome = Outcome(claim.span, "inconclusive", reason=_UNDECIDED)
        except Fault as fault:
            fault.span = fault.span or claim.span
            kind = LimitError if isinstance(fault, OverLimit) else SpecError
            raise kind(fault.diagnostic()) from None
        except SpecError as error:
            first, *_ = error.diagnostics
            raise SpecError(
                Diagnostic(first.message, first.span or claim.span, first.notes)
            ) from None
        sides = []
        for text, side in claim.sides:
            with suppress(Fault):
                value = spell(closure(side.expr)(registers), side.type, str)
                sides.append((" ".join(text.split()), value))
        return outcome._replace(sides=tuple(sides))


class _Oracle:
    """Answers `V(…)` and `Q(…)`. It solves only when it is asked."""

    def __init__(self, checker: ContinuousChecker, policy: str | None, step: int) -> None:
        self._checker, self._policy, self._step = checker, policy, step

    @cached_property
    def _solution(self) -> ControlSolution:
        solutions = self._checker.solutions
        if self._policy not in solutions:
            solutions[self._policy] = ControlSolution(self._checker.model, self._policy)
        return solutions[self._policy].at_step(self._step)

    def _reals(self, state: Sequence[Number]) -> list[Number]:
        return [current_value(state[slot]) for slot in self._solution.regulator.slots]

    def value(self, state: Sequence[Number] | None) -> Number:
        solution = self._solution
        return solution.start_number if state is None else solution.number(self._reals(state))

    def action_value(self, state: Sequence[Number] | None, action: Sequence[Number]) -> Number:
        solution = self._solution
        pairs = list(zip(solution.system.choices[0].arguments, action[1:], strict=True))
        if any(known is not None and known != given for known, given in pairs):
            raise Fault(f"the only action is {solution.system.choices[0].name}")
        reals = [current_value(given) for known, given in pairs if known is None]
        if state is not None:
            return solution.number(self._reals(state), reals)
        *mean, _ = (moments := solution.regulator.start)[-1]
        if any(moments[at, at] != x * x for at, x in enumerate(mean)):
            raise Fault("episodes begin in several states, so `start` has only a V", "name a state")
        return solution.number(mean, reals)

    def term(self, term: QualifiedTerm, step: int, values: Sequence[object], _: object) -> object:
        checker = self._checker.variant(term.node)
        value, policy, numbers = checker.spec.lower_term(term)
        oracle = _Oracle(checker, policy or self._policy, step)
        return closure(value)(dict(zip(numbers, (oracle, step, *values), strict=True)))

    def __getattr__(self, question: str) -> NoReturn:
        raise Fault("with real variables, a claim can ask only for `V` and `Q`")
