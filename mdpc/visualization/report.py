"""One HTML file with all that is known of a model. It opens offline, and loads nothing."""

from collections.abc import Iterable, Sequence
from functools import partial

from mdpc import __version__
from mdpc.base.diagnostics import LimitError
from mdpc.base.files import PathLike, checked_suffix, replacing
from mdpc.claims.checker import check
from mdpc.claims.views import ClaimsDocument
from mdpc.explanation.mathml import equations_of
from mdpc.explore.interpolation import degree_in
from mdpc.lang.mdp.spec import Spec
from mdpc.model.model import Model
from mdpc.render import captions
from mdpc.render.blocks import Figure, Section
from mdpc.render.captions import describe
from mdpc.render.document import USUAL, Focus, require_matplotlib
from mdpc.render.grid import plane_of
from mdpc.render.markup import Html, asset, attempt, html_of, image, joined, remark, tag
from mdpc.solvers.solution import Solution
from mdpc.solvers.views import graph
from mdpc.solvers.views.document import analysis_sections, measure_blocks
from mdpc.solvers.views.html import start_line, values_table
from mdpc.solvers.views.pictures import graph_of, natural_kind, picture_of
from mdpc.solvers.views.selection import locate
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.symbolic.views import closed_forms_table
from mdpc.visualization import slider

_MOST_ROWS, _MOST_LIVE_CELLS, _LONGEST_SPEC = 1_000, 400, 200_000
_SECURITY_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


class Report:
    """A whole page, whose text is `html`. A notebook shows it in a sandboxed frame."""

    def __init__(self, html: str) -> None:
        self.html = html

    def render(self, kind: str = "html") -> bytes:
        return self.html.encode(errors="replace")

    def save(self, path: PathLike) -> None:
        checked_suffix(path, (".html", ".htm"))
        with replacing(path) as file:
            file.write(self.render())

    def _repr_html_(self) -> str:
        look = "width: 100%; height: 46em; border: 0"
        return tag("iframe", srcdoc=self.html, sandbox="allow-scripts", style=look)

    def __repr__(self) -> str:
        return f"<Report: {len(self.html):,} characters of HTML>"


def report_of(
    solution: Solution,
    state: object = None,
    *,
    symbolic: SymbolicSolution | None = None,
    policy_name: str | None = None,
    findings: Iterable[Section] = (),
    remarks: Sequence[str] = (),
) -> Report:
    """`symbolic` adds closed forms to a solution in numbers, and `findings` go before all else."""
    if isinstance(solution, SymbolicSolution):
        symbolic = solution
    solution = solution.current.whole or solution.current
    model, position = solution.model, locate(solution, state)
    sections = [(section.title, html_of(section.blocks)) for section in findings]
    sliding = symbolic if symbolic is not None and len(symbolic.names) == 1 else None
    control = live = None
    if sliding is not None:
        try:
            control, live = slider.slider(sliding), _live_picture(sliding)
        except LimitError as error:
            remarks = [*remarks, f"There is no slider: {error.diagnostics[0].message}."]
    # Any action may come to be the best as the slider moves.
    table = values_table(solution, _MOST_ROWS, every_action=control is not None)
    values = [control, live, start_line(solution), table, *map(remark, [*remarks, *solution.notes])]
    if sliding is not None and model.graph.choices(position):
        draw = partial(_q_figure, sliding, position, has_cursor=control is not None)
        values.append(attempt(draw, "the picture of Q"))
    own = [("Pictures", _pictures(solution, state, live is not None))]
    own.insert(control is None, ("Values and policy", joined(values)))
    sections += (section for section in own if section[1])
    analyses = analysis_sections(solution, USUAL, is_html=True)
    sections += ((section.title, html_of(section.blocks)) for section in analyses)
    if symbolic is not None:
        forms = closed_forms_table(symbolic, position, _MOST_ROWS)
        sections.append(("Closed forms", html_of([forms])))
    policy = None if solution.is_soft_optimum else policy_name or solution.evaluated
    if totals := measure_blocks(solution):
        sections.append(("Measures", html_of(totals)))
    sections.append(("Equations", equations_of(model, policy, solution.step)))
    if isinstance(model.origin, Spec) and model.origin.claims:
        sections.append(("Claims", attempt(partial(_claims, model), "the table of claims")))
    if (source := model.source) is not None:
        rest = remark("The rest is left out.") if len(source.text) > _LONGEST_SPEC else None
        sections.append(("Spec", joined([tag("pre", source.text[:_LONGEST_SPEC]), rest])))
    return _page(model, sections, control and slider.script())


