"""Decides claims: by bounds, then by tighter bounds, then exactly.

A claim is evaluated in interval arithmetic on a solution's proved bounds. A comparison that they
leave open is tried by `identities`, and failing that raises `Undecided`, so `holds` and `fails` are
both proofs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict, Unpack, overload

from mdpc.base.diagnostics import Diagnostic, Fault, LimitError, OverLimit, SpecError, Undecided
from mdpc.base.files import PathLike
from mdpc.claims.oracle import Oracle
from mdpc.claims.outcome import NO_QUERY, NO_STATE, Outcome, Verdict, spell
from mdpc.io.loading import as_model, build
from mdpc.lang.ir.closures import Registers, closure
from mdpc.lang.ir.expressions import Const
from mdpc.lang.mdp import parser
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.checked import Claim
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import ClaimNode, Expression
from mdpc.model.model import Model
from mdpc.solvers.request import DEFAULT_TOLERANCE
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model

if TYPE_CHECKING:
    from mdpc.pctl.answers import Answers


# The mode and the tolerance of each solve, in the order in which they are tried.
_ATTEMPTS = (None, DEFAULT_TOLERANCE), (None, 1e-9), (None, 1e-12), ("exact", DEFAULT_TOLERANCE)
_BATCH = 10_000


class _PropertyOptions(TypedDict, total=False):
    settings: Mapping[str, object]
    mode: str | None
    tolerance: float
    relative: bool


@overload
def check(
    model: Model | PathLike,
    claim: str | None = None,
    *,
    time_limit: float | None = None,
    fully_observed: bool = False,
) -> list[Outcome]: ...
@overload
def check(
    model: Model | PathLike,
    *,
    properties: PathLike | None = None,
    property: str | int | None = None,
    **options: Unpack[_PropertyOptions],
) -> "Answers": ...
def check(
    model: Model | PathLike,
    claim: str | None = None,
    *,
    time_limit: float | None = None,
    fully_observed: bool = False,
    properties: PathLike | None = None,
    property: str | int | None = None,
    **options: Unpack[_PropertyOptions],
) -> "list[Outcome] | Answers":
    """Prove or refute the claims of a spec, or answer the properties of a PRISM model.

    Args:
        model: A model from a `.mdp` spec, or the path of one. With properties, a PRISM file's path.
        claim: A claim to decide in place of the spec's own `expect` lines.
        time_limit: The seconds that each claim `for all` values of parameters, or the bounds of a
            POMDP, may take.
        fully_observed: Let the policy see the state, whatever `observe` shows.
        properties: The path of a PRISM properties file, all of whose properties are answered.
        property: The text of properties to answer instead, or the name or number of one.
        **options: With properties: `settings` as for `load`, and `mode`, `tolerance` and `relative`
            as for `solve`.

    Returns:
        An outcome for each claim, whose `verdict` is "holds", "fails" or "inconclusive". Or an
        answer for each property, with its `name`, `status` and `start_value`.

    Example:
        >>> [outcome] = mdpc.check("specs/invest.mdp", "V(state) < 5 for all states")
        >>> outcome.verdict, outcome.where
        ('fails', 'B')
    """
    if properties is not None or property is not None:
        from mdpc.io.prism import check_properties

        if isinstance(model, Model) or (claim, time_limit) != (None, None) or fully_observed:
            raise SpecError("properties go with the path of a PRISM model, and not with claims")
        return check_properties(model, properties, property, **options)
    for name in options:
        raise SpecError(f"`{name}` goes with `properties` or `property`, and not with claims")
    model = as_model(model).fully_observed(fully_observed)
    if claim is None and not isinstance(model.origin, Spec):
        if model.origin is not None and model.question is not None:
            raise SpecError("to check a PRISM model, give the path of its file and the property")
        return []
    nodes, decide = claims_of(model, time_limit)
    return list(map(decide, nodes if claim is None else [parse_claim(claim)]))


def claims_of(
    model: Model, time_limit: float | None = None
) -> tuple[Sequence[ClaimNode], Callable[[ClaimNode], Outcome]]:
    """A spec's own claims, and the function that decides any claim about it, sharing its solves."""
    if model.is_continuous:
        from mdpc.claims.continuous import ContinuousChecker

        real = ContinuousChecker(model)
        return real.spec.claims, real.decide
    checker = Checker(model, time_limit)
    return checker.spec.claims, lambda node: checker.decide(node, time_limit)


