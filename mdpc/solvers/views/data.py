"""A Solution as data. JSON and CSV are encoded by columns, a batch of states at a time."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.numerals import to_float
from mdpc.model.graph import entries_of_rows
from mdpc.model.model import Model
from mdpc.model.time_expansion import distinct_counts
from mdpc.native.kernels import Array
from mdpc.render.encoding import Raw, Row, cell, csv_lines, dumps, json_items
from mdpc.render.frames import choice_rows, keyed, take
from mdpc.render.numbers import float_texts
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Exact, Vector
from mdpc.solvers.views.analyses import documents
from mdpc.solvers.views.measures import measure_columns, measure_members
from mdpc.solvers.views.numbers import fields, for_json

_BATCH = 5_000


class _Batch(NamedTuple):
    """Some states by position, and their choices packed together."""

    positions: Array
    first: Array
    choices: Array


def _batches(solution: Solution, every_step: bool) -> Iterator[tuple[Solution, _Batch]]:
    model = solution.model
    count = (model.horizon or 1) if every_step else 1
    for number, step in enumerate(solution.each_step() if every_step else [solution]):
        order = step.model.states.order
        for done in range(0, len(order), _BATCH):
            positions = order[done : done + _BATCH]
            yield step, _Batch(positions, *entries_of_rows(model.graph.first_choice, positions))
            progress.report("writing", (number + done / len(order)) / count)


def _check_occupancy(solution: Solution, summary: bool, every_step: bool) -> None:
    if "occupancy" in solution.analyses and (summary or (every_step and solution.step is not None)):
        option = "--summary" if summary else "--all over a horizon"
        raise SpecError(
            f"--occupancy gives one number a state, so here it does not go with {option}"
        )


def json_members(solution: Solution, summary: bool, every_step: bool) -> dict[str, object]:
    _check_occupancy(solution, summary, every_step)
    model, objective = solution.model, solution.model.objective
    start: object = {"value": solution.verdict}
    if solution.verdict is None:
        start = Raw(for_json(solution.reported(solution.start))[0]) if solution.has_start else None
    states = (json_items(_json_states(*each)) for each in _batches(solution, every_step))
    members = {
        "mode": solution.mode,
        "property": model.question and model.question.text,
        "objective": objective.noun,
        "discount": None if objective.is_per_step else model.discount,
        "horizon": model.horizon,
        "entropy": to_float(objective.temperature) or None,
        "step": None if every_step else solution.step,
        "state_count": _state_count(model),
        "index": "rank" if model.states.is_ranked else "mixed radix",
        "notes": solution.notes,
        "start_value": start,
        **measure_members(solution),
        **solution.extra_fields(summary=summary),
        **{key: x for part in documents(solution).values() for key, x in part.data().items()},
        "states": None if summary else states,
    }
    return {key: value for key, value in members.items() if value is not None}


def _state_count(model: Model) -> int:
    return distinct_counts(model)[0] if model.states.horizon else model.state_count


def _json_states(solution: Solution, batch: _Batch) -> Iterator[str]:
    model, (positions, first, choices) = solution.model, batch
    actions = model.action_of_choice[choices]
    names = np.array([dumps(action) for action in model.actions], object)[actions].tolist()
    keys = np.array([dumps(str(action)) for action in model.actions], object)[actions].tolist()
    q = _members(keys, solution.Q.vector.take(choices))
    best = [
        name if is_best else ""
        for name, is_best in zip(names, solution.is_best[choices].tolist(), strict=True)
    ]
    biases = _json_biases(solution, batch, keys)
    if "occupancy" in solution.analyses:
        vectors = solution.occupancy.vector, solution.occupancy.actions.vector
        visits = _json_pairs(("occupancy", "action_occupancy"), *vectors, batch, keys)
        biases = list(map(str.__add__, biases, visits))
    step = "" if solution.step is None else f'"step": {solution.step}, '
    for key, index, v, policy, bias, (low, high) in zip(
        model.states.keys(positions),
        model.states.indices[positions].tolist(),
        for_json(solution.V.vector.take(positions)),
        _json_policies(solution, positions),
        biases,
        pairwise(first.tolist()),
        strict=True,
    ):
        yield (
            f'{{{step}"state": {_json_key(key)}, "index": {index}, "v": {v}, '
            f'"best": [{", ".join(filter(None, best[low:high]))}], "policy": {policy}, '
            f'"q": {{{", ".join(q[low:high])}}}{bias}}}'
        )


def _json_biases(solution: Solution, batch: _Batch, keys: list[str]) -> list[str]:
    if solution.relative is None:
        return [""] * len(batch.positions)
    values, action_values = map(solution.reported, solution.relative)
    return _json_pairs(("bias", "bias_q"), values, action_values, batch, keys)


def _json_pairs(
    names: tuple[str, str], of_states: Vector, of_choices: Vector, batch: _Batch, keys: list[str]
) -> list[str]:
    """Two more members of each state: a number, and an object with one for each action."""
    numbers, q = (
        for_json(of_states.take(batch.positions)),
        _members(keys, of_choices.take(batch.choices)),
    )
    return [
        f', "{names[0]}": {number}, "{names[1]}": {{{", ".join(q[low:high])}}}'
        for number, (low, high) in zip(numbers, pairwise(batch.first.tolist()), strict=True)
    ]


def _members(keys: list[str], vector: Vector) -> list[str]:
    return [f"{key}: {number}" for key, number in zip(keys, for_json(vector), strict=True)]


def _json_key(key: str | int) -> str:
    return json.encoder.encode_basestring(key) if isinstance(key, str) else str(key)


def _json_policies(solution: Solution, positions: Array) -> list[str]:
    if solution.evaluated is not None:
        return [dumps(solution.policy_at(at)) for at in positions.tolist()]
    return _picked(solution, positions, [*map(dumps, solution.model.actions), "null"])


def _picked(solution: Solution, positions: Array, spelt: list[str]) -> list[str]:
    """Each state's action, where the last spelling stands for none."""
    picks, numbers = solution.choices[positions], np.full(len(positions), -1)
    numbers[picks >= 0] = solution.model.action_of_choice[picks[picks >= 0]]
    texts: list[str] = np.array(spelt, object)[numbers].tolist()
    return texts


