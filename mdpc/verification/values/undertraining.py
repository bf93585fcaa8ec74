"""What a right learner's table can look like before it has converged.

Without its noise, a learner follows the ODE dQ/dt = pace × (TQ − Q), where an entry's pace is
how often it is updated (Borkar and Meyn 2000).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.values.acceptance import NOISY_SHARE
from mdpc.verification.values.noise import Band, Scatter, mean_table
from mdpc.verification.values.td_errors import Case, on_greedy_path

# Steps of the ODE, for the fastest entry. Long ones blur the others' pace, so they come last.
_STRIDES = np.concatenate([np.geomspace(0.01, 0.7, 40), [0.7] * 40, np.geomspace(0.7, 300, 40)])
# Visits come at no even pace, so only this share of them is sure to have been of use.
_USEFUL_VISITS = 0.25
_NOISE_MARGIN = 1.5
# The share of its exact value by which an entry may be off, beyond its noise, and have converged.
_CONVERGED = 0.1


class Path(NamedTuple):
    """A right learner's tables over time, with shape (times, entries) for each case.
    `progress` is the sum of the fastest entry's step sizes at each time. On a
    path that `is_smooth`, no table is also the limit of a mistaken learner."""

    start: str
    tables: list[Array]
    progress: Array
    is_smooth: bool = False

    def nearest_errors(self, cases: Sequence[Case], marked: Array, least: float = 0) -> Array:
        """The mean TD errors of the marked entries, at the time from the progress `least` on when
        those entries are closest to the cases' tables."""
        table = np.concatenate([case.table for case in cases])
        distances = np.abs(np.hstack(self.tables) - table)[:, marked].sum(axis=1)
        time = np.where(self.progress >= min(least, self.progress[-1]), distances, np.inf).argmin()
        errors = [
            x.update.step(xs[time]) - xs[time] for x, xs in zip(cases, self.tables, strict=True)
        ]
        return np.asarray(np.concatenate(errors)[marked])


def paths(
    cases: Sequence[Case], optimistic: Sequence[float] = (), recorded_only: bool = False
) -> Iterator[Path]:
    """One path for each likely first table and pace, and for a target network that lags."""
    table, exact = (
        np.concatenate(x)
        for x in zip(*((c.table[c.judged], c.exact[c.judged]) for c in cases), strict=True)
    )
    top, typical, firsts = float(table.max()), cases[0].typical, {0.0: "0"}
    if (table > exact + 0.05 * typical).any():
        spare = max(float(case.spare.values.max(initial=0)) for case in cases)
        optimistic = [*optimistic, top, max(2 * top + typical, spare)]
    if table.min() < min(exact.min(), 0) - 0.05 * typical:
        firsts[float(table.min())] = "a pessimistic start"
    firsts |= dict.fromkeys(optimistic, "an optimistic start")
    if len(unvisited := np.unique(cases[0].table[cases[0].untouched])) == 1:
        firsts.setdefault(float(unvisited[0]), f"{unvisited[0]:.3g}")
    for first, name in firsts.items():
        for paces in list(_paces(cases))[recorded_only:]:
            fastest = max(pace.max() for pace in paces)
            paces = [pace / fastest for pace in paces]
            yield (path := _follow(cases, name, first, paces, _STRIDES)._replace(is_smooth=True))
            if not recorded_only:
                # Monte Carlo returns lead each entry straight to its limit.
                lefts = [np.exp(-path.progress[::2, None] * pace) for pace in paces]
                tables = [
                    x.exact + left * (first - x.exact) for x, left in zip(cases, lefts, strict=True)
                ]
                yield Path(name, tables, path.progress[::2])
    if recorded_only:
        return
    even = [np.ones(len(case.table)) for case in cases]
    yield _follow(cases, "0", 0.0, even, np.full(len(_STRIDES), np.inf))
    # Adam and the Huber loss move an entry at a bounded speed, however large its error.
    yield _follow(cases, "0", 0.0, even, np.full(len(_STRIDES), np.inf), 0.03 * cases[0].typical)
    slow = _follow(cases, "0", 0.0, even, _STRIDES)
    tables = [
        np.array([*map(x.update.step, xs[::2])]) for x, xs in zip(cases, slow.tables, strict=True)
    ]
    yield Path("0, behind a slow target network", tables, slow.progress[::2])


