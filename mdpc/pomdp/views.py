"""A PomdpSolution as a document, and its controller as a graph."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial
from itertools import islice

from mdpc.base.diagnostics import SpecError
from mdpc.pomdp.controller import Controller
from mdpc.pomdp.solution import PomdpSolution
from mdpc.render.blocks import Figure, Lines, Picture, Section, Table
from mdpc.render.captions import describe, heading, value_word
from mdpc.render.columns import counted, shortened
from mdpc.render.document import Detail, Document, Focus, require_matplotlib
from mdpc.render.encoding import Raw, Row
from mdpc.render.plots.graphviz import Diagram, escaped
from mdpc.solvers.vectors import Exact, Vector
from mdpc.solvers.views.numbers import fields, for_json, for_people

_MOST_NODES, _MOST_DRAWN, _LONGEST_EDGES = 20, 40, 70


def value_text(value: Vector, digits: int) -> str:
    """An exact value, or two bounds that are rounded outwards."""
    if isinstance(value, Exact):
        return for_people(value, digits)[0]
    ends = (value.lower[0], ROUND_FLOOR), (value.upper[0], ROUND_CEILING)
    low, high = (Context(digits, way).create_decimal(float(x) + 0.0) for x, way in ends)
    return f"between {float(low):.{digits}g} and {float(high):.{digits}g}"


class PomdpDocument(Document):
    kinds = ("graph", "curves", "report")

    def __init__(self, solution: PomdpSolution, detail: Detail) -> None:
        self.solution, self._detail = solution, detail
        self._start, seen = solution.reported(solution.start), solution.fully_observed
        self._seen = None if seen is None else solution.reported(seen)

    def sections(self) -> Iterator[Section]:
        solution, digits = self.solution, self._detail.digits
        model, nodes = solution.model, solution.controller.nodes
        what = "a given controller" if self._seen is None else "the best policy by observation"
        how = "exact" if solution.mode == "exact" else "with proved bounds"
        facts = [[f"start {value_word(model)}", value_text(self._start, digits)]]
        if self._seen is not None:
            facts.append(["if the state were seen", for_people(self._seen, digits)[0]])
        facts.append(["controller", counted(len(nodes), "node")])
        notes = [f"note: {note}" for note in solution.notes]
        yield Section(
            [Lines([describe(model), f"{what}, {how}"]), Table(facts, headings=0, below=notes)]
        )
        if self._detail.summary or not nodes:
            return
        if len(nodes) > _MOST_NODES and not self._detail.everything:
            yield Section([Lines(["--all lists the controller, and --format json saves it"])])
            return
        rows = [["node", "action", "next node by observation"]]
        rows.append(["start", "", self._edges(solution.controller.start)])
        rows += [[str(n), str(x.action), self._edges(x.next)] for n, x in enumerate(nodes)]
        yield Section([Table(rows)])

    def _edges(self, edges: Mapping[str, int]) -> str:
        if len(targets := set(edges.values())) == 1 and len(edges) > 1:
            return f"any → {targets.pop()}"
        text = "; ".join(f"{seen} → {node}" for seen, node in edges.items()) or "the end"
        return text if self._detail.everything else shortened(text, _LONGEST_EDGES)

    def html_sections(self) -> Iterator[Section]:
        yield from self.sections()
        yield Section([Figure(partial(self.picture, "graph", Focus()), "the controller")])

    def notes(self) -> Sequence[str]:
        return self.solution.notes

    def data(self) -> Mapping[str, object]:
        solution, model = self.solution, self.solution.model
        seen = {} if self._seen is None else {"fully_observed_value": Raw(for_json(self._seen)[0])}
        return {
            "mode": solution.mode,
            "objective": model.objective.noun,
            "state_count": model.state_count,
            "start_value": Raw(for_json(self._start)[0]),
            **seen,
            "notes": solution.notes,
            **({} if self._detail.summary else {"controller": solution.controller.to_json()}),
        }

    def rows(self) -> Iterator[Row]:
        """The controller's edges, each beside the start value."""
        value = fields(self._start)
        yield ["node", "action", "observation", "next_node", *(f"start_{x}" for x in value)]
        for edge in islice(
            _edge_rows(self.solution.controller), 1 if self._detail.summary else None
        ):
            yield [*edge, *(Raw(texts[0]) for texts in value.values())]

    def columns(self) -> Mapping[str, object]:
        edges = zip(*_edge_rows(self.solution.controller), strict=True)
        return dict(zip(("node", "action", "observation", "next_node"), edges, strict=False))

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        if focus.state is not None or focus.axes:
            raise SpecError(
                "a controller's picture has no states, so it takes no --state or --axes"
            )
        if kind == "curves":
            require_matplotlib()
            from mdpc.pomdp.plots import value_over_beliefs

            return value_over_beliefs(self.solution)
        title = heading(self.solution.model, f"controller, {value_text(self._start, 6)}")
        return _diagram(self.solution.controller, title, focus)


def _edge_rows(controller: Controller) -> Iterator[list[str | int]]:
    for seen, target in controller.start.items():
        yield ["start", "", seen, target]
    for number, (action, edges) in enumerate(controller.nodes):
        yield from ([number, action, *edge] for edge in edges.items() or [("", "")])


def _diagram(controller: Controller, title: str, focus: Focus) -> Diagram:
    """The nodes within `focus.depth` steps of the start, or else as many as are legible."""
    depth = dict.fromkeys(controller.start.values(), 0)
    most = len(controller.nodes) if focus.is_source or focus.depth is not None else _MOST_DRAWN
    drawn = list(depth)
    for node in drawn:
        for target in controller.nodes[node].next.values():
            if target not in depth and len(drawn) < most and depth[node] != focus.depth:
                depth[target] = depth[node] + 1
                drawn.append(target)
    if len(drawn) < len(controller.nodes):
        title += f" ({len(drawn):,} of {len(controller.nodes):,} nodes)"
    lines = [
        f'digraph {{ label=<{escaped(title)}> labelloc=t rankdir=LR fontname="Helvetica"',
        'node [shape=box style=rounded fontname="Helvetica"]',
        'edge [fontname="Helvetica" fontsize=10]',
        "start [shape=point]",
        *(f"{n} [label=<{n}: {escaped(str(controller.nodes[n].action))}>]" for n in drawn),
    ]
    for source, edges in [
        ("start", controller.start),
        *((n, controller.nodes[n].next) for n in drawn),
    ]:
        for target in dict.fromkeys(edges.values()):
            seen = [escaped(shortened(x, 40)) for x, node in edges.items() if node == target]
            label = "<br/>".join(seen if len(seen) <= 4 else [*seen[:3], "…"]) or " "
            if target in depth:
                lines.append(f"{source} -> {target} [label=<{label}>]")
    return Diagram("\n".join([*lines, "}\n"]))