def _value_names(model: Model) -> tuple[str, str]:
    """The titles of the columns of Q and V."""
    return ("cost", "v_cost") if model.objective.minimize else ("value", "v")


def summary_table(solution: Solution) -> Iterator[Row]:
    _check_occupancy(solution, True, False)
    tables = [_start_table(solution), *(part.rows() for part in documents(solution).values())]
    for parts in zip(*tables, strict=True):
        yield [item for part in parts for item in part]


def _start_table(solution: Solution) -> Iterator[Row]:
    start = _csv_fields(solution, solution.reported(solution.start))
    if solution.verdict is not None:
        start = {"value": [dumps(solution.verdict)]}
    row: dict[str, object] = {"mode": solution.mode, "state_count": _state_count(solution.model)}
    row |= {f"start_{name}": Raw(x[0]) for name, x in start.items()} | measure_columns(solution)
    yield list(row)
    yield list(row.values())


def choice_table(solution: Solution, every_step: bool) -> Iterator[Row]:
    """One row per choice, and one with no action for a terminal state."""
    _check_occupancy(solution, False, every_step)
    weights, risk = None, {}
    if "risk" in solution.analyses:
        risk = dict(zip(*solution.returns.document().rows(), strict=True))
    for number, (step, batch) in enumerate(_batches(solution, every_step)):
        if batch.positions[0] == step.model.states.order[0]:
            weights = _probabilities(step)
        columns = _csv_columns(step, batch, weights)
        columns |= {str(name): [str(x)] * len(columns["state"]) for name, x in risk.items()}
        if number == 0:
            yield list(columns)
        yield csv_lines(columns.values())


def _probabilities(solution: Solution) -> Array | None:
    """How often an evaluated policy takes each choice."""
    if solution.evaluated is None:
        return None
    weights = np.zeros(solution.model.graph.choice_count)
    weights[solution.evaluated.choices] = solution.evaluated.weights.rounded.values
    return weights


