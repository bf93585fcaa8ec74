"""Any model in the PRISM language, with one command for each choice.

PRISM has no discount, no start distribution and no final reward, so each becomes a transition:
a chance of stopping, a first step and a last one.
"""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.numerals import to_float
from mdpc.io.listing import (
    ROUNDED,
    exact_or_rounded,
    has_deterministic_rewards,
    identifiers,
    is_listed_exactly,
    lost_from_measures,
    numeral,
    numerals,
    rational,
)
from mdpc.io.writers.end_components import EndComponentSummary
from mdpc.model.model import Model
from mdpc.native.kernels import Array

# The keywords of PRISM's grammar, those that Storm adds, and the built-in functions of both.
_KEYWORDS = """atLeastOneOf atMostOneOf exactlyOneOf
A array bool C ceil clock const ctmc ctmdp double dtmc E endinit endinvariant
endmodule endobservables endplayer endrewards endsystem F false filter floor formula func G global I
init int invariant label log ma mdp mod module nondeterministic observable observables of P player
pomdp popta pow prob probabilistic pta R rate rewards round S smg stochastic system T true U W X"""
_OPTIMA = ("min", "max", "minmin", "minmax", "maxmin", "maxmax")
_RESERVED = frozenset(
    [
        *_KEYWORDS.split(),
        *(operator + optimum for operator in ("", "P", "R") for optimum in _OPTIMA),
        *("phase", "elapsed", "discount", "main", "begin", "finish"),
    ]
)
_LARGEST_INTEGER = 2**31 - 1
_LONG_INTEGER = re.compile(r"(?<![\d.])\d{10,}(?![\d.])")
_LONGEST_NUMBER = 200
_NEGLIGIBLE, _LEAST_STOPPING_CHANCE = 1e-12, 1e-6
_STOP = "(phase'=2)"


