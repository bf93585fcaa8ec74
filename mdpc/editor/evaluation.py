"""Solves a spec and decides its claims, for an editor to show beside the text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mdpc.api import solve
from mdpc.base.diagnostics import Diagnostic, Fault, LimitError, MdpcError, Source, Span, listing
from mdpc.claims.checker import Checker
from mdpc.claims.continuous import ContinuousChecker
from mdpc.io.loading import SPEC, LoadRequest
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.settings import Settings
from mdpc.render.document import USUAL, Detail, Result
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.numbers import for_people

_MOST_ACTIONS_SHOWN = 4
# The bounds of a POMDP improve for as long as they are given time.
_SHARE_PER_POMDP = 1 / 4
_STARTS = syntax.StartAtDecl, syntax.StartStepsDecl, syntax.StartWhereDecl
_OBJECTIVES = syntax.DiscountDecl, syntax.HorizonDecl, syntax.AverageRewardDecl


class Hint(NamedTuple):
    """A remark to show at an offset."""

    offset: int
    label: str


class Report(NamedTuple):
    """What `mdpc solve` would print."""

    text: str


Finding = Hint | Report | Diagnostic


def evaluate(source: Source, seconds: float) -> Iterator[Finding]:
    """Each finding as soon as it is made, since the job is stopped after so many `seconds`."""
    share = seconds * _SHARE_PER_POMDP
    try:
        model = SPEC.load(LoadRequest(source.name, Settings(), text=source.text))
        checker = ContinuousChecker(model) if model.is_continuous else Checker(model, share)
    except (MdpcError, Fault) as error:
        yield from _diagnostics(error)
        return
    yield from model.warnings
    try:
        yield from _values(solve(model, time_limit=share), checker.spec.tree)
    except (MdpcError, Fault) as error:
        yield from _diagnostics(error)
    for claim in checker.spec.claims:
        try:
            outcome = checker.decide(claim)
        except (MdpcError, Fault) as error:
            yield from _diagnostics(error, claim.span)
            continue
        details = "" if outcome.holds else ": " + "; ".join(outcome.details)
        yield Hint(claim.span.end, outcome.verdict + details.removesuffix(": "))
        if outcome.verdict == "fails":
            yield Diagnostic("this claim is false", claim.span, tuple(outcome.details))


def _diagnostics(error: MdpcError | Fault, span: Span | None = None) -> Iterator[Diagnostic]:
    """What cannot be computed is only a note: the spec may well be right."""
    for found in error.diagnostics if isinstance(error, MdpcError) else [error.diagnostic()]:
        severity = "note" if isinstance(error, LimitError) else found.severity
        yield found._replace(span=found.span or span, severity=severity)


def _values(result: Result, tree: syntax.SyntaxTree) -> Iterator[Finding]:
    summary = result.document(Detail(summary=True)).text().splitlines()
    anchors = tree.find(*_STARTS) or tree.find(*_OBJECTIVES)
    for line in [line for line in summary if line.startswith("start ")][:1]:
        yield Hint(
            _end_of_heading(anchors[0]), re.sub(":? {2,}", ": ", line).partition(", between")[0]
        )
    if isinstance(result, Solution) and result.is_by_state:
        yield from _state_hints(result, tree)
    yield Report(result.document(USUAL).text())


def _state_hints(solution: Solution, tree: syntax.SyntaxTree) -> Iterator[Hint]:
    """Only a state that has no variables has a line of its own."""
    if tree.find(syntax.VarDecl):
        return
    declarations = {node.name.text: node for node in tree.find(syntax.StateDecl)}
    states, values = (
        solution.model.states,
        for_people(solution.reported(solution.values), USUAL.digits),
    )
    for position, name in enumerate(states.names(range(len(states)))):
        if node := declarations.get(name):
            value = values[position]
            parts = [f"V {value}" if value.startswith("≈") else f"V = {value}"]
            if not node.is_terminal and (actions := _actions(solution, position)):
                parts.append(actions)
            yield Hint(_end_of_heading(node), ", ".join(parts))


def _actions(solution: Solution, position: int) -> str:
    """The best actions or, where the optimum is random, their probabilities."""
    decision = solution.policy_at(position)
    if decision is None:
        return ""
    if isinstance(decision, dict):
        shares = (f"{action} {float(share):.3g}" for action, share in decision.items())
        return "policy: " + listing(shares, _MOST_ACTIONS_SHOWN)
    # Bounds cannot prove a tie.
    ties = solution.best_actions(position) if solution.mode == "exact" else []
    return "best: " + listing(dict.fromkeys([decision, *ties]), _MOST_ACTIONS_SHOWN)


def _end_of_heading(node: syntax.SyntaxNode) -> int:
    """The end of its first line of code."""
    return node.span.start + len(node.text.partition("\n")[0].partition("#")[0].rstrip())
