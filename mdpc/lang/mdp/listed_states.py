"""Reads the states of a long flat spec in bulk, as `mdpc convert --flat` and scripts write them.

A state whose actions hold only literal numbers, `goto`, `stay` and `end` is data. Such blocks are
hidden from the parser and become constant tables, which one short piece of IR reads. Nothing is
diagnosed here: a block with anything else in it, or with a mistake, is left to the compiler. So is
the first block to use each action or `cost`, from which the checker learns of them.
"""

import re
from collections.abc import Hashable, Iterable
from functools import cache
from itertools import accumulate
from typing import NamedTuple, TypeVar

from flint import fmpq

from mdpc.base.diagnostics import Fault, Span, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import parse_decimal, simplify
from mdpc.lang.ir import statements as ir
from mdpc.lang.ir.distributions import Distribution, branching
from mdpc.lang.ir.expressions import Apply, Const, Expr, Local
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.checked import CheckedSpec
from mdpc.lang.parsing import load_grammar

_H = TypeVar("_H", bound=Hashable)

_NAME = "[A-Za-z_][A-Za-z_0-9]*+"
_DECIMAL = r"[0-9]{1,999}+(?:\.[0-9]{1,999}+)?(?:e[+-]?[0-9]{1,3}+)?"
_ACTION = rf"action +({_NAME}) *\{{([^{{}}]*+)\}}"
_STATE = rf"(?m)^state +({_NAME})( *\{{(?:[ \t\n]*+{_ACTION})++[ \t\n]*+\}})(?=[ \t]*$)"
_RATIO = rf"(-?)({_DECIMAL})(?: */ *([1-9][0-9]{{0,999}}))?"
_STEP = rf"(reward|cost) +(.+)|goto +({_NAME})|(end)|stay"


class _Step(NamedTuple):
    kind: str
    value: Number


class _Action(NamedTuple):
    """Each outcome's steps, by their kinds: its reward, its `goto` and whether it has an `end`."""

    name: str
    distribution: int
    outcomes: list[dict[str, Number]]


class ListedStates:
    """`text` is the spec with the listed states' blocks blanked out, at the same length."""

    def __init__(self, text: str) -> None:
        self._reserved = load_grammar("mdp")[1].keywords
        self._distributions: list[Distribution] = []
        # By the offset of the state's name.
        self._actions: dict[int, list[_Action]] = {}
        step, distribution = cache(self._step), cache(self._distribution)
        find_actions, introduced = re.compile(_ACTION).findall, set[str]()

        def read(name: str, body: str) -> _Action:
            lines = [line.rpartition(":") for line in body.strip(" \t\n").split("\n")]
            steps = [list(map(step, line[2].split(","))) for line in lines]
            outcomes = [dict(each) for each in steps]
            if name in self._reserved or list(map(len, outcomes)) != list(map(len, steps)):
                raise Fault("this action is not plain data")
            return _Action(name, distribution(*[x + colon for x, colon, _ in lines]), outcomes)

        def hide(state: re.Match[str]) -> str:
            try:
                actions = [read(*parts) for parts in find_actions(state[2])]
            except Fault:
                return state[0]
            names = {action.name for action in actions}
            used = names | {"cost"} if re.search(r"\bcost ", state[2]) else names
            if len(names) < len(actions) or not used <= introduced:
                introduced.update(used)
                return state[0]
            self._actions[state.start(1)] = actions
            return text[state.start() : state.end(1)] + " " * len(state[2])

        self.text = re.sub(_STATE, hide, text)

    def __bool__(self) -> bool:
        return bool(self._actions)

    def _step(self, text: str) -> _Step:
        match = re.fullmatch(_STEP, text.strip(" \t"))
        if match is None or match[3] in self._reserved:
            raise Fault("this step is not plain data")
        if match[1]:
            return _Step("reward", _number(match[2]) * (-1 if match[1] == "cost" else 1))
        return _Step("end", True) if match[4] else _Step("goto", match[3])

    def _distribution(self, *labels: str) -> int:
        """The place of the distribution with these labels, each a number and a colon."""
        chances = [1] if labels == ("",) else [_number(label[:-1]) for label in labels]
        self._distributions.append(branching(*chances))
        return len(self._distributions) - 1

    def menu(self, tree: syntax.SyntaxTree, spec: CheckedSpec) -> ir.Body:
        """The choices of the listed states. Raises SpecError if they have a mistake, or if the
        rest of the spec may change what they mean."""
        states = tree.find(syntax.StateDecl)
        numbers = {node.name.text: at for at, node in enumerate(states)}
        menus = [self._actions.get(node.name.span.start, []) for node in states]
        actions = [action for menu in menus for action in menu]
        outcomes = [(at, x) for at, menu in enumerate(menus) for y in menu for x in y.outcomes]
        successors = [numbers.get(x["goto"]) if x.get("goto") else at for at, x in outcomes]
        is_apart = len(spec.layout.slots) == 1 and all(
            node.guard and node.guard.text == "false" for node in tree.find(syntax.ActionDecl)
        )
        if not is_apart or None in successors or sum(map(bool, menus)) < len(self._actions):
            raise SpecError("the listed states need the compiler")
        state, choice, outcome = Local(0), Local(-1), Local(-2)
        first_choice = [0, *accumulate(map(len, menus))]
        first_outcome = [0, *accumulate(len(action.outcomes) for action in actions)]
        span = Span(tree.span.source, 0, 0)
        distribution = _entry([action.distribution for action in actions], choice)
        # Equal rewards are one object, and hashing fractions is slow.
        rewards = [x.get("reward", 0) for _, x in outcomes]
        distinct = dict(zip(map(id, rewards), rewards, strict=True))
        reward = _entry(_places(map(id, rewards), distinct), outcome)
        transition = (
            ir.Draw(outcome, _entry(self._distributions, distribution, whole=False), span),
            ir.Assign(outcome, Apply("add", (outcome, _entry(first_outcome, choice)), True)),
            ir.Reward(_entry(distinct.values(), reward, whole=False)),
            ir.Arrive(
                ((0, _entry(successors, outcome)),),
                _entry(["end" in x for _, x in outcomes], outcome),
            ),
        )
        action = _entry([spec.signatures[action.name].number for action in actions], choice)
        offer = ir.Act(Apply("pack", (action,), False), transition, span)
        last_choice = [first - 1 for first in first_choice[1:]]
        return (
            ir.Choose(choice, _entry(first_choice, state), _entry(last_choice, state), (offer,)),
        )


def _number(text: str) -> Number:
    if (match := re.fullmatch(_RATIO, text.strip(" \t"))) is None:
        raise Fault("this is not a literal number")
    sign, top, bottom = match.groups()
    return simplify(fmpq(parse_decimal(top)) / int(sign + (bottom or "1")))


def _places(items: Iterable[_H], among: Iterable[_H]) -> Iterable[int]:
    return map({item: at for at, item in enumerate(among)}.__getitem__, items)


def _entry(table: Iterable[object], index: Expr, whole: bool = True) -> Expr:
    return Apply("index", (Const(tuple(table)), index), whole)
