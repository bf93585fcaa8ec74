"""Reduces a PCTL or reward property to an expected total reward.

A probability is the expected value of a reward of 1, paid once when the path formula becomes true.
A step bound becomes a horizon.
"""

from typing import NamedTuple, get_args

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit, listing
from mdpc.base.numbers.derived import Derived
from mdpc.base.numbers.numerals import show
from mdpc.lang.ir.expressions import FALSE, TRUE, Expr
from mdpc.lang.ir.folding import apply, both
from mdpc.lang.parsing import Node
from mdpc.lang.prism.expressions import ModuleScope, operands
from mdpc.model.objectives import OF_VERDICTS, Filter, Objective, Question, Threshold, TotalReward

_FILTER_SIGNS = {"+": "sum", "&": "forall", "|": "exists"}


class EpisodeGoal(NamedTuple):
    """An episode that `wins` is paid 1 and ends, and one that `stops` just ends.

    With `survival_wins`, one also wins by reaching the horizon or, if there is none, never ending.
    """

    objective: Objective
    wins: Expr = FALSE
    stops: Expr = FALSE
    survival_wins: bool = False


class Query:
    """A parsed property. `among` holds the conditions that its filter puts on initial states."""

    def __init__(self, node: Node, scope: ModuleScope, is_mdp: bool) -> None:
        self.node, self._scope = node, scope
        kind, query, states = node.children if node.kind == "filter" else (None, node, None)
        operator, self.structure, optimum, test, self._path, braces = query.children
        self.operator: Node = operator
        self.letter = operator.text[0]
        if self.structure and self.letter != "R":
            raise Fault("only `R` takes a reward structure", span=self.structure.span)
        if (self._path.kind in ("always", "until") and self.letter != "P") or (
            self._path.kind == "cumulative" and self.letter == "P"
        ):
            over = "F, G and U" if self.letter == "P" else "F and C<=k"
            message = f"`{self.letter}` over this path is not supported"
            raise Fault(message, f"it ranges over {over}", span=self._path.span)
        threshold = self._threshold(test) if test.kind == "threshold" else None
        self._minimizes = self._minimum(optimum, threshold, is_mdp)
        if braces and kind:
            raise Fault("this property has two filters", span=braces.span)
        if braces:
            states, kind = braces.children
        self.among = _initial_states(states, node) if node.kind == "filter" or braces else []
        name = _filter(kind, threshold) if kind else "forall" if threshold else "state"
        self.first_step, self._last_step = self._steps()
        is_endless = self._path.kind == "always" and self._last_step is None
        text = " ".join(node.text.split())
        self.question = Question(text, name, threshold, self.letter == "P", is_endless)

    def _threshold(self, test: Node) -> Threshold:
        order, written = test.children
        bound = self._scope.constant(written, "double")
        if isinstance(bound, Derived):
            raise Fault("a threshold must be a rational number", span=written.span)
        if self.letter == "P" and not 0 <= bound <= 1:
            raise Fault(f"the probability {show(bound)} is not between 0 and 1", span=written.span)
        return Threshold(order.text, bound)

    def _minimum(self, optimum: Node | None, threshold: Threshold | None, is_mdp: bool) -> bool:
        """A threshold with no `min` or `max` must hold under every policy."""
        if optimum and self.operator.text[1:]:
            raise Fault("`min` or `max` is given twice", span=optimum.span)
        word = optimum.text if optimum else self.operator.text[1:]
        if is_mdp and not word and threshold is None:
            named = self.letter + (self.structure.text if self.structure else "")
            advice = f"ask for `{named}min=?` or `{named}max=?`"
            raise Fault(
                "in an mdp the answer depends on the policy", advice, span=self.operator.span
            )
        return is_mdp and (word == "min" if word or not threshold else ">" in threshold.order)

    def _steps(self) -> tuple[int, int | None]:
        """The lower and upper step bounds."""
        node = self._path.children[-1 if self._path.kind == "cumulative" else -2]
        if node is None:
            return 0, None
        if self.letter != "P" and self._path.kind != "cumulative":
            message = f"a step bound on `{self.letter}` over `F` is not supported"
            raise Fault(message, "`C<=k` gives the reward of the first k steps", span=node.span)
        sign = node.children[0].kind if node.kind == "steps" else "["
        if self._path.kind == "cumulative" and sign != "<=":
            raise Fault("the bound on `C` is written `C<=k`", span=node.span)
        first = last = self._step_count(node.children[1])
        if sign == "[":
            first = self._step_count(node.children[0])
        first = {"<=": 0, "<": 0, ">": first + 1}.get(sign, first)
        if first > (last := last - (sign == "<")) and sign != ">":
            raise Fault("no step lies within this bound", span=node.span)
        return first, None if sign in (">", ">=") else last

    def _step_count(self, node: Node) -> int:
        steps = self._scope.integer(node)
        if steps < 0:
            raise Fault("a number of steps cannot be negative", span=node.span)
        if steps >= limits.HORIZON:
            raise OverLimit(
                f"a step bound must be under {limits.HORIZON:,}", span=node.span, limit="HORIZON"
            )
        return steps

    def goal(self, is_in_bounds: Expr) -> EpisodeGoal:
        """`is_in_bounds` holds once the lower step bound has been reached."""
        path, condition, last = self._path, self._scope.condition, self._last_step
        objective = TotalReward(minimize=self._minimizes)
        if path.kind == "cumulative":
            return EpisodeGoal(objective.with_horizon(last or 1), stops=FALSE if last else TRUE)
        holds = condition(path.children[-1])
        if self.letter != "P":
            return EpisodeGoal(TotalReward(minimize=self._minimizes, must_end=True), stops=holds)
        if path.kind == "always" and last != 0:
            fails = both(is_in_bounds, _not(holds))
            return EpisodeGoal(objective.with_horizon(last), stops=fails, survival_wins=True)
        # Paying the reward of 1 takes a step of its own.
        bounded = objective.with_horizon(None if last is None else last + 1)
        wins = both(is_in_bounds, holds)
        may_go_on = condition(path.children[0]) if path.kind == "until" else TRUE
        return EpisodeGoal(bounded, wins, both(_not(may_go_on), _not(wins)))


def _not(condition: Expr) -> Expr:
    return apply("not", condition, whole=True)


def _initial_states(states: Node | None, whole: Node) -> list[Node]:
    parts = operands(states) if states and states.kind == "conjunction" else [states or whole]
    if not any(part.text == '"init"' for part in parts):
        message = "a filter over other states than the initial ones is not supported"
        note = 'its states must be `"init"`, or `"init" & …`'
        raise Fault(message, note, span=(states or whole).span)
    return [part for part in parts if part.text != '"init"']


def _filter(node: Node, threshold: Threshold | None) -> Filter:
    name = _FILTER_SIGNS.get(node.text, node.text)
    kinds: tuple[Filter, ...] = get_args(Filter)
    if name not in kinds:
        note = f"the filters are {listing(kinds)}"
        raise Fault(f"the filter `{name}` is not supported", note, span=node.span)
    if name not in ("first", "state") and (name in OF_VERDICTS) != (threshold is not None):
        needed = "a number, as `P=?` gives" if threshold else "a yes or no, as `P>=1` gives"
        raise Fault(f"the filter `{name}` needs {needed}", span=node.span)
    return kinds[kinds.index(name)]
