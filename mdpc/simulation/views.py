"""A Simulation as a document."""

from collections.abc import Iterator, Mapping

import numpy as np

from mdpc.base.numbers.numerals import json_float
from mdpc.render.blocks import Lines, Section, Table
from mdpc.render.captions import describe
from mdpc.render.columns import counted
from mdpc.render.document import Detail, Document
from mdpc.render.encoding import Raw, Row
from mdpc.render.numbers import float_texts, percentage, rounded
from mdpc.simulation.simulate import CONFIDENCE, Simulation
from mdpc.solvers.views.numbers import for_json, for_people

_ROUNDING = 1e-9
_MISSED = (
    "the interval misses the exact value, as it should for 1 seed in 20, and does more often "
    "when rare outcomes matter"
)


class SimulationDocument(Document):
    def __init__(self, result: Simulation, detail: Detail) -> None:
        self._result, self._digits, solution = result, detail.digits, result.solution
        self._start = None if solution is None else solution.reported(solution.start)

    def sections(self) -> Iterator[Section]:
        result, model, digits = self._result, self._result.model, self._digits
        objective, (low, high) = model.objective, result.interval
        what = "cost" if model.is_in_costs else "reward" if objective.is_per_step else "return"
        interval = f"{CONFIDENCE:.0%} interval {rounded(low, digits)} to {rounded(high, digits)}"
        rows = [[f"mean {what}{objective.unit}", rounded(result.mean_return, digits), interval]]
        is_whole = self._start is not None and result.max_steps == model.horizon
        if result.expected is not None and not is_whole:
            limit = f"within {counted(result.max_steps, 'step')}"
            rows.append(["exact", *for_people(result.expected, digits), limit])
        if self._start is not None:
            limit = "" if is_whole else "with no step limit"
            rows.append(["exact", *for_people(self._start, digits), limit])
        for name, measure in result.measures.items():
            mean, (low, high) = measure.mean_return, measure.interval
            interval = (
                f"{CONFIDENCE:.0%} interval {rounded(low, digits)} to {rounded(high, digits)}"
            )
            rows.append(
                [f"mean {name}{measure.model.objective.unit}", rounded(mean, digits), interval]
            )
            if measure.expected is not None:
                limit = f"within {counted(result.max_steps, 'step')}"
                rows.append(["exact", *for_people(measure.expected, digits), limit])
        lengths, ended = result.lengths, int(result.terminated.sum())
        cut = f"{len(lengths) - ended:,} truncated" if ended < len(lengths) else ""
        span = f"{lengths.min():,} to {lengths.max():,}"
        rows.append(["mean length", rounded(lengths.mean(), digits), span])
        rows.append(["terminated", percentage(ended / len(lengths)), cut])
        heading = f"{counted(len(lengths), 'episode')} under the policy {result.policy_name}"
        notes = [f"note: {note}" for note in self.notes()]
        yield Section([Lines([describe(model), heading]), Table(rows, headings=0, below=notes)])

    def notes(self) -> list[str]:
        result = self._result
        expected, (low, high) = result.expected_return, result.interval
        if expected is None:
            return result.notes
        slack = _ROUNDING * max(abs(expected), float(np.abs(result.returns).max()))
        return result.notes if low - slack <= expected <= high + slack else [*result.notes, _MISSED]

    def data(self) -> Mapping[str, object]:
        exact = {"expected_return": self._result.expected, "start_value": self._start}
        return {
            **{name: _number(value, '"') for name, value in self._statistics().items()},
            "objective": self._result.model.objective.noun,
            **{name: None if x is None else Raw(for_json(x)[0]) for name, x in exact.items()},
            **({"measures": self._measures()} if self._result.measures else {}),
            "notes": self.notes(),
        }

    def _measures(self) -> dict[str, dict[str, object]]:
        return {
            name: {key: x and json_float(x) for key, x in _of_measure(measure).items()}
            for name, measure in self._result.measures.items()
        }

    def rows(self) -> Iterator[Row]:
        row = self._row()
        yield list(row)
        yield [None if value is None else _number(value) for value in row.values()]

    def columns(self) -> Mapping[str, object]:
        return {name: [value] for name, value in self._row().items()}

    def _row(self) -> dict[str, float | None]:
        result = self._result
        start = None if result.solution is None else float(result.solution.start_value)
        return {
            **self._statistics(),
            "expected_return": result.expected_return,
            "start_value": start,
            **{
                f"total_{name}_{key}": value
                for name, measure in result.measures.items()
                for key, value in _of_measure(measure).items()
            },
        }

    def _statistics(self) -> dict[str, float]:
        result, (low, high) = self._result, self._result.interval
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


def _of_measure(measure: Simulation) -> dict[str, float | None]:
    low, high = measure.interval
    means = {"mean": measure.mean_return, "expected": measure.expected_return}
    return means | {"interval_lower": low, "interval_upper": high}


def _number(value: float, quote: str = "") -> Raw:
    return Raw(value if isinstance(value, int) else float_texts(np.array([value]), quote)[0])
