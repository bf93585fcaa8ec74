"""Proved bounds on the law of the return, where it cannot be enumerated.

The law is carried forward in time as a mixture. Each component is a set of histories that lead to
one state, of which only the probability, and the mean and variance of the return so far, are kept.
Components with nearby means are merged, which keeps those three exactly. In the end Cantelli's
inequality bounds each component's distribution function, and Scarf's (1958) its partial means.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mdpc.base import limits, progress
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, enclose, to_float
from mdpc.model.graph import entries_of_rows, offsets
from mdpc.model.outcomes import Outcomes
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.float_model import largest_magnitude
from mdpc.solvers.risk.enumeration import threshold
from mdpc.solvers.risk.moments import RewardProcess
from mdpc.solvers.vectors import Bounds, Exact, Vector

# A smaller probability is dropped, and all of those together are less than `_DROPPED`.
_LEAST, _DROPPED = 1e-200, 1e-150
_MOST_BINS, _MOST_SLICES, _MOST_STEPS, _FEWEST_EDGES = 1 << 18, 20_000, 20_000, 10_000
# The work of handling one edge in NumPy, in merges of one component.
_WORK_PER_EDGE = 30
# How many expected lengths of an episode it takes until little variance is left to come.
_LENGTHS = 14
# Stop once the variance to come is this share of what merging has blurred.
_NEGLIGIBLE = 0.02
# The relative error of a slice of noise, which is a difference of nearby numbers.
_SLICE_ERROR = 1e-10


class Mixture(NamedTuple):
    """Components, shape (count,). Masses and variances are off by at most the share `rounding`,
    and the return of each history by at most `drift`."""

    mass: Array
    mean: Array
    variance: Array
    rounding: float = 0.0
    drift: float = 0.0

    def __neg__(self) -> "Mixture":
        return self._replace(mean=0 - self.mean)

    @property
    def blur(self) -> float:
        """The variance that lies within components."""
        return _total(self.mass * self.variance)

    def cdf(self, x: Number) -> Bounds:
        below, above = enclose(x)
        return _bounds(self.estimate(to_float(x)), self._at_least(below), self._at_most(above))

    def quantile(self, share: Number) -> Bounds:
        below, above = enclose(share)
        lower = threshold(lambda x: self._at_most(x) >= below)[0]
        upper = threshold(lambda x: self._at_least(x) >= above)[1]
        return _bounds(self._estimated_quantile(below), lower, upper)

    def cvar(self, share: Number) -> Bounds:
        """The largest x - E[max(x - X, 0)] / share (Rockafellar and Uryasev, 2000). Moving each
        component to its mean can only raise it, by Jensen's inequality."""
        level, order = to_float(share), np.argsort(self.mean)
        reached = np.cumsum(self.mass[order])
        larger = min(level * (1 + 4 * self.rounding), float(reached[-1]))
        x = float(self.mean[order[np.searchsorted(reached, larger)]])
        gaps = x - self.mean
        upper = x - _total(self.mass * np.maximum(gaps, 0)) / larger
        slack = self.drift + 8 * self.rounding * largest_magnitude(gaps) + 4 * EPSILON * abs(x)
        guess = self._estimated_quantile(level)
        lower = max(self._attained(x, level), self._attained(guess, level))
        gaps, deviations = guess - self.mean, np.sqrt(self.variance)
        with np.errstate(all="ignore"):
            scores = np.nan_to_num(gaps / deviations)
            densities = np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi)
        partial = _total(self.mass * (gaps * ndtr(scores) + deviations * densities))
        return _bounds(guess - partial / level, lower - slack, upper + slack)

    def _attained(self, x: float, level: float) -> float:
        """A lower bound on x - E[max(x - X, 0)] / level."""
        gaps = x - self.mean
        cancelled = 2 * EPSILON * np.abs(gaps) * (self.variance > 0)
        partial = (
            _total(self.mass * (np.hypot(gaps, np.sqrt(self.variance)) + gaps + cancelled)) / 2
        )
        return x - partial * (1 + 4 * self.rounding) / level - 4 * EPSILON * abs(x)

    def _estimated_quantile(self, level: float) -> float:
        level *= 1 - self.rounding
        return threshold(lambda x: self.estimate(x) >= level)[1] + self.drift

    def estimate(self, x: float) -> float:
        """The distribution function if each component were normal."""
        with np.errstate(all="ignore"):
            scores = (x + self.drift - self.mean) / np.sqrt(self.variance)
        return _total(self.mass * ndtr(np.nan_to_num(scores, nan=np.inf)))

    def _at_most(self, x: float) -> float:
        tails = self._tails(self.mean - self.drift - x)
        return min(_total(self.mass * tails) * (1 + 4 * self.rounding) + _DROPPED, 1.0)

    def _at_least(self, x: float) -> float:
        tails = self._tails(x - self.drift - self.mean)
        return max(_total(self.mass * (1 - tails * (1 + self.rounding))), 0) * (1 - self.rounding)

    def _tails(self, distances: Array) -> Array:
        """Cantelli's bound on the chance of lying so far to one side of the mean."""
        with np.errstate(all="ignore"):
            tails = self.variance / (self.variance + np.maximum(distances, 0) ** 2)
        return np.asarray(np.fmin(tails, 1))


