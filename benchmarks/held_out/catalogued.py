"""The mistakes that the manual lists, each in several hosts and spellings.

`no-entropy` and `wrong-temperature` need soft values, and are planted in `continuous.py`.
"""

from dataclasses import replace

from benchmarks.held_out.agents import (
    ACTOR_CRITIC,
    BOLTZMANN,
    DOUBLE,
    DOUBLE_DQN,
    EXPECTED,
    N_STEP,
    POLYAK,
    SARSA,
    TD_LAMBDA,
    WATKINS,
)
from benchmarks.held_out.bugs import (
    ACT,
    ERROR,
    INPUTS,
    MASK,
    MAX,
    RESULT,
    SLOPES,
    TARGET,
    UPDATE,
    after_step,
    at_start,
    before,
    plant,
    stored,
)

FLAGS = "terminated, truncated"
SEEDING = "rng = Random(seed)"
LUCKIEST = (
    "seen, key = model.setdefault((state, action), {}), (after, terminated, tuple(next_legal));"
    " seen[key] = max(reward, seen.get(key, reward));"
    " target = max(r + (0 if over else discount * max(q[s][a] for a in offered))"
    " for (s, over, offered), r in seen.items())"
)


def discounting(expression):
    return "reward + discount", f"reward + {expression}"


