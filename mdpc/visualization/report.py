"""One HTML file with all that is known of a model. It opens offline, and loads nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from mdpc import __version__
from mdpc.base.diagnostics import LimitError, MdpcError, SpecError
from mdpc.base.files import PathLike, checked_suffix, replacing
from mdpc.claims.checker import claims_of
from mdpc.claims.outcome import Outcome
from mdpc.claims.views import ClaimsDocument
from mdpc.control.solution import ControlSolution
from mdpc.control.views import numeral
from mdpc.explanation.bellman import BellmanSystem
from mdpc.explanation.continuous import explain_continuous
from mdpc.explanation.html import equations_of
from mdpc.explore.interpolation import degree_in
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import ClaimNode
from mdpc.model.model import Model
from mdpc.pomdp.solution import PomdpSolution
from mdpc.pomdp.views import value_text
from mdpc.render import captions
from mdpc.render.blocks import Figure, Section
from mdpc.render.document import USUAL, Detail, Focus, require_matplotlib
from mdpc.render.grid import Plane, natural_dimensions, plane_of
from mdpc.render.markup import Html, asset, attempt, html_of, image, joined, remark, tag
from mdpc.render.numbers import brief, equation
from mdpc.render.plots.graphviz import Diagram
from mdpc.solvers.solution import Solution
from mdpc.solvers.views import graph
from mdpc.solvers.views.document import analysis_sections, measure_blocks
from mdpc.solvers.views.html import start_line, values_table
from mdpc.solvers.views.numbers import digits_for
from mdpc.solvers.views.pictures import graph_of, natural_kind, picture_of
from mdpc.solvers.views.selection import locate
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.symbolic.views import closed_forms_table
from mdpc.visualization import slider
from mdpc.visualization.explorer import explorer

_MOST_ROWS, _LONGEST_SPEC = 200, 200_000
_SCRIPTS = "explorer.js", "grid.js", "slider.js"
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
    focus: Focus = Focus(),  # noqa: B008
    *,
    symbolic: SymbolicSolution | None = None,
    policy_name: str | None = None,
    findings: Iterable[Section] = (),
    remarks: Sequence[str] = (),
) -> Report:
    """`symbolic` adds closed forms to a solution in numbers, and `findings` go before all else."""
    if focus.depth is not None and focus.depth < 1:
        raise SpecError(f"the depth must be at least 1, but is {focus.depth}")
    if isinstance(solution, PomdpSolution):
        return _controller_report(solution, focus, findings)
    if isinstance(solution, SymbolicSolution):
        symbolic = solution
    solution = solution.current.whole or solution.current
    model, position = solution.model, locate(solution, focus.state)
    plane = _plane(solution, focus, position)
    sliding = symbolic if symbolic is not None and len(symbolic.names) == 1 else None
    control: Html | None = None
    live: graph.Live = None
    bellman = fixed = None
    policy = None if solution.is_soft_optimum else policy_name or solution.evaluated
    if sliding is not None:
        try:
            moves_all = not _moves_only_the_discount(sliding)
            control = slider.slider(sliding, solution.accuracy.tolerance, moves_all)
            is_random = solution.evaluated is not None and solution.evaluated.mixes
            live = "all" if moves_all or is_random else "values"
            bellman = BellmanSystem(model, policy, sliding.names)
            now = equation(sliding.names[0], brief(sliding.point[0], 8))
            fixed = remark(f"This is for {now}, wherever the slider is.")
        except LimitError as error:
            remarks = [*remarks, f"There is no slider: {error.diagnostics[0].message}."]
    if model.is_fully_observed and model.has_observe:
        remarks = [*remarks, "This is for a policy that sees the state, despite `observe`."]
    whole = None
    if plane is None and focus.depth is None and graph.fits_a_slide(model):
        draw = partial(graph.whole_graph, model, solution, live)
        whole = attempt(partial(_inline, draw), "the graph")
    notes = [*remarks, *(f"As set: {note}" if control else note for note in solution.notes)]
    values = [
        start_line(solution),
        control and tag("p", id="region", class_="remark"),
        *map(remark, notes),
        explorer(solution, position, plane, bellman, values_table(solution, _MOST_ROWS), whole),
    ]
    pictures = [_pictures(solution, focus, plane, live, has_graph=whole is not None)]
    if sliding is not None and model.graph.choices(position):
        draw_q = partial(_q_figure, sliding, position, has_cursor=control is not None)
        pictures.append(attempt(draw_q, "the picture of Q"))

    def as_set(parts: Iterable[Section]) -> list[tuple[str, Html]]:
        return [(x.title, joined([fixed, html_of(x.blocks)])) for x in parts if x.blocks]

    sections = [*as_set(findings), ("Values and policy", joined(values))]
    sections += as_set([Section(measure_blocks(solution), "Measures")])
    sections += as_set(analysis_sections(solution, USUAL, is_html=True))
    sections.append(("Pictures", joined(pictures)))
    if symbolic is not None:
        forms = closed_forms_table(symbolic, position, _MOST_ROWS)
        sections.append(("Closed forms", html_of([forms])))
    sections.append(("Equations", equations_of(model, policy, solution.step, position)))
    sections += _claims_and_spec(model, fixed)
    subtitle = _subtitle(model, sliding if control else None)
    return _page(model, subtitle, control, sections)


def regulator_report(
    solution: ControlSolution, focus: Focus, findings: Iterable[Section] = ()
) -> Report:
    """The report of a spec with real variables."""
    model, document = solution.model, solution.document()
    if focus.depth is not None:
        raise SpecError("a spec with real variables has no graph, so it takes no --depth")
    sections = [(x.title, html_of(x.blocks)) for x in findings]
    headline = _headline(model, numeral(solution.start_number, USUAL.digits))
    values = (html_of(section.blocks) for section in document.sections())
    sections.append(("Values and policy", joined([headline, *values])))
    if solution.regulator.size:
        draw = partial(document.picture, None, focus)
        # Axes or a state that cannot be drawn are an error, and not a picture left out.
        if focus.axes or focus.state is not None:
            draw()
        figure = Figure(draw, "V and the policy")
        sections.append(("Pictures", html_of([figure])))
    _, *parts = explain_continuous(model, solution.given, None, solution.step).sections()
    sections.append(("Equations", joined(html_of(x.blocks) for x in parts[:-1])))
    return _page(model, _subtitle(model, None), None, [*sections, *_claims_and_spec(model)])


def _controller_report(
    solution: PomdpSolution, focus: Focus, findings: Iterable[Section]
) -> Report:
    """The report of a POMDP, whose policy is a controller and has no value for each state."""
    model, document = solution.model, solution.document(Detail(everything=True))
    if focus.state is not None or focus.axes:
        raise SpecError("a controller's report has no states, so it takes no --state or --axes")
    value = value_text(solution.reported(solution.start), digits_for(solution.accuracy.tolerance))
    summary, *nodes = (html_of(section.blocks) for section in document.sections())
    pictures = [Figure(partial(document.picture, "graph", focus), "the controller")]
    with suppress(SpecError):  # it is drawn only for two hidden states
        beliefs = document.picture("curves", focus)
        pictures.append(Figure(lambda: beliefs, "the value over beliefs"))
    sections = [
        *((x.title, html_of(x.blocks)) for x in findings),
        ("Value", joined([_headline(model, value), summary])),
        ("Pictures", html_of(pictures)),
        ("Controller", joined(nodes)),
        *_claims_and_spec(model),
    ]
    return _page(model, _subtitle(model, None), None, sections)


def _headline(model: Model, value: str) -> Html:
    return tag("p", f"start {captions.value_word(model)}: ", tag("b", value), class_="headline")


def _claims_and_spec(model: Model, note: Html | None = None) -> Iterator[tuple[str, Html]]:
    if isinstance(model.origin, Spec) and model.origin.claims:
        yield "Claims", joined([note, _claims(model)])
    if (source := model.source) is not None:
        rest = remark("The rest is left out.") if len(source.text) > _LONGEST_SPEC else None
        yield "Spec", joined([tag("pre", source.text[:_LONGEST_SPEC]), rest])


def _subtitle(model: Model, sliding: SymbolicSolution | None) -> Html:
    parts = [
        captions.size_of(model),
        captions.setting_of(model, sliding.names[0] if sliding else None),
    ]
    if model.question is not None and model.question.text not in parts[1]:
        parts[1] = ", ".join([model.question.text, *captions.parameters_in(model)])
    moving = [] if sliding is None else [", " if parts[1] else "; ", slider.setting(sliding)]
    return tag("p", "; ".join(filter(None, parts)), *moving, class_="remark", id="subtitle")


def _plane(solution: Solution, focus: Focus, position: int) -> Plane | None:
    """The axes of the grid, if any are asked for or suit the model."""
    if focus.axes:
        return plane_of(solution.model, focus.axes, position)
    if natural_kind(solution, Focus()) not in ("curves", "heatmap"):
        return None
    try:
        return plane_of(solution.model, natural_dimensions(solution.model), position)
    except SpecError:  # the variables span too many values
        return None


def _claims(model: Model) -> Html:
    """A claim that cannot be decided, as for an unknown state, says why in its own row."""
    claims, decide = claims_of(model)

    def decided(node: ClaimNode) -> Outcome:
        try:
            return decide(node)
        except MdpcError as error:
            return Outcome(node.span, "inconclusive", reason=error.diagnostics[0].message)

    document = ClaimsDocument(list(map(decided, claims)))
    return joined(html_of(section.blocks) for section in document.html_sections())


def _pictures(
    solution: Solution, focus: Focus, plane: Plane | None, live: graph.Live, has_graph: bool
) -> Html:
    """With a slider, only a graph that is asked for, since still pictures would not follow it."""
    if live is not None:
        if focus.depth is None:
            return Html()
        position = locate(solution, focus.state)
        draw = partial(graph.neighbourhood, solution, position, focus.depth, live)
        return attempt(partial(_inline, draw), "the graph")
    figures = []
    if plane is not None:
        kind = "curves" if len(plane.axes) == 1 else "heatmap"
        figures.append(Figure(partial(picture_of, solution, kind, focus), "the picture of V"))
    if not has_graph or focus.state is not None:
        figures.append(Figure(partial(graph_of, solution, focus), "the graph"))
    return html_of(figures)


def _moves_only_the_discount(symbolic: SymbolicSolution) -> bool:
    """Otherwise the labels on a graph's arrows would have to move too."""
    spec, name = symbolic.model.origin, symbolic.names[0]
    if not isinstance(spec, Spec) or name not in symbolic.model.parameters:
        return True
    return degree_in(spec.program, name) == 0


def _inline(draw: Callable[[], Diagram]) -> Html:
    """A graph whose nodes the scripts can reach."""
    return tag("figure", Html(draw()._repr_svg_()), class_="live")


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


def _page(
    model: Model,
    subtitle: Html,
    control: Html | None,
    sections: Sequence[tuple[str, Html]],
) -> Report:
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
    sections = [section for section in sections if section[1]]
    anchors = [name.split()[0].lower() for name, _ in sections]
    pairs = list(zip(anchors, sections, strict=True))
    body = tag(
        "body",
        tag("h1", title),
        subtitle,
        tag("nav", *(tag("a", name, href=f"#{anchor}") for anchor, (name, _) in pairs)),
        control,
        *(tag("section", tag("h2", name), content, id=x) for x, (name, content) in pairs),
        tag("script", *(asset(name, "mdpc.visualization") for name in _SCRIPTS)),
        class_="mdpc",
    )
    return Report(f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n")
