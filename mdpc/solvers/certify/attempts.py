"""The order in which the ways to prove bounds are tried."""

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_float
from mdpc.model.dynamics import Dynamics
from mdpc.solvers.accuracy import Accuracy
from mdpc.solvers.certify.bounds import Estimate, NumericSolver
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.certify.iterative_refinement import bound_by_refining
from mdpc.solvers.certify.plateaus import bound_by_plateaus
from mdpc.solvers.guess.warm_start import Leads

_HASTY_ROUNDS = 100
_DELICATE_LEAK = 1e-9


def solve_in_floats(
    dynamics: Dynamics,
    discount: Number,
    accuracy: Accuracy,
    may_loop: bool,
    rounds: int,
    leads: Leads,
) -> Estimate:
    """The plain proof, in haste where others may have to take over, and then those."""

    def plainly(rounds: int, is_hasty: bool) -> Estimate:
        solver = NumericSolver(Floats.of(dynamics, discount), accuracy, may_loop, rounds)
        return solver.solve(leads, is_hasty=is_hasty)

    is_hasty = to_float(1 - discount) < _DELICATE_LEAK
    first = plainly(_HASTY_ROUNDS if is_hasty else rounds, is_hasty)
    if first.bounds is not None:
        return first
    with np.errstate(all="ignore"):
        found = bound_by_plateaus(dynamics, accuracy, may_loop) if discount == 1 else None
        model = Floats.of(dynamics, discount)
        found = found or bound_by_refining(model, first.values, accuracy, may_loop)
    if found:
        return Estimate(found[0].floats, found[1], found[0])
    return plainly(rounds, False) if is_hasty else first
