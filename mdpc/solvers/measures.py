"""The expected total of a measure under a policy: its value, with the measure as reward."""

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import objective_for
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_again
from mdpc.solvers.vectors import Exact, Vector


def measure_model(model: Model, name: str) -> Model:
    """The model that pays this measure, and is discounted or averaged as the measure is."""
    (amount, own), objective = model.measures[name], model.objective
    discount = objective.discount if own is None else own
    average = objective.is_per_step and own is None
    return model.replace(
        dynamics=model.dynamics._replace(reward=amount),
        objective=objective_for(discount, objective.horizon, average=average),
        final_reward=None,
        requirements=(),
        question=None,
    )


def measure_total(solution: Solution, name: str) -> Vector:
    """From the start distribution, under the solution's policy from its step on: one entry."""
    policy, request = solution.policy_to_analyse("total of a measure")
    if not policy:
        return request.present(Exact.of(Numbers.of([0])))
    model = measure_model(solution.model, name)
    if isinstance(policy, list):
        model = model.replace(objective=model.objective.with_horizon(len(policy)))
    try:
        return solve_again(model, policy, request).start
    except SpecError as error:
        first = error.diagnostics[0]
        raise SpecError(Diagnostic(f"total({name}): {first.message}", notes=first.notes)) from None
