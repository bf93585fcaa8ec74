"""The two-phase simplex method in fractions, for linear programs of a few rows or columns.

Bland's rule picks the pivots, so it cannot cycle.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from flint import fmpq

_ZERO = fmpq(0)
_ARTIFICIAL = -1


class LinearOptimum(NamedTuple):
    """`primal` has an entry per variable, and `dual` one per row."""

    value: fmpq
    primal: list[fmpq]
    dual: list[fmpq]


def maximize(
    gains: Sequence[fmpq], rows: Sequence[Sequence[fmpq]], limits: Sequence[fmpq]
) -> LinearOptimum | Literal["infeasible", "unbounded"]:
    """The largest gains · x over the x ≥ 0 with rows · x ≤ limits."""
    tableau = _Tableau(gains, rows, limits)
    if not tableau.make_feasible():
        return "infeasible"
    return tableau.optimum() if tableau.improve() else "unbounded"


class _Tableau:
    """Row i says that `basic[i]` + Σ row[j] · `nonbasic[j]` is its last entry. The objective and
    that of the first phase follow in the same form. Slacks are numbered after the variables."""

    def __init__(
        self, gains: Sequence[fmpq], rows: Sequence[Sequence[fmpq]], limits: Sequence[fmpq]
    ) -> None:
        self._size = size = len(gains)
        self._nonbasic = [*range(size), _ARTIFICIAL]
        self._basic = list(range(size, size + len(rows)))
        self._rows = [
            *([*row, fmpq(-1), limit] for row, limit in zip(rows, limits, strict=True)),
            [*(-gain for gain in gains), _ZERO, _ZERO],
            [*[_ZERO] * size, fmpq(1), _ZERO],
        ]

    def make_feasible(self) -> bool:
        """Minimise an artificial variable that eases every row, and then remove it."""
        rows, basic = self._rows, self._basic
        worst = min(range(len(basic)), key=lambda i: rows[i][-1])
        if rows[worst][-1] < 0:
            self._pivot(worst, self._size)
            self.improve()
        if rows.pop()[-1] < 0:
            return False
        if _ARTIFICIAL in basic:
            at = basic.index(_ARTIFICIAL)
            self._pivot(at, next(j for j, x in enumerate(rows[at]) if x != 0))
        column = self._nonbasic.index(_ARTIFICIAL)
        del self._nonbasic[column]
        for row in rows:
            del row[column]
        return True

    def improve(self) -> bool:
        """Pivot until the last row is at its maximum. False if it has none."""
        rows = self._rows
        while entering := [(x, j) for j, x in enumerate(self._nonbasic) if rows[-1][j] < 0]:
            _, j = min(entering)
            ratios = [
                (rows[i][-1] / rows[i][j], x, i)
                for i, x in enumerate(self._basic)
                if rows[i][j] > 0
            ]
            if not ratios:
                return False
            self._pivot(min(ratios)[2], j)
        return True

    def optimum(self) -> LinearOptimum:
        values = {x: row[-1] for x, row in zip(self._basic, self._rows, strict=False)}
        prices = dict(zip(self._nonbasic, self._rows[-1], strict=False))
        primal = [values.get(j, _ZERO) for j in range(self._size)]
        dual = [prices.get(self._size + i, _ZERO) for i in range(len(self._basic))]
        return LinearOptimum(self._rows[-1][-1], primal, dual)

    def _pivot(self, i: int, j: int) -> None:
        rows = self._rows
        scale, rows[i][j] = 1 / rows[i][j], fmpq(1)
        rows[i] = pivot = [x * scale for x in rows[i]]
        for at, row in enumerate(rows):
            if at != i and (factor := row[j]) != 0:
                row[j] = _ZERO
                rows[at] = [x - factor * y for x, y in zip(row, pivot, strict=True)]
        self._basic[i], self._nonbasic[j] = self._nonbasic[j], self._basic[i]
