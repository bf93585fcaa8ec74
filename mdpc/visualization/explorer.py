"""The report's search box, grid and panel of one state, and the data that explorer.js fills them
from. States and choices are numbered by their places among those that the page holds."""

import gzip
import json
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mdpc.base.diagnostics import Fault
from mdpc.explanation.bellman import BellmanSystem, SymbolicCoefficient, Tree
from mdpc.explanation.typesetting import TextPrinter, exact_numeral
from mdpc.model.graph import entries_of_rows, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.render.columns import counted
from mdpc.render.grid import Plane, short_name, slot_names
from mdpc.render.markup import Html, joined, remark, tag
from mdpc.render.numbers import brief
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.html import mark_texts, value_columns, value_texts
from mdpc.solvers.views.selection import likely_choices, marked_choices

_MOST_STATES, _MOST_CHOICES, _MOST_TERMS = 100_000, 400_000, 1_200_000
_LONGEST_SUM, _MOST_EXACT_NUMBERS = 12, 2_000
# Of a model with many choices, each state keeps only its best.
_MANY_CHOICES, _FEWEST_ACTIONS, _MOST_ACTIONS = 50_000, 4, 32
_MOST_ARRIVALS = 2_000_000
Data = dict[str, object]


def explorer(
    solution: Solution,
    position: int,
    plane: Plane | None,
    bellman: BellmanSystem | None,
    table: Html,
    graph: Html | None,
) -> Html:
    """`position` is selected at first. `bellman` has the slider's parameter as a symbol, if there
    is a slider. `table` is for readers without scripts."""
    model = solution.model
    positions = np.arange(model.state_count if bellman else min(model.state_count, _MOST_STATES))
    positions = np.union1d(positions, [position])
    place = np.full(model.state_count + 1, -1)
    place[positions] = np.arange(len(positions))
    first, choices = entries_of_rows(model.graph.first_choice, positions)
    counts = np.diff(first)
    if bellman is None and len(choices) > _MANY_CHOICES:
        most = min(max(_MOST_CHOICES // len(positions), _FEWEST_ACTIONS), _MOST_ACTIONS)
        ranks = solution.action_values.floats[choices], marked_choices(solution)[choices]
        first, kept = _largest(first, ranks, most)
        choices = choices[np.sort(kept)]
    (of_state, of_choice), names = value_columns(solution), model.states.names(positions)
    # Where most states are starts, none is marked.
    starts = place[model.start.graph.successor]
    data: Data = {
        "selected": int(place[position]),
        "order": np.lexsort(model.states.words[positions].T[::-1]).tolist(),
        "starts": starts[starts >= 0].tolist() * (len(starts) <= max(1, model.state_count // 4)),
        "isNumeric": solution.mode == "numeric",
        "actionCounts": counts.tolist(),
        "listedCounts": np.diff(first).tolist(),
        "action": model.action_of_choice[choices].tolist(),
        "actions": list(map(str, model.actions)),
        "headings": [list(of_state), list(of_choice)],
        "v": [value_texts(solution, x.take(positions)) for x in of_state.values()],
        "q": [value_texts(solution, x.take(choices)) for x in of_choice.values()],
        "marks": mark_texts(solution, choices),
        "drawn": likely_choices(solution)[choices].astype(int).tolist(),
        "grid": None if graph and plane is None else _grid(solution, plane, positions, place),
        "names": names,
        "form": _form(solution, bellman),
    }
    try:
        data |= _formulas(bellman, names) if bellman else _numbers(model, choices, place, names)
    except Fault as fault:
        data["fault"] = f"There is no equation for all values of the parameter: {fault}"
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 6, mtime=0)
    search = tag(
        "input",
        type="search",
        id="search",
        autocomplete="off",
        autocapitalize="off",
        aria_label="Find a state",
        placeholder=f"Find a state, such as {model.states.name(position)}",
    )
    rest = model.state_count - len(positions)
    left_out = f"{counted(rest, 'more state')} farther from the start are left out; "
    return joined(
        [
            tag("div", search, tag("span", id="found", role="status"), class_="search scripted"),
            tag(
                "div",
                tag("div", graph, tag("div", id="grid", class_="scripted")),
                tag("div", id="state", class_="scripted"),
                class_="explorer",
            ),
            tag("div", table, id="table"),
            remark(left_out + "--state adds any one of them.") if rest else None,
            tag("script", b64encode(packed).decode(), type="text/plain", id="states"),
        ]
    )


def _largest(first: Array, keys: Sequence[Array], most: int) -> tuple[Array, Array]:
    """The offsets and entries of each row's `most` largest, by the last key first. A row
    that is short enough keeps its order."""
    rows, counts = row_of_entries(first), np.diff(first)
    long = np.flatnonzero(counts[rows] > most)
    entries = np.arange(len(rows))
    entries[long] = long[np.lexsort((*(-key[long].astype(float) for key in keys), rows[long]))]
    return offsets(np.minimum(counts, most)), entries[np.arange(len(rows)) - first[rows] < most]


def _form(solution: Solution, bellman: BellmanSystem | None) -> Mapping[str, object]:
    """What all states' equations share: how V follows from Q, the letters and the steps."""
    objective, step = solution.model.objective, solution.step
    letter, backup = ("h", "h") if objective.is_per_step else ("V", "Q")
    q, plus = f"{backup}(s, a)", "−" if objective.minimize else "+"
    best, sign = ("min", "−") if objective.minimize else ("max", "")
    alpha = f", with α = {brief(objective.temperature, 8).removeprefix('≈ ')}"
    if solution.is_soft_optimum:
        rule = f"{sign}α log Σₐ exp({sign}{q}/α){alpha}"
    elif solution.evaluated is None:
        rule = f"{best}ₐ {q}" + ", among the actions of best gain g" * objective.is_per_step
    elif objective.temperature != 0:
        rule = f"Σₐ π(a|s)·{q} {plus} α·H(π(·|s)){alpha}"
    else:
        rule = f"Σₐ π(a|s)·{q}"
    discount = objective.discount if bellman is None else bellman.discount
    return {
        "rule": rule,
        "letters": [letter, backup],
        "step": None if objective.horizon is None else step or 0,
        "discount": _factor(discount, bellman.names if bellman else ()),
    }


def _factor(number: Tree, names: Sequence[str]) -> str:
    """As a factor of a product. One that is rounded begins with `≈`."""
    printer = TextPrinter(names)
    text = printer(number)
    if isinstance(number, SymbolicCoefficient):
        return f"({text})" if printer.needs_brackets(number, text) else text
    return text if exact_numeral(number) else f"≈{text}"


def _numbers(model: Model, choices: Array, place: Array, names: list[str]) -> Data:
    """Each choice's reward and likeliest successors. Appends to `names` any that is not held."""
    graph, probability, reward = model.dynamics
    first, branches = entries_of_rows(graph.first_branch, choices)
    goes_on = graph.successor[branches] < graph.state_count
    counts = np.bincount(row_of_entries(first)[goes_on], minlength=len(choices))
    branches, most = branches[goes_on], _LONGEST_SUM
    while np.minimum(counts, most).sum() > _MOST_TERMS:
        most -= 1
    first, kept = _largest(offsets(counts), [probability.rounded.values[branches]], most)
    successors = graph.successor[branches[kept]]
    beyond, targets = np.unique(successors[place[successors] < 0]), place.copy()
    targets[beyond] = len(names) + np.arange(len(beyond))
    names += model.states.names(beyond)
    return {
        "termCounts": counts.tolist(),
        "shownCounts": np.diff(first).tolist(),
        # Differences compress better.
        "steps": np.diff(targets[successors], prepend=0).tolist(),
        "chances": _texts(probability, branches[kept], 1),
        "rewards": _texts(reward, choices, model.objective.sign),
    }


def _texts(numbers: Numbers, places: Array, sign: int) -> list[list[str] | list[int]]:
    """The distinct numbers as factors, and which of them is at each place."""
    floats, firsts, kinds = np.unique(numbers.rounded.values[places], True, True)
    is_exact = len(floats) <= _MOST_EXACT_NUMBERS
    distinct = numbers.exact_at(places[firsts]) if is_exact else floats.tolist()
    return [[_factor(-x if sign < 0 else x, ()) for x in distinct], kinds.tolist()]


def _formulas(bellman: BellmanSystem, names: list[str]) -> Data:
    """As `_numbers`, for all choices, in terms of the slider's parameter."""
    model, transitions, policy = bellman.model, bellman.transitions, bellman.policy
    places = {name: at for at, name in enumerate(names)}
    counts, targets, chances, rewards, marks = [], [], [], [], []
    for at, state in enumerate(model.states.values(np.arange(model.state_count))):
        rows = {row.action: row for row in transitions.rows(state)}
        weights = transitions.weights(policy, state) if rows and isinstance(policy, str) else {}
        for action in map(str, model.available(at)):
            counts.append(len(rows[action].successors))
            rewards.append(bellman.reward(rows[action].reward))
            marks.append(bellman.number(weights.get(action, 0)))
            for target, chance in rows[action].successors.items():
                targets.append(places.setdefault(transitions.name(target), len(places)))
                chances.append(bellman.number(chance))
    names[:] = places

    def texts(numbers: Iterable[Tree]) -> list[list[str] | list[int]]:
        factors = [_factor(x, bellman.names) for x in numbers]
        return [factors, list(range(len(factors)))]

    data: Data = {
        "termCounts": counts,
        "shownCounts": counts,
        "steps": np.diff(targets, prepend=0).tolist(),
        "chances": texts(chances),
        "rewards": texts(rewards),
    }
    if any(isinstance(x, SymbolicCoefficient) for x in marks):
        # Which action is likeliest then depends on the slider.
        data["drawn"] = [0] * len(marks)
        data["marks"] = [f"π = {x}" * (x != "0") for x in map(TextPrinter(bellman.names), marks)]
    return data


def _grid(solution: Solution, plane: Plane | None, positions: Array, place: Array) -> Data:
    """Each state's cell, and its layer: the values of the variables that are not axes."""
    model, count = solution.model, len(positions)
    layers, titles = np.zeros(count, int), [""]
    if plane is None:
        width = int(np.ceil(np.sqrt(2 * count)))
        ranks = np.argsort(np.lexsort(model.states.words[positions].T[::-1]))
        cells, axes = list(np.divmod(ranks, width)), []
    elif not plane.held:
        cells = [np.zeros(model.state_count, int) for _ in plane.axes]
        for own, found in zip(cells, np.nonzero(plane.position >= 0), strict=True):
            own[plane.position[plane.position >= 0]] = found
        cells, axes = [x[positions] for x in cells], list(plane.axes)
    else:
        layout, names, cells, axes = model.states.layout, slot_names(model), [], []
        columns = layout.columns(model.states.words[positions])
        for axis in plane.axes:
            own = columns[names.index(axis.name)]
            span = range(int(own.min()), int(own.max()) + 1)[:: axis.values.step]
            cells.append((own - span[0]) * span.step)
            axes.append(axis._replace(values=span))
        others = [n for n, name in enumerate(names) if name not in [x.name for x in axes]]
        held, layers = np.unique(np.column_stack(columns)[:, others], return_inverse=True, axis=0)
        titles = [
            ", ".join(
                f"{names[n]} = {layout.slots[n].variable.label(x)}"
                for n, x in zip(others, row, strict=True)
            )
            for row in held.tolist()
        ]
    return {
        "cells": [x.tolist() for x in cells],
        "axes": [
            {
                "name": x.name,
                "first": x.values[0],
                "step": x.values.step,
                "count": len(x.values),
                "labels": x.variable.labels and x.labels(range(len(x.values))),
            }
            for x in axes
        ],
        "layer": layers.ravel().tolist(),
        "layers": titles,
        "arrows": plane.signs if plane else (),
        "shortNames": [short_name(model, action) for action in model.actions],
        "noun": model.objective.noun,
        "arrivals": _arrivals(model, place),
    }


def _arrivals(model: Model, place: Array) -> dict[int, tuple[str, bool]]:
    """For each terminal state, what a step into it pays and whether that is more than another
    pays. So a goal differs from a hole, though both have the value 0."""
    graph = model.graph
    is_terminal = np.append(graph.is_terminal(), False) & (place >= 0)
    if not is_terminal.any() or len(graph.successor) > _MOST_ARRIVALS:
        return {}
    choices = np.unique(row_of_entries(graph.first_branch)[is_terminal[graph.successor]])
    if not len(choices):
        return {}
    outcomes = model.law.rows(choices)
    successors = outcomes.successor
    arrives = is_terminal[successors]
    ends, kinds = np.unique(successors[arrives], return_inverse=True)
    lowest, highest = np.full(len(ends), np.inf), np.full(len(ends), -np.inf)
    np.minimum.at(lowest, kinds, outcomes.reward[arrives])
    np.maximum.at(highest, kinds, outcomes.reward[arrives])
    found = {}
    for end, low, high in zip(place[ends].tolist(), lowest, highest, strict=True):
        amounts = sorted({model.objective.sign * x + 0.0 for x in (low, high)})
        text = " to ".join(dict.fromkeys(f"{x:.6g}".replace("-", "−") for x in amounts))
        found[end] = text, bool(low == lowest.max() > highest.min())
    return found