BUGS = [
    *plant(
        "no-terminal-mask",
        "always bootstraps",
        [WATKINS, DOUBLE_DQN],
        TARGET,
        "reward + discount * future",
    ),
    *plant("no-terminal-mask", "the tail of a return is never masked", [N_STEP], f"{MASK} * ", ""),
    *plant(
        "no-terminal-mask",
        "tests a NumPy flag with `is True`",
        [BOLTZMANN, DOUBLE],
        *after_step("terminated = np.bool_(terminated) is True"),
    ),
    *plant(
        "no-terminal-mask truncation-as-termination",
        "unpacks the flags in the wrong order",
        [POLYAK],
        *stored(FLAGS, "truncated, terminated"),
    ),
    *plant(
        "truncation-as-termination",
        "a wrapper folds both flags into one",
        [WATKINS, DOUBLE_DQN, N_STEP, ACTOR_CRITIC],
        *stored(FLAGS, "done, False"),
    ),
    *plant(
        "truncation-as-termination",
        "the last step's target is its reward",
        [SARSA, BOLTZMANN],
        TARGET,
        "reward if terminated or _truncated else reward + discount * future",
    ),
    *plant(
        "reset-observation",
        "a same-step vector environment, whose final observation is ignored",
        [WATKINS, POLYAK, DOUBLE_DQN],
        *after_step("if done: after, info = env.reset()"),
        "state, info = env.reset()",
        "state = after",
    ),
    *plant(
        "reset-observation",
        "a time-limit wrapper resets by itself",
        [DOUBLE, N_STEP],
        *after_step("if truncated: after, info = env.reset()"),
    ),
    *plant(
        "autoreset-filler",
        "a next-step vector environment, whose every step is stored",
        [BOLTZMANN, POLYAK, SARSA, TD_LAMBDA],
        "action = act(state, legal, step)",
        "filler = after, next_action, 0.0, state, (action := act(state, legal, step)), legal;"
        " yield *filler, False, False",
    ),
    *plant(
        "timeout-own-value",
        "takes the observation before the last for the final one",
        [BOLTZMANN, DOUBLE_DQN, DOUBLE],
        *stored(
            "after, next_action, next_legal",
            "*((state, action, legal) if truncated else (after, next_action, next_legal))",
        ),
    ),
    *plant(
        "wrong-discount",
        "a library's default of 0.99",
        [WATKINS, DOUBLE_DQN, ACTOR_CRITIC],
        *discounting("0.99"),
    ),
    *plant(
        "wrong-discount",
        "the root of γ, left from a frame skip of 2",
        [POLYAK, SARSA],
        *discounting("discount**0.5"),
    ),
    *plant(
        "wrong-discount",
        "γ³, left from three-step returns",
        [EXPECTED],
        *discounting("discount**3"),
    ),
    *plant("wrong-discount", "γ is left out", [BOLTZMANN], TARGET, f"reward + {MASK} * future"),
    *plant(
        "reward-as-value wrong-discount",
        "γ is parsed as an integer",
        [WATKINS, DOUBLE_DQN, ACTOR_CRITIC],
        *discounting("int(discount)"),
    ),
    *plant(
        "reward-as-value",
        "the flag is read back from text, so it is always true",
        [POLYAK, SARSA],
        *stored(FLAGS, "bool(str(terminated)), truncated"),
    ),
    *plant("reward-*", "rewards divided by 4", [WATKINS], *stored("reward", "reward / 4")),
    *plant("reward-*", "a reward scale of 5", [POLYAK], *stored("reward", "5 * reward")),
    *plant(
        "reward-*",
        "a bonus of 0.4 for staying alive",
        [BOLTZMANN, DOUBLE_DQN],
        *stored("reward", "reward + 0.4"),
    ),
    *plant(
        "reward-*",
        "negative rewards clipped to 0",
        [EXPECTED],
        *stored("reward", "max(reward, 0.0)"),
    ),
    *plant(
        "reward-*",
        "rewards clipped to ±0.6",
        [DOUBLE],
        *stored("reward", "sorted((-0.6, reward, 0.6))[1]"),
    ),
    *plant(
        "reward-*",
        "rewards rounded to whole numbers",
        [SARSA, POLYAK],
        *stored("reward", "round(reward)"),
    ),
    *plant(
        "reward-*",
        "a bonus of 2 for finishing",
        [WATKINS, DOUBLE_DQN],
        *stored("reward", "reward + 2 * terminated"),
    ),
    *plant(
        "max-over-outcomes",
        "plans on the luckiest outcome in its model",
        [BOLTZMANN, replace(WATKINS, lam=0.0)],
        *before(SEEDING, "model = {}"),
        f"target = {TARGET}",
        LUCKIEST,
    ),
    *plant(
        "max-over-outcomes",
        "drops negative TD errors",
        [replace(host, start=-5.0, rate=0.3) for host in (BOLTZMANN, POLYAK)],
        "(target - q[state][action])",
        "max(target - q[state][action], 0)",
    ),
    *plant(
        "on-policy-values",
        "SARSA(λ) where Q(λ) was meant",
        [WATKINS],
        MAX,
        "future = q[after][next_action]",
    ),
    *plant(
        "on-policy-values",
        "values the stored next action",
        [DOUBLE_DQN],
        "[after, best]",
        "[after, next_action]",
    ),
    *plant(
        "on-policy-values",
        "picks the target's action with the exploring policy",
        [DOUBLE],
        "max(next_legal, key=q[after].__getitem__)",
        "act(after, next_legal, 0)",
    ),
    *plant(
        "on-policy-values",
        "takes the expectation under ε-greedy",
        [POLYAK],
        MAX,
        "future = max(options) + agent.epsilon * (sum(options) / len(options) - max(options))",
    ),
    *plant(
        "on-policy-values",
        "expects under the evaluation ε of 0.01",
        [EXPECTED],
        "agent.epsilon_at(step)",
        "0.01",
    ),
    *plant(
        "illegal-action-in-max",
        "masks when it acts, and not in the target",
        [WATKINS, BOLTZMANN],
        MAX,
        "future = max(q[after])",
    ),
    *plant(
        "illegal-action-in-max",
        "the online argmax has no mask",
        [DOUBLE_DQN],
        "np.where(masks[batch], q[after], -np.inf)",
        "q[after]",
    ),
    *plant(
        "illegal-action-in-max",
        "the first table's argmax has no mask",
        [DOUBLE],
        "max(next_legal, key",
        "max(range(len(q[after])), key",
    ),
    *plant(
        "illegal-action-in-max",
        "the buffer holds one mask, from before the step",
        [POLYAK],
        *stored("next_legal", "legal"),
    ),
    *plant(
        "target-not-detached",
        "one network, and no stop on the gradient",
        [DOUBLE_DQN],
        "forward(slow)[1]",
        "q",
        *before(
            SLOPES,
            "np.subtract.at(gradient, (after, best),"
            " discount * (1 - terminated) * error / len(batch))",
        ),
    ),
    *plant(
        "target-not-detached",
        "differentiates the squared error in both entries",
        [SARSA],
        UPDATE,
        "change = rate * (target - q[state][action]); q[state][action] += change;"
        " q[after][next_action] -= 0 if terminated else discount * change",
    ),
    *plant(
        "target-not-detached",
        "the gradient flows through the max",
        [BOLTZMANN],
        UPDATE,
        "change = rate * (target - q[state][action]);"
        " top = max(next_legal, key=q[after].__getitem__); q[state][action] += change;"
        " q[after][top] -= 0 if terminated else discount * change",
    ),
    *plant(
        "broadcast",
        "(B,) predictions less (B, 1) targets",
        [DOUBLE_DQN],
        ERROR,
        "error = (q[state, action] - target[:, None]).mean(axis=0)",
    ),
    *plant(
        "broadcast",
        "every sampled entry is paired with every target",
        [POLYAK],
        UPDATE,
        "for s, a, *_ in batch: q[s][a] += rate / len(batch) * (target - q[s][a])",
    ),
    *plant(
        "not-markov",
        "the observation is clipped to [0, 1]",
        [WATKINS, POLYAK],
        *before(ACT, "q = [q[min(s, 1)] for s in range(len(q))]"),
    ),
    *plant(
        "not-markov",
        "states are hashed into two buckets",
        [EXPECTED],
        *before(ACT, "q = [q[s % 2] for s in range(len(q))]"),
    ),
    *plant(
        "not-markov",
        "scaling by integer division makes every input the same",
        [DOUBLE_DQN],
        INPUTS,
        f"{INPUTS}[np.arange(states) // 255]",
    ),
    *plant(
        "unexplored",
        "exploring draws from 1, and not from 0",
        [BOLTZMANN, DOUBLE_DQN],
        *at_start("act = lambda s, legal, t, act=act: act(s, legal[1:] or legal, t)"),
    ),
    *plant(
        "unexplored",
        "ε is floored to 0, and ties go to the first action",
        [replace(POLYAK, start=-3.0)],
        "for step, transition in",
        "act = lambda s, legal, _: max(legal, key=q[s].__getitem__)\n    for step, transition in",
    ),
    *plant(
        "diverged",
        "the TD error is the wrong way round",
        [WATKINS],
        "target - q[state][action]",
        "q[state][action] - target",
    ),
    *plant(
        "diverged",
        "the rate is given in per cent",
        [BOLTZMANN],
        "rate = agent.step_size",
        "rate = 100 * agent.step_size",
    ),
    *plant("diverged", "the optimiser maximises", [DOUBLE_DQN], "w -= rate", "w += rate"),
    *plant(
        "diverged",
        "NaN marks entries as not yet seen",
        [EXPECTED],
        *before(ACT, "q = [[math.nan] * len(row) for row in q]"),
    ),
    *plant("sign", "exports the cost to go", [BOLTZMANN, DOUBLE_DQN], RESULT, "np.negative(q)"),
    *plant("sign", "exports a loss for V", [TD_LAMBDA], "np.array(v)", "np.negative(v)"),
    *plant(
        "sign reward-*",
        "the actor's advantage is V less the return",
        [ACTOR_CRITIC],
        "2 * agent.rate * advantage",
        "2 * agent.rate * (v[state] - target)",
    ),
    *plant(
        "transposed",
        "stacks the rows as columns",
        [WATKINS, DOUBLE_DQN],
        RESULT,
        "np.stack(q, axis=1)",
    ),
    *plant(
        "action-order",
        "the first two actions change places",
        [BOLTZMANN, DOUBLE_DQN],
        RESULT,
        "np.array([[*row[1::-1], *row[2:]] for row in q])",
    ),
    *plant(
        "action-order",
        "the first action is listed last",
        [SARSA],
        RESULT,
        "np.array([row[1:] + row[:1] for row in q])",
    ),
]
