"""`mdpc.show`: any result as a picture or a report."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mdpc.api import evaluate, solve
from mdpc.base.arguments import require
from mdpc.base.diagnostics import Diagnostic, MdpcError, SpecError, listing
from mdpc.base.files import PathLike, checked_suffix
from mdpc.base.numbers.parametric import Parameter
from mdpc.io.loading import load
from mdpc.learning import views as learning
from mdpc.learning.learn import Learning
from mdpc.model.model import Model
from mdpc.render.markup import joined, tag
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.graph import MOST_BRANCHES
from mdpc.solvers.views.marks import locate
from mdpc.sweeps.sweep import Sweep
from mdpc.symbolic.closed_forms import is_too_large
from mdpc.symbolic.parametric_model import parameters_of
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.verification.verdict import Verdict
from mdpc.visualization import tables
from mdpc.visualization.choosing import Picture, natural_kind, picture_of, q_picture
from mdpc.visualization.figures import figure
from mdpc.visualization.report import report_of

SUFFIXES = (".html", ".htm", ".svg", ".png", ".pdf", ".dot")
KINDS = ("graph", "heatmap", "curves", "bars", "q", "report")
_MOST_DRAWN_BRANCHES = 300
# For closed forms that nobody asked for.
_SLIDER_SECONDS, _SLIDER_CHOICES = 8, 1_000


def show(
    subject: Any,
    path: PathLike | None = None,
    *,
    kind: str | None = None,
    state: object = None,
    depth: int | None = None,
    axes: str | Sequence[str] = (),
    symbolic: Any = None,
    policy: Any = None,
    **how: Any,
) -> Picture:
    """Draw a model, a solution, a sweep, a learning run or a verdict, and save it to `path`.

    The result shows itself in a notebook. It is a matplotlib Figure, but for a graph or a report.
    `kind` is "graph", "heatmap", "curves", "bars", "q" (against the parameter `symbolic`) or
    "report", and for an agent "curves", "errors" or "report"; by default it suits the model and the
    path. `state` centres a graph of `depth` steps, picks the Q to draw, or holds the variables
    other than `axes`. A model is solved as by `solve`, or by `evaluate` if there is a `policy`.
    """
    kind = kind_for(path, kind)
    subject = load(subject) if isinstance(subject, str | os.PathLike) else subject
    names = [name.strip() for name in axes.split(",")] if isinstance(axes, str) else axes
    if not isinstance(subject, Model) and (symbolic or policy is not None or how):
        raise SpecError("only a model is solved for its picture; this has its results already")
    if isinstance(subject, Model):
        picture = _of_model(subject, kind, symbolic, policy, how, (state, depth, names), path)
    elif isinstance(subject, Solution):
        picture = _of_solution(subject, kind, (state, depth, names), path)
    elif isinstance(subject, Learning | Verdict):
        picture = _of_agent(subject, kind, state, names)
    elif isinstance(subject, Sweep):
        _check_kind(kind, ("curves",))
        require("matplotlib", "plot", "a picture")
        from mdpc.sweeps.plots import sweep_curves

        picture = sweep_curves(subject)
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


def _check_kind(kind: str | None, known: Sequence[str]) -> None:
    if kind is not None and kind not in known:
        note = f"the kinds for this are {listing(known)}"
        raise SpecError(Diagnostic(f"there is no such picture as `{kind}`", notes=(note,)))


Where = tuple[object, int | None, Sequence[str]]


def _of_model(
    model: Model,
    kind: str | None,
    symbolic: Any,
    policy: Any,
    how: dict[str, Any],
    where: Where,
    path: PathLike | None,
) -> Picture:
    _check_kind(kind, KINDS)
    solver: Any = partial(solve, model) if policy is None else partial(evaluate, model, policy)
    name = policy if isinstance(policy, str) and policy in model.policies else None
    if kind == "q" and not symbolic:
        symbolic = _natural_parameter(model) or "discount"
    solution = solver(symbolic=symbolic, **how)
    if kind != "report":
        return _of_solution(solution, kind, where, path)
    if symbolic:
        return report_of(solution.current, solution, where[0], policy=name)
    forms, remarks, moving = None, [], _natural_parameter(model)
    if moving and (
        is_too_large(model, policy is None) or model.graph.choice_count > _SLIDER_CHOICES
    ):
        remarks.append(
            f"There is no slider, as this model is large; --symbolic {moving} tries one."
        )
    elif moving:
        try:
            forms = solver(symbolic=moving, step=solution.step or 0, time_limit=_SLIDER_SECONDS)
        except MdpcError as error:
            remarks.append(f"There is no slider: {error.diagnostics[0].message}.")
    return report_of(solution, forms, where[0], policy=name, remarks=remarks)


def _natural_parameter(model: Model) -> str | None:
    """The only one, or else the discount's."""
    names, discount = list(parameters_of(model)), model.objective.discount
    if len(names) == 1:
        return names[0]
    return discount.name if isinstance(discount, Parameter) else None


