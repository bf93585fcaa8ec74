"""The tabular algorithms of Sutton and Barto (2018), each as the update that follows a step.

`t` is that step's number within the episode, and `next_q` is Q(s′, ·) over the available actions. A
cell is a place in a table: a pair of observation and action or, for prediction, an observation.
"""

from typing import NamedTuple

from mdpc.native.kernels import Array, helper
from mdpc.simulation import targets

MONTE_CARLO, TD, N_STEP_TD, SARSA, EXPECTED_SARSA, Q_LEARNING, DOUBLE_Q = range(7)


class TabularLearner(NamedTuple):
    """An agent's tables and hyperparameters, as kernels take them.

    `tables` and `visits` are [2, cells] for Double Q-learning, and otherwise [1, cells]. `rewards`,
    `cells` and `episode` (for the trace) have an entry for each step of the current episode.
    `first_visit` is the step at which each cell was first seen in it. `trace[:traced[0]]` holds the
    first updates.
    """

    tables: Array
    visits: Array
    discount: float
    epsilon: float
    learning_rate: float
    decay: float
    n: int
    episode: Array
    rewards: Array
    cells: Array
    first_visit: Array
    trace: Array
    traced: Array


@helper
def move_towards(learner: TabularLearner, table: int, t: int, target: float) -> None:
    """Q ← Q + α(target − Q) for the cell of step t, with α = learning_rate / visits ** decay."""
    cell = learner.cells[t]
    learner.visits[table, cell] += 1
    prediction, rate = learner.tables[table, cell], learner.learning_rate
    if learner.decay:
        rate /= learner.visits[table, cell] ** learner.decay
    learner.tables[table, cell] = prediction + rate * (target - prediction)
    if learner.traced[0] < len(learner.trace):
        learner.trace[learner.traced[0]] = learner.episode[t]
        update = learner.trace[learner.traced[0]]
        update["prediction"], update["target"], update["rate"] = prediction, target, rate
        learner.traced[0] += 1


@helper
def monte_carlo(
    learner: TabularLearner, t: int, terminated: bool, is_last: bool, next_value: float
) -> None:
    """First-visit Monte Carlo, sections 5.1 and 5.4. Only a truncated episode bootstraps."""
    cells, first_visit = learner.cells, learner.first_visit
    earlier = first_visit[cells[t]]
    if not (earlier < t and cells[earlier] == cells[t]):
        first_visit[cells[t]] = t
    if is_last:
        return_ = next_value
        for k in range(t, -1, -1):
            return_ = targets.td(
                learner.rewards[k], learner.discount, terminated and k == t, return_
            )
            if first_visit[cells[k]] == k:
                move_towards(learner, 0, k, return_)


@helper
def td(learner: TabularLearner, t: int, terminated: bool, next_value: float) -> None:
    """TD(0), section 6.1."""
    move_towards(
        learner, 0, t, targets.td(learner.rewards[t], learner.discount, terminated, next_value)
    )


@helper
def n_step_td(
    learner: TabularLearner, t: int, terminated: bool, is_last: bool, next_value: float
) -> None:
    """n-step TD, section 7.1: updates the step n back and, when the episode ends, all later
    ones."""
    oldest = t + 1 - learner.n
    for k in range(max(oldest, 0), (t if is_last else oldest) + 1):
        rewards = learner.rewards[k : t + 1]
        move_towards(
            learner, 0, k, targets.n_step(rewards, learner.discount, terminated, next_value)
        )


@helper
def sarsa(
    learner: TabularLearner, t: int, terminated: bool, next_q: Array, next_action: int
) -> None:
    """SARSA, section 6.4."""
    reward, discount = learner.rewards[t], learner.discount
    move_towards(learner, 0, t, targets.sarsa(reward, discount, terminated, next_q, next_action))


@helper
def expected_sarsa(
    learner: TabularLearner, t: int, terminated: bool, next_q: Array, policy: Array
) -> None:
    """Expected SARSA, section 6.6. `policy` is a buffer for the ε-greedy probabilities."""
    for action in range(len(next_q)):
        policy[action] = learner.epsilon / len(next_q)
    policy[next_q.argmax()] += 1 - learner.epsilon
    reward, discount = learner.rewards[t], learner.discount
    move_towards(
        learner, 0, t, targets.expected_sarsa(reward, discount, terminated, next_q, policy)
    )


@helper
def q_learning(learner: TabularLearner, t: int, terminated: bool, next_q: Array) -> None:
    """Q-learning, section 6.5."""
    reward, discount = learner.rewards[t], learner.discount
    move_towards(learner, 0, t, targets.q_learning(reward, discount, terminated, next_q))


@helper
def double_q(
    learner: TabularLearner, t: int, terminated: bool, next_qs: Array, learning_table: int
) -> None:
    """Double Q-learning, section 6.7. One table selects and learns, and the other evaluates."""
    reward, discount = learner.rewards[t], learner.discount
    target = targets.double_q(
        reward, discount, terminated, next_qs[1 - learning_table], next_qs[learning_table]
    )
    move_towards(learner, learning_table, t, target)
