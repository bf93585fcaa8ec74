"""`mdpc.show`: any result as a picture or a report."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from mdpc.api import Names, evaluate, solve
from mdpc.base.diagnostics import Diagnostic, MdpcError, SpecError, listing
from mdpc.base.files import PathLike, checked_suffix
from mdpc.base.numbers.parametric import Parameter
from mdpc.control.solution import ControlSolution
from mdpc.control.views import ControlDocument
from mdpc.io.loading import load
from mdpc.model.model import Model
from mdpc.pomdp.views import PomdpDocument
from mdpc.render.blocks import Picture
from mdpc.render.document import Document, Focus, Result
from mdpc.solvers.views.document import ReportDocument, SolutionDocument
from mdpc.symbolic.closed_forms import is_too_large
from mdpc.visualization.report import regulator_report, report_of

SUFFIXES = (".html", ".htm", ".svg", ".png", ".pdf", ".dot")
# What may be spent on closed forms for a slider that nobody asked for.
_SLIDER_SECONDS, _SLIDER_CHOICES = 8, 1_000


def show(
    subject: Model | Result | PathLike,
    path: PathLike | None = None,
    *,
    kind: str | None = None,
    state: object = None,
    depth: int | None = None,
    axes: str | Sequence[str] = (),
    symbolic: Names | None = None,
    policy: object = None,
    **how: Any,
) -> Picture:
    """Draw a model or a result, or make its HTML report.

    Args:
        subject: A model or its file, a solution, a sweep, a learning run or a verdict.
        path: Where to save it, as .html, .svg, .png, .pdf or .dot.
        kind: "graph", "heatmap", "curves", "bars", "q" (against the parameter `symbolic`),
            "returns" (the law of the return) or "report"; for an agent, "curves", "errors" or
            "report". The default suits the subject and the path.
        state: The centre of a graph, the state whose Q is drawn, or the one that holds the
            variables other than `axes`.
        depth: How many steps of a graph to draw from `state`.
        axes: The one or two variables to draw along, or a shape such as "4x12".
        symbolic: For a model, the parameter to draw Q against, or to give the report's slider.
        policy: For a model, the policy to evaluate in place of the optimum.
        **how: For a model, further options of `solve`.

    Returns:
        A matplotlib Figure, a graph with its source in `dot`, or a report with its text in `html`.
        Each has `save(path)` and shows itself in a notebook.

    Example:
        >>> mdpc.show("specs/invest.mdp", kind="graph").dot.startswith("digraph")
        True
    """
    kind = kind_for(path, kind)
    subject = load(subject) if isinstance(subject, str | os.PathLike) else subject
    names = [name.strip() for name in axes.split(",")] if isinstance(axes, str) else axes
    focus = Focus(state, depth, names, is_source=str(path).lower().endswith(".dot"))
    if isinstance(subject, Model):
        picture = _of_model(subject, kind, focus, symbolic, policy, how)
    elif symbolic or policy is not None or how:
        raise SpecError("only a model is solved for its picture; this has its results already")
    elif isinstance(subject, Result) and (document := subject.document()).kinds:
        picture = _of_document(document, kind, focus)
    else:
        raise SpecError(f"a {type(subject).__name__} cannot be shown; load a model first")
    if path is not None:
        picture.save(path)
    return picture


def kind_for(path: PathLike | None, kind: str | None) -> str | None:
    """The kind, where the path's extension decides it."""
    if path is None:
        return kind
    suffix = checked_suffix(path, SUFFIXES)
    needed = {".html": "report", ".htm": "report", ".dot": "graph"}.get(suffix)
    if kind not in (None, needed) and (needed or kind == "report"):
        raise SpecError(f"a {suffix} file cannot hold the kind `{kind}`")
    return needed or kind


def save_report(document: Document, model: Model, path: PathLike) -> None:
    """For `--report`. Findings with no exact solution of their own go beside the optimum."""
    kind = kind_for(path, None)
    if kind == "report" and isinstance(document, ReportDocument) and model.is_continuous:
        regulator_report(ControlSolution(model), Focus(), document.findings(Focus())).save(path)
    elif kind == "report" and isinstance(document, ReportDocument) and document.exact is None:
        report_of(solve(model), findings=document.findings(Focus())).save(path)
    else:
        _of_document(document, kind, Focus()).save(path)


def _of_document(document: Document, kind: str | None, focus: Focus) -> Picture:
    _check_kind(kind, document.kinds)
    if kind == "report" and isinstance(document, ReportDocument) and document.exact is not None:
        return report_of(document.exact, focus, findings=document.findings(focus))
    if kind == "report" and isinstance(document, PomdpDocument):
        return report_of(document.solution, focus)
    if kind == "report" and isinstance(document, ControlDocument):
        return regulator_report(document.solution, focus)
    return document.picture(kind, focus)


def _check_kind(kind: str | None, known: Sequence[str]) -> None:
    if kind is not None and kind not in known:
        note = f"the kinds for this are {listing(known)}"
        raise SpecError(Diagnostic(f"there is no such picture as `{kind}`", notes=(note,)))


def _of_model(
    model: Model,
    kind: str | None,
    focus: Focus,
    symbolic: Names | None,
    policy: object,
    how: dict[str, Any],
) -> Picture:
    """Solves the model. A report gets a slider for the natural parameter, if that is cheap."""
    _check_kind(kind, SolutionDocument.kinds)
    model = model.fully_observed(how.pop("fully_observed", False))
    for analysis in (
        ("occupancy", "rules") if kind in (None, "returns") else ("occupancy", "risk", "rules")
    ):
        if kind != "report" and how.get(analysis):
            raise SpecError(f"this picture cannot show --{analysis}; an .html report can")
    solver: Any = partial(solve, model) if policy is None else partial(evaluate, model, policy)
    if kind == "q" and not symbolic:
        symbolic = _natural_parameter(model) or "discount"
    solution = solver(symbolic=symbolic, **how)
    if kind != "report" or model.is_continuous or not solution.is_by_state:
        return _of_document(solution.document(), kind, focus)
    forms, remarks = None, []
    if not symbolic and (name := _natural_parameter(model)):
        if is_too_large(model, policy is None) or model.graph.choice_count > _SLIDER_CHOICES:
            advice = f"--symbolic {name} tries one"
            remarks.append(f"There is no slider, as this model is large; {advice}.")
        else:
            try:
                forms = solver(symbolic=name, step=solution.step or 0, time_limit=_SLIDER_SECONDS)
            except MdpcError as error:
                remarks.append(f"There is no slider: {error.diagnostics[0].message}.")
    named = policy if isinstance(policy, str) and policy in model.policies else None
    return report_of(solution, focus, symbolic=forms, policy_name=named, remarks=remarks)


def _natural_parameter(model: Model) -> str | None:
    """The only one, or else the discount's."""
    names, discount = list(model.parameters), model.objective.discount
    if len(names) == 1:
        return names[0]
    return discount.name if isinstance(discount, Parameter) else None
