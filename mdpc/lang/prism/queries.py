"""Reduces one operator (P, R, T, S, A or E) to the optimal value of an MDP.

Every path formula is an until or the negation of one. Its probability is the expected value of a
reward of 1, paid once when it becomes true. A step bound becomes a horizon.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit
from mdpc.base.numbers.derived import Derived
from mdpc.base.numbers.numerals import show
from mdpc.lang.ir.expressions import FALSE, TRUE, Const, Expr
from mdpc.lang.ir.folding import apply, both, either, select, total
from mdpc.lang.parsing import Node
from mdpc.lang.prism.expressions import ModuleScope
from mdpc.lang.prism.menu import find_structure
from mdpc.model.objectives import AverageReward, Objective, Threshold, TotalReward

_ONE = Const(1)


class EpisodeGoal(NamedTuple):
    """An episode that `wins` is paid the `prize` and ends, and one that `stops` just ends.

    With `survival_wins`, one also wins by reaching the horizon or, if there is none, never ending.
    One that `fails` stays where it is for ever.
    """

    objective: Objective
    wins: Expr = FALSE
    stops: Expr = FALSE
    survival_wins: bool = False
    prize: Expr = _ONE
    fails: Expr = FALSE


class Until(NamedTuple):
    """`hold U[first,last] goal`, or its negation. `last` is None if there is no upper bound."""

    hold: Expr
    goal: Expr
    first: int = 0
    last: int | None = None
    is_negated: bool = False

    @property
    def counted_steps(self) -> int:
        return max(self.first, self.last or 0)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.hold, self.goal

    @property
    def settled(self) -> Expr:
        """Holds in states whose successors do not matter."""
        if self.last == 0:
            return TRUE
        return FALSE if self.first else either(self.goal, negation(self.hold))

    def episode(self, minimize: bool, is_in_bounds: Expr) -> EpisodeGoal:
        """`is_in_bounds` holds once the lower step bound has been reached."""
        objective, last = TotalReward(minimize=minimize), self.last
        holds = both(is_in_bounds, self.goal)
        fails = both(negation(self.hold), negation(holds))
        if not self.is_negated:
            # Paying the reward of 1 takes a step of its own.
            return EpisodeGoal(
                objective.with_horizon(None if last is None else last + 1), holds, fails
            )
        if last == 0:
            return EpisodeGoal(objective.with_horizon(1), negation(holds), holds)
        return EpisodeGoal(objective.with_horizon(last), fails, holds, survival_wins=True)


class RewardPath(NamedTuple):
    """`kind` is `F`, `X`, `C`, `I` or `S`. `operand` is the state reward of `I`, or else a target.
    That of `F` must be reached through states where `hold` holds, or the total is infinite.

    `structure` numbers a reward structure from 0. Without one, a `counted` state pays 1.
    """

    kind: str
    structure: int | None
    counted: Expr = TRUE
    operand: Expr = FALSE
    steps: int | None = None
    hold: Expr = TRUE

    @property
    def first(self) -> int:
        """The first step at which the target counts."""
        return int(self.kind == "X")

    @property
    def counted_steps(self) -> int:
        return self.steps or 0

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.counted, self.operand, self.hold

    @property
    def settled(self) -> Expr:
        return self.operand if self.kind == "F" else FALSE

    def episode(self, minimize: bool, is_in_bounds: Expr) -> EpisodeGoal:
        if self.kind == "S":
            return EpisodeGoal(AverageReward(minimize=minimize))
        if self.kind in "FX":
            stops = both(is_in_bounds, self.operand)
            fails = is_in_bounds if self.kind == "X" else negation(self.hold)
            return EpisodeGoal(
                TotalReward(minimize=minimize, must_end=True), stops=stops, fails=fails
            )
        is_now = self.steps == 0
        objective = TotalReward(minimize=minimize).with_horizon(1 if is_now else self.steps)
        if self.kind == "C":
            return EpisodeGoal(objective, stops=Const(is_now))
        return EpisodeGoal(objective, Const(is_now), survival_wins=True, prize=self.operand)


class Query(NamedTuple):
    """One operator. `A` is read as `Pmin>=1` and `E` as `Pmax>0`, in the graph where a policy also
    picks each outcome."""

    node: Node
    letter: str
    path: Until | RewardPath
    minimize: bool
    threshold: Threshold | None

    @property
    def is_negated(self) -> bool:
        return isinstance(self.path, Until) and self.path.is_negated

    def goal(self, is_in_bounds: Expr = TRUE) -> EpisodeGoal:
        return self.path.episode(self.minimize, is_in_bounds)


def negation(condition: Expr) -> Expr:
    return apply("not", condition, whole=True)


def read_quantified(node: Node, scope: ModuleScope) -> Query:
    quantifier, path = node.children
    is_universal = quantifier.text == "A"
    threshold = Threshold(">=", 1) if is_universal else Threshold(">", 0)
    return Query(node, quantifier.text, _until(path, scope), is_universal, threshold)


def read_query(node: Node, scope: ModuleScope, structures: Sequence[Node], is_mdp: bool) -> Query:
    _, operator, structure, _, test, written, _ = node.children
    letter = operator.text[0].replace("L", "S")
    if structure and letter != "R":
        raise Fault("only `R` takes a reward structure", span=structure.span)
    path: Until | RewardPath
    if letter in "RT":
        chosen = None
        if letter == "R":
            chosen = find_structure(
                structures, structure and structure.children[0], operator, scope
            )
        path = _reward_path(letter, written, chosen, structures, scope)
    elif written.kind == "rewarded" or (letter == "S" and written.kind == "temporal"):
        over = "X, F, G, U, W and R" if letter == "P" else "a condition on states"
        message = f"`{letter}` over this path is not supported"
        raise Fault(message, f"it ranges over {over}", span=written.span)
    elif letter == "S":
        path = RewardPath("S", None, scope.condition(written))
    else:
        path = _until(written, scope)
    threshold = _threshold(letter, test, scope) if test.kind == "threshold" else None
    return Query(node, letter, path, _minimizes(node, threshold, is_mdp), threshold)


def _threshold(letter: str, test: Node, scope: ModuleScope) -> Threshold:
    order, written = test.children
    bound = scope.constant(written, "double")
    if isinstance(bound, Derived):
        raise Fault("a threshold must be a rational number", span=written.span)
    if letter in "PS" and not 0 <= bound <= 1:
        raise Fault(f"the probability {show(bound)} is not between 0 and 1", span=written.span)
    return Threshold(order.text, bound)


def _minimizes(node: Node, threshold: Threshold | None, is_mdp: bool) -> bool:
    """A threshold with no `min` or `max` must hold under every policy, unless `<<*>>` or `[[]]`
    asks for some policy."""
    coalition, operator, structure, optimum = node.children[:4]
    word = operator.text.lstrip("PRTSLA")
    if optimum and word:
        raise Fault("`min` or `max` is given twice", span=optimum.span)
    if word := optimum.text if optimum else word:
        return is_mdp and word == "min"
    if threshold is None:
        if is_mdp:
            named = operator.text + (structure.text if structure else "")
            advice = f"ask for `{named}min=?` or `{named}max=?`"
            raise Fault("in an mdp the answer depends on the policy", advice, span=operator.span)
        return False
    is_some = coalition is not None and ("<" in coalition.text) == ("*" in coalition.text)
    return is_mdp and (">" in threshold.order) != is_some


def is_temporal(node: Node) -> bool:
    return _without_negations(node)[0].kind == "temporal"


def _without_negations(node: Node) -> tuple[Node, bool]:
    is_negated = False
    while node.kind == "not":
        node, is_negated = node.children[0], not is_negated
    return node, is_negated


def _until(node: Node, scope: ModuleScope) -> Until:
    inner, is_negated = _without_negations(node)
    if inner.kind != "temporal":
        return Until(TRUE, scope.condition(node), last=0)
    *before, operator, bound, after = inner.children
    word, right = operator.text, scope.condition(after)
    left = scope.condition(before[0]) if before else Const(word != "G")
    if word == "X" and bound:
        raise Fault("`X` takes no step bound", "`F=k` looks k steps ahead", span=bound.span)
    first, last = (1, 1) if word == "X" else _steps(bound, scope)
    if word == "W":
        # As in PRISM, a W b is !((a & !b) U (!a & !b)).
        left, right = either(right, negation(left)), either(left, right)
    if word in "GWR":
        return Until(negation(left), negation(right), first, last, not is_negated)
    return Until(left, right, first, last, is_negated)


def _reward_path(
    letter: str, node: Node, chosen: int | None, structures: Sequence[Node], scope: ModuleScope
) -> RewardPath:
    if node.kind != "rewarded":
        return _reward_until(letter, node, chosen, scope)
    word, bound = node.children
    kind = word.text.replace("LRA", "S")
    sign = "" if bound is None else bound.children[0].text if bound.kind == "steps" else "["
    if sign not in {"C": ("", "<="), "I": ("=",), "S": ("",)}[kind]:
        form = {"C": "`C` or `C<=k`", "I": "`I=k`", "S": "`S`, with no bound"}[kind]
        raise Fault(f"this is written {form}", span=node.span)
    steps = _steps(bound, scope)[1]
    if kind != "I":
        return RewardPath(kind, chosen, steps=steps)
    now = _ONE if chosen is None else _state_reward(structures[chosen], scope)
    return RewardPath(kind, None, FALSE, now, steps)


def _reward_until(letter: str, node: Node, chosen: int | None, scope: ModuleScope) -> RewardPath:
    """The reward until a path formula has become true, which a finite path must be able to show."""
    hold, goal, first, last, is_negated = _until(node, scope)
    inner = _without_negations(node)[0]
    if inner.kind != "temporal":
        return RewardPath("F", chosen, operand=goal, hold=FALSE)
    if bound := inner.children[-2]:
        message = f"a step bound on `{letter}` over `{inner.children[-3].text}` is not supported"
        raise Fault(message, "`C<=k` gives the reward of the first k steps", span=bound.span)
    if first == last == 1:
        return RewardPath("X", chosen, operand=negation(goal) if is_negated else goal)
    if is_negated:
        message = f"`{letter}` over a path formula that no finite path satisfies is not supported"
        raise Fault(message, "it ranges over F, U, X, C, C<=k, I=k and S", span=node.span)
    return RewardPath("F", chosen, operand=goal, hold=hold)


def _state_reward(structure: Node, scope: ModuleScope) -> Expr:
    items = [x.children for x in structure.children[1:] if x.kind == "state_reward"]
    return total(
        [
            select(scope.condition(guard), (Const(0), scope.expect(amount, "double").expr))
            for guard, amount in items
        ]
    )


def _steps(node: Node | None, scope: ModuleScope) -> tuple[int, int | None]:
    """The lower and upper step bounds."""
    if node is None:
        return 0, None
    sign = node.children[0].text if node.kind == "steps" else "["
    first = last = _step_count(node.children[1], scope)
    if sign == "[":
        first = _step_count(node.children[0], scope)
    first = {"<=": 0, "<": 0, ">": first + 1}.get(sign, first)
    if first > (last := last - (sign == "<")) and sign != ">":
        raise Fault("no step lies within this bound", span=node.span)
    return first, None if sign in (">", ">=") else last


def _step_count(node: Node, scope: ModuleScope) -> int:
    steps = scope.integer(node)
    if steps < 0:
        raise Fault("a number of steps cannot be negative", span=node.span)
    if steps >= limits.HORIZON:
        raise OverLimit(
            f"a step bound must be under {limits.HORIZON:,}", span=node.span, limit="HORIZON"
        )
    return steps
