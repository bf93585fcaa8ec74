"""One step of the solution of a time-expanded model.

It is a copy that shares all vectors by position. Only its model differs, in listing the states of
that step, and in starting there.
"""

from mdpc.model.time_expansion import StatesAtStep, start_at
from mdpc.solvers.request import check_step
from mdpc.solvers.solution import Solution
from mdpc.solvers.tables import ByState

_FROM_THE_START = ("start", "returns", "measure_totals", "known_totals")


def one_step_of(solution: Solution, step: int) -> Solution:
    whole = solution.whole or solution
    model, states = whole.model, solution.model.states
    check_step(model, step)
    # Compute these once for all steps.
    _ = whole.is_best, whole.choices
    own = object.__new__(type(whole))
    kept = {name: x for name, x in vars(whole).items() if step == 0 or name not in _FROM_THE_START}
    vars(own).update({name: x for name, x in kept.items() if not isinstance(x, ByState)})
    shown = states.at(step) if isinstance(states, StatesAtStep) else StatesAtStep(states, step)
    start = start_at(model, step)
    own.model = model.replace(states=shown, start=start or model.start)
    own.whole, own.step, own.has_start = whole, step, start is not None
    if step == model.horizon and model.last_values is not None:
        own.values = whole.values.of(model.last_values)
    return own
