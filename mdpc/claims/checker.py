"""Decides claims: by bounds, then by tighter bounds, then exactly.

A claim is evaluated in interval arithmetic on a solution's proved bounds. A comparison that they
leave open is tried by `identities`, and failing that raises `Undecided`, so `holds` and `fails` are
both proofs.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypedDict, Unpack, overload

from mdpc.base.diagnostics import (
    Diagnostic,
    Fault,
    LimitError,
    OverLimit,
    Span,
    SpecError,
    Undecided,
    listing,
)
from mdpc.base.files import PathLike
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import show_exactly
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.claims.identities import IdentityProver, Term
from mdpc.io.loading import as_model, build
from mdpc.lang.ir.closures import Registers, closure
from mdpc.lang.ir.expressions import Const
from mdpc.lang.mdp import parser
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.checked import Claim, QualifiedTerm
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import ClaimNode, Expression
from mdpc.lang.mdp.types import ACTION, Type
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.request import DEFAULT_TOLERANCE
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model

if TYPE_CHECKING:
    from mdpc.pctl.answers import Answers
    from mdpc.solvers.risk.returns import Statistic

Verdict = Literal["holds", "fails", "inconclusive"]

# The mode and the tolerance of each solve, in the order in which they are tried.
_ATTEMPTS = (None, DEFAULT_TOLERANCE), (None, 1e-9), (None, 1e-12), ("exact", DEFAULT_TOLERANCE)
_BATCH, _KEPT_LAWS = 10_000, 16
_NO_STATE = "no state matches the `where`, so the claim says nothing"
_NO_QUERY = "no case that it ranges over comes to V, Q or `best`, so the claim says nothing"
# A state's values, slot by slot, or None for the start.
State = tuple[int, ...] | None


class Outcome(NamedTuple):
    """The verdict on one claim, which is true if the claim holds.

    `sides` pairs the text of each side of a comparison with its value. `where` is the state or the
    parameter values at which the claim fails or cannot be decided.
    """

    span: Span
    verdict: Verdict
    sides: tuple[tuple[str, str], ...] = ()
    where: str | None = None
    reason: str | None = None

    @property
    def holds(self) -> bool:
        return self.verdict == "holds"

    @property
    def is_vacuous(self) -> bool:
        """Whether the claim is inconclusive because its quantifier ranges over nothing."""
        return self.reason in (_NO_STATE, _NO_QUERY)

    def __bool__(self) -> bool:
        return self.holds

    @property
    def details(self) -> list[str]:
        place = "counterexample:" if self.verdict == "fails" else "at"
        return [
            *([f"{place} {self.where}"] if self.where else []),
            *(
                f"{text} {value}" if value.startswith("≈") else f"{text} is {value}"
                for text, value in self.sides
                if text != value
            ),
            *([self.reason] if self.reason else []),
        ]

    def __str__(self) -> str:
        heading = f"{self.span}: {self.verdict}: {' '.join(self.span.text.split())}"
        return "\n    ".join([heading, *self.details])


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


class Oracle:
    """Answers a claim's `V(…)`, `Q(…)`, `best(…)` and the like from a solution.

    A term with clauses of its own is solved at the same `attempt`. `may_improve` says that one got
    only bounds, and `gave_loose_bounds` that the law of a return did.
    """

    def __init__(self, checker: "Checker", claim: Claim, solution: Solution, attempt: int) -> None:
        self._checker, self._claim, self._attempt = checker, claim, attempt
        self._solution, self._action_name = solution, checker.spec.program.action_name
        self._returns_from = lru_cache(_KEPT_LAWS)(
            lambda x: solution.returns_from(self._position(x))
        )
        self._terms: dict[
            tuple[QualifiedTerm, int], tuple[Oracle, Callable[[Registers], object], tuple[int, ...]]
        ] = {}
        # A claim gives the step of a time-expanded model as part of each state.
        self._model: Model = (solution.whole or solution).model
        self._visited: tuple[State, int] = (None, -1)
        self.was_asked = self.may_improve = self.gave_loose_bounds = False
        self.prover = IdentityProver(solution)

    def visit(self, state: State, position: int) -> None:
        """Remember the position of the state that `for all states` has come to, to save a
        search."""
        self._visited = state, position
        self.prover.forget()

    def value(self, state: State) -> Number:
        solution, self.was_asked = self._solution, True
        if state is None:
            self._starts()
            start = solution.reported(solution.start).number(0)
            return self.prover.named(start, Term("start", 0))
        position = self._position(state)
        return self.prover.named(solution.V.vector.number(position), Term("V", position))

    def action_value(self, state: State, action: Hashable) -> Number:
        choice = self._choice(state, action)
        return self.prover.named(self._solution.Q.vector.number(choice), Term("Q", choice))

    def visits(self, state: State, action: Hashable = None) -> Number:
        if action is None:
            return self._solution.occupancy.vector.number(self._position(state))
        return self._solution.occupancy.actions.vector.number(self._choice(state, action))

    def statistic(self, state: State, name: "Statistic", argument: Number = 0) -> Number:
        argument, self.was_asked = current_value(argument), True
        if isinstance(argument, Derived):
            raise Fault(f"`{name}` takes a rational number that is known exactly")
        try:
            returns = self._solution.returns if state is None else self._returns_from(state)
            number = returns.statistic(name, argument).number(0)
        except SpecError as error:
            raise Fault(error.diagnostics[0].message, *error.diagnostics[0].notes) from None
        self.gave_loose_bounds |= isinstance(number, Real) and name != "variance"
        return number

    def term(
        self, term: QualifiedTerm, step: int, values: tuple[object, ...], state: tuple[int, ...]
    ) -> object:
        if (term, step) not in self._terms:
            checker = self._checker.variant(term.node.settings, term.node.is_fully_observed)
            value, policy, numbers = checker.spec.lower_term(term)
            claim = self._claim._replace(span=term.node.span, step=step)
            claim = claim._replace(policy=policy or claim.policy)
            if isinstance(solution := checker.solution(claim, self._attempt), LimitError):
                raise solution
            oracle = Oracle(checker, claim, solution, self._attempt)
            self._terms[term, step] = oracle, closure(value, oracle.prover.operations), numbers
        oracle, evaluate, numbers = self._terms[term, step]
        if state and len(state) != len(oracle._model.states.shape):
            raise Fault("with these settings the states have other variables")
        oracle.prover.forget()
        try:
            return evaluate(
                dict([*enumerate(state), *zip(numbers, (oracle, step, *values), strict=True)])
            )
        finally:
            self.was_asked |= oracle.was_asked
            self.may_improve |= oracle.may_improve or oracle._solution.mode != "exact"

    def _choice(self, state: State, action: Hashable) -> int:
        model, position, name = self._model, self._position(state), self._action_name(action)
        for choice in model.graph.choices(position):
            if model.action(choice) == name:
                return choice
        available = listing(model.available(position)) or "none, since it is terminal"
        message = f"state {model.states.name(position)} has no action `{name}`"
        raise Fault(message, f"its actions are {available}")

    def best(self, state: State) -> frozenset[Hashable]:
        model, solution = self._model, self._solution
        choices = model.graph.choices(self._position(state))
        terms = [
            model.action_terms[model.action_of_choice[c]] for c in choices if solution.is_best[c]
        ]
        is_known = solution.mode == "exact" or len(terms) < 2
        return frozenset(terms) if is_known else Candidates(terms)

    def _need_states(self, what: str) -> None:
        if not self._solution.is_by_state:
            note = "add `fully observed`, or `under` a policy; V(start) needs neither"
            raise Fault(f"`observe` hides the state, so the best policy has no {what}", note)

    def total(self, measure: str) -> Number:
        self._need_states("totals of measures")
        self.was_asked = True
        return self._solution.measure_totals[measure].number(0)

    def _starts(self) -> Array:
        if not self._solution.has_start:
            raise Fault(f"no episode is in the start at step {self._solution.step}")
        return self._solution.model.start.graph.successor

    def _position(self, state: State) -> int:
        self._need_states("values by state")
        model, self.was_asked = self._model, True
        if state is None:
            starts = self._starts()
            if len(starts) > 1:
                raise Fault(
                    "episodes begin in several states, so `start` has only a V", "name a state"
                )
            return int(starts[0])
        if state == self._visited[0]:
            return self._visited[1]
        if (position := model.states.position_of(state)) is None:
            raise Fault(f"{_state_name(model, state)} is not a state that can be reached")
        return position


def _state_name(model: Model, state: tuple[int, ...]) -> str:
    layout = model.states.layout
    pairs = zip(layout.slots, state, strict=True)
    is_in_range = all(
        slot.variable.labels is None or 0 <= x < slot.variable.size for slot, x in pairs
    )
    return layout.name(state) if is_in_range else "this"


class Candidates(frozenset[Hashable]):
    """A set of best actions that is only known to be a non-empty subset of these. Any question
    whose answer depends on which subset raises `Undecided`."""

    def members(self) -> frozenset[Hashable]:
        return frozenset(super().__iter__())

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided("the bounds cannot tell which of several actions are best")

    def __contains__(self, action: object) -> bool:
        return action in self.members() and self._undecided()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Candidates) or (
            isinstance(other, frozenset) and other and other <= self.members()
        ):
            self._undecided()
        return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __le__(self, other: Set[object]) -> bool:
        if isinstance(other, Candidates) or not self.members() <= other:
            self._undecided()
        return True

    def __iter__(self) -> Iterator[Hashable]:
        self._undecided()

    __len__ = __lt__ = __ge__ = __gt__ = __hash__ = _undecided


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
            return Outcome(claim.span, "inconclusive", reason=_NO_STATE)
        if outcome.holds and claim.is_quantified_query and not has_asked:
            return Outcome(claim.span, "inconclusive", reason=_NO_QUERY)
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


def spell(value: Any, kind: Type, action_name: Callable[[Any], str]) -> str:
    """The value of one side of a claim, as text."""
    if kind.is_numeric:
        number = current_value(value)
        if isinstance(number, Real) and number.is_unknown:
            return f"between {float(number.ball.lower())!r} and {float(number.ball.upper())!r}"
        return show_exactly(number)
    if kind == ACTION:
        return action_name(value)
    if kind.item == ACTION and kind.kind == "set":
        members: Iterable[Any] = value.members() if isinstance(value, Candidates) else value
        names = "{" + ", ".join(map(action_name, sorted(members))) + "}"
        return f"some of {names}" if isinstance(value, Candidates) else names
    return kind.spell(value)


def _why_undecided(fault: Undecided, solution: Solution, oracle: Oracle) -> str:
    if oracle.may_improve or oracle.gave_loose_bounds or not solution.is_by_state:
        return "bounds cannot decide this; a margin such as `+- 0.01` may help"
    if solution.mode == "exact":
        return str(fault)
    is_rational = solution.model.is_rational and solution.model.objective.temperature == 0
    why = "is too large to solve exactly" if is_rational else "is not rational"
    return f"bounds cannot decide this, and the model {why}; a margin such as `+- 1e-6` may help"
