"""An agent's table beside the exact one, for drawing where it is wrong."""

from typing import NamedTuple

import numpy as np

from mdpc.model.graph import first_marked, reduce_rows
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution


class Comparison(NamedTuple):
    """`table` is in rewards, by choice if `per_action` and else by position. It is NaN where the
    agent has no entry."""

    answer: Solution
    table: Array
    per_action: bool

    def errors(self) -> Array:
        """Each state's error of largest size, in the sign that users see; NaN if it has none."""
        answer, first = self.answer, self.answer.model.graph.first_choice
        exact = (answer.action_values if self.per_action else answer.values).floats
        errors = np.subtract(self.table, exact, out=np.zeros(len(exact)), where=self.table != exact)
        errors = -errors if answer.model.objective.minimize else errors
        if not self.per_action:
            return np.where(answer.model.graph.is_terminal(), np.nan, errors)
        over, under = (reduce_rows(pick, errors, first, np.nan) for pick in (np.fmax, np.fmin))
        return np.where(over >= -under, over, under)

    def suboptimal(self) -> Array:
        """The states where the table's greedy action is not among the answer's best."""
        graph = self.answer.model.graph
        if not self.per_action:
            return np.zeros(graph.state_count, bool)
        largest = reduce_rows(np.fmax, self.table, graph.first_choice, np.nan)
        greedy = first_marked(self.table == largest[graph.owners()], graph.first_choice)
        return np.asarray(~np.append(self.answer.is_best, True)[greedy])
