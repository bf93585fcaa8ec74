"""A Learning as a document."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from mdpc.base import limits
from mdpc.base.numbers.numerals import json_float
from mdpc.learning.learn import Learning
from mdpc.learning.scoring import Checkpoint, entries_of
from mdpc.render.blocks import Block, Figure, Lines, Picture, Remark, Section, Table
from mdpc.render.captions import describe
from mdpc.render.columns import counted
from mdpc.render.document import Focus, columns_of, require_matplotlib
from mdpc.render.encoding import Row
from mdpc.render.numbers import percentage, rounded
from mdpc.simulation.simulator import Simulator
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.views.document import ReportDocument

_DIGITS = 4
# The parts of DQN, which are named only when they are left out.
_PARTS = "replay", "target_network"
_GOALS = {
    "optimal": "Q*",
    "epsilon-greedy": "the Q of the ε-greedy fixed point",
    "policy": "the V of the policy that it follows",
    "actor": "the V of its own actor",
}


class LearningDocument(ReportDocument):
    kinds = ("curves", "errors", "report")

    def __init__(self, result: Learning) -> None:
        self._result, self.exact = result, result.answer

    def sections(self) -> Iterator[Section]:
        result = self._result
        trace = [_trace(result)] if result.settings.traced else []
        yield Section([Lines(_heading(result)), *trace, _curve(result), Lines(_ending(result))])

    def notes(self) -> list[str]:
        return _notes(self._result)

    def html_sections(self) -> Iterator[Section]:
        curves = Figure(partial(self.picture, "curves", Focus()), "the picture")
        yield Section([curves, *map(Remark, self.notes())])

    def findings(self, focus: Focus) -> Iterator[Section]:
        from mdpc.render.markup import html_of, tag

        result = self._result
        panels = (
            Figure(partial(self._panel, x), f"the curve of the {x}") for x in panels_of(result)
        )
        blocks: list[Block] = [
            tag("p", f"{result.kind.title}: ", tag("b", headline(result)), class_="headline"),
            *_outcome(result),
            tag("div", html_of(panels), class_="panels"),
            *map(Remark, _heading(result)[1:]),
            _curve(result),
            *map(Remark, _ending(result)),
            Figure(partial(self.picture, "errors", focus), "the map of errors"),
            *([_trace(result)] if result.settings.traced else []),
        ]
        yield Section(blocks, "Learning")

    def _panel(self, name: str) -> Picture:
        require_matplotlib()
        from mdpc.learning.plots import learning_curves

        return learning_curves(self._result, name)

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        """The errors are those of the entries that the first seed visited, at the first step."""
        require_matplotlib()
        from mdpc.learning.plots import learning_curves
        from mdpc.solvers.views.pictures import error_picture

        result, run = self._result, self._result.runs[0]
        if kind != "errors":
            return learning_curves(result)
        table = np.where(run.visits[0] > 0, run.values[0], np.nan)
        return error_picture(Comparison(result.answer, table, result.kind.learns == "q"), focus)

    def data(self) -> Mapping[str, object]:
        def point(checkpoint: Checkpoint) -> dict[str, object]:
            return {name: _datum(value) for name, value in checkpoint._asdict().items()}

        result = self._result
        members: dict[str, object] = {
            "agent": result.agent,
            "learns": result.kind.learns,
            "of": result.kind.goal,
            "objective": result.model.objective.noun,
            "options": _options(result),
            **point(result.final),
            "curve": list(map(point, result.curve)),
            "runs": [{"seed": x.seed, "curve": list(map(point, x.curve))} for x in result.runs],
            "notes": self.notes(),
        }
        if result.settings.traced:
            names, *rows = _as_rows(_updates(result))
            members["trace"] = [dict(zip(names, map(_datum, row), strict=True)) for row in rows]
        return members

    def rows(self) -> Iterable[Row]:
        """A row for each seed and checkpoint or, with a trace, for each update."""
        columns = _updates(self._result) if self._result.settings.traced else self.columns()
        return ([None if _datum(x) is None else x for x in row] for row in _as_rows(columns))

    def columns(self) -> Mapping[str, Sequence[object]]:
        rows = [(run.seed, *point) for run in self._result.runs for point in run.curve]
        return columns_of(("seed", *Checkpoint._fields), *rows)


def panels_of(result: Learning) -> list[str]:
    """The curves that a run has, the most telling first."""
    return [*["regret"] * (result.kind.goal != "policy"), "return", "estimate", "error"]


def headline(result: Learning) -> str:
    """How the run ended, as in "optimal in 5 of 5 seeds"."""
    if result.kind.goal == "policy":
        return f"weighted error {_plain(result.final.weighted_error)}"
    optimal = sum(run.curve[-1].regret == 0 for run in result.runs)
    return f"optimal in {optimal:,} of {counted(len(result.runs), 'seed')}"


def _outcome(result: Learning) -> list[str]:
    """What the headline means, and by how much the other seeds missed."""
    final = result.final
    if result.kind.goal == "policy":
        estimate, exact = _plain(final.start_estimate), _plain(final.start_exact)
        return [f"The start is estimated at {estimate}, and its exact value is {exact}."]
    text = "A seed is optimal if its last greedy policy, solved exactly, has no regret."
    if misses := sorted(x for run in result.runs if (x := run.curve[-1].regret) > 0):
        span = " to ".join(
            dict.fromkeys(_plain(x).replace("inf", "∞") for x in (misses[0], misses[-1]))
        )
        text += f" The regret is {span} in {counted(len(misses), 'seed')}."
        if result.kind.goal == "epsilon-greedy":
            text += " This agent aims for the best ε-greedy policy, which need not be optimal."
    else:
        text += " Errors may remain in entries that this policy does not depend on."
    return [text]


def _as_rows(columns: Mapping[str, Sequence[object]]) -> list[Sequence[object]]:
    return [list(columns), *zip(*columns.values(), strict=True)]


def _heading(result: Learning) -> list[str]:
    options = [
        name.replace("_", " ") + ("" if value is True else f" {_plain(value)}")
        for name, value in _options(result).items()
        if name not in _PARTS and (value or name == "epsilon")
    ]
    options += [f"no {x.replace('_', ' ')}" for x in _PARTS if not getattr(result.settings, x)]
    seeds = [run.seed for run in result.runs]
    which = f"seed {seeds[0]}" if len(seeds) == 1 else f"means over seeds {seeds[0]} to {seeds[-1]}"
    return [
        describe(result.model),
        f"{result.kind.title}: {', '.join(options)}",
        f"errors against {_GOALS[result.kind.goal]}, in the entries visited; {which}",
    ]


def _curve(result: Learning) -> Table:
    earned = "cost" if result.model.is_in_costs else "return"
    columns = {
        "weighted_error": ("weighted", "error"),
        "max_error": ("max", "error"),
        "start_estimate": ("start", "estimate"),
        "start_exact": ("start", "exact"),
        "training_return": ("training", earned),
    }
    if result.kind.goal != "policy":
        columns |= {"greedy_return": ("greedy", earned), "regret": ("", "regret")}
    heads = zip(("", "steps"), ("", "episodes"), ("", "visited"), *columns.values(), strict=True)
    rows = [
        [f"{point.steps:,.0f}", f"{point.episodes:,.0f}", percentage(point.visited)]
        + [_plain(getattr(point, name)) for name in columns]
        for point in _distinct(result.curve)
    ]
    if len(result.runs) > 1:
        finals = np.array(
            [[getattr(run.curve[-1], name) for name in columns] for run in result.runs]
        )
        for word, extremes in ("lowest", finals.min(axis=0)), ("highest", finals.max(axis=0)):
            rows.append([word, "", "", *map(_plain, extremes.tolist())])
    return Table([*heads, *rows], right=range(3 + len(columns)), headings=2)


def _distinct(curve: list[Checkpoint]) -> list[Checkpoint]:
    """A deep agent takes many steps at once, which may pass several checkpoints."""
    return [next(alike) for _, alike in groupby(curve, lambda point: point.steps)]


def _ending(result: Learning) -> list[str]:
    """The first seed's worst entry, and the notes."""
    model, run, answer = result.model, result.runs[0], result.answer
    lines = []
    if result.kind.goal != "actor" and run.visits.any():
        learns_q, sign = result.kind.learns == "q", model.objective.sign
        steps = entries_of(answer, result.kind)
        errors = np.where(run.visits > 0, np.abs(run.values - steps), -1)
        step, at = np.unravel_index(errors.argmax(), errors.shape)
        entry = model.q_name(int(at)) if learns_q else f"V({model.states.name(int(at))})"
        entry += f" at step {step}" * (model.objective.horizon is not None)
        lines.append(
            f"worst with seed {run.seed}: {entry} = {_plain(sign * run.values[step, at])} after "
            f"{counted(int(run.visits[step, at]), 'update')}; "
            f"exactly, {_plain(sign * steps[step][at])}"
        )
    return lines + [f"note: {note}" for note in _notes(result)]


