"""Bugs that the manual's catalogue for agents does not list.

A bug's ids are those that would still be a true description of its effect, alone or as half of a
pair. They include ids of the checks on update rules and logs, in case a verdict borrows one.
"""

from dataclasses import replace

from benchmarks.held_out.agents import (
    ACTOR_CRITIC,
    BOLTZMANN,
    DOUBLE,
    DOUBLE_DQN,
    DQN,
    EXPECTED,
    MONTE_CARLO,
    N_STEP,
    POLYAK,
    REINFORCE,
    TD_LAMBDA,
    WATKINS,
    Q,
)
from benchmarks.held_out.bugs import (
    ACT,
    DONE,
    ERROR,
    INPUTS,
    MASK,
    MAX,
    SLOPES,
    STEP,
    TARGET,
    UPDATE,
    YIELD,
    after_step,
    at_start,
    before,
    plant,
    stored,
)

HEAD = "return hidden, hidden @ weights[1]"
STORE = "buffer.append(transition)"
TRAIL = "slow = (1 - tau) * slow + tau * np.array(q)"
CHOICE = "max(next_legal, key=q[after].__getitem__)"
ACTOR = "2 * agent.rate * advantage"
RETURN = "target = reward + discount * target"
TAIL = "(1 - terminated) * q[after][next_action]"

