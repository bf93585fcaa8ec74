"""Functions, which are asked about every state in which the agent acts."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.layouts.entries import Entries, TableKind
from mdpc.io.layouts.mappings import Item, from_items
from mdpc.io.observations import Observer, SuccessorSpace
from mdpc.model.model import Model
from mdpc.model.variables import BOOL_LABELS, Variable

_STEP_NAMES = ("step", "t")
_INDEX_NAMES = ("index", "obs", "observation")


class Name(str):
    """A state's or an action's name that also serves as its number: `s == "A"` and `table[s]`."""

    number: int

    @classmethod
    def of(cls, key: str | int, number: int) -> Self | int:
        if isinstance(key, int):
            return key
        name = cls(key)
        name.number = number
        return name

    def __index__(self) -> int:
        return self.number

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) if isinstance(other, str) else bool(self.number == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __int__ = __index__
    __hash__ = str.__hash__


def from_function(
    model: Model, wanted: TableKind, source: str, function: Callable[..., Any], observation: Any
) -> Entries:
    """Parameters named after a variable, or `step`, get those. The others get the state and then
    the action. With `observation`, the state is given as an environment would show it."""
    if hasattr(function, "named_parameters"):
        function, observation = _on_tensors(function), observation or "one_hot"
    variables = model.states.layout.variables
    horizon, required = model.objective.horizon, _required(function)
    named = {v.name for v in variables}.intersection(required) if observation is None else set()
    step_name = next((n for n in _STEP_NAMES if horizon and n in required and n not in named), None)
    others = [name for name in required if name not in named and name != step_name]
    roles = ["state", "action"][: 1 + wanted.is_per_action]
    if named and len(named) == len(variables):
        roles = roles[1:]
    if len(others) > len(roles):
        hint = f"it may take ({', '.join(roles)}), the variables by name, and with a horizon `step`"
        raise SpecError(
            Diagnostic(f"{source} takes too many arguments: {', '.join(required)}", notes=(hint,))
        )
    role_of = dict(zip(others, roles, strict=False))
    is_timed = horizon is not None and (step_name is not None or observation is not None)
    positions = np.flatnonzero(~model.graph.is_terminal())
    state_name = next((name for name in others if role_of[name] == "state"), None)
    indices, show = (
        model.states.indices[positions].tolist(),
        _shower(model, observation, state_name),
    )
    actions = [Name.of(action, number) for number, action in enumerate(model.actions)]
    unpacked = model.states.values(positions) if named else []

    def call(arguments: dict[str, Any]) -> Any:
        return function(*(arguments[name] for name in required))

    def items() -> Iterator[Item]:
        for step in range(horizon or 0) if is_timed else [None]:
            for row, position in enumerate(positions.tolist()):
                given = _by_variable(variables, unpacked[row]) if named else {}
                given |= {step_name: step} if step_name else {}
                if state_name is not None:
                    given[state_name] = show(position, step or 0)
                if "action" not in role_of.values():
                    yield step, indices[row], call(given)
                    continue
                numbers = model.action_of_choice[model.graph.choices(position)].tolist()
                yield (
                    step,
                    indices[row],
                    {n: call(given | {others[-1]: actions[n]}) for n in numbers},
                )

    return from_items(model, wanted, source, items(), are_indices=True)


def _required(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return ["state"]
    positional = [p for p in parameters if p.kind <= p.VAR_POSITIONAL]
    required = [p.name for p in positional if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    return required or [p.name for p in positional[:1]]


def _shower(model: Model, observation: Any, parameter: str | None) -> Callable[[int, int], Any]:
    if observation is not None:
        return Observer(SuccessorSpace(model), observation).one_at_a_time()
    indices = model.states.indices.tolist()
    if parameter in _INDEX_NAMES:
        return lambda position, _: indices[position]
    keys = model.states.keys(np.arange(model.state_count))
    return lambda position, _: Name.of(keys[position], indices[position])


def _by_variable(variables: tuple[Variable, ...], values: tuple[int, ...]) -> dict[str, Any]:
    def shown(variable: Variable, value: int) -> Any:
        if variable.labels == BOOL_LABELS:
            return bool(value)
        return value if variable.labels is None else Name.of(variable.labels[value], value)

    rest, given = iter(values), {}
    for variable in variables:
        own = [shown(variable, next(rest)) for _ in range(variable.length or 1)]
        given[variable.name] = own[0] if variable.length is None else own
    return given


def _on_tensors(network: Any) -> Callable[[Any], Any]:
    import torch

    example = next(network.parameters(), torch.zeros(0))

    def call(observation: Any) -> Any:
        batch = torch.as_tensor(np.asarray([observation]), device=example.device)
        with torch.no_grad():
            return network(batch.to(example.dtype) if batch.ndim > 1 else batch)

    return call
