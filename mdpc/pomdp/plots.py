"""The value over beliefs, where two states are hidden."""

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.numbers import Numbers
from mdpc.pomdp.controller import Controller, controlled_chain
from mdpc.pomdp.reduction import Pomdp
from mdpc.pomdp.solution import PomdpSolution
from mdpc.render.captions import heading
from mdpc.render.columns import shortened
from mdpc.render.plots.figures import Plot, legend_beside, new_plot, series_style, styled
from mdpc.solvers.solve import solve_model

_MOST_NODES = 200


@styled
def value_over_beliefs(solution: PomdpSolution) -> Plot:
    """The α-vector of each node of the controller, and their upper envelope."""
    model, nodes = solution.model, solution.controller.nodes
    pomdp, starts = Pomdp.of(model), model.start.graph.successor
    if pomdp.period != 2 or model.horizon or len(nodes) > _MOST_NODES:
        raise SpecError(
            "the value over beliefs is drawn for two hidden states, no horizon and at most "
            f"{_MOST_NODES} nodes; --kind graph draws the controller"
        )
    order = np.append(starts, np.arange(model.state_count))
    states = [int(order[pomdp.merged[order] == x][0]) for x in (0, 1)]
    names, sign = solution.filter.hidden_names(states), model.objective.sign
    alphas = np.array(
        [[_worth(pomdp, solution.controller, n, x) for x in (0, 1)] for n in range(len(nodes))]
    )
    plot = new_plot(heading(model, f"the controller's {model.value_noun} over beliefs"), "")
    axes, chance = plot.subplots(), np.linspace(0, 1, 1001)
    lines = alphas[:, :1] * (1 - chance) + alphas[:, 1:] * chance
    best, actions = lines.max(axis=0), np.array([str(node.action) for node in nodes])
    axes.plot(chance, sign * lines.T, color="0.8", linewidth=0.8)
    taken = actions[lines.argmax(axis=0)]
    for number, action in enumerate(dict.fromkeys(taken.tolist())):
        own = np.where(taken == action, sign * best, np.nan)
        axes.plot(chance, own, **series_style(number), label=shortened(action))
    margin = 0.5 * (np.ptp(best) or 1)
    axes.set_ylim(*sorted([sign * (best.min() - margin), sign * (best.max() + margin / 4)]))
    axes.set(xlabel=f"probability of {shortened(names[1])}", ylabel=model.value_noun, xlim=(0, 1))
    legend_beside(axes)
    return plot


def _worth(pomdp: Pomdp, controller: Controller, node: int, state: int) -> float:
    graph = Graph(offsets([1]), offsets([1]), np.array([state], INDEX))
    start = pomdp.mdp.start._replace(graph=graph, probability=Numbers.of([1]))
    there = pomdp._replace(mdp=pomdp.mdp.replace(start=start), first_observation=np.zeros(1, int))
    begun = controller._replace(start={pomdp.observations.names[0]: node})
    return float(solve_model(controlled_chain(there, begun)).start.floats[0])
