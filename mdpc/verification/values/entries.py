"""The entries of a table, as a report names, counts and lists them."""

from collections.abc import Callable

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.native.kernels import Array
from mdpc.render.columns import align
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.noise import Band
from mdpc.verification.values.tables import Submission

_WORST_SHOWN, _MOST_NAMED = 5, 6


def named(name: Callable[[int], str], marked: Array) -> str:
    entries = np.flatnonzero(marked)
    rest = f" and {len(entries) - _MOST_NAMED:,} more" if len(entries) > _MOST_NAMED else ""
    return listing(map(name, entries[:_MOST_NAMED])) + rest


def count_wrong(answer: Answer, wrong: Array, word: str) -> str:
    verb = "is" if np.count_nonzero(wrong) == 1 else "are"
    return f"{np.count_nonzero(wrong):,} of {judged_entries(answer)} {verb} {word}"


def worst_entries(answer: Answer, submission: Submission, band: Band, marked: Array) -> list[str]:
    """The lines of a table of the marked entries with the largest errors."""
    errors, entries = entry_errors(answer, submission.mean), np.flatnonzero(marked)
    order = -np.nan_to_num(np.abs(errors[entries]), nan=np.inf)
    kept = order <= np.partition(order, last := min(_WORST_SHOWN, len(order)) - 1)[last]
    rows = [["entry", "given", "exact", "error", "allowed"]]
    for at in entries[kept][np.argsort(order[kept], kind="stable")[:_WORST_SHOWN]].tolist():
        below, above = f"{band.below[at]:.2g}", f"{band.above[at]:.2g}"
        given, exact = f"{submission.mean[at] + 0:.6g}", f"{answer.exact[at] + 0:.6g}"
        numbers = [given, exact, f"{errors[at]:+.3g}"]
        allowed = f"±{above}" if below == above else f"-{below} to +{above}"
        numbers = numbers if submission.given[at] else ["missing", exact, ""]
        rows.append([answer.name(at), *numbers, allowed])
    return align(rows, right=(1, 2, 3, 4))


def judged_entries(answer: Answer) -> str:
    count = int(answer.judged.sum())
    noun = "entry" if count == 1 else "entries"
    return f"{count:,} {noun} of {answer.letter} for {answer.goal.name}"


def entry_errors(answer: Answer, table: Array) -> Array:
    errors = np.zeros(table.shape)
    return np.asarray(np.subtract(table, answer.exact, out=errors, where=table != answer.exact))
