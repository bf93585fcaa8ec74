"""A Simulation for people, as JSON and as CSV."""

import numpy as np

from mdpc.render.captions import describe
from mdpc.render.columns import align, counted
from mdpc.render.encoding import dumps, json_members
from mdpc.render.numbers import float_texts, percentage, rounded
from mdpc.simulation.simulate import CONFIDENCE, Simulation
from mdpc.solvers.views.numbers import digits_for, for_json, for_people

_ROUNDING = 1e-9


def as_text(result: Simulation, policy: str) -> str:
    objective, (low, high) = result.model.objective, result.interval
    what = "cost" if result.model.is_in_costs else "reward" if objective.is_per_step else "return"
    what += objective.unit
    interval = f"{CONFIDENCE:.0%} interval {rounded(low, 6)} to {rounded(high, 6)}"
    rows = [[f"mean {what}", rounded(result.mean_return, 6), interval]]
    if result.expected is not None:
        limit = f"within {counted(result.max_steps, 'step')}"
        rows.append(["exact", *for_people(result.expected, digits_for()), limit])
    if (solution := result.solution) is not None:
        value = for_people(solution.reported(solution.start), digits_for())[0]
        if result.max_steps == objective.horizon:
            del rows[1:]
        rows.append(
            ["exact", value, "with no step limit" * (result.max_steps != objective.horizon)]
        )
    lengths, ended = result.lengths, int(result.terminated.sum())
    cut = f"{len(lengths) - ended:,} truncated" if ended < len(lengths) else ""
    rows += [
        ["mean length", rounded(lengths.mean(), 6), f"{lengths.min():,} to {lengths.max():,}"],
        ["terminated", percentage(ended / len(lengths)), cut],
    ]
    heading = f"{counted(len(lengths), 'episode')} under the policy {policy}"
    notes = [f"note: {note}" for note in notes_of(result)]
    return "\n".join([describe(result.model), heading, "", *align(rows), *notes, ""])


def notes_of(result: Simulation) -> list[str]:
    expected, (low, high) = result.expected_return, result.interval
    if expected is None:
        return result.notes
    slack = _ROUNDING * max(abs(expected), float(np.abs(result.returns).max()))
    if low - slack <= expected <= high + slack:
        return result.notes
    missed = (
        "the interval misses the exact value, as it should for 1 seed in 20, and does more often "
        "when rare outcomes matter"
    )
    return [*result.notes, missed]


def as_json(result: Simulation) -> str:
    solution = result.solution
    facts = {name: _number(value, '"') for name, value in _figures(result).items()}
    facts |= {
        "objective": dumps(result.model.objective.noun),
        "expected_return": "null" if result.expected is None else for_json(result.expected)[0],
        "start_value": for_json(solution.reported(solution.start))[0] if solution else "null",
        "notes": dumps(notes_of(result)),
    }
    return "{" + json_members(facts) + "}\n"


def as_csv(result: Simulation) -> str:
    value = None if result.solution is None else float(result.solution.start_value)
    figures = _figures(result) | {"expected_return": result.expected_return, "start_value": value}
    cells = ("" if x is None else _number(x) for x in figures.values())
    return f"{','.join(figures)}\n{','.join(cells)}\n"


def _figures(result: Simulation) -> dict[str, float]:
    low, high = result.interval
    return {
        "episodes": len(result.returns),
        "max_steps": result.max_steps,
        "mean_return": result.mean_return,
        "interval_lower": low,
        "interval_upper": high,
        "confidence": CONFIDENCE,
        "mean_length": float(result.lengths.mean()),
        "terminated": float(result.terminated.mean()),
    }


def _number(value: float, quote: str = "") -> str:
    return str(value) if isinstance(value, int) else float_texts(np.array([value]), quote)[0]
