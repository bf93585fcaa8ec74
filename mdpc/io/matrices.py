"""Gathers the rows of users' matrices, dense or sparse, into one CSR matrix of choices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.io.floats import (
    ImportedFloats,
    ProbabilityRows,
    epsilon_of,
    may_be_residue,
    rounding_residues,
)
from mdpc.model.graph import INDEX, offsets, reduce_rows, row_of_entries
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array, kernel
from mdpc.native.threads import parallel_for

Arrays = tuple[Array, ...]
# A NumPy array or a SciPy matrix in CSR form. SciPy is not imported to say so.
Matrix: TypeAlias = Any


class MatrixRows(NamedTuple):
    """A matrix, and the choice that each of its rows belongs to, or -1 to leave the row out."""

    matrix: Matrix
    choices: Array


def is_sparse(given: object) -> bool:
    return hasattr(given, "tocsr")


def as_array(given: Any) -> Array:
    """Lists, NumPy arrays and tensors alike. A tensor may have a gradient or sit on a GPU."""
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = given.float() if "bfloat" in str(given.dtype) else given
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(given.mask, np.nan, given.data)
    return np.asarray(given)


def as_numbers(given: object, name: str) -> Array:
    try:
        array = as_array(given)
        if array.dtype == object and np.isnan(array.astype(float)).any():
            return array.astype(float)
    except (ValueError, TypeError, OverflowError, RuntimeError):
        raise SpecError(f"{name} must hold numbers, in rows of equal length") from None
    if array.dtype.kind not in "biufO":
        raise SpecError(f"{name} must hold real numbers, not {array.dtype.name}")
    return array


def as_matrix(given: Any, name: str) -> Matrix:
    if not is_sparse(given):
        return as_numbers(given, name)
    if given.ndim != 2 or given.dtype.kind == "c":
        raise SpecError(f"a sparse {name} must be a matrix of real numbers, or a list of them")
    return given.tocsr()


def gather(blocks: Sequence[MatrixRows], choice_count: int) -> tuple[ProbabilityRows, Array]:
    """Each choice's nonzero entries and their columns, without rounding residues.

    A negative entry makes its row's sum NaN.
    """
    is_exact = any(block.matrix.dtype == object for block in blocks)
    rounded = [MatrixRows(m.astype(float), rows) for m, rows in blocks] if is_exact else blocks
    rows, columns = _gather_floats(rounded, choice_count)
    first, (values, epsilon, _), _ = rows
    exact = objects(entries_at(blocks, first, columns)) if is_exact else None
    if np.isnan(rows.sums).any():
        kept = ~rounding_residues(first, values, epsilon)
        if exact is not None:
            kept |= [not isinstance(x, float) for x in exact]
            exact = exact[kept]
        first, values, columns = offsets(kept)[first], values[kept], columns[kept]
        sums = reduce_rows(np.add, np.where(values < 0, np.nan, values), first, 0)
        rows = ProbabilityRows(first, ImportedFloats(values, epsilon), sums)
    if exact is not None and np.isfinite(rows.sums).all():
        rows = ProbabilityRows.of(first, ImportedFloats.of(exact))
    return rows, columns


def _gather_floats(
    blocks: Sequence[MatrixRows], choice_count: int
) -> tuple[ProbabilityRows, Array]:
    """The sum of a row with a negative entry or a possible residue is NaN."""
    kinds = {block.matrix.dtype for block in blocks if block.matrix.dtype.kind == "f"}
    if len(kinds) > 1:
        raise SpecError(f"P mixes {' and '.join(sorted(map(str, kinds)))}; use one of them")
    blocks = [MatrixRows(_compilable(matrix), choices) for matrix, choices in blocks]
    counts = np.zeros(choice_count, INDEX)
    _over_rows(blocks, _count_sparse, _count_dense, counts)
    if counts.sum(dtype=np.int64) > limits.BRANCHES:
        raise LimitError(
            f"P has more than the limit of {limits.BRANCHES:,} nonzero entries", limit="BRANCHES"
        )
    first = offsets(counts)
    columns, values, sums = np.empty(first[-1], INDEX), np.empty(first[-1]), np.empty(choice_count)
    _over_rows(blocks, _copy_sparse, _copy_dense, (first, columns, values, sums))
    epsilon = epsilon_of(kinds.pop() if kinds else np.dtype(float))
    return ProbabilityRows(first, ImportedFloats(values, epsilon), sums), columns


def _over_rows(
    blocks: Sequence[MatrixRows],
    sparse: Callable[..., None],
    dense: Callable[..., None],
    into: Array | Arrays,
) -> None:
    for matrix, choices in blocks:
        if is_sparse(matrix):
            run = partial(sparse, (matrix.indptr, matrix.indices, matrix.data), choices, into)
        else:
            run = partial(dense, matrix, choices, into)
        parallel_for(run, len(choices), matrix.size)


def entries_at(blocks: Sequence[MatrixRows], first: Array, columns: Array) -> Array:
    """The entries of these matrices where a gathered one has its nonzeros."""
    found = np.empty(len(columns), np.result_type(*(block.matrix.dtype for block in blocks)))
    for matrix, choices in blocks:
        rows = np.flatnonzero(choices >= 0)
        packed = offsets(first[choices[rows] + 1] - first[choices[rows]])
        owner = row_of_entries(packed)
        entries = first[choices[rows]][owner] + (np.arange(len(owner)) - packed[owner])
        if len(entries):
            found[entries] = np.asarray(matrix[rows[owner], columns[entries]]).reshape(-1)
    return found


def _compilable(matrix: Matrix) -> Matrix:
    """Kernels are compiled for native float32 and float64 alone."""
    return matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(np.float64)


@kernel
def _count_dense(matrix: Array, choices: Array, counts: Array, low: int, high: int) -> None:
    for row in range(low, high):
        if choices[row] >= 0:
            count = 0
            for column in range(matrix.shape[1]):
                count += matrix[row, column] != 0
            counts[choices[row]] = count


@kernel
def _count_sparse(matrix: Arrays, choices: Array, counts: Array, low: int, high: int) -> None:
    starts, _, data = matrix
    for row in range(low, high):
        if choices[row] >= 0:
            count = 0
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                count += data[at] != 0
            counts[choices[row]] = count


@kernel
def _copy_dense(matrix: Array, choices: Array, into: Arrays, low: int, high: int) -> None:
    first, columns, values, sums = into
    for row in range(low, high):
        if choices[row] >= 0:
            to, total, is_suspect = np.uint64(first[choices[row]]), 0.0, False
            for column in range(matrix.shape[1]):
                value = np.float64(matrix[row, column])
                if value != 0:
                    columns[to], values[to] = column, value
                    to += np.uint64(1)
                    total += value
                    is_suspect |= bool(may_be_residue(value))
            sums[choices[row]] = np.nan if is_suspect else total


@kernel
def _copy_sparse(matrix: Arrays, choices: Array, into: Arrays, low: int, high: int) -> None:
    starts, indices, data = matrix
    first, columns, values, sums = into
    for row in range(low, high):
        if choices[row] >= 0:
            to, total, is_suspect = np.uint64(first[choices[row]]), 0.0, False
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value = np.float64(data[at])
                if value != 0:
                    columns[to], values[to] = indices[at], value
                    to += np.uint64(1)
                    total += value
                    is_suspect |= bool(may_be_residue(value))
            sums[choices[row]] = np.nan if is_suspect else total