def _csv_fields(solution: Solution, vector: Vector) -> dict[str, list[str]]:
    parts = fields(vector)
    if solution.mode != "symbolic":
        return parts
    # A spreadsheet would take a leading minus for a formula of its own.
    exact = [cell(f"({text})" if text.startswith("-") else text) for text in parts["exact"]]
    return {"value": float_texts(vector.floats), "exact": exact}


def _csv_columns(solution: Solution, batch: _Batch, weights: Array | None) -> dict[str, list[str]]:
    model, (positions, first, choices) = solution.model, batch
    counts = np.diff(first)
    state_of_row = np.repeat(np.arange(len(positions)), np.maximum(counts, 1))
    has_choice = counts[state_of_row] > 0

    def per_state(texts: list[str]) -> list[str]:
        cells: list[str] = np.array(texts, object)[state_of_row].tolist()
        return cells

    def per_choice(texts: list[str]) -> list[str]:
        if has_choice.all():
            return texts
        spread = np.full(len(has_choice), "", object)
        spread[has_choice] = np.array(texts, object)
        cells: list[str] = spread.tolist()
        return cells

    actions = [*map(cell, model.actions), ""]
    q, v = _csv_fields(solution, solution.Q.vector.take(choices)), solution.V.vector.take(positions)
    q_name, v_name = _value_names(model)
    columns = {} if solution.step is None else {"step": [str(solution.step)] * len(has_choice)}
    columns |= {
        "state": per_state(list(map(cell, model.states.keys(positions)))),
        "index": per_state(list(map(str, model.states.indices[positions].tolist()))),
        "action": per_choice([actions[n] for n in model.action_of_choice[choices].tolist()]),
        q_name: per_choice(q.pop("value")),
        **{name: per_choice(texts) for name, texts in q.items()},
        v_name: per_state(float_texts(v.floats)),
    }
    if solution.mode == "symbolic":
        columns["v_exact"] = per_state(_csv_fields(solution, v)["exact"])
    columns["best"] = per_choice(np.where(solution.is_best[choices], "true", "false").tolist())
    if solution.relative is not None:
        values, action_values = solution.relative
        columns["bias"] = per_state(float_texts(solution.reported(values.take(positions)).floats))
        bias_q = solution.reported(action_values.take(choices))
        columns["bias_q"] = per_choice(float_texts(bias_q.floats))
    if "occupancy" in solution.analyses:
        columns["occupancy"] = per_state(
            float_texts(solution.occupancy.vector.take(positions).floats)
        )
        taken = solution.occupancy.actions.vector.take(choices)
        columns["action_occupancy"] = per_choice(float_texts(taken.floats))
    if weights is None:
        return columns | {"policy": per_state(_picked(solution, positions, actions))}
    return columns | {"probability": per_choice(float_texts(weights[choices]))}


def frame_columns(solution: Solution) -> dict[str, object]:
    """The rows of `choice_table` as numbers, with a column for each variable of the state."""
    model, q = solution.model, solution.Q.vector
    (positions, choices), (q_name, v_name) = choice_rows(model), _value_names(model)
    own: dict[str, object] = {} if solution.step is None else {"step": solution.step}
    own[q_name] = take(q.floats, choices, np.nan)
    if isinstance(q, Exact):
        own["exact"] = take(list(map(q.item, range(len(q.numbers)))), choices, None)
    else:
        own |= {"lower": take(q.lower, choices, np.nan), "upper": take(q.upper, choices, np.nan)}
    own[v_name] = solution.V.vector.floats[positions]
    own["best"] = take(solution.is_best, choices, False)
    if (weights := _probabilities(solution)) is None:
        own["chosen"] = (choices >= 0) & (solution.choices[positions] == choices)
    else:
        own["probability"] = take(weights, choices, np.nan)
    if "occupancy" in solution.analyses:
        own["occupancy"] = solution.occupancy.vector.floats[positions]
        own["action_occupancy"] = take(solution.occupancy.actions.vector.floats, choices, np.nan)
    return keyed(model, positions, choices, own)