def _total(terms: Array) -> float:
    return float(terms.sum())


def _bounds(estimate: float, lower: float, upper: float) -> Bounds:
    return Bounds(*np.array([[min(max(estimate, lower), upper)], [lower], [upper]]))


class _Edges(NamedTuple):
    """Each moves the components of the row `source` to the state `target`. It multiplies their
    masses by `chance`, and adds `shift` to their means and `variance` to their variances."""

    source: Array
    target: Array
    chance: Array
    shift: Array
    variance: Array


def propagate(process: RewardProcess) -> Mixture:
    """The law in rewards: as tight as the tolerance asks, or as the limit on the work allows."""
    steps = min(_LENGTHS * process.expected_length() + 1, process.horizon or _MOST_STEPS)
    variance = float(process.at_start.variance.floats[0])
    allowed = variance * process.request.accuracy.tolerance**2
    return _Propagation(process, limits.RETURN_LAW_WORK / steps, allowed).result()


class _Propagation:
    """`states[i]` has the components `first[i]:first[i + 1]`. The state after the last holds the
    episodes that are over. `work` is the number of merges that each step may take."""

    def __init__(self, process: RewardProcess, work: float, allowed_blur: float) -> None:
        self._process, self._work, self._allowed_blur = process, work, allowed_blur
        self._end = process.model.state_count
        self._states = process.start.graph.successor.astype(np.int64)
        self._first = np.arange(len(self._states) + 1)
        masses = process.start.probability.rounded.values
        self._law = Mixture(masses, 0 * masses, 0 * masses, process.rounding[0])
        self._error_of_means = 0.0

    def result(self) -> Mixture:
        process, step = self._process, 0
        last = _MOST_STEPS if process.horizon is None else process.horizon
        while (self._states != self._end).any():
            if step < last and (step == 0 or process.horizon is not None):
                self._rows = process.rows(process.policy_at(step))
            if step == 0 or process.horizon is not None:
                self._means, self._variances = map(_with_end, process.moments_at(step))
            self._advance(to_float(process.discount) ** step, is_last=step == last)
            progress.report("bounding the law of the return")
            step += 1
        law = self._law
        rounding = law.rounding + EPSILON * len(law.mass)
        return law._replace(rounding=rounding, drift=law.drift + self._error_of_means)

    def _advance(self, scale: float, *, is_last: bool) -> None:
        law, begins, states = self._law, self._first[:-1], self._states
        masses = np.add.reduceat(law.mass, begins)
        means = np.add.reduceat(law.mass * law.mean, begins) / masses
        offsets_ = law.mean - means.repeat(np.diff(self._first))
        spreads = np.add.reduceat(law.mass * offsets_**2, begins) / masses
        to_come = self._variances.upper[states] * scale**2
        goes_on = np.zeros(len(states), bool) if is_last else self._going_on(masses * to_come)
        stops, rest = np.flatnonzero(~goes_on), self._means.take(states[~goes_on])
        error = scale * largest_magnitude(rest.upper - rest.lower)
        self._error_of_means = max(self._error_of_means, error)
        ends = np.full(len(stops), self._end)
        edges = _Edges(stops, ends, np.ones(len(stops)), scale * rest.floats, to_come[stops])
        if goes_on.any():
            steps = self._steps(np.flatnonzero(goes_on), scale)
            edges = _Edges(*map(np.concatenate, zip(edges, steps, strict=True)))
        weights = masses[edges.source] * edges.chance
        order = np.flatnonzero(weights > _LEAST * _MOST_BINS)
        order = order[np.argsort(edges.target[order], kind="stable")]
        edges = _Edges(*(column[order] for column in edges))
        self._merge(edges, weights[order], means[edges.source] + edges.shift, spreads[edges.source])

    def _going_on(self, to_come: Array) -> Array:
        """The rows worth following. The rest stop, and take their mean and variance to come."""
        negligible = max(self._allowed_blur / 10, _NEGLIGIBLE * self._law.blur)
        goes_on = to_come > negligible / _MOST_STEPS / len(to_come)
        if to_come.sum() <= negligible:
            goes_on[:] = False
        states, first = self._states[goes_on], self._rows.first
        edges = int((first[states + 1] - first[states]).sum())
        if edges > (room := max(self._work / _WORK_PER_EDGE, _FEWEST_EDGES)):
            most = max(int(len(states) * room / edges), 1)
            goes_on[np.argpartition(to_come, -most)[:-most]] = False
        return goes_on

    def _steps(self, sources: Array, scale: float) -> _Edges:
        """An edge for each outcome, or for each slice of its noise."""
        rows: Outcomes = self._rows
        first, entries = entries_of_rows(rows.first, self._states[sources])
        edges = _Edges(
            sources.repeat(np.diff(first)),
            rows.successor[entries].astype(np.int64),
            rows.probability[entries],
            scale * rows.reward[entries],
            np.zeros(len(entries)),
        )
        sizes = scale * rows.spread[entries]
        columns = np.flatnonzero(sizes.any(axis=0)).tolist()
        deviation = math.sqrt(self._process.at_start.variance.floats[0])
        # The work is slices times components, and both should be about as fine.
        most = (self._work / len(entries)) ** (1 / (len(columns) + 1))
        for column in columns:
            size = sizes[:, column]
            count = min(most * min(1, 3 * size.max() / deviation), most, _MOST_SLICES)
            chances, means, variances = _slices(column == 0, 1 + int(count) // 2)
            # An outcome with no such noise takes the last slice, which is all of it.
            counts = np.where(size > 0, len(chances) - 1, 1)
            parent = np.arange(len(size)).repeat(counts)
            within = np.arange(len(parent)) - offsets(counts)[parent]
            part, sizes = np.where(size[parent] > 0, within, -1), sizes[parent]
            source, target, chance, shift, variance = (x[parent] for x in edges)
            shift, variance = (
                shift + size[parent] * means[part],
                variance + size[parent] ** 2 * variances[part],
            )
            edges = _Edges(source, target, chance * chances[part], shift, variance)
            law = self._law
            drift = law.drift + _SLICE_ERROR * float(size.max())
            self._law = law._replace(rounding=law.rounding + _SLICE_ERROR, drift=drift)
        return edges

    def _merge(self, edges: _Edges, weights: Array, means: Array, spreads: Array) -> None:
        """The bins go to the states in proportion to the cube root of their mass times their
        variance, which leaves the least variance within bins."""
        law, (relative, reward_error) = self._law, self._process.rounding
        begins = np.flatnonzero(np.diff(edges.target, prepend=-1))
        bounds, masses = np.append(begins, len(weights)), np.add.reduceat(weights, begins)
        centres = np.add.reduceat(weights * means, begins) / masses
        spreads = spreads + (means - centres.repeat(np.diff(bounds))) ** 2
        variances = np.add.reduceat(weights * spreads, begins) / masses
        needs = np.cbrt(masses * variances) + _LEAST
        total = min(self._work * len(self._states) / len(weights), self._work / 4)
        bins = np.minimum(1 + total * needs / needs.sum(), _MOST_BINS).astype(np.int64)
        incoming = np.add.reduceat(np.diff(self._first)[edges.source], begins)
        merged = np.empty((3, int(np.minimum(bins, incoming).sum())))
        first, cells = np.zeros(len(begins) + 1, np.int64), np.zeros((int(bins.max()), 4))
        grids = centres, 2 * np.sqrt(variances) + _LEAST, bins
        given = self._first, law.mass, law.mean, law.variance
        merges = _merge_components(given, edges, bounds, grids, cells, first, merged)
        mass, mean, variance = merged[:, : first[-1]]
        size = largest_magnitude(law.mean) + largest_magnitude(edges.shift)
        rounding = relative + 8 * EPSILON * (merges + 1)
        drift = law.drift + rounding * size + reward_error
        self._law = Mixture(mass, mean, variance, law.rounding + rounding, drift)
        self._states, self._first = edges.target[begins], first


def _with_end(vector: Vector) -> Bounds:
    return (vector.enclosed() if isinstance(vector, Exact) else vector).with_extremes()


def _slices(is_normal: bool, half: int) -> tuple[Array, Array, Array]:
    """The chance, mean and variance of 2 × `half` slices of a standard normal, or of a uniform of
    width 1, and last those of no noise at all."""
    ends = np.arange(half + 1) / (2 * half)
    chances, means = np.diff(ends), (ends[1:] + ends[:-1] - 1) / 2
    variances = chances**2 / 12
    if is_normal:
        ends = np.maximum(math.sqrt(3) * ndtri(ends), -40)
        densities = np.exp(-(ends**2) / 2) / math.sqrt(2 * math.pi)
        chances = np.diff(ndtr(ends))
        means = -np.diff(densities) / chances
        variances = 1 - np.diff(ends * densities) / chances - means**2 + _SLICE_ERROR
    return np.r_[chances, chances, 1], np.r_[means, -means, 0], np.r_[variances, variances, 0]


@kernel
def _merge_components(
    given: tuple[Array, Array, Array, Array],
    edges: _Edges,
    bounds: Array,
    grids: tuple[Array, Array, Array],
    cells: Array,
    into_first: Array,
    into: Array,
) -> int:
    """Send components along the edges `bounds[i]:bounds[i + 1]` of each target, and merge those in
    one bin by Welford's update. Bins widen away from the centre, so that they cover the line.

    A cell holds a mass, a mean, mass times variance, and a count. Returns the largest count.
    """
    first, mass, mean, variance = given
    centres, scales, bins = grids
    done, most = 0, 0.0
    for target in range(len(bins)):
        centre, scale, half = centres[target], scales[target], bins[target] * 0.499999
        for edge in range(bounds[target], bounds[target + 1]):
            source, chance, shift = edges.source[edge], edges.chance[edge], edges.shift[edge]
            for component in range(first[source], first[source + 1]):
                weight, value = mass[component] * chance, mean[component] + shift
                if weight > _LEAST:
                    place = (value - centre) / (scale + abs(value - centre))
                    cell = np.uint64(half + half * place if abs(place) <= 1 else 0.0)
                    earlier, gap = cells[cell, 0], value - cells[cell, 1]
                    share = weight / (earlier + weight)
                    own = weight * (variance[component] + edges.variance[edge])
                    cells[cell, 0] = earlier + weight
                    cells[cell, 1] += gap * share
                    cells[cell, 2] += own + gap * gap * earlier * share
                    cells[cell, 3] += 1
        for at in range(bins[target]):
            if cells[at, 3]:
                into[0, done], into[1, done] = cells[at, 0], cells[at, 1]
                into[2, done], most = cells[at, 2] / cells[at, 0], max(most, cells[at, 3])
                cells[at, 0] = cells[at, 1] = cells[at, 2] = cells[at, 3] = 0.0
                done += 1
        into_first[target + 1] = done
    return int(most)
