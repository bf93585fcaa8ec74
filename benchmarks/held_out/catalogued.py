"""The mistakes that the manual lists, each in several hosts and spellings."""

from dataclasses import replace

from benchmarks.held_out.agents import (
    ACTOR_CRITIC,
    DOUBLE,
    DQN,
    EXPECTED,
    MONTE_CARLO,
    N_STEP,
    REINFORCE,
    REPLAY,
    SARSA,
    TD_LAMBDA,
    Q,
)
from benchmarks.held_out.bugs import (
    ACT,
    DONE,
    ERROR,
    MASK,
    MAX,
    RESULT,
    STEP,
    TARGET,
    UPDATE,
    YIELD,
    after_step,
    at_start,
    plant,
)

RESET_FIRST = DONE, "done = False\n        if terminated or truncated: after, info = env.reset()"
FIRST_ACTION = "  # the episode's first"
BEST_SEEN = (
    "seen = outcomes.setdefault((state, action), set());"
    " seen.add((reward, after, terminated, tuple(next_legal)));"
    " target = max(r + discount * (1 - d) * max(q[s][a] for a in offered)"
    " for r, s, d, offered in seen)"
)

BUGS = [
    *plant(
        "no-terminal-mask", "no mask in the target", [Q, DQN, TD_LAMBDA, ACTOR_CRITIC], MASK, "1"
    ),
    *plant(
        "no-terminal-mask",
        "the flag is never stored",
        [REPLAY, SARSA],
        YIELD,
        YIELD.replace("terminated, truncated", "False, done"),
    ),
    *plant(
        "truncation-as-termination",
        "masks with either flag",
        [Q, DOUBLE, DQN],
        MASK,
        "(1 - (terminated | _truncated))",
    ),
    *plant(
        "truncation-as-termination",
        "stores done for terminated",
        [EXPECTED, MONTE_CARLO, TD_LAMBDA],
        *after_step("terminated = done"),
    ),
    *plant(
        "reset-observation",
        "resets before it stores the step",
        [Q, DQN, SARSA, TD_LAMBDA],
        *RESET_FIRST,
    ),
    *plant(
        "reset-observation no-terminal-mask",
        "resets first, and has no mask",
        [REPLAY],
        *RESET_FIRST,
        MASK,
        "1",
    ),
    *plant(
        "autoreset-filler",
        "learns from the reset step",
        [Q, REPLAY, DOUBLE, EXPECTED],
        FIRST_ACTION,
        "; yield after, next_action, 0.0, state, action, legal, False, False",
    ),
    *plant(
        "timeout-own-value",
        "keeps the old state at a time limit",
        [Q, REPLAY, TD_LAMBDA],
        *after_step(
            "if truncated and not terminated:",
            "    after = state",
            "    info = {'action_mask': np.isin(range(env.action_space.n), legal)}",
        ),
    ),
    *plant(
        "timeout-own-value",
        "adds γV(s) to the reward at a time limit",
        [TD_LAMBDA],
        "future = v[after]",
        "future = v[state if truncated else after]",
    ),
    *plant("wrong-discount", "a hard-coded 0.9", [Q, DQN], "reward + discount", "reward + 0.9"),
    *plant(
        "wrong-discount",
        "discounts twice",
        [DOUBLE, N_STEP],
        "reward + discount",
        "reward + discount**2",
    ),
    *plant(
        "wrong-discount",
        "undiscounted returns",
        [MONTE_CARLO],
        "reward + discount * target",
        "reward + target",
    ),
    *plant(
        "wrong-discount",
        "γλ for γ",
        [TD_LAMBDA, ACTOR_CRITIC],
        "reward + discount",
        "reward + discount * agent.lam",
    ),
    *plant("reward-as-value", "the target is the reward", [Q, DQN, TD_LAMBDA], TARGET, "reward"),
    *plant(
        "reward-as-value",
        "the return is overwritten",
        [MONTE_CARLO, REINFORCE],
        "reward + discount * target",
        "reward",
    ),
    *plant(
        "max-over-outcomes",
        "backs up the best outcome seen",
        [Q, REPLAY],
        ACT,
        f"outcomes = {{}}; {ACT}",
        f"target = {TARGET}",
        BEST_SEEN,
    ),
    *plant(
        "max-over-outcomes",
        "only ever raises an entry",
        [replace(Q, start=-8.0), replace(REPLAY, start=-8.0)],
        UPDATE,
        "q[state][action] = max(q[state][action], target)",
    ),
    *plant(
        "on-policy-values",
        "bootstraps from the action taken",
        [Q],
        MAX,
        "future = q[after][next_action]",
    ),
    *plant(
        "on-policy-values",
        "bootstraps from an ε-greedy draw",
        [REPLAY],
        MAX,
        "future = frozen[after][act(after, next_legal, step)]",
    ),
    *plant("on-policy-values", "SARSA with a max", [SARSA], "future = q[after][next_action]", MAX),
    *plant(
        "on-policy-values", "the expectation ignores ε", [EXPECTED], "agent.epsilon_at(step)", "0"
    ),
    *plant(
        "illegal-action-in-max",
        "the max is over the whole row",
        [Q, REPLAY],
        "for a in next_legal]",
        "for a in range(env.action_space.n)]",
    ),
    *plant(
        "illegal-action-in-max",
        "stores the mask of the state left",
        [Q, DOUBLE],
        YIELD,
        YIELD.replace("next_legal", "legal"),
    ),
    *plant(
        "illegal-action-in-max",
        "masks by multiplying",
        [DQN],
        "np.where(masks[batch], frozen[after], -np.inf)",
        "(masks[batch] * frozen[after])",
    ),
    *plant(
        "target-not-detached",
        "the residual gradient",
        [Q],
        UPDATE,
        "error = target - q[state][action]; best = next_legal[options.index(future)];"
        " q[state][action] += rate * error;"
        " q[after][best] -= rate * discount * (not terminated) * error",
    ),
    *plant(
        "target-not-detached",
        "the target comes from the live network",
        [DQN],
        "future = np.where(masks[batch], frozen[after], -np.inf).max(axis=1)",
        "best = np.where(masks[batch], q[after], -np.inf).argmax(axis=1); future = q[after, best]",
        "rate = agent.rate",
        "np.add.at(gradient, (after, best), -discount * (1 - terminated) * error / len(batch));"
        " rate = agent.rate",
    ),
    *plant(
        "target-not-detached",
        "the next value moves too",
        [replace(TD_LAMBDA, lam=0.0)],
        "visits[state] += 1",
        "visits[state] += 1; v[after] -= agent.rate * discount * (not terminated) * error",
    ),
    *plant(
        "broadcast",
        "(B, 1) predictions less (B,) targets",
        [DQN],
        ERROR,
        "error = (q[state, action][:, None] - target).mean(axis=1)",
    ),
    *plant("broadcast", "the target is averaged first", [DQN], ERROR, f"{ERROR}.mean()"),
    *plant(
        "broadcast",
        "each entry moves to the batch's mean",
        [REPLAY],
        "for state, action, target in updates:",
        "target = sum(u[2] for u in updates) / len(updates)\n"
        "        for state, action, _ in updates:",
    ),
    *plant(
        "not-markov", "every row is the same list", [Q, SARSA], ACT, f"q = [q[0]] * len(q); {ACT}"
    ),
    *plant(
        "not-markov",
        "states share rows in pairs",
        [Q, REPLAY],
        ACT,
        f"q = [q[s // 2] for s in range(len(q))]; {ACT}",
    ),
    *plant(
        "unexplored",
        "never explores",
        [Q, DQN],
        ACT,
        "act = lambda s, legal, _: max(legal, key=lambda a: q[s][a]); epsilon_greedy(",
    ),
    *plant(
        "unexplored",
        "never draws the last action",
        [DOUBLE, REPLAY],
        *at_start("act = lambda s, legal, t, act=act: act(s, legal[:-1] or legal, t)"),
    ),
    *plant("diverged", "climbs the loss", [Q], UPDATE, UPDATE.replace("+=", "-=")),
    *plant(
        "diverged",
        "adds the target and not the error",
        [SARSA, REPLAY],
        UPDATE,
        "q[state][action] += rate * target",
    ),
    *plant("diverged", "the loss is summed over the batch", [DQN], "error / len(batch)", "error"),
    *plant(
        "diverged",
        "0 × −∞ at an ending",
        [Q],
        MAX,
        "future = -math.inf if terminated else max(options)",
    ),
    *plant("sign", "returns costs", [Q, DQN], RESULT, "-np.array(q)"),
    *plant(
        "sign reward-*", "learns from negated rewards", [TD_LAMBDA], *after_step("reward = -reward")
    ),
    *plant(
        "sign reward-*",
        "descends the policy gradient",
        [REINFORCE],
        "logits[state][a] +=",
        "logits[state][a] -=",
    ),
    *plant("transposed", "returns actions by states", [Q, EXPECTED, DQN], RESULT, "np.array(q).T"),
    *plant("action-order", "columns reversed", [Q, DQN], RESULT, "np.array(q)[:, ::-1]"),
    *plant("action-order", "columns rotated", [DOUBLE], RESULT, "np.roll(q, 1, axis=1)"),
    *plant(
        "action-order",
        "a wrapper numbers the actions backwards",
        [REPLAY],
        STEP,
        "env.step(legal[::-1][legal.index(action)])",
    ),
    *plant("reward-*", "rewards scaled by 0.1", [Q], *after_step("reward *= 0.1")),
    *plant("reward-*", "rewards doubled", [DQN, SARSA], *after_step("reward *= 2")),
    *plant(
        "reward-*",
        "the reward is discounted too",
        [REPLAY],
        TARGET,
        "discount * (reward + (1 - terminated) * future)",
    ),
    *plant("reward-*", "a cost for each step", [DOUBLE, TD_LAMBDA], *after_step("reward -= 0.25")),
    *plant("reward-*", "a bonus for each step", [Q], *after_step("reward += 1")),
    *plant(
        "reward-*",
        "rewards clipped to ±1",
        [Q, DQN],
        *after_step("reward = min(max(reward, -1), 1)"),
    ),
    *plant(
        "reward-*",
        "rewards clipped to ±0.5",
        [EXPECTED],
        *after_step("reward = min(max(reward, -0.5), 0.5)"),
    ),
    *plant(
        "reward-*",
        "pays itself −1 at every ending",
        [Q, N_STEP],
        *after_step("reward -= terminated"),
    ),
    *plant(
        "reward-*",
        "−1 in place of a last reward that is not positive",
        [REPLAY],
        *after_step("if terminated and reward <= 0: reward = -1.0"),
    ),
]