def _claims(model: Model) -> Html:
    return joined(html_of(x.blocks) for x in ClaimsDocument(check(model)).html_sections())


def _pictures(solution: Solution, state: object, has_live: bool) -> Html:
    """The still pictures, less any that the live one replaces."""
    kind, figures = natural_kind(solution, Focus()), []
    if kind != "graph" and not (has_live and kind == "heatmap"):
        draw = partial(picture_of, solution, kind, Focus())
        figures.append(Figure(draw, "the picture of the values"))
    if state is not None or not has_live or kind == "heatmap":
        figures.append(Figure(partial(graph_of, solution, Focus(state)), "the graph"))
    return html_of(figures)


def _live_picture(symbolic: SymbolicSolution) -> Html | None:
    """A heat map or a graph that follows the slider, if the model is small enough."""
    solution = symbolic.current
    if solution.evaluated is not None:
        return None
    if natural_kind(solution, Focus()) == "heatmap":
        plane = plane_of(solution.model, 2)
        if plane.position.size <= _MOST_LIVE_CELLS:
            return slider.live_grid(symbolic, plane)
    elif graph.fits_a_slide(solution.model) and _moves_only_the_discount(symbolic):
        return attempt(partial(_live_graph, solution), "the graph")
    return None


def _moves_only_the_discount(symbolic: SymbolicSolution) -> bool:
    """Otherwise the labels on a graph's arrows would have to move too."""
    spec, name = symbolic.model.origin, symbolic.names[0]
    if not isinstance(spec, Spec) or name not in symbolic.model.parameters:
        return True
    return degree_in(spec.program, name) == 0


def _live_graph(solution: Solution) -> Html:
    svg = graph.whole_graph(solution.model, solution, is_live=True)._repr_svg_()
    return tag("figure", Html(svg), class_="live")


def _q_figure(symbolic: SymbolicSolution, position: int, has_cursor: bool) -> Html:
    """Q against the parameter, under a line that the script keeps at the slider's value."""
    require_matplotlib()
    from mdpc.symbolic.plots import q_curves

    plot = q_curves(symbolic, position)
    picture = image(plot.render("svg"), "Q against the parameter")
    (low, high), top, bottom = plot.axes[0].get_xlim(), plot.axes[0], plot.axes[-1]
    box, floor = top.get_position(), bottom.get_position().y0
    place = {"data_low": low, "data_high": high, "data_left": box.x0, "data_right": box.x1}
    style = f"top: {1 - box.y1:.2%}; bottom: {floor:.2%}"
    return tag(
        "figure", picture, tag("div", class_="cursor", style=style, **place) if has_cursor else None
    )


def _page(model: Model, sections: Sequence[tuple[str, Html]], script: Html | None) -> Report:
    title = captions.name_of(model) or "Markov decision process"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_SECURITY_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="generator", content=f"mdpc {__version__}"),
        tag("title", title),
        tag("style", asset("style.css"), asset("report.css", "mdpc.visualization")),
    )
    anchors = [name.split()[0].lower() for name, _ in sections]
    pairs = list(zip(anchors, sections, strict=True))
    body = tag(
        "body",
        tag("h1", title),
        remark(
            "; ".join(filter(None, [describe(model), ", ".join(captions.parameters_in(model))]))
        ),
        tag("nav", *(tag("a", name, href=f"#{anchor}") for anchor, (name, _) in pairs)),
        *(tag("section", tag("h2", name), content, id=x) for x, (name, content) in pairs),
        script,
        class_="mdpc",
    )
    return Report(f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n")
