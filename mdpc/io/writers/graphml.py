"""A model's graph as GraphML, line by line. NetworkX's writer needs 3 kB for each edge."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from xml.sax.saxutils import escape, quoteattr

from mdpc.base import progress
from mdpc.io.graphs import Labelled
from mdpc.io.listing import float_outcomes
from mdpc.model.model import Model

_TYPES = {
    "graph": {"discount": "double", "horizon": "long"}
    | dict.fromkeys(["minimize", "must_end", "average"], "boolean"),
    "node": {"index": "long", "terminal": "boolean", "start": "double", "final_reward": "double"},
    "edge": {"ended": "boolean"}
    | dict.fromkeys(["probability", "reward", "reward_variance"], "double"),
}
_REPORT_EVERY = 10_000


class GraphmlWriter:
    """`losses` says what the text leaves out."""

    def __init__(self, model: Model) -> None:
        self._model, self._graph = model, Labelled(model, exact=False)
        outcomes, losses = float_outcomes(model)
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
