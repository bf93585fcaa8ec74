"""Warns of a final reward that no episode can collect.

It is paid in the non-terminal states that are exactly `horizon` steps from the start. They are
found by forward reachability, one step at a time, with Brent's cycle detection to skip ahead. The
search has a budget, and gives no warning if that runs out, so a warning is always true.
"""

from contextlib import suppress

import numpy as np

from mdpc.base.diagnostics import Diagnostic, Fault, Span
from mdpc.base.numbers.derived import Derived, Number
from mdpc.explore.search import Coded
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.expressions import Expr
from mdpc.model.graph import entries_of_rows
from mdpc.model.model import Model
from mdpc.native.kernels import Array

_MOST_STEPS = 20_000
# The search may visit this many branches, besides four times those of the model.
_SPARE_BRANCHES = 10_000_000
_BEAM_WIDTH = 4
_MOST_TERMINALS_TRIED = 10_000


def unpaid_final_reward(model: Model, reward: Expr, span: Span, values: Coded) -> list[Diagnostic]:
    """`values` holds the `reward` in each state, or None in a terminal one."""
    horizon = model.objective.stage_count
    pays = np.array([_may_pay(value) for value in values.values], bool)[values.codes]
    if not (pays.any() or _pays_in_a_terminal_state(model, reward)):
        return []  # it is switched off, as by a constant of 0
    # A few paths usually show at little cost that it is paid.
    for width in (_BEAM_WIDTH, None):
        last = _states_after(model, horizon, width)
        if last is None or pays[last].any():
            return []
    notes = (
        f"it is 0 in every state where an episode can still be running at step {horizon:,}"
        if last is not None and len(last)
        else f"every episode has ended by step {horizon:,}, the horizon",
        "a terminal state or an `end` gives 0; use `reward` in the step that leads there",
    )
    return [Diagnostic("the final reward can never be paid", span, notes, "warning")]


def _may_pay(value: Number | None) -> bool:
    """A parametric or irrational number is not compared with 0, which may be undecidable."""
    return isinstance(value, Derived) or bool(value)


def _pays_in_a_terminal_state(model: Model, reward: Expr) -> bool:
    evaluate = closure(reward)
    terminals = np.flatnonzero(model.graph.is_terminal())[:_MOST_TERMINALS_TRIED]
    for state in model.states.values(terminals):
        with suppress(Fault):
            if _may_pay(evaluate(dict(enumerate(state)))):
                return True
    return False


def _states_after(model: Model, steps: int, width: int | None) -> Array | None:
    """The non-terminal states after exactly so many steps, or None if that takes too long to find.

    With a `width`, only that many states are followed at each step, so the result is a subset.
    """
    graph = model.graph
    is_running = np.append(~graph.is_terminal(), False)
    first_branch = graph.first_branch[graph.first_choice]
    budget = _SPARE_BRANCHES + 4 * len(graph.successor)

    def running(states: Array) -> Array:
        return np.unique(states[is_running[states]])[:width]

    states = checkpoint = running(model.start.graph.successor)
    checkpoint_step = 0
    for step in range(1, _MOST_STEPS):
        _, branches = entries_of_rows(first_branch, states)
        states, budget = running(graph.successor[branches]), budget - len(branches)
        if np.array_equal(states, checkpoint):
            steps = step + (steps - step) % (step - checkpoint_step)
        elif step > 2 * checkpoint_step:
            checkpoint, checkpoint_step = states, step
        if step == steps or not len(states):
            return states
        if budget < 0:
            break
    return None