class PrismWriter:
    """`property` gives the start value, and `losses` says what the text leaves out or changes."""

    def __init__(self, model: Model) -> None:
        self._model, (graph, probability, reward) = model, model.dynamics
        self._slots = model.states.layout.slots
        if any(max(-s.variable.low, s.variable.high) > _LARGEST_INTEGER for s in self._slots):
            raise LimitError("a variable's range is wider than PRISM's 32-bit integers")
        self._variables = identifiers(_slot_names(model), "x", _RESERVED, is_ascii=True)
        self._actions = identifiers(
            model.actions, "a", {*_RESERVED, *self._variables}, is_ascii=True
        )
        self._values = model.states.values(np.arange(model.state_count))
        self._discount = rational(model.objective.discount)
        self._horizon, components = model.objective.horizon, EndComponentSummary.of(model)
        self._sign, self.property = _property(model, components)
        longest = _LONGEST_NUMBER
        self._chances = _numerals(exact_or_rounded(probability, graph.first_branch, longest))
        self._amounts = _numerals(exact_or_rounded(reward, None, longest), self._sign)
        self._finals = None
        if model.final_reward is not None:
            self._finals = _numerals(
                exact_or_rounded(model.final_reward, None, longest), self._sign
            )
        is_exact = model.is_rational and all(
            is_listed_exactly(x, longest) for x in (probability, reward)
        )
        names = identifiers(model.measures, "m", {*_RESERVED, "reward", "cost"}, is_ascii=True)
        self._measures = dict(zip(model.measures, names, strict=True))
        self._own = "reward" if self._sign > 0 else "cost"
        if model.measures:
            self.property = f'R{{"{self._own}"}}{self.property[1:]}'
        if model.requirements:
            self.property = self._multi_objective()
        losses = *[ROUNDED] * (not is_exact), *lost_from_measures(model), *self._changes()
        self.losses = list(dict.fromkeys(losses))

    def _multi_objective(self) -> str:
        model = self._model
        path = "S" if model.objective.is_per_step else "C"
        goals = [f"{self.property.partition('[')[0]}[ {path} ]"]
        for name, order, bound, _ in model.requirements:
            limit = _long(numeral(rational(bound)))
            goals.append(f'R{{"{self._measures[name]}"}}{order}{limit} [ {path} ]')
        return f"multi({', '.join(goals)})"

    def lines(self) -> Iterator[str]:
        model, names = self._model, self._variables
        yield f"// The start value: {self.property}\n"
        yield from (f"// Note: {loss}.\n" for loss in self.losses)
        yield "mdp\n\n"
        if self._discount != 1:
            yield "// Each step is the last with probability 1 - discount.\n"
            yield f"const double discount = {_long(numeral(self._discount))};\n\n"
        starts = model.start.graph.successor.tolist()
        yield "module main\n  // 0 before the start state is drawn, 1 in an episode, 2 after it\n"
        yield f"  phase : [0..2] init {int(len(starts) == 1)};\n"
        if self._horizon is not None:
            yield f"  elapsed : [0..{self._horizon}] init 0;\n"
        for name, slot, value in zip(names, self._slots, self._values[starts[0]], strict=True):
            variable = slot.variable
            labels = identifiers((variable.labels or ())[:50], "x", ())
            legend = (
                "  // " + ", ".join(f"{n} is {x}" for n, x in enumerate(labels)) if labels else ""
            )
            yield f"  {name} : [{variable.low}..{variable.high}] init {value};{legend}\n"
        yield "\n"
        if len(starts) > 1:
            shares = exact_or_rounded(
                model.start.probability, model.start.graph.first_branch, _LONGEST_NUMBER
            )
            moves = ("&".join(["(phase'=1)", *self._moves(starts[0], to)]) for to in starts)
            updates = " + ".join(map("{}:{}".format, _numerals(shares), moves))
            yield f"  [begin] phase=0 -> {updates};\n"
        order = model.states.order.tolist()
        for done, position in enumerate(order):
            progress.report("writing", done / len(order))
            yield from self._commands(position)
        if self._horizon is not None:
            yield f"  [finish] phase=1 & elapsed={self._horizon} -> {_STOP};\n"
        yield '  [] phase=2 -> true;\nendmodule\n\nlabel "done" = phase=2;\n\n'
        yield from self._reward_structure(self._own, self._amounts, self._finals)
        for name, (amount, discount) in model.measures.items():
            if discount is None:
                amounts = _numerals(exact_or_rounded(amount, None, _LONGEST_NUMBER))
                yield "\n"
                yield from self._reward_structure(self._measures[name], amounts, None)

    def _guard(self, position: int) -> str:
        return " & ".join(
            ["phase=1", *map("{}={}".format, self._variables, self._values[position])]
        )

    def _moves(self, position: int, successor: int) -> list[str]:
        changes = zip(self._variables, self._values[position], self._values[successor], strict=True)
        return [f"({name}'={new})" for name, old, new in changes if old != new]

    def _commands(self, position: int) -> Iterator[str]:
        model, graph, guard = self._model, self._model.graph, self._guard(position)
        tick, scale = [], "" if self._discount == 1 else "discount*"
        if self._horizon is not None:
            guard, tick = f"{guard} & elapsed<{self._horizon}", ["(elapsed'=elapsed+1)"]
        if not (choices := graph.choices(position)):
            yield f"  [] {guard} -> {_STOP};\n"
        first = graph.first_branch[choices.start : choices.stop + 1].tolist()
        successors = graph.successor[first[0] : first[-1]].tolist()
        moves = {
            to: "&".join(self._moves(position, to) + tick) or "true"
            for to in set(successors) - {len(self._values)}
        }
        updates = [
            f"{(scale + chance).removesuffix('*1')}:{moves.get(to, _STOP)}"
            for chance, to in zip(self._chances[first[0] : first[-1]], successors, strict=True)
        ]
        stop = f" + (1-discount):{_STOP}" * bool(scale)
        for choice, (low, high) in zip(choices, pairwise(first), strict=True):
            label = self._actions[model.action_of_choice[choice]]
            own = " + ".join(updates[low - first[0] : high - first[0]])
            yield f"  [{label}] {guard} -> {own}{stop};\n"

    def _reward_structure(
        self, name: str, amounts: list[str], finals: list[str] | None
    ) -> Iterator[str]:
        model = self._model
        yield f'rewards "{name}"\n'
        for position in model.states.order.tolist():
            guard = self._guard(position)
            for choice in model.graph.choices(position):
                if amounts[choice] != "0":
                    label = self._actions[model.action_of_choice[choice]]
                    yield f"  [{label}] {guard} : {amounts[choice]};\n"
            if finals is not None and finals[position] != "0":
                yield f"  [finish] {guard} : {finals[position]};\n"
        yield "  phase=2 : 0;\nendrewards\n"

    def _changes(self) -> Iterator[str]:
        model = self._model
        if (self._sign < 0) != model.objective.minimize:
            yield "the start value has its sign flipped, as PRISM has no negative rewards"
        if any(amount.startswith("-") for amount in self._amounts + (self._finals or [])):
            yield (
                "some rewards are negative: PRISM itself refuses them, and Storm's default "
                "iteration can go wrong where a property has no step bound; use --exact for those"
            )
        if (table := model.law.table) is None or not has_deterministic_rewards(table):
            yield "each action pays its mean reward, since PRISM has no random rewards"
        for name, (amount, discount) in model.measures.items():
            if discount is not None:
                yield f"the measure `{name}` is left out, since it has a discount of its own"
            elif (amount.rounded.values < 0).any():
                yield f"the measure `{name}` has negative amounts, which PRISM itself refuses"
            elif name != self._measures[name]:
                yield f"the measure `{name}` is the reward structure `{self._measures[name]}`"
        if model.requirements:
            yield "the requirements are in the property, and not in the model"
        if model.policies:
            yield "named policies are left out"
        if model.law.observed:
            yield "`observe` is left out"


