"""Monte Carlo episodes of a spec with real variables, all stepped together."""

import os
from collections.abc import Callable, Iterator

import numpy as np

from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.base.files import PathLike, checked_suffix, replacing
from mdpc.base.numbers.numerals import to_float
from mdpc.control import matrices, riccati
from mdpc.control.policies import Behaviour, behaviour
from mdpc.control.solution import ControlSolution, bounds_of
from mdpc.control.system import System, system_of
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.encoding import csv_row, dumps
from mdpc.simulation.rollouts import Steps
from mdpc.simulation.simulate import Simulation
from mdpc.solvers.vectors import Bounds

# The most work, as RICCATI_WORK counts it, for the exact return within the step limit.
_TRUNCATED_WORK = 1_000_000


def run_episodes(
    system: System, act: Behaviour, episodes: int, max_steps: int, generator: np.random.Generator
) -> Iterator[Steps]:
    """A batch for each step. Its states and its choices are rows, as `System` has them, and its
    `outcome` holds the measures' amounts."""
    live, states, at = np.arange(episodes), system.begin(episodes, generator), len(system.slots)
    for step in range(max_steps):
        actions = act(states, step, generator)
        found = system.step.on_rows(generator, np.hstack([states, actions]))
        ended, amounts = found[:, at + 1] != 0, found[:, at + 2 : at + 2 + len(system.measures)]
        cut = ~ended & (step + 1 == max_steps)
        steps = np.full(len(live), step)
        yield Steps(live, steps, states, actions, found[:, at], found[:, :at], ended, cut, amounts)
        live, states = live[~ended], found[~ended, :at]
        if not len(live):
            return


def simulate_continuous(
    model: Model,
    policy: object,
    episodes: int,
    seed: int,
    max_steps: int,
    record: Callable[[Iterator[Steps]], object] | None,
) -> Simulation:
    system, objective, notes = system_of(model), model.objective, []
    act, found = behaviour(model, policy)
    solution = found if isinstance(found, ControlSolution) else None
    if isinstance(found, LimitError):
        notes.append(f"no exact value is given: {found.diagnostics[0].message}")
    weight = to_float(objective.temperature)
    if weight and solution is None:
        objective.refuse_entropy("simulating a policy that is not linear and Gaussian")
    own = [None, *system.checked.measures.values()]
    discounts = np.array([model.discount if x is None else to_float(x) for x in own])
    totals, lengths = np.zeros((episodes, len(own))), np.zeros(episodes, int)
    terminated = np.zeros(episodes, bool)

    def adding_up() -> Iterator[Steps]:
        generator = np.random.default_rng(seed)
        for step, batch in enumerate(run_episodes(system, act, episodes, max_steps, generator)):
            paid = batch.reward
            if weight and solution:
                covariance = solution.at_step(step if model.horizon else 0).covariance
                paid = paid + weight * np.linalg.slogdet(2 * np.pi * np.e * covariance)[1] / 2
            totals[batch.episode] += np.column_stack([paid, batch.outcome]) * discounts**step
            lengths[batch.episode], terminated[batch.episode] = step + 1, batch.terminated
            yield batch

    batches = adding_up()
    if record is not None:
        record(batches)
    for _ in batches:
        pass
    if not np.isfinite(totals).all():
        raise SpecError("the returns have diverged beyond the range of floats")
    if weight:
        notes.append("returns include what entropy earns, and the recorded rewards do not")
    totals /= np.where([objective.is_per_step and x is None for x in own], max_steps, 1)
    name = str(policy) if isinstance(policy, str | os.PathLike) else "given"
    returns, expected = totals[:, 0] * objective.sign + 0.0, None
    if solution is not None:
        expected = solution.start if max_steps == model.horizon else _within(solution, max_steps)
    result = Simulation(
        model, max_steps, returns, lengths, terminated, expected, solution, notes, name
    )
    for measure, total in zip(system.measures, totals.T[1:], strict=True):
        result.measures[measure] = Simulation(
            model, max_steps, total, lengths, terminated, None, None, [], name
        )
    return result


def _within(solution: ControlSolution, steps: int) -> Bounds | None:
    """The exact return of the first steps, unless that would take long."""
    regulator, model = solution.regulator, solution.model
    if steps * (regulator.size + regulator.inputs + 4) ** 3 > _TRUNCATED_WORK:
        return None
    with matrices.precisely():
        following = [
            solution.operator(step).following(solution.backup_at(step).policy)
            for step in range(steps if model.horizon else 1)
        ]
        nothing = np.zeros_like(regulator.start)
        values = riccati.backward_induction(following * (steps // len(following)), nothing, False)
    number = (matrices.in_numbers(values[0]) * regulator.start).sum() * -model.objective.sign
    return Bounds(*np.array([[matrices.nearest(number), *bounds_of(number)]]).T)


def write_real_transitions(path: PathLike, model: Model, batches: Iterator[Steps]) -> None:
    """Text has a column for each number. An `.npz` has a state or an action to a row."""
    system, suffix = system_of(model), checked_suffix(path, (".csv", ".jsonl", ".ndjson", ".npz"))
    first, skipped = int(system.checked.layout.has_step), int(not system.has_choice)
    arguments = ["choice", *(x.name for x in system.arguments)][skipped:]
    fields = [x.replace("choice", "action") for x in Steps._fields[:-1]]

    def trimmed(x: Steps) -> tuple[Array, ...]:
        states = {"state": x.state[:, first:], "next_state": x.next_state[:, first:]}
        return x._replace(choice=x.choice[:, skipped:], **states)[:-1]

    with replacing(path) as file:
        if suffix == ".npz":
            columns = map(np.concatenate, zip(*map(trimmed, batches), strict=True))
            np.savez(file, allow_pickle=False, **dict(zip(fields, columns, strict=True)))
            return
        names = system.names[first:]
        parts = {"state": names, "action": arguments, "next_state": names}
        if suffix == ".csv":
            titles = [[f"{x}.{y}" for y in parts[x]] if x in parts else [x] for x in fields]
            file.write(csv_row([title for each in titles for title in each]).encode())
        for batch in batches:
            for row in zip(*(column.tolist() for column in trimmed(batch)), strict=True):
                if suffix == ".csv":
                    line = csv_row(
                        [x for cell in row for x in (cell if type(cell) is list else [cell])]
                    )
                else:
                    line = dumps(dict(zip(fields, row, strict=True))) + "\n"
                file.write(line.encode())
