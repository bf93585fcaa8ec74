"""Compiled kernels receive each kind of argument as Python sees it."""

from typing import NamedTuple

import numpy as np
import pytest

from mdpc.native.kernels import kernel


class Pair(NamedTuple):
    number: object
    table: np.ndarray


@kernel
def _describe(pair, flag, nothing, out):
    for row in range(pair.table.shape[0]):
        for column in range(pair.table.shape[1]):
            out[row, column] = pair.table[row, column]
    return flag and nothing is None, pair.number, pair.table.size, pair.table.itemsize / 2


@pytest.mark.parametrize(
    ("number", "table"),
    [
        (-(2**62), np.arange(6).reshape(2, 3)),
        (0.1, np.arange(6, dtype=np.uint8).reshape(2, 3).T),
        (np.uint32(2**32 - 1), np.arange(40.0).reshape(5, 8)[::-2, 1::3]),
        (np.uint64(2**64 - 1), np.broadcast_to(np.float32(1.5), (2, 2))),
        (np.float32(0.25), np.empty((0, 4))),
        (np.True_, np.eye(2, dtype=bool)),
    ],
)
def test_arguments_and_results_arrive_unchanged(number, table):
    for flag in (True, False):
        out = np.zeros(table.shape)
        found = _describe.compiled(Pair(number, table), flag, None, out)
        assert found == (flag, number, table.size, table.itemsize / 2)
        assert (out == table).all()


def test_an_array_that_has_moved_is_found():
    table = np.ones((1, 1))
    for size in (1, 500):
        table.resize((size, size), refcheck=False)
        out = np.zeros(table.shape)
        assert _describe.compiled(Pair(0, table), True, None, out)[2] == size**2
        assert (out == table).all()
