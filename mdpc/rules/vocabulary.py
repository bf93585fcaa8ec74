"""What a rule may say: the features of a state that it tests, and the actions that it picks."""

import re
from collections.abc import Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from mdpc.model.graph import entries_of_rows, reduce_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.states import BOOL_LABELS
from mdpc.native.kernels import Array

_MOST_PAIRED, _MOST_WEIGHTED, _MOST_FEATURES = 5, 2, 80
_FORMS_PER_ARGUMENT, _MOST_TEMPLATES = 24, 60
_ARGUMENT = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[\[{(][^\]})]*[\]})]|[^,])+')
_INTEGER = re.compile(r"-?\d{1,15}")


class Feature(NamedTuple):
    """A sum of the state's slots, as pairs of a slot and its coefficient. One that has `labels` is
    a single slot, whose values are tested for membership and not by order."""

    terms: tuple[tuple[int, int], ...]
    text: str
    labels: tuple[str, ...] | None = None

    def values(self, columns: Sequence[Array]) -> Array:
        return sum((columns[slot] * k for slot, k in self.terms), np.zeros_like(columns[0]))


class Test(NamedTuple):
    """That a feature lies between `low` and `high`, either of which may be absent, or that it is
    one of `members`."""

    feature: Feature
    low: int | None = None
    high: int | None = None
    members: tuple[int, ...] | None = None

    def holds(self, values: Array) -> Array:
        if self.members is not None:
            return np.isin(values, self.members)
        low, high = -np.inf if self.low is None else self.low, self.high
        return np.asarray((values >= low) & (high is None or values <= high))

    def __str__(self) -> str:
        (_, name, labels), low, high, members = self
        if labels is None or members is None:
            if low is None or high is None:
                return f"{name} <= {high}" if low is None else f"{name} >= {low}"
            return f"{name} == {low}" if low == high else f"{low} <= {name} <= {high}"
        if labels == BOOL_LABELS:
            return name if 1 in members else f"not {name}"
        is_negated = 2 * len(members) > len(labels)
        listed = [x for at, x in enumerate(labels) if (at in members) != is_negated]
        if not name:
            either = " or ".join(listed)
            return "not " * is_negated + (f"({either})" if len(listed) > 1 else either)
        if len(listed) == 1:
            return f"{name} {'!=' if is_negated else '=='} {listed[0]}"
        return f"{name} {'not in' if is_negated else 'in'} {{{', '.join(listed)}}}"


class Template(NamedTuple):
    """An action whose arguments are each a feature plus a constant. `family` numbers its name, and
    is None for `uniform`."""

    family: int | None
    arguments: tuple[tuple[Feature, int], ...]
    text: str


UNIFORM = Template(None, (), "uniform")
_ZERO = Feature((), "")


