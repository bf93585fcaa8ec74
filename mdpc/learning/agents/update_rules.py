"""The tabular algorithms of Sutton and Barto (2018), each as what it does after a step.

`t` numbers that step within the episode, and `next_q` holds the values of the state that it
reached. A predictor keeps one cell for all choices of a state, so any entry of `next_q` is V(s′).
"""

from typing import Any, NamedTuple

from mdpc.native.kernels import Array, helper
from mdpc.simulation import targets

MONTE_CARLO, TD, N_STEP_TD, SARSA, EXPECTED_SARSA, Q_LEARNING, DOUBLE_Q = range(7)


class TabularLearner(NamedTuple):
    """`tables` has two rows for Double Q-learning, and otherwise one; so has `visits`.

    For each step of this episode, `episode` has what `trace` shows of it, `rewards` its reward and
    `cells` the cell to update. `trace` keeps the first updates, and `traced` counts them.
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
def move(learner: TabularLearner, table: int, t: Any, target: Any) -> None:
    """Q ← Q + α(target − Q), where α is the learning rate over the cell's visits to the decay."""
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
    learner: TabularLearner, t: Any, terminated: Any, is_last: Any, next_value: Any
) -> None:
    """First-visit Monte Carlo, sections 5.1 and 5.4. Only a truncated episode bootstraps."""
    cells, first_visit = learner.cells, learner.first_visit
    earlier = first_visit[cells[t]]
    if not (earlier < t and cells[earlier] == cells[t]):
        first_visit[cells[t]] = t
    if is_last:
        gain = next_value
        for k in range(t, -1, -1):
            gain = targets.td(learner.rewards[k], learner.discount, terminated and k == t, gain)
            if first_visit[cells[k]] == k:
                move(learner, 0, k, gain)


@helper
def td(learner: TabularLearner, t: Any, terminated: Any, next_value: Any) -> None:
    """TD(0), section 6.1."""
    move(learner, 0, t, targets.td(learner.rewards[t], learner.discount, terminated, next_value))


@helper
def n_step_td(
    learner: TabularLearner, t: Any, terminated: Any, is_last: Any, next_value: Any
) -> None:
    """Section 7.1: update the step n back and, at the episode's end, all those after it."""
    oldest = t + 1 - learner.n
    for k in range(max(oldest, 0), (t if is_last else oldest) + 1):
        rewards = learner.rewards[k : t + 1]
        move(learner, 0, k, targets.n_step(rewards, learner.discount, terminated, next_value))


@helper
def sarsa(
    learner: TabularLearner, t: Any, terminated: Any, next_q: Array, next_action: Any
) -> None:
    """Section 6.4."""
    reward, discount = learner.rewards[t], learner.discount
    move(learner, 0, t, targets.sarsa(reward, discount, terminated, next_q, next_action))


@helper
def expected_sarsa(
    learner: TabularLearner, t: Any, terminated: Any, next_q: Array, policy: Array
) -> None:
    """Section 6.6. `policy` is room for the ε-greedy probabilities."""
    for action in range(len(next_q)):
        policy[action] = learner.epsilon / len(next_q)
    policy[next_q.argmax()] += 1 - learner.epsilon
    reward, discount = learner.rewards[t], learner.discount
    move(learner, 0, t, targets.expected_sarsa(reward, discount, terminated, next_q, policy))


@helper
def q_learning(learner: TabularLearner, t: Any, terminated: Any, next_q: Array) -> None:
    """Section 6.5."""
    reward, discount = learner.rewards[t], learner.discount
    move(learner, 0, t, targets.q_learning(reward, discount, terminated, next_q))


@helper
def double_q(learner: TabularLearner, t: Any, terminated: Any, next_qs: Array, coin: int) -> None:
    """Section 6.7: a coin says which table learns. It picks the action; the other values it."""
    reward, discount = learner.rewards[t], learner.discount
    target = targets.double_q(reward, discount, terminated, next_qs[1 - coin], next_qs[coin])
    move(learner, coin, t, target)