def _of_solution(
    solution: Solution, kind: str | None, where: Where, path: PathLike | None
) -> Picture:
    _check_kind(kind, KINDS)
    state, depth, axes = where
    current, forms = solution.current, solution if isinstance(solution, SymbolicSolution) else None
    if kind == "report":
        return report_of(current, forms, state)
    if kind == "q" or (kind is None and forms is not None):
        if forms is None or len(forms.names) != 1:
            raise SpecError("Q against a parameter needs a solution that is symbolic in just one")
        return q_picture(forms, locate(current, state))
    is_source = path is not None and Path(path).suffix.lower() == ".dot"
    most = MOST_BRANCHES if is_source else _MOST_DRAWN_BRANCHES if kind == "graph" else 0
    kind = kind or ("graph" if depth is not None else natural_kind(current, state, axes))
    return picture_of(current, kind, state, depth, axes, most_branches=most)


def _of_agent(
    subject: Learning | Verdict, kind: str | None, state: object, axes: Sequence[str]
) -> Picture:
    is_run = isinstance(subject, Learning)
    _check_kind(kind, ("curves", "errors", "report")[not is_run :])
    comparison = comparison_of(subject)
    if comparison is None:
        raise SpecError("this verdict is not about a table or a policy, so it has no picture")

    def errors() -> Picture:
        require("matplotlib", "plot", "a picture")
        from mdpc.solvers.views.error_maps import error_map

        through = None if state is None else locate(comparison.answer, state)
        return error_map(comparison, axes, through)

    def curves() -> Picture:
        require("matplotlib", "plot", "a picture")
        from mdpc.learning.plots import learning_curves

        assert isinstance(subject, Learning)
        return learning_curves(subject)

    if kind != "report":
        return curves() if is_run and kind != "errors" else errors()
    error_figure = figure(errors, "the map of errors")
    if isinstance(subject, Learning):
        text = tag("pre", learning.as_text(subject))
        own = "Learning", joined([figure(curves, "the picture of learning"), error_figure, text])
    else:
        own = "Verdict", joined([tables.verdict_card(subject), error_figure])
    return report_of(comparison.answer, None, state, first=[own])


def save_verdict(verdict: Verdict, model: Model, path: PathLike) -> None:
    """A verdict on transitions has no picture, but a report still shows it beside the model."""
    if verdict.comparison is None and kind_for(path, None) == "report":
        report_of(solve(model), first=[("Verdict", tables.verdict_card(verdict))]).save(path)
    else:
        show(verdict, path)


def comparison_of(subject: Learning | Verdict) -> Comparison | None:
    """A run's is for the entries that its first seed visited, at the first step."""
    if isinstance(subject, Verdict):
        return subject.comparison
    run = subject.runs[0]
    table = np.where(run.visits[0] > 0, run.values[0], np.nan)
    return Comparison(subject.answer, table, subject.kind.learns == "q")
