"""A textbook algorithm's sweeps, as a document."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TypeVar

from mdpc.base.numbers.numerals import exact_text, from_python, json_float, to_float
from mdpc.explanation.traces import Trace, TraceStep
from mdpc.explanation.typesetting import exact_numeral, numeral
from mdpc.render.blocks import Block, Section, Table
from mdpc.render.captions import describe
from mdpc.render.columns import counted
from mdpc.render.document import Detail, Document
from mdpc.solvers.tables import ByState

_T = TypeVar("_T")
_MOST_STATES, _MOST_ROWS, _LAST_ROWS = 4, 21, 2
_MEASURES = ("change", "distance", "bound")
# A run whose true distance is this many times its last change has stopped short.
_STALLED_RATIO = 1e6


class TraceDocument(Document):
    """Shows only `states`, given by position, if they are not None."""

    json_layout = "compact"

    def __init__(self, trace: Trace, detail: Detail, states: list[int] | None) -> None:
        self._trace, self._everything, self._states = trace, detail.everything, states
        self._model = trace.operator.model

    def sections(self) -> list[Section]:
        trace, model, everything, states = self._trace, self._model, self._everything, self._states
        is_rounds = bool(trace.policies)
        acting = [at for at in model.states.order.tolist() if model.graph.choices(at)]
        if states is None:
            states = (
                acting
                if everything or len(acting) <= _MOST_STATES
                else sorted(acting)[: _MOST_STATES - 1]
            )
        deciding = [at for at in states if len(model.graph.choices(at)) > 1]
        heading = ["round" if is_rounds else "sweep"]
        heading += (f"π({name})" for name in model.states.names(deciding) if is_rounds)
        letters = "gh" if model.objective.is_per_step else "V"
        heading += (f"{x}({name})" for x in letters for name in model.states.names(states))
        heading += (f"greedy({name})" for name in model.states.names(deciding))
        rows = [[*heading, *_MEASURES]]
        is_cut = not everything and len(trace) > _MOST_ROWS
        for sweep in (
            [*trace[: _MOST_ROWS // 2 + 1], None, *trace[-_LAST_ROWS:]] if is_cut else trace
        ):
            rows.append(
                ["…"] + [""] * (len(rows[0]) - 1)
                if sweep is None
                else _row(trace, sweep, states, deciding)
            )
        blocks: list[Block] = [Table(rows), _legend(trace), _ending(trace)]
        if is_cut or len(states) < len(acting):
            blocks.append("--all shows every sweep and state, and --state one of them.")
        how = "in fractions" if trace.mode == "exact" else "in floats"
        title = f"{trace.name.capitalize()}, {how}"
        return [Section([describe(model)], key="model"), Section(blocks, title, "sweeps")]

    def _entries(self, table: ByState[_T]) -> dict[str | int, _T]:
        if self._states is None:
            return dict(table.items())
        return {key: table[key] for key in self._model.states.keys(self._states)}

    def _bias(self, sweep: TraceStep) -> dict[str, object]:
        if sweep.bias is None:
            return {}
        return {"bias": {key: _number(x) for key, x in self._entries(sweep.bias).items()}}

    def data(self) -> dict[str, object]:
        trace = self._trace
        sweeps = (
            {
                "sweep": sweep.number,
                "v": {key: _number(value) for key, value in self._entries(sweep.V).items()},
                **self._bias(sweep),
                **({"policy": self._entries(sweep.policy)} if trace.policies else {}),
                "greedy": self._entries(sweep.greedy),
                **{measure: _number(getattr(sweep, measure)) for measure in _MEASURES},
            }
            for sweep in trace
        )
        return {
            "algorithm": trace.name,
            "mode": trace.mode,
            "objective": self._model.objective.noun,
            "converged": trace.converged,
            "sweeps": sweeps,
        }

    def rows(self) -> Iterator[Sequence[object]]:
        """One row per sweep and state."""
        name = "cost" if self._model.objective.minimize else "value"
        yield (
            "sweep",
            "state",
            name,
            "greedy",
            *_MEASURES,
            *["bias"] * self._model.objective.is_per_step,
        )
        for sweep in self._trace:
            measures = [None if (x := getattr(sweep, y)) is None else float(x) for y in _MEASURES]
            greedy, bias = self._entries(sweep.greedy), sweep.bias
            for key, value in self._entries(sweep.V).items():
                own = [] if bias is None else [float(bias[key])]
                yield sweep.number, key, float(value), greedy[key], *measures, *own


def _row(trace: Trace, sweep: TraceStep, states: list[int], deciding: list[int]) -> list[str]:
    names = trace.operator.model.states.names(deciding)
    taken = [sweep.policy[name] for name in names if trace.policies]
    vectors = [x.vector for x in (sweep.V, sweep.bias) if x is not None]
    return [
        str(sweep.number),
        *("(a mix)" if isinstance(action, dict) else str(action) for action in taken),
        *(_shown(vector.item(at)) for vector in vectors for at in states),
        *("" if (action := sweep.greedy_at(at)) is None else str(action) for at in deciding),
        *(_shown(getattr(sweep, measure)) for measure in _MEASURES),
    ]


def _shown(number: Fraction | float | None) -> str:
    if not isinstance(number, Fraction):
        return "" if number is None else numeral(number)
    exact = from_python(number)
    return numeral(exact) if exact_numeral(exact) else f"≈{numeral(exact)}"


def _legend(trace: Trace) -> str:
    objective = trace.operator.model.objective
    goal = "the optimal values" if trace.operator.policy is None else "the policy's values"
    text = f"change is the largest since the row before; distance is the true one, from {goal}"
    if objective.horizon is not None:
        return f"{text} at step 0. Sweep k holds the values with k decisions left."
    if objective.is_per_step:
        return (
            "g is the gain and h the bias; greedy has the best Pg, and then the best r + Ph. "
            f"Of g, {text}. Nothing contracts, so there is no bound."
        )
    if objective.discount == 1:
        return f"{text}. At discount 1 nothing contracts, so there is no bound."
    formula = "max |TV − V| / (1 − γ)" if trace.policies else "γ / (1 − γ) times the change"
    return f"{text}; bound is {formula}, which the distance cannot exceed."


def _ending(trace: Trace) -> str:
    last, count = trace[-1], counted(len(trace) - 1, "improvement" if trace.policies else "sweep")
    if trace.operator.model.objective.horizon is not None:
        return f"{'Reached step 0' if trace.converged else 'Stopped'} after {count}."
    if not trace.converged:
        return f"Stopped after {count}, before it had settled."
    ending = f"{'The policy is stable' if trace.policies else 'Settled'} after {count}."
    noise = 0 if trace.mode == "exact" else 1e-6 * max(abs(trace.V.vector.floats))
    slack = 0 if trace.policies else _STALLED_RATIO * (last.change or 0)
    if last.bound is None and (last.distance or 0) > slack + noise:
        ending += " But these are not the true values: at discount 1 the algorithm can stop short."
    return ending


def _number(number: Fraction | float | None) -> dict[str, object] | None:
    if isinstance(number, Fraction):
        exact = from_python(number)
        return {"value": to_float(exact), "exact": exact_text(exact)}
    return None if number is None else {"value": json_float(number)}
