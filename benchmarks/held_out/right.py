"""Right agents over a grid of settings, and whether each has converged.

The rules were fixed before any verdict was seen. A table on a task has converged if

1. every entry had at least 100 updates, whose step sizes sum to at least 5;
2. no entry is off by more than a tenth of the largest exact value; and
3. twice the budget does not halve the root mean square error, unless that is already under 10⁻⁴
   of the largest value.

The probes of `check_agent` are not known here, so two specs of their size stand in for them. An
agent has converged if on both, averaged over three seeds, no value is off by more than 0.05 and no
policy loses more than 0.1.
"""

from dataclasses import replace
from itertools import product
from random import Random

import numpy as np

from benchmarks.held_out import agents, tasks
from benchmarks.held_out.tasks import errors, judged, trained

TABLES = (
    agents.Q,
    agents.DOUBLE,
    agents.SARSA,
    agents.EXPECTED,
    agents.N_STEP,
    agents.MONTE_CARLO,
    agents.TD_LAMBDA,
    agents.REPLAY,
    agents.POLYAK,
    agents.BOLTZMANN,
    agents.WATKINS,
)
NETWORKS = (agents.DQN, agents.DOUBLE_DQN)
CONSTANT = [(rate, 0.0) for rate in (0.005, 0.015, 0.03, 0.06, 0.1, 0.15, 0.25, 0.4, 0.6, 0.8)]
DECAYING = [(1.0, 0.55), (1.0, 0.8), (0.7, 0.65), (0.3, 0.4), (1.0, 1.0)]
FIRST_SEED = 7000


def varied(agent, steps, rng, high, low):
    """Settings from a wide grid. `high` and `low` are first values beyond every exact one."""
    rate, decay = rng.choice(CONSTANT + DECAYING)
    if not agent.is_table:
        rate, decay = agent.rate * rng.choice((0.05, 0.3, 0.7, 1.2)), 0.0
    return replace(
        agent,
        steps=steps,
        rate=round(rate, 6),
        decay=decay,
        epsilon=rng.choice((0.02, 0.1, 0.2, 0.4, 0.65, 0.9)),
        fading=rng.random() < 0.5,
        start=rng.choice((0.0, 0.0, 0.0, high, low, None)),
        n=rng.choice((2, 4, 5)) if agent is agents.N_STEP else agent.n,
        lam=rng.choice((0.0, 0.3, 0.7, 0.9)),
    )


def well_set(agent, steps, rng):
    """Settings that usually converge on a small task, which few of a wide grid's do."""
    rate, decay = rng.choice([(0.015, 0.0), (0.03, 0.0), (1.0, 0.65), (0.6, 0.55)])
    epsilon, fading = rng.choice((0.6, 0.75, 0.95)), rng.random() < 0.5
    return replace(agent, steps=steps, rate=rate, decay=decay, epsilon=epsilon, fading=fading)


def on_tasks():
    """(agent, task, seed) for `verify`: each table on each task, on a small and a large budget."""
    rng, runs = Random(FIRST_SEED), []
    for agent, task in product((agents.Q, *TABLES), tasks.TASKS):
        exact = tasks.answer(task, 0)[0]
        high = float(np.ceil(1.25 * max(np.nanmax(exact), 0) + 0.25))
        low = float(np.floor(min(np.nanmin(exact), 0) - 0.25))
        budgets = [rng.choice((70, 250, 900, 3000)), rng.choice((7000, 20_000, 45_000))]
        budgets += [70_000] * (agent is agents.Q)
        runs += [(varied(agent, steps, rng, high, low), task) for steps in budgets]
    for agent, task in product(TABLES, tasks.TASKS[:8]):
        runs.append((well_set(agent, 24_000, rng), task))
    return [(agent, task, seed) for seed, (agent, task) in enumerate(runs, FIRST_SEED)]


def on_probes():
    """Agents for `check_agent`: each as the bugs' host, and with other settings."""
    rng = Random(FIRST_SEED + 1)
    hosts = (*TABLES, *NETWORKS, agents.ACTOR_CRITIC, agents.REINFORCE)
    grid = [
        (agent, rng.choice(budgets))
        for agent, budgets in product(hosts, [(40, 150, 400), (900, 2000), (3500, 7000)])
    ]
    grid += product(NETWORKS, (700, 2500, 5000))
    runs = [*hosts, *(varied(agent, steps, rng, 3.0, -2.0) for agent, steps in grid)]
    return runs + [well_set(agent, 9000, rng) for agent in 2 * TABLES]


def converged_on_task(agent, task, seed):
    table, visits = trained(agent, task, seed)
    fewest = judged(visits, tasks.exact_values(agent, task)).min()
    error, size = errors(agent, task, table), tasks.largest_value(agent, task)
    if fewest < 100 or agent.step_size(np.arange(1, fewest + 1)).sum() < 5:
        return False
    if error.max() > size / 10:
        return False
    if root_mean_square(error) < 1e-4 * size:
        return True
    longer = trained(replace(agent, steps=2 * agent.steps), task, seed).result
    return bool(root_mean_square(errors(agent, task, longer)) >= root_mean_square(error) / 2)


def converged_on_probes(agent):
    def error(task):
        results = [trained(agent, task, seed).result for seed in range(3)]
        if agent.learns in ("q", "v"):
            return errors(agent, task, np.mean(results, axis=0)).max()
        return np.mean([errors(agent, task, result) for result in results], axis=0).max()

    return all(error(task) <= 0.05 for task in (tasks.AUCTION, tasks.BOILER))


def root_mean_square(error):
    return np.sqrt(np.mean(error**2))
