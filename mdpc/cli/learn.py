"""`mdpc learn`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from mdpc.base.files import checked_suffix
from mdpc.cli import console
from mdpc.cli.options import (
    add_format,
    add_model,
    add_report,
    add_workers,
    load_model,
    write_document,
    write_report,
)
from mdpc.cli.simulate import POLICY_HELP, add_sampling
from mdpc.learning.agents.catalogue import AGENTS
from mdpc.learning.learn import learn
from mdpc.learning.learned_table import SUFFIXES, write_table

_COUNTS = {
    "steps": "train for N steps (default: 200000, or 50000 for dqn)",
    "episodes": "train for N episodes",
    "seeds": "train N times, counting up from --seed (default: 5, or 1 for a deep agent)",
}
_AGENT_OPTIONS = {
    "epsilon": (float, "E", "how often a random action is taken (default: 0.1)"),
    "learning_rate": (float, "A", "the step size, which is constant unless --decay is given too"),
    "decay": (float, "W", "a table's step size is A / visits^W; a network's is A × (share left)^W"),
    "initial_value": (float, "R", "what a table starts at, in rewards (default: 0)"),
    "n": (int, "N", "n-step TD's number of rewards (default: 4)"),
    "huber_delta": (float, "D", "where DQN's loss turns linear (default: past its final errors)"),
    "lam": (float, "L", "GAE's λ (default: 0.95)"),
    "clip": (float, "C", "PPO's clipping (default: 0.2 for ppo, none for actor-critic)"),
    "observation": (str, "one_hot|vector", "what a network sees (default: one_hot while small)"),
}


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add_format(parser)
    add = parser.add_argument
    add("--agent", default="q-learning", metavar="NAME", type=_agent, help=", ".join(AGENTS))
    add("--policy", metavar="NAME|FILE", help=f"to predict: {POLICY_HELP} (default: uniform)")
    for name, meaning in _COUNTS.items():
        add(f"--{name}", type=int, metavar="N", help=meaning)
    add_sampling(parser)
    add("--checkpoints", type=int, default=10, metavar="N", help="measure N times (default: 10)")
    add_workers(parser, "one per core, if the seeds take long enough")
    add_report(parser, "the learning curves")
    add("--trace", action="store_true", help="print each update (by default, of 3 episodes)")
    add("-o", "--output", metavar="FILE", help="write the first seed's table: .csv, .json or .npy")
    add("--visits", metavar="FILE", help="write how often each of its entries was updated")
    add = parser.add_argument_group("the agent's options").add_argument
    for name, (kind, metavar, meaning) in _AGENT_OPTIONS.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=meaning)
    add(
        "--exploring-starts",
        action="store_true",
        default=None,
        help="begin each episode with a uniformly random choice, in any state",
    )
    add("--replay", action=BooleanOptionalAction, help="whether DQN replays (default: it does)")
    add(
        "--target-network",
        action=BooleanOptionalAction,
        help="whether DQN has one (default: it has)",
    )


def execute(options: Namespace) -> int:
    for path in filter(None, (options.output, options.visits)):
        checked_suffix(path, SUFFIXES)
    names = [*_COUNTS, *_AGENT_OPTIONS, "exploring_starts", "replay", "target_network"]
    names += ["policy", "seed", "max_steps", "checkpoints", "trace"]
    chosen = {name: vars(options)[name] for name in [*names, "scheduler"]}
    result = learn(load_model(options), options.agent, workers=options.jobs, **chosen)
    if options.output is not None:
        write_table(options.output, result, result.runs[0].values)
    if options.visits is not None:
        write_table(options.visits, result, result.runs[0].visits, "visits")
    write_document(result.document(), options.format)
    write_report(result.document(), result.model, options)
    return console.DONE


def _agent(name: str) -> str:
    return name.lower().replace("_", "-")
