"""Fits a short decision list (Rivest, 1987) to a table of costs, by greedy local search.

The list begins as one default. The rule that lowers the total cost most is then inserted, and every
condition is fitted again given the others. This is a heuristic, which proves nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.native.kernels import Array
from mdpc.rules.vocabulary import Feature, Template, Test

MOST_RULES = 8
_MOST_TESTS, _MOST_MEMBERS, _TEMPLATES_TRIED, _ROUNDS = 3, 6, 6, 6
# What each part of a condition costs, as a share of the largest gain in one state.
_PRICE = 1e-4

Condition = tuple[Test, ...]


class Rule(NamedTuple):
    """With no tests, it always applies."""

    condition: Condition
    template: Template

    def __str__(self) -> str:
        return f"{' and '.join(map(str, self.condition)) or 'otherwise'}: {self.template.text}"


class Fit(NamedTuple):
    cost: float
    rules: list[Rule]


class ListFitter:
    """`columns` holds each slot's values in some states, and `costs` the cost of each template in
    each of those. `variables` are the features that together tell one state from all others."""

    def __init__(
        self,
        features: Sequence[Feature],
        variables: Sequence[Feature],
        columns: Sequence[Array],
        costs: dict[Template, Array],
    ) -> None:
        self._costs, self._size = costs, len(columns[0])
        self._values = {x: x.values(columns) for x in features}
        self._levels = {x: np.unique(v, return_inverse=True) for x, v in self._values.items()}
        self._variables = variables[:_MOST_TESTS]

    def fit(self, defaults: Sequence[Template]) -> list[Rule]:
        """The cheapest list with one of these defaults, and the shortest of those."""
        best, most = None, MOST_RULES
        for default in defaults:
            fit = self._scored([Rule((), default)])
            while fit.cost and len(fit.rules) < most:
                progress.report("looking for rules")
                longer = self._polished(min(self._insertions(fit), key=_rank, default=fit))
                if not longer.cost < fit.cost:
                    break
                fit = longer
            best = min(best or fit, fit, key=_rank)
            most = most if best.cost else len(best.rules)
        assert best is not None
        return best.rules

    def _matches(self, condition: Condition) -> Array:
        matches = np.ones(self._size, bool)
        for test in condition:
            matches &= test.holds(self._values[test.feature])
        return matches

    def _cost(self, rules: Sequence[Rule]) -> Array:
        costs = np.zeros(self._size)
        for condition, template in reversed(rules):
            costs = np.where(self._matches(condition), self._costs[template], costs)
        return costs

    def _scored(self, rules: list[Rule]) -> Fit:
        return Fit(float(self._cost(rules).sum()), rules)

    def _gains(self, rules: list[Rule], at: int) -> dict[Template, Array]:
        """What each state would gain if a rule at this place gave it each template."""
        is_open, costs = np.ones(self._size, bool), self._cost(rules[at:])
        for rule in rules[:at]:
            is_open &= ~self._matches(rule.condition)
        return {template: (costs - own) * is_open for template, own in self._costs.items()}

    def _insertions(self, fit: Fit) -> list[Fit]:
        rules, fits = fit.rules, []
        for at in sorted({0, len(rules) - 1}, reverse=True):
            gains = self._gains(rules, at)
            promising = sorted(gains, key=lambda x: -np.maximum(gains[x], 0).sum())
            for template in promising[:_TEMPLATES_TRIED]:
                if (own := gains[template]).max() > 0:
                    for seed in ((), self._only(int(own.argmax()))):
                        if condition := self._improved(seed, own):
                            rule = Rule(condition, template)
                            fits.append(self._scored([*rules[:at], rule, *rules[at:]]))
        return fits

    def _polished(self, fit: Fit) -> Fit:
        for at in reversed(range(len(fit.rules) - 1)):
            (condition, template), others = fit.rules[at], fit.rules[:at] + fit.rules[at + 1 :]
            condition = self._improved(condition, self._gains(others, at)[template]) or condition
            refitted = [*others[:at], Rule(condition, template), *others[at:]]
            fit = min(fit, self._scored(others), self._scored(refitted), key=_rank)
        return fit

    def _only(self, state: int) -> Condition:
        """The condition that picks out one state, as far as a short one can."""
        values = [(x, int(self._values[x][state])) for x in self._variables]
        return tuple(Test(x, members=(n,)) if x.labels else Test(x, n, n) for x, n in values)

    def _improved(self, condition: Condition, gains: Array) -> Condition:
        """Change, add or drop one test at a time, while the total gain of the matches grows."""
        price = _PRICE * max(float(gains.max()), 0)

        def worth(condition: Condition) -> float:
            return float(gains[self._matches(condition)].sum()) - price * _length(condition)

        for _ in range(_ROUNDS):
            options, matched = [(worth(condition), condition)], gains * self._matches(condition)
            for feature in self._levels:
                others = tuple(test for test in condition if test.feature != feature)
                if len(others) < _MOST_TESTS:
                    is_new = len(others) == len(condition)
                    left = matched if is_new else gains * self._matches(others)
                    gain, tests = self._best_test(feature, left, price)
                    options.append((gain - price * _length(others + tests), others + tests))
            gain, better = max(options, key=lambda option: option[0])
            if gain <= options[0][0] + price / 2:
                break
            condition = better
        return tuple(
            sorted(condition, key=lambda test: (len(test.feature.terms), test.feature.terms))
        )

    def _best_test(self, feature: Feature, gains: Array, price: float) -> tuple[float, Condition]:
        """The best set of labels, or the best interval by Kadane's method, and its gain."""
        levels, codes = self._levels[feature]
        sums = np.bincount(codes, gains)
        if feature.labels:
            kept = np.argsort(-sums, kind="stable")[: np.clip((sums > 0).sum(), 1, _MOST_MEMBERS)]
            if (sums >= 0).all():
                return float(sums.sum()), ()
            members = tuple(sorted(levels[kept].tolist()))
            return float(sums[kept].sum()), (Test(feature, members=members),)
        totals = np.append(0, np.cumsum(sums))
        begins, ends = totals[:-1] + price, totals[1:] - price
        begins[0], ends[-1] = 0, totals[-1]
        last = int(np.argmax(ends - np.minimum.accumulate(begins)))
        first = last - int(np.argmin(begins[last::-1]))
        low = int(levels[first]) if first else None
        high = int(levels[last]) if last < len(levels) - 1 else None
        tests = () if low is None and high is None else (Test(feature, low, high),)
        return float(totals[last + 1] - totals[first]), tests


def _length(condition: Condition) -> int:
    return sum(
        sum(abs(k) for _, k in feature.terms[:2]) + (None not in (low, high) and low != high)
        for feature, low, high, _ in condition
    )


def _rank(fit: Fit) -> tuple[float, int, int]:
    return fit.cost, len(fit.rules), sum(_length(rule.condition) for rule in fit.rules)
