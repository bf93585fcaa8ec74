"""`mdpc verify`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mdpc.cli.options import (
    add_format,
    add_model,
    add_report,
    load_model,
    write_document,
    write_report,
)
from mdpc.verification.verify import verify


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add_format(parser)
    add_report(parser, "a map of the errors")
    judged = parser.add_mutually_exclusive_group(required=True)
    for letter in "qv":
        judged.add_argument(
            f"--{letter}",
            nargs="+",
            action="extend",
            metavar="FILE",
            help=f"a table of {letter.upper()} values, or one for each of several runs",
        )
    judged.add_argument("--policy", metavar="NAME|FILE", help="a policy, judged by its exact value")
    judged.add_argument(
        "--transitions", metavar="FILE", help="a log of transitions, held to the spec's dynamics"
    )
    judged.add_argument(
        "--markov", action="store_true", help="decide whether the spec's `observe` is Markov"
    )
    parser.add_argument(
        "--of",
        default="optimal",
        metavar="optimal|NAME|FILE|epsilon-greedy=E|soft=A",
        help="the policy whose values these should be (default: %(default)s)",
    )
    parser.add_argument(
        "--tolerance", type=float, metavar="T", help="the absolute error, or regret, to allow"
    )
    parser.add_argument(
        "--everywhere",
        action="store_true",
        help="judge a policy in every state, not from the start",
    )
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for solving a POMDP")
    log = parser.add_argument_group("for transitions")
    log.add_argument(
        "--false-alarm-rate", type=float, metavar="P", help="of right dynamics (default: 0.001)"
    )
    log.add_argument("--allow", action="append", default=[], metavar="ID", help="state-after-end")
    training = parser.add_argument_group("how the table was trained")
    training.add_argument(
        "--learning-rate", type=float, metavar="A", help="allow for the noise of this step size"
    )
    training.add_argument(
        "--visits", action="append", metavar="FILE", help="how often each entry was updated"
    )
    training.add_argument(
        "--decay", type=float, metavar="D", help="an entry's nth step size was A / n^D"
    )
    training.add_argument(
        "--max-steps", type=int, metavar="N", help="the time limit, which sharpens the diagnosis"
    )


def execute(options: Namespace) -> int:
    model = load_model(options)
    verdict = verify(
        model,
        q=_one_or_all(options.q),
        v=_one_or_all(options.v),
        policy=options.policy,
        transitions=options.transitions,
        markov=options.markov,
        of=options.of,
        tolerance=options.tolerance,
        learning_rate=options.learning_rate,
        visits=_one_or_all(options.visits),
        decay=options.decay,
        max_episode_steps=options.max_steps,
        everywhere=options.everywhere,
        false_alarm_rate=options.false_alarm_rate,
        allow=options.allow,
        time_limit=options.time_limit,
    )
    write_document(verdict.document(), options.format)
    write_report(verdict.document(), model, options)
    return verdict.exit_code


def _one_or_all(names: list[str] | None) -> Path | list[Path] | None:
    if names is None:
        return None
    return Path(names[0]) if len(names) == 1 else list(map(Path, names))
