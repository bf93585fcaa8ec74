"""Judges a function by a formula's value and gradient on test batches, and names its mistakes.

A formula is written once, in NumPy, with a branch for each bug that it is known to attract. A
mistake is named only if the formula with that bug, or with two, reproduces the function on every
batch. The reference gradients are numerical, so they owe nothing to automatic differentiation.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.render.columns import align
from mdpc.verification.batches import (
    NOT_DETACHED,
    Batch,
    Derive,
    Fields,
    Output,
    UserFunction,
    numerical_gradient,
    numpy_batch,
    weighted_sum,
)
from mdpc.verification.mistakes import Mistake, known_mistakes, register
from mdpc.verification.verdict import Verdict

_MOST_TOGETHER, _SHOWN_ROWS = 2, 6


class Formula(NamedTuple):
    """`compute(b, held, bugs)` gives the result with some branches taken. What it reads from
    `held`, a copy of the batch, has no gradient. `conventions` are branches that are right too,
    each with a note. A "loss" is judged by its gradient where there is one, a "target" must have
    none, and a
    "value" is judged by both."""

    name: str
    kind: str
    text: str
    compute: Callable[[Batch, Batch, Collection[str]], Array]
    attached: tuple[str, ...]
    conventions: Mapping[str, str] = {}
    derive: Derive | None = None
    # Finds the id of a mistake that has no fixed branch, by calls of its own.
    symptom: Callable[[UserFunction], str | None] = lambda _: None


class Branches(NamedTuple):
    """The effect of a mistake on some formulas: any one of these branches of them is taken."""

    formulas: Collection[str]
    branches: tuple[str, ...]


def add_mistake(id: str, formulas: Sequence[Formula], message: str, *branches: str) -> None:
    """Registers a mistake. By default its branch is called as its id."""
    register(Mistake(id, message, Branches([x.name for x in formulas], branches or (id,))))


class _Comparison(NamedTuple):
    """Right and given numbers of one batch. `subject` is "the result" or names a gradient."""

    subject: str
    right: Array
    given: Array

    def misses(self, tolerance: float) -> Array:
        if self.right.shape != self.given.shape:
            return np.ones(self.right.shape, bool)
        # Gradients of a mean are small, so they are compared on their own scale.
        scale = max(np.abs(self.right).max(), 1.0 if self.subject == "the result" else 0.1)
        return np.asarray(~(np.abs(self.given - self.right) <= tolerance * scale))


class _Trials:
    """The user's outputs on every batch, against which variants of the formula are tried."""

    def __init__(
        self, function: UserFunction, formula: Formula, batches: Sequence[Fields], tolerance: float
    ) -> None:
        self.formula, self.batches, self.tolerance = formula, batches, tolerance
        self.outputs = [function(fields, formula.attached, formula.derive) for fields in batches]
        self.judges_gradients = function.uses_tensors and formula.kind != "target"
        self.judges_values = not (self.judges_gradients and formula.kind == "loss")

    def comparisons(self, bugs: Collection[str], values: bool) -> Iterator[tuple[int, _Comparison]]:
        for number, (fields, output) in enumerate(zip(self.batches, self.outputs, strict=True)):
            for comparison in self._compare(fields, output, bugs, values):
                yield number, comparison

    def fit(self, bugs: Collection[str], values: bool = False) -> bool:
        found = self.comparisons(bugs, values or self.judges_values)
        with np.errstate(all="ignore"):
            return not any(x.misses(self.tolerance).any() for _, x in found)

    def _compare(
        self, fields: Fields, output: Output, bugs: Collection[str], values: bool
    ) -> Iterator[_Comparison]:
        formula, held = self.formula, numpy_batch(fields, self.formula.derive)
        right, given = np.squeeze(formula.compute(held, held, bugs)), output.results[0].squeeze()
        if values or right.shape != given.shape:
            yield _Comparison("the result", right, given)
        for name in formula.attached if self.judges_gradients else ():

            def scalar(moved: Array, name: str = name) -> float:
                batch = numpy_batch({**fields, name: moved}, formula.derive)
                return weighted_sum(formula.compute(batch, held, bugs))

            gradient = numerical_gradient(scalar, getattr(held, name))
            yield _Comparison(f"the gradient by `{name}`", gradient, output.gradients[name])


