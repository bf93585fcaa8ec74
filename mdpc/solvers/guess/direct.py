"""A policy's linear system by factorisation, for when it is tiny or iteration fails."""

import math

import numpy as np

from mdpc.model.graph import Graph
from mdpc.native.kernels import Array, kernel
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.guess.policy_system import System
from mdpc.solvers.guess.topological_order import Order

LARGEST_DENSE = 150
# Past this the factors may not fit in memory.
LARGEST_FACTORISED = 2_000_000
_MOST_BANDED_WORK = 200_000_000


def is_narrow(model: Floats, order: Order) -> bool:
    """Whether branches lead so near in the order of states that factorising is sure to be quick."""
    widest = math.isqrt(_MOST_BANDED_WORK // model.state_count)
    return _leads_near(model.graph, order.rank, widest)


@kernel
def _leads_near(graph: Graph, rank: Array, widest: int) -> bool:
    first_choice, first_branch, successor = graph
    for state in range(len(first_choice) - 1):
        first, stop = first_branch[first_choice[state]], first_branch[first_choice[state + 1]]
        for target in successor[first:stop]:
            acts = (
                target + 1 < len(first_choice) and first_choice[target] < first_choice[target + 1]
            )
            if acts and abs(np.int64(rank[target]) - np.int64(rank[state])) > widest:
                return False
    return True


def factorise_and_solve(system: System) -> Array | None:
    """None if the system is singular in floats."""
    size = len(system.unit)
    rows, columns, weights = map(np.concatenate, zip(system.lower, system.upper, strict=True))
    try:
        if size <= LARGEST_DENSE:
            matrix = np.diag(system.diagonal + 2)
            np.subtract.at(matrix, (rows, columns), weights)
            return np.linalg.solve(matrix, system.right)
        from scipy.sparse import csc_array, diags_array
        from scipy.sparse.linalg import splu

        others = csc_array((weights, (rows, columns)), shape=(size, size))
        # An M-matrix needs no pivoting, which keeps the ordering that limits fill.
        factors = splu(
            csc_array(diags_array(system.diagonal + 2) - others),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )
        solution: Array = factors.solve(system.right)
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    return solution