def _property(model: Model, components: EndComponentSummary) -> tuple[int, str]:
    """The sign that rewards are written with, and the question that gives the start value.

    PRISM refuses negative rewards. Storm takes them, but its default iteration then stops at wrong
    values, so with both signs the question is about enough steps, which needs no stopping rule.
    """
    objective, path = model.objective, 'F "done"'
    sign, is_mixed = objective.sign, components.has_gains and components.has_losses
    if components.has_gains != components.has_losses and not objective.must_end:
        sign = 1 if components.has_gains else -1
    if objective.is_per_step:
        path = "S"
    elif is_mixed and objective.horizon is not None:
        path = f"C<={objective.horizon + 2}"
    elif is_mixed and (rest := to_float(1 - objective.discount)) > _LEAST_STOPPING_CHANCE:
        path = f"C<={math.ceil(-math.log(_NEGLIGIBLE * rest) / rest) + 1}"
    elif components.exist and not objective.must_end:
        if is_mixed:
            message = "PRISM cannot hold this model's total reward"
            why = "at discount 1 it has rewards of both signs, and episodes that need not end"
            raise SpecError(
                Diagnostic(message, notes=(why, "give a discount below 1, or a horizon"))
            )
        path = path if components.always_lose and sign < 0 else "C"
    return sign, f"R{'max' if sign > 0 else 'min'}=? [ {path} ]"


def _slot_names(model: Model) -> Iterator[str]:
    for variable in model.states.layout.variables:
        name = variable.name or "s"
        yield from (
            [name] if variable.length is None else (f"{name}_{n}" for n in range(variable.length))
        )


def _numerals(numbers: Array, sign: int = 1) -> list[str]:
    return [text if len(text) < 10 else _long(text) for text in numerals(numbers, sign)]


def _long(text: str) -> str:
    """PRISM's integers have 32 bits."""
    return _LONG_INTEGER.sub(r"\g<0>.0", text)
