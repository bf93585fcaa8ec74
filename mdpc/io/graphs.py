"""A model as a graph: for NetworkX, and as GraphML."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from flint import fmpq

from mdpc.base import limits, progress
from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_python
from mdpc.base.numbers.parametric import current_value
from mdpc.io.listing import check_float_range, float_outcomes
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model

if TYPE_CHECKING:
    import networkx

END = "<end>"
Key = str | int
_BATCH = 50_000
_TYPES = {
    "graph": {"discount": "double", "horizon": "long"}
    | dict.fromkeys(["minimize", "must_end", "average"], "boolean"),
    "node": {"index": "long", "terminal": "boolean", "start": "double", "final_reward": "double"},
    "edge": {"ended": "boolean"}
    | dict.fromkeys(["probability", "reward", "reward_variance"], "double"),
}
_REPORT_EVERY = 10_000


def to_networkx(model: Model, *, exact: bool = False) -> "networkx.MultiDiGraph[Key]":
    """Makes a multigraph with a node for each state, and an edge for each outcome of each action.

    Nodes have `index`, `terminal` and `start` (a probability). Edges have `action`, `probability`,
    `reward` and `ended`, and `reward_variance` where the reward is noisy. An edge that ends the
    episode leads to the node `"<end>"`.

    Args:
        model: The model.
        exact: Whether numbers are Fractions. Otherwise they are floats, and each action pays its
            mean reward if its outcomes are too many to list.

    Example:
        >>> graph = mdpc.to_networkx(mdpc.load("specs/invest.mdp"))
        >>> sorted(graph)
        ['<end>', 'A', 'B']
    """
    import networkx

    model.require_finite("export as a graph")
    labelled = LabelledGraph(model, exact)
    graph: networkx.MultiDiGraph[Key] = networkx.MultiDiGraph(**labelled.attributes)
    graph.add_nodes_from(labelled.nodes())
    for source, target, key, attributes in labelled.edges():
        graph.add_edge(source, target, key, **attributes)
    return graph


class LabelledGraph:
    """The graph's attributes, and its nodes and edges with theirs."""

    def __init__(self, model: Model, exact: bool) -> None:
        if len(model.graph.successor) > limits.GRAPH_EDGES:
            message = f"a graph may have at most {limits.GRAPH_EDGES:,} edges; use .npz"
            raise LimitError(message, limit="GRAPH_EDGES")
        self._model, self._exact = model, exact
        self._number: Callable[[Number], Any] = to_python if exact else float
        self._keys = model.states.keys(np.arange(model.state_count))
        model.objective.refuse_entropy("export as a graph")
        model.refuse_requirements("export as a graph")
        stored = model.objective.stored()
        stored["discount"] = self._number(current_value(model.objective.discount))
        horizon = stored.pop("horizon")
        self.attributes: dict[str, Any] = stored | ({} if horizon is None else {"horizon": horizon})

    def nodes(self) -> Iterator[tuple[Key, dict[str, object]]]:
        model, number = self._model, self._number
        indices, is_terminal = model.states.indices.tolist(), model.graph.is_terminal().tolist()
        starts = [number(0)] * model.state_count
        for at, chance in zip(
            model.start.graph.successor, model.start.probability.exact, strict=True
        ):
            starts[at] += number(chance)
        for at in model.states.order.tolist():
            node = {"index": indices[at], "terminal": is_terminal[at], "start": starts[at]}
            if model.final_reward is not None:
                node["final_reward"] = number(model.final_reward.exact[at])
            yield self._keys[at], node
        if model.graph.has_end():
            yield END, {"terminal": True, "start": number(0)}

    def edges(self) -> Iterator[tuple[Key, Key, int, dict[str, object]]]:
        model, keys = self._model, self._keys
        owners, actions = model.graph.owners().tolist(), model.action_of_choice.tolist()
        outcomes = enumerate(_outcomes(model, self._exact))
        for key, (choice, chance, successor, reward, ended, variance) in outcomes:
            action = model.actions[actions[choice]]
            edge = {"action": action, "probability": chance, "reward": reward, "ended": ended}
            if variance:
                edge["reward_variance"] = variance
            yield keys[owners[choice]], END if ended else keys[successor], key, edge


def _outcomes(model: Model, exact: bool) -> Iterator[tuple[Any, ...]]:
    if not exact:
        rows, _ = float_outcomes(model)
        columns = row_of_entries(rows.first), *rows[1:5], rows.noise_variance()
        for first in range(0, len(rows.ended), _BATCH):
            yield from zip(*(x[first : first + _BATCH].tolist() for x in columns), strict=True)
        return
    for choice in range(model.graph.choice_count):
        for chance, successor, reward, ended, noise in model.law.of(choice):
            variance = noise.variance + sum(w * w * fmpq(1, 12) for w in noise.widths)
            yield (
                choice,
                to_python(chance),
                successor,
                to_python(reward),
                ended,
                to_python(variance),
            )


class GraphmlWriter:
    """Streams GraphML, since NetworkX's writer needs 3 kB for each edge.

    `losses` says what the text leaves out.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._graph = model, LabelledGraph(model, exact=False)
        outcomes, losses = float_outcomes(model)
        check_float_range(outcomes.reward)
        extras = ["named policies"] * bool(model.policies) + ["`observe`"] * bool(
            model.law.observed
        )
        extras += ["the shape of a reward's noise"] * bool(outcomes.spread.size)
        notes = [f"a graph leaves out {', '.join(extras)}"] * bool(extras)
        self.losses, self._edge_count = ["numbers are floats", *losses, *notes], len(outcomes.ended)

    def lines(self) -> Iterator[str]:
        yield '<?xml version="1.0" encoding="utf-8"?>\n'
        yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        action = "string" if any(isinstance(x, str) for x in self._model.actions) else "long"
        for owner, types in (_TYPES | {"edge": _TYPES["edge"] | {"action": action}}).items():
            for name, kind in types.items():
                yield f'  <key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>\n'
        yield f'  <graph edgedefault="directed">{_data(self._graph.attributes)}\n'
        ids = {}
        for node, attributes in self._graph.nodes():
            ids[node] = quoteattr(str(node))
            yield f"    <node id={ids[node]}>{_data(attributes)}</node>\n"
        for source, target, key, attributes in self._graph.edges():
            if key % _REPORT_EVERY == 0:
                progress.report("writing", key / self._edge_count)
            ends = f"source={ids[source]} target={ids[target]}"
            yield f'    <edge {ends} id="{key}">{_data(attributes)}</edge>\n'
        yield "  </graph>\n</graphml>\n"


def _data(attributes: Mapping[str, object]) -> str:
    return "".join(map(_element, attributes, attributes.values()))


@lru_cache(maxsize=1 << 12, typed=True)
def _element(name: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else escape(str(value))
    return f'<data key="{name}">{text}</data>'
