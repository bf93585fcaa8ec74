"""A SymbolicSolution as JSON or CSV."""

from collections.abc import Iterator
from typing import Any

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import json_float, to_float
from mdpc.render.encoding import csv_row, dumps, json_members
from mdpc.solvers.views.data import json_heading, value_names
from mdpc.symbolic.notation import Source
from mdpc.symbolic.pieces import Quantity
from mdpc.symbolic.solution import Region, SymbolicSolution


def _value(number: Number) -> float | int | str:
    value = to_float(number)
    return int(value) if abs(value) < 2**53 and value.is_integer() else json_float(value)


class _Data:
    def __init__(self, solution: SymbolicSolution) -> None:
        self.solution, self.model, self.source = solution, solution.model, Source(solution.names)
        self.positions: list[int] = self.model.states.order.tolist()
        self.keys = self.model.states.keys(self.positions)

    def number(self, number: Number) -> dict[str, Any]:
        return {"value": _value(number), "exact": self.source(number)}

    def entry(self, quantity: Quantity, at: int) -> dict[str, Any]:
        value = self.solution.current_vector(quantity).number(at)
        exact = self.source.piecewise(self.solution.forms(quantity, at))
        return {"value": _value(value), "exact": exact}

    def states(self) -> Iterator[dict[str, Any]]:
        model, current = self.model, self.solution.current
        for key, at in zip(self.keys, self.positions, strict=True):
            yield {
                **({} if current.step is None else {"step": current.step}),
                "state": key,
                "index": int(model.states.indices[at]),
                "v": self.entry("V", at),
                "best": current.best_actions(at),
                "policy": self.solution.policy_at(at),
                "q": {str(model.action(c)): self.entry("Q", c) for c in model.graph.choices(at)},
                **({"bias": self.entry("bias", at)} if model.objective.average else {}),
            }

    def region(self, region: Region, summary: bool) -> dict[str, Any]:
        data: dict[str, Any] = {
            "text": str(region),
            "low": self.number(region.stretch.low),
            "high": self.number(region.stretch.high),
            "includes_low": region.includes_low,
            "includes_high": region.includes_high,
        }
        if region.problem:
            return data | {"problem": region.problem}
        data |= {"start_value": self.source(region.piece.form("start", 0)), "notes": region.notes}
        places = [] if summary else list(zip(self.keys, self.positions, strict=True))
        if places and region.piece.is_best is not None:
            data["policy"] = {key: region.policy_at(at) for key, at in places}
            data["best"] = {key: region.best_actions(at) for key, at in places}
        if places:
            data["v"] = {key: self.source(region.piece.form("V", at)) for key, at in places}
        return data


def as_json(solution: SymbolicSolution, *, summary: bool = False) -> Iterator[str]:
    data = _Data(solution)
    facts: dict[str, Any] = {
        "mode": solution.mode,
        "parameters": dict(zip(solution.names, map(data.number, solution.point), strict=True)),
        "start_value": data.entry("start", 0),
    }
    lists: dict[str, Iterator[Any]] = {}
    if solution.regions:
        lists["breakpoints"] = map(data.number, solution.turning_points)
        lists["regions"] = (data.region(region, summary) for region in solution.regions)
    else:
        lists["conditions"] = (data.source.condition(*x) for x in solution.inequalities)
    if not summary:
        lists["states"] = data.states()
    heading = json_heading(solution.current) | {key: dumps(x) for key, x in facts.items()}
    yield "{" + json_members(heading)
    for key, items in lists.items():
        yield f',\n "{key}": ['
        for number, item in enumerate(items):
            yield "," * bool(number) + "\n  " + dumps(item, default=float)
        yield "]"
    yield "}\n"


def as_csv(solution: SymbolicSolution, *, summary: bool = False) -> Iterator[str]:
    """One row per choice, and one with no action for a terminal state."""
    data = _Data(solution)

    def numbers(entry: dict[str, Any]) -> tuple[object, str]:
        # A spreadsheet would take a leading minus for a formula of its own.
        exact = entry["exact"]
        return float(entry["value"]), f"({exact})" if exact.startswith("-") else exact

    if summary:
        yield csv_row(["mode", "state_count", "start_value", "start_exact"])
        yield csv_row([solution.mode, data.model.state_count, *numbers(data.entry("start", 0))])
        return
    q, v = value_names(data.model)
    step = {} if solution.step is None else {"step": solution.step}
    is_optimum = solution.current.evaluated is None
    last = "policy" if is_optimum else "probability"
    yield csv_row([*step, "state", "index", "action", q, "exact", v, "v_exact", "best", last])
    for state in data.states():
        head, best = (*step.values(), state["state"], state["index"]), map(str, state["best"])
        marks = dict.fromkeys(best, "true")
        policy = state["policy"]
        mix = policy if isinstance(policy, dict) else {policy: 1}
        shares = {str(action): float(share) for action, share in mix.items()}
        for action, entry in state["q"].items():
            tail = marks.get(action, "false"), policy if is_optimum else shares.get(action, 0.0)
            yield csv_row([*head, action, *numbers(entry), *numbers(state["v"]), *tail])
        if not state["q"]:
            yield csv_row([*head, "", "", "", *numbers(state["v"]), "", ""])