def _notes(result: Learning) -> list[str]:
    final, notes = result.final, []
    if final.visited < 1:
        could_explore = not (result.kind.is_deep or result.settings.exploring_starts)
        remedy = "; --exploring-starts can reach them all" * could_explore
        notes.append(f"{percentage(1 - final.visited)} of the entries were never updated{remedy}")
    if stuck := sum(math.isinf(run.curve[-1].regret) for run in result.runs):
        notes.append(f"with {counted(stuck, 'seed')} the greedy policy may never end its episode")
    if math.isinf(final.max_error):
        notes.append("some exact values are infinite, and no agent can converge to those")
    if result.model.hides_state and result.kind.goal != "policy":
        notes.append(
            "regret is against the best policy by observation, which may have a memory; "
            "errors are against the values of seeing the state"
        )
    elif Simulator.of(result.model).observed:
        notes.append("the agent sees only what `observe` shows; the exact values use the state")
    if result.settings.traced and result.model.objective.minimize:
        notes.append("the updates are in rewards, which have the opposite sign to the other values")
    if len(result.runs[0].updates) == limits.TRACED_UPDATES:
        notes.append(f"the trace stops after {limits.TRACED_UPDATES:,} updates")
    return notes


def _updates(result: Learning) -> dict[str, Sequence[object]]:
    """The columns of the first seed's trace of updates, in rewards."""
    model, updates = result.model, result.runs[0].updates
    choices = updates["choice"]
    errors = updates["target"] - updates["prediction"]
    return {
        "episode": updates["episode"].tolist(),
        "step": updates["step"].tolist(),
        "state": model.states.names(model.graph.owners()[choices]),
        "action": [model.actions[number] for number in model.action_of_choice[choices]],
        "reward": updates["reward"].tolist(),
        "next_state": Simulator.of(model).names(updates["next_state"]),
        "prediction": updates["prediction"].tolist(),
        "target": updates["target"].tolist(),
        "td_error": errors.tolist(),
        "step_size": updates["rate"].tolist(),
        "ending": np.select(
            [updates["terminated"], updates["truncated"]], ["terminated", "truncated"], ""
        ).tolist(),
    }


def _trace(result: Learning) -> Table:
    names, *rows = ([_plain(x) for x in row] for row in _as_rows(_updates(result)))
    heading = [name.replace("_", " ").replace("td", "TD") for name in names]
    return Table([heading, *rows], right=[0, 1, 4, 6, 7, 8, 9])


def _options(result: Learning) -> dict[str, object]:
    return {name: getattr(result.settings, name) for name in [*result.kind.defaults, "max_steps"]}


def _datum(value: object) -> object:
    """For JSON, which has neither NaN nor infinity."""
    if isinstance(value, float):
        return None if math.isnan(value) else json_float(value)
    return value


def _plain(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else rounded(value, _DIGITS, known=15)
    return f"{value:,}" if isinstance(value, int) else str(value)