def _paces(cases: Sequence[Case]) -> Iterator[list[Array]]:
    first = cases[0]
    if (progress := first.training.progress) is not None and len(cases) == 1:
        yield [progress + 1e-9]
        return
    yield [np.where(case.untouched, 1e-9, 1.0) for case in cases]
    for at, experience in enumerate(first.experiences):
        if experience.guessed_limit is None and not first.is_sample:
            visits = [(case.update, case.experiences[at].visits + 1e-9) for case in cases]
            yield [x if update.per_action else update.per_state(x) + 1e-9 for update, x in visits]


def _follow(
    cases: Sequence[Case],
    name: str,
    first: float,
    paces: list[Array],
    strides: Array,
    most: float = np.inf,
) -> Path:
    tables = []
    for case, pace in zip(cases, paces, strict=True):
        moves = case.judged | bool(case.missing_steps)
        rows = [table := np.where(moves, first, case.table)]
        for share in -np.expm1(-strides[:-1, None] * pace) * moves:
            errors = case.update.step(table) - table
            rows.append(table := table + share * np.minimum(np.maximum(errors, -most), most))
        tables.append(np.array(rows))
    return Path(name, tables, np.append(0, np.cumsum(strides[:-1])))


def least_progress(case: Case) -> float:
    """How far along its path a right learner with the stated training must be."""
    progress = case.training.progress
    return 0.0 if progress is None or case.is_sample else _USEFUL_VISITS**2 * float(progress.max())


def may_be_optimistic(case: Case, band: Band, needs_sign: bool) -> bool:
    """Whether the table may still be coming down from a high start, by a path of any shape. With
    `needs_sign`, its spare entries must show such a start."""
    is_above = (case.table >= case.exact - band.below)[case.trusted].all()
    has_sign = case.spare.values.max(initial=0) > case.table[case.judged].max(initial=0)
    return bool(is_above and (has_sign or not needs_sign))


def far_from_converged(case: Case, base: Band, runs: int, from_anywhere: bool) -> Array:
    """The entries on the table's greedy path, or on an optimal one, that are further off than the
    noise of the stated training explains, with a margin of `base` and a share of their value."""
    errors, rate = case.table - case.exact, case.training.rate
    margin = base.above + _CONVERGED * np.maximum(np.abs(case.exact), case.typical)
    is_off = case.judged & (np.abs(errors) > margin)
    if rate is not None and is_off.any():
        noise = Scatter.of(case.update, case.exact, rate).band(runs)
        is_off &= noise.widened(margin).excludes(errors)
        is_off &= case.trusted | on_greedy_path(case.update, case.exact, from_anywhere)
    return np.asarray(is_off)


def beyond_undertraining(case: Case, band: Band) -> Array:
    """The entries that no right learner with the stated training could hold, from any start.

    A greedy learner may leave any other entry stale, so only the trusted ones are held to this.
    The ODE is monotone, so its paths from a low and from a high first table enclose all others.
    """
    table, rate, progress = case.table, case.training.rate, case.training.progress
    if rate is None or progress is None:
        # With no counts, any entry may be near its first value. Spare zeros rule out a low one.
        update = case.update
        starts_at_zero = len(case.spare.values) > 0 and not case.spare.values.any()
        cannot_lose = starts_at_zero and (update.reward >= 0).all() and not update.noise.any()
        return np.asarray(case.trusted & cannot_lose & (table < -band.below - case.typical))
    update = case.update.pinned(~case.trusted, table)
    reach = 2 * max(np.abs(table[case.judged]).max(), np.abs(case.exact[case.judged]).max())
    low, high = (
        mean_table(update, np.where(case.trusted, side * reach, table), _USEFUL_VISITS * progress)
        for side in (-1, 1)
    )
    # The other entries may have risen with the trusted ones, so their last values bound nothing.
    start = np.where(case.untouched, table, -reach)
    low = np.minimum(low, mean_table(case.update, start, _USEFUL_VISITS * progress))
    own = Scatter.of(update, table, rate).band()
    below, above = (_NOISE_MARGIN * np.maximum(*widths) for widths in zip(own, band, strict=True))
    low, high = np.minimum(low, case.exact), np.maximum(high, case.exact)
    # A slow target network can leave a loop's values off by many times their TD errors.
    has_td_error = np.abs(case.update.step(table) - table) > NOISY_SHARE * case.sizes
    is_outside = (table < low - below) | (table > high + above)
    return np.asarray(case.trusted & has_td_error & is_outside)