def mistakes_of(formula: Formula) -> list[Mistake[Branches]]:
    return [x for x in known_mistakes(Branches) if formula.name in x.effect.formulas]


def judge_formula(
    function: UserFunction,
    formula: Formula,
    batches: Sequence[Fields],
    allowed: Collection[str],
    tolerance: float,
) -> Verdict:
    """Passes if the function agrees with the formula, under some conventions, on every batch."""
    trials = _Trials(function, formula, batches, tolerance)
    found = _explanation(trials, allowed)
    causes, conventions = found or ([], [])
    notes = [formula.conventions[branch] for branch in conventions]
    notes += [f"it makes the allowed deviation `{x.id}`" for x in causes if x.id in allowed]
    blamed = [x.diagnosis() for x in causes if x.id not in allowed]
    is_right = found is not None and not blamed
    if found is None and (shown := formula.symptom(function)):
        blamed = [x.diagnosis() for x in mistakes_of(formula) if x.id == shown]
    if not function.uses_tensors and formula.kind != "target":
        notes.append('gradients are checked only with framework="torch"')
    elif formula.kind == "loss" and "advantages" not in formula.attached:
        notes.append("what comes from a buffer is a constant here; `attached` gives it a gradient")
    is_attached = formula.kind == "target" and any(x.has_gradient for x in trials.outputs)
    if is_attached and NOT_DETACHED.id not in allowed:
        blamed.append(NOT_DETACHED)
    subject = f"the {formula.name} in {len(batches)} batches"
    if is_right and not blamed:
        summary = f"{subject} are right" + ", and so are their gradients" * trials.judges_gradients
        return Verdict("pass", summary, notes=tuple(notes))
    if is_right:
        return Verdict("fail", f"{subject} have a gradient", (), tuple(blamed), tuple(notes))
    if not blamed:
        notes.append("no known mistake, nor any two together, gives these numbers")
    evidence = (f"the rule is {formula.text}", *_evidence(trials, conventions))
    return Verdict("fail", f"{subject} are wrong", evidence, tuple(blamed), tuple(notes))


def _explanation(
    trials: _Trials, allowed: Collection[str]
) -> tuple[list[Mistake[Branches]], list[str]] | None:
    """The fewest mistakes, and the conventions, that reproduce every output."""
    known, branches = mistakes_of(trials.formula), list(trials.formula.conventions)
    conventions = [[], *([branch] for branch in branches)]
    for count in range(_MOST_TOGETHER + 1):
        fits = [
            (list(causes), convention, bugs)
            for causes in combinations(known, count)
            for chosen in product(*(cause.effect.branches for cause in causes))
            for convention in conventions
            if trials.fit(bugs := {*chosen, *convention})
        ]
        if count and not trials.judges_values:
            # Two mistakes can have one gradient. A loss's value tells them apart, if it fits.
            fits = [x for x in fits if trials.fit(x[2], values=True)] or fits
        if fits:
            return min(fits, key=lambda x: sum(cause.id not in allowed for cause in x[0]))[:2]
    return None


def _evidence(trials: _Trials, conventions: Collection[str]) -> list[str]:
    """The first wrong entries of the first wrong result or gradient."""
    comparisons = trials.comparisons(conventions, trials.judges_values)
    number, x = next(pair for pair in comparisons if pair[1].misses(trials.tolerance).any())
    if x.right.shape != x.given.shape:
        return [f"the result has the shape {x.given.shape}, but should have {x.right.shape}"]
    places = [tuple(at) for at in np.argwhere(x.misses(trials.tolerance))[:_SHOWN_ROWS].tolist()]
    rows = [[", ".join(map(str, at)), f"{x.right[at]:.6g}", f"{x.given[at]:.6g}"] for at in places]
    table = align([["entry" * bool(x.right.ndim), "right", "yours"], *rows], right=(1, 2))
    settings = [f"{k}={v:g}" for k, v in trials.batches[number].items() if isinstance(v, float)]
    where = f"batch {number + 1}" + f" ({', '.join(settings)})" * bool(settings)
    return [f"{x.subject} in {where}:", "", *table]