BUGS = [
    # The network and its loss.
    *plant(
        "",
        "a sigmoid on the output",
        [DOUBLE_DQN],
        HEAD,
        "return hidden, 1 / (1 + np.exp(-hidden @ weights[1]))",
        *before(SLOPES, "gradient *= q * (1 - q)"),
    ),
    *plant(
        "",
        "a duelling head whose value stream is never added",
        [DOUBLE_DQN],
        HEAD,
        "return hidden, hidden @ (weights[1] - weights[1].mean(axis=1, keepdims=True))",
        *before(SLOPES, "gradient -= gradient.mean(axis=1, keepdims=True)"),
    ),
    *plant(
        "",
        "batch normalisation after the last layer",
        [DOUBLE_DQN],
        HEAD,
        "out = hidden @ weights[1]; return hidden, out - out.mean(axis=0)",
        *before(SLOPES, "gradient -= gradient.mean(axis=0)"),
    ),
    *plant(
        "",
        "clips the weights, and not their gradients",
        [DOUBLE_DQN],
        *before("trailing += 0.2", "np.clip(w, -0.12, 0.12, out=w)"),
    ),
    *plant(
        "not-markov",
        "the state's index is the input of a network with no bias",
        [DOUBLE_DQN],
        INPUTS,
        "inputs = np.arange(states)[:, None] / states",
    ),
    *plant(
        "unexplored",
        "the optimiser holds copies of the weights",
        [DOUBLE_DQN],
        *before("w -= rate", "w = w.copy()"),
    ),
    *plant(
        "",
        "a conservative penalty is left on from offline training",
        [DOUBLE_DQN],
        *before(
            SLOPES,
            "odds = np.exp(q[state] - q[state].max(axis=1, keepdims=True))",
            "np.add.at(gradient, state, odds / odds.sum(axis=1, keepdims=True) / len(batch))",
            "np.subtract.at(gradient, (state, action), 1 / len(batch))",
        ),
    ),
    *plant(
        "",
        "the actions not taken get a target of 0",
        [DOUBLE_DQN],
        *before(
            SLOPES,
            "others = np.arange(actions) != action[:, None]",
            "np.add.at(gradient, state, others * q[state] / len(batch))",
        ),
    ),
    *plant(
        "",
        "the target vector is copied from the next state's prediction",
        [DOUBLE_DQN],
        *before(
            SLOPES,
            "others = np.arange(actions) != action[:, None]",
            "np.add.at(gradient, state, others * (q[state] - q[after]) / len(batch))",
        ),
    ),
    *plant(
        "broadcast not-markov",
        "q[:, actions] for a gather",
        [DOUBLE_DQN],
        *before(
            SLOPES, "gradient = (q[:, action] - target) @ np.eye(actions)[action] / len(batch)"
        ),
    ),
    *plant(
        "broadcast",
        "(B, 1) rewards plus (B,) futures",
        [DOUBLE_DQN],
        TARGET,
        "(reward[:, None] + discount * (1 - terminated) * future).mean(axis=1)",
    ),
    *plant(
        "broadcast no-terminal-mask wrong-discount",
        "the mask alone has another shape",
        [DQN],
        MASK,
        "(1 - terminated.mean())",
    ),
    *plant(
        "reward-as-value wrong-discount",
        "one ending masks the whole batch",
        [POLYAK],
        MASK,
        "(not any(sample[6] for sample in batch))",
    ),
    *plant(
        "",
        "the batch's actions are all the latest one",
        [DOUBLE_DQN],
        *before(ERROR, "action = np.full_like(action, transition[1])"),
    ),
    # Target networks and pairs of tables.
    *plant(
        "wrong-discount",
        "Polyak weights that sum to less than 1",
        [POLYAK],
        TRAIL,
        "slow = 0.5 * slow + tau * np.array(q)",
    ),
    *plant(
        "diverged wrong-discount",
        "the Polyak mean never forgets",
        [POLYAK],
        TRAIL,
        "slow = slow + tau * np.array(q)",
    ),
    *plant(
        "reward-as-value wrong-discount unexplored",
        "the soft update runs from the target to the learner",
        [POLYAK],
        TRAIL,
        "q[:] = ((1 - tau) * np.array(q) + tau * slow).tolist()",
    ),
    *plant(
        "diverged wrong-discount",
        "bootstraps from the sum of both tables",
        [DOUBLE],
        f"other[after][{CHOICE}]",
        "max(first[after][a] + second[after][a] for a in next_legal)",
    ),
    *plant(
        "stale-state",
        "the argmax is taken in the state left",
        [DOUBLE],
        "key=q[after]",
        "key=q[state]",
    ),
    *plant(
        "illegal-action-in-max",
        "a place among the legal actions is taken for an action",
        [DOUBLE],
        CHOICE,
        f"next_legal.index({CHOICE})",
    ),
    # The backup.
    *plant(
        "wrong-discount reward-* diverged",
        "γ multiplies the old value too",
        [Q],
        "(target - q[state][action])",
        "(target - discount * q[state][action])",
    ),
    *plant(
        "wrong-discount reward-* diverged",
        "γ is on the reward, and not on the future",
        [BOLTZMANN],
        TARGET,
        f"discount * reward + {MASK} * future",
    ),
    *plant(
        "reward-as-value reward-*",
        "the mask's bracket closes too late",
        [Q],
        f"{MASK} * future",
        "(1 - terminated * future)",
    ),
    *plant(
        "reward-* unexplored",
        "a product of the reward and the future",
        [Q],
        "reward + discount",
        "reward * discount",
    ),
    *plant(
        "wrong-discount",
        "discounts by γ to the power of the episode's step",
        [Q],
        *before(ACT, "age = 0"),
        f"target = {TARGET}",
        f"target = reward + discount**age * {MASK} * future;"
        " age = 0 if terminated or _truncated else age + 1",
    ),
    *plant(
        "diverged",
        "the old value in the error is the row's best",
        [BOLTZMANN],
        "(target - q[state][action])",
        "(target - max(q[state]))",
    ),
    *plant(
        "diverged",
        "steps by the squared error",
        [Q],
        "(target - q[state][action])",
        "(error := target - q[state][action]) * error",
    ),
    *plant(
        "wrong-reduction",
        "indexes [0] for the values of a max that was never taken",
        [POLYAK],
        MAX,
        "future = options[0]",
    ),
    *plant(
        "wrong-reduction on-policy-values",
        "bootstraps from the softmax's mean",
        [BOLTZMANN],
        MAX,
        "future = sum(p * x for p, x in zip(softmax(options), options))",
    ),
    *plant(
        "wrong-reduction",
        "bootstraps from the best action's probability",
        [BOLTZMANN],
        MAX,
        "future = max(softmax(options))",
    ),
    *plant(
        "illegal-action-in-max",
        "the action mask is read the wrong way round",
        [Q],
        MAX,
        "future = max([x for a, x in enumerate(q[after]) if a not in next_legal] or options)",
    ),
    *plant(
        "",
        "a gap-increasing term is left on",
        [Q],
        *before(
            "visits[state][action] += 1",
            "target -= 0.5 * (max(x for x, n in zip(q[state], visits[state]) if n)"
            " - q[state][action]) if visits[state][action] else 0",
        ),
    ),
    *plant(
        "on-policy-values",
        "ε and 1 − ε change places in the expectation",
        [replace(EXPECTED, epsilon=0.85)],
        "agent.epsilon_at(step)",
        "1 - agent.epsilon_at(step)",
    ),
    *plant(
        "stale-state",
        "the expectation uses the policy of the state left",
        [replace(EXPECTED, epsilon=0.4)],
        "(1 - epsilon) * max(options)",
        "(1 - epsilon) * q[after][max(next_legal, key=q[state].__getitem__)]",
    ),
    *plant(
        "unexplored",
        "an importance ratio multiplies the reward too",
        [Q],
        *before(
            "visits[state][action] += 1",
            "chance = 1 - agent.epsilon + agent.epsilon / len(q[state])",
            "target *= (q[state][action] == max(q[state])) / chance",
        ),
    ),
    # The table.
    *plant(
        "not-markov",
        "a flat table is indexed by state + action",
        [Q],
        *before(
            ACT,
            "flat = np.zeros(len(q) + len(q[0]) - 1)",
            "q = np.lib.stride_tricks.sliding_window_view(flat, len(q[0]), writeable=True)",
        ),
    ),
    *plant(
        "diverged",
        "the softmax subtracts the row's maximum in place",
        [BOLTZMANN],
        *before(
            "heat = agent", "top = max(row[a] for a in legal)", "row[:] = [x - top for x in row]"
        ),
    ),
    *plant(
        "",
        "each row is normalised after its update",
        [Q],
        UPDATE,
        f"{UPDATE}; size = sum(map(abs, q[state])) or 1; q[state] = [x / size for x in q[state]]",
    ),
    *plant(
        "truncation-as-termination unexplored",
        "zeroes the row in which any episode stops",
        [Q],
        UPDATE,
        f"{UPDATE}\n        if terminated or _truncated: q[after] = [0.0] * len(q[after])",
    ),
    *plant(
        "unexplored reward-as-value",
        "the update is indented under `if done`",
        [BOLTZMANN],
        YIELD,
        f"if done: {YIELD}",
    ),
    # Traces.
    *plant(
        "",
        "each traced entry moves to the latest target",
        [replace(WATKINS, lam=0.9)],
        "trace * error",
        "trace * (target - q[s][a])",
    ),
    *plant(
        "diverged",
        "the trace is set on the next state",
        [TD_LAMBDA],
        "traces[state]",
        "traces[after]",
        "visits[state] += 1",
        "visits[after] += 1",
    ),
    # Rewards that are changed in ways that the catalogue does not list.
    *plant(
        "reward-* integer-array diverged",
        "an unsigned reward buffer",
        [POLYAK],
        *stored("reward", "math.floor(reward) % 256"),
    ),
    *plant(
        "reward-*",
        "the reward buffer has the flags' type",
        [DOUBLE_DQN],
        "np.zeros(agent.steps)",
        "np.zeros(agent.steps, bool)",
    ),
    *plant(
        "reward-*",
        "shaping by progress, without γ",
        [WATKINS],
        *stored("reward", "reward + 0.4 * (after - state)"),
    ),
    *plant(
        "reward-*",
        "a penalty for staying in place",
        [Q],
        *stored("reward", "reward - (after == state and not terminated)"),
    ),
    *plant(
        "reward-*",
        "a control cost on the action's index",
        [BOLTZMANN],
        *stored("reward", "reward - 0.5 * action**2"),
    ),
    *plant(
        "reward-*",
        "stores the logger's moving mean of the reward",
        [Q],
        *at_start("mean = 0.0"),
        *after_step("reward = mean = 0.8 * mean + 0.2 * reward"),
    ),
    # Collecting and storing.
    *plant(
        "",
        "an action repeat of 2 keeps only its last reward",
        [Q],
        *before(
            DONE,
            "again = not (terminated or truncated)",
            "after, reward, terminated, truncated, info = env.step(action)"
            " if again else (after, reward, terminated, truncated, info)",
        ),
    ),
    *plant(
        "stale-action",
        "the environment gets each action a step late",
        [Q],
        *at_start("queue = deque([0])"),
        STEP,
        "env.step(queue.append(action) or queue.popleft())",
    ),
    *plant(
        "unexplored",
        "a wrapper clips actions to [0, 1]",
        [WATKINS],
        STEP,
        "env.step(min(action, 1))",
    ),
    *plant(
        "states-swapped",
        "the state and the next state change places",
        [POLYAK],
        *stored("state, action, reward, after", "after, action, reward, state"),
    ),
    *plant(
        "",
        "the next state is numbered from 1",
        [Q],
        *stored("after", "(after + 1) % env.observation_space.n"),
    ),
    *plant(
        "stale-state",
        "the first observation of an episode is thrown away",
        [Q],
        "state, info = env.reset()",
        "state, (_, info) = after, env.reset()",
    ),
    *plant(
        "",
        "the buffer drops duplicates, and so the frequencies",
        [POLYAK],
        STORE,
        "transition[:4] in known or buffer.append(transition) or known.add(transition[:4])",
        *before(ACT, "known = set()"),
    ),
    *plant(
        "",
        "the model keeps the first outcome of each action",
        [POLYAK],
        STORE,
        "buffer.append(model.setdefault(transition[:2], transition))",
        *before(ACT, "model = {}"),
    ),
    *plant(
        "",
        "endings are stored five times",
        [POLYAK],
        STORE,
        "buffer.extend([transition] * (5 if transition[6] else 1))",
    ),
    *plant(
        "unexplored",
        "the buffer's cursor sticks at the last slot",
        [POLYAK],
        STORE,
        f"len(buffer) < 12 or buffer.pop(); {STORE}",
    ),
    *plant(
        "unexplored max-over-outcomes",
        "failed endings are not stored",
        [BOLTZMANN],
        YIELD,
        f"if not (terminated and reward < 0): {YIELD}",
    ),
    # Returns and policy gradients.
    *plant(
        "n-step-exponent wrong-discount diverged",
        "the tail is discounted once, whatever n is",
        [replace(N_STEP, n=3)],
        TAIL,
        f"{TAIL} / discount ** (len(window) - 1)",
    ),
    *plant(
        "stale-state",
        "the tail is the value of the window's first step",
        [N_STEP],
        "q[after][next_action]",
        "q[window[0][0]][window[0][1]]",
    ),
    *plant(
        "unexplored",
        "the window is dropped at an episode's end",
        [N_STEP],
        "len(window) if ended else 1",
        "int(len(window) == agent.n)",
        "    return Learned",
        "        if ended: window.clear()\n    return Learned",
    ),
    *plant(
        "reward-late",
        "a step's return leaves out its own reward",
        [MONTE_CARLO],
        f"{RETURN}\n            targets.append(target)",
        f"targets.append(target)\n            {RETURN}",
    ),
    *plant(
        "wrong-discount",
        "returns are discounted from the episode's start",
        [MONTE_CARLO],
        "for _ in range(len(window) if",
        "length = len(window)\n        for _ in range(len(window) if",
        "targets.pop()",
        "targets.pop() * discount ** (length - len(window) - 1)",
    ),
    *plant(
        "wrong-discount",
        "returns are averaged over their steps",
        [MONTE_CARLO],
        "targets.append(target)",
        "targets.append(target / (len(targets) + 1))",
    ),
    *plant(
        "",
        "the critic is fitted to the advantage",
        [ACTOR_CRITIC],
        "v[state] += agent.rate * advantage",
        "v[state] += agent.rate * (advantage - v[state])",
    ),
    *plant(
        "",
        "the gradient is of the likeliest action, and not the one taken",
        [REINFORCE],
        "(a == action)",
        "(a == logits[state].index(max(logits[state])))",
    ),
    *plant(
        "",
        "the softmax is applied twice on export",
        [ACTOR_CRITIC],
        "softmax(row) for",
        "softmax(softmax(row)) for",
    ),
    *plant(
        "",
        "the actor is weighted by V, and not by the advantage",
        [ACTOR_CRITIC],
        ACTOR,
        "2 * agent.rate * v[state]",
    ),
]
