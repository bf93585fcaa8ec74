"""`mdpc simulate`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from mdpc.base.files import checked_suffix
from mdpc.cli import console
from mdpc.cli.options import add_format, add_model, load_model, write_document
from mdpc.simulation.simulate import simulate
from mdpc.simulation.simulator import Simulator
from mdpc.simulation.transition_files import SUFFIXES, write_transitions

POLICY_HELP = "optimal, uniform, epsilon-greedy=E, soft=A, a policy of the spec, or a file"


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add_format(parser)
    parser.add_argument(
        "--policy",
        default="optimal",
        metavar="NAME|FILE",
        help=f"{POLICY_HELP} (default: %(default)s)",
    )
    parser.add_argument(
        "--episodes", type=int, default=1000, metavar="N", help="default: %(default)s"
    )
    add_sampling(parser)
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for solving a POMDP")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write the transitions: .csv, .jsonl or .npz"
    )


def add_sampling(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--max-steps",
        type=int,
        metavar="N",
        help="truncate an episode after N steps (default: the horizon, or else 100 to 10000, "
        "by the discount)",
    )


def execute(options: Namespace) -> int:
    if options.output is not None:
        checked_suffix(options.output, SUFFIXES)
    model = load_model(options)
    record = None
    if options.output and model.is_continuous:
        from mdpc.simulation.continuous_episodes import write_real_transitions

        record = partial(write_real_transitions, options.output, model)
    elif options.output:
        record = partial(write_transitions, options.output, Simulator.of(model))
    result = simulate(
        model,
        options.policy,
        episodes=options.episodes,
        seed=options.seed,
        max_steps=options.max_steps,
        record=record,
        time_limit=options.time_limit,
    )
    write_document(result.document(), options.format)
    return console.DONE