class Vocabulary:
    """The features and the action templates of one model. `columns` holds each slot's values."""

    def __init__(self, model: Model) -> None:
        self._model, layout = model, model.states.layout
        self.columns = layout.columns(model.states.words)
        self._names: list[str] = []
        self.variables: list[Feature] = []
        totals, numbers = [], []
        for variable in layout.variables:
            slots = range(len(self._names), len(self._names) + (variable.length or 1))
            is_array = variable.length is not None
            self._names += [variable.name + f"[{at}]" * is_array for at in range(len(slots))]
            varying = [slot for slot in slots if np.ptp(self.columns[slot])]
            self.variables += [Feature(((x, 1),), self._names[x], variable.labels) for x in varying]
            numbers += varying * (variable.labels is None)
            if is_array and variable.labels in (None, BOOL_LABELS):
                text = f"{'count' if variable.labels else 'sum'}({variable.name})"
                totals.append(Feature(tuple((slot, 1) for slot in slots), text))
        pairs = list(combinations(numbers[:_MOST_PAIRED], 2))
        sums = [((x, 1), (y, k)) for x, y in pairs for k in (1, -1)]
        slopes = (1, 2), (2, 1), (1, -2), (2, -1)
        sloped = [((x, j), (y, k)) for x, y in pairs for j, k in slopes]
        mixed = map(self._linear, sums + sloped * (len(numbers) <= _MOST_WEIGHTED))
        self.features = [*self.variables[:_MOST_FEATURES], *totals, *mixed]
        signed: list[tuple[tuple[int, int], ...]]
        signed = [((x, k),) for x in numbers[:_MOST_FEATURES] for k in (1, -1)]
        signed += [((x, j), (y, k)) for x, y in pairs for j in (1, -1) for k in (1, -1)]
        self._formulas = [_ZERO, *map(self._linear, signed)]
        self._read_actions()

    def _linear(self, terms: Sequence[tuple[int, int]], constant: int = 0) -> Feature:
        """Spelt with what is added before what is subtracted, as in `20 - stock`."""
        parts = [(k, f"{abs(k)} * " * (abs(k) != 1) + self._names[slot]) for slot, k in terms]
        parts += [(constant, str(abs(constant)))] * bool(constant or not terms)
        parts.sort(key=lambda part: part[0] < 0)
        text = " ".join(f"{'-' if k < 0 else '+'} {word}" for k, word in parts)
        return Feature(tuple(terms), text[2:] if text[0] == "+" else f"-{text[2:]}")

    def _read_actions(self) -> None:
        """An argument that is not always an integer is numbered by its text, in `_words`."""
        split = [str(action).partition("(") for action in self._model.actions]
        self._families = list(dict.fromkeys(name for name, _, _ in split))
        self._family = np.array([self._families.index(name) for name, _, _ in split], int)
        texts = [[x.strip() for x in _ARGUMENT.findall(rest[:-1])] for _, _, rest in split]
        self._arities = dict(zip(self._family.tolist(), map(len, texts), strict=True))
        self._arguments = np.zeros((max(map(len, texts), default=0), len(texts)), np.int64)
        self._words: dict[tuple[int, int], list[str]] = {}
        for family, arity in self._arities.items():
            actions = np.flatnonzero(self._family == family)
            for at in range(arity):
                words = [texts[action][at] for action in actions]
                if all(map(_INTEGER.fullmatch, words)):
                    self._arguments[at, actions] = list(map(int, words))
                else:
                    distinct, self._arguments[at, actions] = np.unique(words, return_inverse=True)
                    self._words[family, at] = distinct.tolist()

    def templates(self, choices: Array, weights: Array) -> list[Template]:
        """Those that give the most of these choices, by weight; the simpler first in a tie."""
        actions, owners = self._model.action_of_choice[choices], self._model.graph.owners()[choices]
        scored: list[tuple[float, Template]] = []
        for family, arity in self._arities.items():
            own = self._family[actions] == family
            columns = [column[owners[own]] for column in self.columns]
            given = self._arguments[:, actions[own]]
            forms = [
                self._forms(family, at, given[at], columns, weights[own]) for at in range(arity)
            ]
            most = max(2, round(_MOST_TEMPLATES ** (1 / max(arity, 1)))) + 1
            for combination in islice(product(*(x[:most] for x in forms)), 10 * _MOST_TEMPLATES):
                fits = np.ones(len(columns[0]), bool)
                for values, (formula, constant) in zip(given, combination, strict=False):
                    fits &= values == formula.values(columns) + constant
                if fits.any():
                    scored.append((weights[own][fits].sum(), self._template(family, combination)))
        scored.sort(key=lambda pair: -pair[0])
        return [template for _, template in scored[:_MOST_TEMPLATES]]

    def _forms(
        self, family: int, at: int, given: Array, columns: Sequence[Array], weights: Array
    ) -> list[tuple[Feature, int]]:
        """The formulas with constants for one argument. Each fits the most of the choices that the
        earlier ones miss."""
        formulas = [_ZERO] if (family, at) in self._words else self._formulas
        gaps = [np.unique(given - x.values(columns), return_inverse=True) for x in formulas]
        forms: list[tuple[Feature, int]] = []
        is_new = [np.ones(len(constants), bool) for constants, _ in gaps]
        left = weights.astype(float)
        while len(forms) < _FORMS_PER_ARGUMENT and any(map(np.any, is_new)):
            left = left if left.any() else weights.astype(float)
            fits = [np.bincount(x[1], left) * new for x, new in zip(gaps, is_new, strict=True)]
            best = int(np.argmax([x.max() for x in fits]))
            code = int(fits[best].argmax())
            forms.append((formulas[best], int(gaps[best][0][code])))
            is_new[best][code], left[gaps[best][1] == code] = False, 0
        return list(dict.fromkeys(forms))

    def _template(self, family: int, arguments: tuple[tuple[Feature, int], ...]) -> Template:
        texts = [
            self._words[family, at][constant]
            if (family, at) in self._words
            else self._linear(formula.terms, constant).text
            for at, (formula, constant) in enumerate(arguments)
        ]
        name = self._families[family]
        return Template(family, arguments, f"{name}({', '.join(texts)})" if texts else name)

    def picks(self, template: Template, states: Array) -> tuple[Array, Array, Array]:
        """These states' choices, packed as by `entries_of_rows`, and which the template gives."""
        first, choices = entries_of_rows(self._model.graph.first_choice, states)
        if template.family is None:
            return first, choices, np.ones(len(choices), bool)
        actions, rows = self._model.action_of_choice[choices], row_of_entries(first)
        is_picked = self._family[actions] == template.family
        columns = [column[states] for column in self.columns]
        for given, (formula, constant) in zip(self._arguments, template.arguments, strict=False):
            is_picked &= given[actions] == formula.values(columns)[rows] + constant
        return first, choices, is_picked

    def costs(self, template: Template, states: Array, of_choices: Array) -> Array:
        """The mean cost of what the template gives in each state; NaN where that is unavailable."""
        first, choices, is_picked = self.picks(template, states)
        sums = reduce_rows(np.add, of_choices[choices] * is_picked, first, 0)
        counts = reduce_rows(np.add, is_picked.astype(int), first, 0)
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