def parse_claim(text: str) -> ClaimNode:
    words = text.split(maxsplit=1)
    text = words[1] if words[:1] == ["expect"] and len(words) > 1 else text
    return parser.parse_claim(read_source("<claim>", text.strip()))


class Checker:
    """Decides one spec's claims, and caches the `with` variants and solutions that they share."""

    def __init__(self, model: Model, pomdp_seconds: float | None = None) -> None:
        if not isinstance(model.origin, Spec):
            raise SpecError("claims need a .mdp spec; `mdpc convert` writes this model as one")
        self.model, self.spec, self._pomdp_seconds = model, model.origin, pomdp_seconds
        self._variants: dict[tuple[tuple[str, str], ...], Checker] = {}
        self._solutions: dict[tuple[str | None, int, int], Solution | LimitError] = {}

    def decide(self, node: ClaimNode, time_limit: float | None = None) -> Outcome:
        checker = self.variant(node.settings, node.is_fully_observed)
        claim = checker.spec.lower_claim(node)
        if claim.parameters:
            if claim.step and checker.model.states.horizon:
                message = "this model depends on the step, so `for all` parameters needs step 0"
                raise SpecError(Diagnostic(message, claim.span))
            from mdpc.claims.parametric import decide_for_all

            return decide_for_all(checker, node, claim, time_limit)
        return checker.decide_here(claim)

    def decide_here(self, claim: Claim) -> Outcome:
        """Decide at the parameters' current values, solving more precisely until that is
        possible."""
        outcome = None
        for attempt in range(len(_ATTEMPTS)):
            try:
                if isinstance(solution := self.solution(claim, attempt), LimitError):
                    raise solution
                oracle = Oracle(self, claim, solution, attempt)
                outcome = self.judge(claim, solution, oracle)
            except LimitError as error:
                if error.diagnostics[0].span is not None:  # the claim itself is past a limit
                    raise
                if outcome is None:
                    reason = error.diagnostics[0].message
                    outcome = Outcome(claim.span, "inconclusive", reason=reason)
                continue
            is_final = solution.mode == "exact" and not oracle.may_improve
            if outcome.verdict != "inconclusive" or outcome.is_vacuous or is_final:
                break
        assert outcome is not None
        return outcome

    @cached_property
    def _fully_observed(self) -> "Checker":
        return Checker(self.model.fully_observed())

    def variant(self, values: dict[str, Expression], is_fully_observed: bool = False) -> "Checker":
        if is_fully_observed:
            return self._fully_observed.variant(values)
        key = tuple(sorted((name, node.text) for name, node in values.items()))
        if key and key not in self._variants:
            settings = self.spec.settings._replace(values={**self.spec.settings.values, **values})
            model = build(self.spec.variant(settings)).fully_observed(self.model.is_fully_observed)
            self._variants[key] = Checker(model, self._pomdp_seconds)
        return self._variants.get(key, self)

    def solution(self, claim: Claim, attempt: int) -> Solution | LimitError:
        key, (mode, tolerance) = (claim.policy, claim.step, attempt), _ATTEMPTS[attempt]
        horizon = self.model.horizon
        if not 0 <= claim.step <= (horizon or 0):
            why = "the spec has no horizon" if horizon is None else f"the horizon is {horizon}"
            raise SpecError(
                Fault(f"there is no step {claim.step}: {why}", span=claim.span).diagnostic()
            )
        if key not in self._solutions and claim.policy is None and self.model.hides_state:
            self._solutions[key] = self._by_observation(claim, attempt)
        if key not in self._solutions:
            policy = None if claim.policy is None else self.model.named_policy(claim.policy)
            is_rational = self.model.is_rational and (policy is None or policy.weights.is_rational)
            try:
                if mode == "exact" and not is_rational:
                    raise LimitError("the model has irrational numbers")
                found = solve_model(
                    self.model,
                    policy,
                    mode=mode,
                    tolerance=tolerance,
                    step=claim.step,
                    thrifty=mode == "exact",
                )
                self._solutions[key] = found.at_step(claim.step)
            except LimitError as error:
                self._solutions[key] = error
        return self._solutions[key]

    def _by_observation(self, claim: Claim, attempt: int) -> Solution | LimitError:
        """One solve of a POMDP has used up the time, so later attempts get the same."""
        from mdpc.pomdp.solve import solve_pomdp

        if attempt:
            return self.solution(claim, 0)
        try:
            return solve_pomdp(self.model, step=claim.step, time_limit=self._pomdp_seconds)
        except LimitError as error:
            return error

    def judge(self, claim: Claim, solution: Solution, oracle: Oracle | None = None) -> Outcome:
        """Evaluate a claim on one solution."""
        oracle = oracle or Oracle(self, claim, solution, 0)
        test, applies = (
            closure(x, oracle.prover.operations) for x in (claim.test, claim.where or Const(True))
        )
        outcome, has_matched, has_asked = Outcome(claim.span, "holds"), False, False
        for registers, position in self._cases(claim, oracle):
            try:
                if not applies(registers):
                    continue
                has_matched, oracle.was_asked = True, False
                if not test(registers):
                    return self._explain(claim, "fails", registers, position)
                has_asked |= oracle.was_asked
            except Undecided as fault:
                if outcome.holds:
                    outcome = self._explain(claim, "inconclusive", registers, position)
                    outcome = outcome._replace(reason=_why_undecided(fault, solution, oracle))
            except Fault as fault:
                fault.span = fault.span or claim.span
                state = [] if position is None else [f"in state {self.model.states.name(position)}"]
                kind = LimitError if isinstance(fault, OverLimit) else SpecError
                raise kind(fault.diagnostic(*state)) from None
        if outcome.holds and not has_matched:
            return Outcome(claim.span, "inconclusive", reason=NO_STATE)
        if outcome.holds and claim.is_quantified_query and not has_asked:
            return Outcome(claim.span, "inconclusive", reason=NO_QUERY)
        return outcome

    def _cases(self, claim: Claim, oracle: Oracle) -> Iterator[tuple[Registers, int | None]]:
        if claim.where is None:
            yield {claim.oracle.number: oracle}, None
            return
        states = self.model.states
        for first in range(0, len(states), _BATCH):
            positions = states.order[first : first + _BATCH]
            for position, state in zip(positions.tolist(), states.values(positions), strict=True):
                if states.layout.has_step and state[0] != claim.step:
                    continue
                oracle.visit(state, position)
                yield {**dict(enumerate(state)), claim.oracle.number: oracle}, position

    def _explain(
        self, claim: Claim, verdict: Verdict, registers: Registers, position: int | None
    ) -> Outcome:
        sides = []
        for text, side in claim.sides:
            with suppress(Fault):
                value = spell(
                    closure(side.expr)(registers), side.type, self.spec.program.action_name
                )
                sides.append((" ".join(text.split()), value))
        where = None if position is None else self.model.states.name(position)
        return Outcome(claim.span, verdict, tuple(sides), where)


def _why_undecided(fault: Undecided, solution: Solution, oracle: Oracle) -> str:
    if oracle.may_improve or oracle.gave_loose_bounds or not solution.is_by_state:
        return "bounds cannot decide this; a margin such as `+- 0.01` may help"
    if solution.mode == "exact":
        return str(fault)
    is_rational = solution.model.is_rational and solution.model.objective.temperature == 0
    why = "is too large to solve exactly" if is_rational else "is not rational"
    return f"bounds cannot decide this, and the model {why}; a margin such as `+- 1e-6` may help"
