"""Judges functions V, Q and π against a regulator's solution, on states drawn from its visits."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpc.base.arguments import between
from mdpc.base.diagnostics import MdpcError, SpecError
from mdpc.base.numbers.numerals import from_python
from mdpc.control.matrices import floats
from mdpc.control.policies import behaviour, call, follow
from mdpc.control.solution import ControlSolution, solve_regulator
from mdpc.io.loading import with_entropy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.simulation.continuous_episodes import run_episodes
from mdpc.simulation.rollouts import step_limit
from mdpc.verification.verdict import Diagnosis, Outcome, Verdict

_SAMPLES, _EPISODES, _OWN_EPISODES, _STANDARD_ERRORS = 1000, 200, 16, 3
# The default tolerance, as a share of the size of a value.
_SHARE = 5e-4
_ROUNDING = 1e-12
_FIXES = {
    "sign": "These are the right values with the opposite sign. Values are {}s here.",
    "reward-as-value": "These are one step's rewards. Add the discounted future to the target.",
    "wrong-discount": "These are the values at the discount {}. Check γ in the target.",
    "entropy-left-out": "These are the values without entropy. Add −α log π to the target.",
    "constant-offset": "These values are right but for a constant, {}. That part comes from the "
    "noise, from entropy and from constant rewards, and is the slowest to be learnt.",
}


class _Visits(NamedTuple):
    """States drawn in proportion to their discounted visits. `mass` is the sum of all those."""

    states: Array
    steps: Array
    mass: float


def verify_continuous(
    model: Model, q: object, v: object, policy: object, of: object, tolerance: float | None
) -> Verdict:
    tolerance = tolerance if tolerance is None else between("the tolerance", tolerance, 0, 1e308)
    if isinstance(of, str) and of.startswith("soft="):
        model, of = with_entropy(model, of.removeprefix("soft=")), None
    solution = solve_regulator(model, of)
    if policy is not None:
        if solution.given is not None:
            raise SpecError("a policy is judged against the optimum, so `of` does not go with it")
        judge = _judge_function if callable(policy) else _judge_linear
        return judge(solution, policy, tolerance)
    if not callable(function := v if q is None else q):
        raise SpecError("with real variables, V and Q are judged as functions, given in Python")
    return _judge_values(solution, function, q is not None, tolerance)


def _visits(solution: ControlSolution, generator: np.random.Generator) -> _Visits:
    model = solution.model
    longest = step_limit(model.horizon, model.discount, None)
    batches = list(run_episodes(solution.system, follow(solution), _EPISODES, longest, generator))
    states, steps = np.vstack([x.state for x in batches]), np.hstack([x.step for x in batches])
    weights = model.discount ** steps.astype(float)
    if model.discount == 1 and not model.horizon:  # the state settles at 0, where nothing is seen
        weights *= np.abs(states).max(axis=1) >= 1e-3 * np.abs(states).max()
    picked = generator.choice(len(steps), _SAMPLES, p=weights / weights.sum())
    return _Visits(states[picked], steps[picked], weights.sum() / _EPISODES)


def _exact(solution: ControlSolution, states: Array, steps: Array, actions: Array | None) -> Array:
    """V, or with real arguments Q, as they are reported."""
    parts = [states[:, solution.regulator.slots], np.ones(len(states))]
    points = np.column_stack(parts if actions is None else [*parts, actions])
    values, steps = np.empty(len(points)), steps * bool(solution.model.horizon)
    for step in np.unique(steps).tolist():
        each, rows = solution.at_step(step), steps == step
        form = (
            each.form if actions is None else each.backup.action_value * -each.model.objective.sign
        )
        values[rows] = np.einsum("ni,ij,nj->n", points[rows], floats(form), points[rows])
    return values


def _mean_actions(solution: ControlSolution, states: Array, steps: Array) -> Array:
    actions, steps = (
        np.empty((len(states), solution.regulator.inputs)),
        steps * bool(solution.model.horizon),
    )
    for step in np.unique(steps).tolist():
        gains, offset = solution.at_step(step).feedback
        actions[steps == step] = (
            offset - states[steps == step][:, solution.regulator.slots] @ gains.T
        )
    return actions


def _judge_values(
    solution: ControlSolution, function: Callable[..., object], is_q: bool, tolerance: float | None
) -> Verdict:
    system, generator, letter = solution.system, np.random.default_rng(0), "Q" if is_q else "V"
    states, steps, _ = _visits(solution, generator)
    arguments, actions = [system.observe.on_rows(generator, states)], None
    if is_q:
        # Half of the actions are off the policy, where a wrong Q would mislead an actor.
        means = _mean_actions(solution, states, steps)
        spread = np.sqrt(np.mean(means**2, axis=0) + np.diagonal(solution.covariance))
        moved = generator.normal(size=means.shape) * np.where(spread > 0, spread, 1)
        actions = np.clip(
            means + moved * (np.arange(_SAMPLES) % 2)[:, None], system.low, system.high
        )
        arguments.append(actions)
    results = [call(function, *row) for row in zip(*arguments, strict=True)]
    try:
        given = np.array(results, float).reshape(_SAMPLES)
    except (TypeError, ValueError):
        raise SpecError(f"{letter} must return one number, but returns {results[0]!r}") from None
    exact = _exact(solution, states, steps, actions)

    def allowance(values: Array) -> Array:
        sizes = np.maximum(np.abs(values), np.abs(values).mean())
        allowed: Array = _ROUNDING * (1 + sizes)
        return allowed + (_SHARE * sizes if tolerance is None else tolerance)

    def fits(values: Array) -> bool:
        return bool((np.abs(given - values) <= allowance(values)).all())

    errors = np.nan_to_num(np.abs(given - exact), nan=np.inf, posinf=np.inf)
    worst, wrong = int(np.argmax(errors / allowance(exact))), int((errors > allowance(exact)).sum())
    where = system.state_name(states[worst].tolist())
    where += "" if actions is None else "".join(f", {x:.6g}" for x in actions[worst])
    evidence = f"worst: {letter}({where}) is {given[worst]:.6g}, and should be {exact[worst]:.6g}"
    diagnoses = []
    if not np.isfinite(given).all():
        diagnoses.append(Diagnosis("diverged", "Some values are infinite or NaN."))
    elif wrong:
        found = _suspects(solution, states, steps, actions, given, exact)
        for name, detail, _ in (x for x in found if fits(x[2])):
            diagnoses.append(Diagnosis(name, _FIXES[name].format(detail)))
            break
    notes = [_sampling_note(solution)]
    if tolerance is None:
        notes.append(f"the default tolerance is {_SHARE:.2%} of a value, or of the typical one")
    outcome = f"is off at {wrong:,} of" if wrong else "is within tolerance at all"
    summary = (
        f"{letter} {outcome} {_SAMPLES:,} sampled points; the largest error is {errors.max():.3g}"
    )
    return Verdict(
        "fail" if wrong else "pass",
        summary,
        (evidence,),
        tuple(diagnoses),
        tuple(notes),
        float(errors.max()),
    )


def _suspects(
    solution: ControlSolution,
    states: Array,
    steps: Array,
    actions: Array | None,
    given: Array,
    exact: Array,
) -> Iterator[tuple[str, str, Array]]:
    """Each known mistake, a detail for its message, and the values that it would give."""
    from scipy.optimize import minimize_scalar

    model = solution.model

    def under(discount: float | None = None, entropy: int | None = None) -> Array:
        objective = model.objective if entropy is None else model.objective.with_entropy(entropy)
        if discount is not None:
            objective = objective.with_discount(from_python(round(discount, 6)))
        with suppress(MdpcError):
            other = ControlSolution(model.replace(objective=objective), solution.given, "numeric")
            return _exact(other, states, steps, actions)
        return np.full(len(given), 1e100)

    yield "sign", model.objective.noun, -exact
    if model.objective.temperature != 0:
        yield "entropy-left-out", "", under(entropy=0)
    yield "reward-as-value", "", under(0)
    offset = float(np.mean(given - exact))
    if np.ptp(exact) > 10 * np.ptp(given - exact):
        yield "constant-offset", f"{offset:.3g}", exact + offset
    if np.ptp(exact) > 0:
        best = minimize_scalar(lambda x: np.abs(under(x) - given).mean(), bounds=(0, 1))
        for discount in 1, round(best.x, 2), round(best.x, 3):
            yield "wrong-discount", f"{discount:g}", under(discount)


def _sampling_note(solution: ControlSolution) -> str:
    whose = "the optimal policy's" if solution.given is None else "that policy's"
    return f"states are drawn from {whose} discounted visits, and others are not judged"


def _allowed_regret(solution: ControlSolution, tolerance: float | None) -> float:
    size = abs(float(solution.start_value))
    return _ROUNDING * (1 + size) + (_SHARE * size if tolerance is None else tolerance)


def _judge_linear(optimum: ControlSolution, policy: object, tolerance: float | None) -> Verdict:
    """By its exact value if it has one, and otherwise by sampling."""
    _, own = behaviour(optimum.model, policy)
    if not isinstance(own, ControlSolution):
        return _judge_function(optimum, policy, tolerance)
    best, value = float(optimum.start_value), float(own.start_value)
    regret = abs(best - value)
    allowed = _allowed_regret(optimum, tolerance)
    summary = f"the policy's regret from the start is {regret:.3g}, and {allowed:.3g} is allowed"
    evidence = f"its value is {value:.6g}, and the optimum {best:.6g}"
    return Verdict("pass" if regret <= allowed else "fail", summary, (evidence,), regret=regret)


def _judge_function(optimum: ControlSolution, policy: object, tolerance: float | None) -> Verdict:
    """Regret is the discounted sum of what each action loses in the optimal Q, over the policy's
    own visits (Kakade and Langford 2002). That sum is also taken over the optimum's visits."""
    model, system, generator = optimum.model, optimum.system, np.random.default_rng(0)
    act, _ = behaviour(model, policy)
    states, steps, mass = _visits(optimum, generator)

    def losses(states: Array, steps: Array, actions: Array) -> Array:
        best = _exact(optimum, states, steps, _mean_actions(optimum, states, steps))
        lost: Array = np.abs(_exact(optimum, states, steps, actions[:, 1:]) - best)
        return lost

    actions, notes = act(states, 0, generator), [_sampling_note(optimum)]
    if model.objective.temperature != 0:
        if not np.allclose(actions[:20], act(states[:20], 0, generator)):
            raise SpecError(
                "with entropy, give a function for the mean action, which draws nothing"
            )
        notes.append("only the mean action is judged, and not the spread around it")
    lost = losses(states, steps, actions)
    estimates = {"the optimal policy's": lost * mass}
    allowed, worst = _allowed_regret(optimum, tolerance), int(lost.argmax())
    if lost.mean() * mass <= allowed:
        longest = min(step_limit(model.horizon, model.discount, None), _SAMPLES)
        own = np.zeros(_OWN_EPISODES)
        for x in run_episodes(system, act, _OWN_EPISODES, longest, generator):
            own[x.episode] += losses(x.state, x.step, x.choice) * model.discount ** x.step[0]
        estimates["its own"] = own
        notes[0] = "states are drawn from the optimal policy's visits, and from this one's own"
    evidence = [f"regret on {whose} visits: {x.mean():.3g}" for whose, x in estimates.items()]
    wanted = _mean_actions(optimum, states[worst : worst + 1], steps[worst : worst + 1])[0]
    evidence.append(
        f"worst: in {system.state_name(states[worst].tolist())} it takes "
        f"{actions[worst, 1:].round(6).tolist()}, and should take {wanted.round(6).tolist()}"
    )
    sample = max(estimates.values(), key=np.mean)
    regret, doubt = (
        float(sample.mean()),
        _STANDARD_ERRORS * sample.std(ddof=1) / np.sqrt(len(sample)),
    )
    summary = f"the policy's regret is about {regret:.3g}, and {allowed:.3g} is allowed"
    verdict: Outcome = "pass" if regret + doubt <= allowed else "inconclusive"
    verdict = "fail" if regret - doubt > allowed else verdict
    return Verdict(verdict, summary, tuple(evidence), notes=tuple(notes), regret=regret)
