"""A planted bug, the text that bugs often replace, and the task that shows a bug's effect."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.held_out import tasks
from benchmarks.held_out.agents import Agent

CHANGED_REWARD = "reward-*"

STEP = "env.step(action)"
DONE = "done = terminated or truncated"
BEGIN = "state, info = env.reset(seed=seed)"
YIELD = "yield state, action, reward, after, next_action, next_legal, terminated, truncated"
MASK = "(1 - terminated)"
TARGET = "reward + discount * (1 - terminated) * future"
MAX = "future = max(options)"
UPDATE = "q[state][action] += rate * (target - q[state][action])"
ACT = "act = epsilon_greedy("
RESULT = "np.array(q)"
INPUTS = "inputs = np.eye(states)"
SLOPES = "slopes = inputs.T"
ERROR = "error = q[state, action] - target"


@dataclass(frozen=True)
class Bug:
    """An agent with edits, and the ids that are a true description of their effect."""

    description: str
    agent: Agent
    ids: tuple[str, ...]

    def is_described_by(self, name):
        changes_reward = name.startswith(("reward-", "wrong-reward")) and name != "reward-as-value"
        return name in self.ids or (changes_reward and CHANGED_REWARD in self.ids)


def plant(ids, description, hosts, *texts):
    """One bug for each host. `ids` are separated by spaces, and `texts` are old, new, old, new…"""
    edits = tuple(zip(texts[::2], texts[1::2], strict=True))
    return [Bug(description, replace(host, edits=edits), tuple(ids.split())) for host in hosts]


def after_step(*lines):
    """An edit that runs `lines` on what each step returns."""
    return DONE, "\n        ".join([DONE, *lines])


def at_start(line):
    """An edit that runs `line` before the first episode."""
    return BEGIN, f"{BEGIN}; {line}"


def before(text, *lines):
    """An edit that runs `lines`, which must be simple statements, before the statement `text`."""
    return text, "; ".join([*lines, text])


def stored(old, new):
    """An edit to the transition that the learner is given, which leaves the episode alone."""
    return YIELD, YIELD.replace(old, new, 1)


def revealing_run(bug, seed):
    """(agent, task) on which the bug clearly changes what is learned, or None.

    The right host must be within a tenth of the largest value. The bug's largest error must be over
    a tenth of it, and over three times the host's. The seed decides which task is tried first.
    """
    agent = replace(bug.agent, steps=4 * bug.agent.steps)
    host = replace(agent, edits=())
    for task in np.roll(tasks.OWN, seed):
        right, wrong = tasks.trained(host, task, 0).result, tasks.trained(agent, task, 0).result
        if agent.learns == "q" and wrong.shape != right.shape:
            continue
        noise, effect = (tasks.errors(agent, task, result).max() for result in (right, wrong))
        tenth = tasks.largest_value(agent, task) / 10
        if noise <= tenth and effect > max(3 * noise, tenth):
            return agent, task
    return None
