"""The `mdpc` command.

Each command is a module with `add_options(parser)` and `execute(options)`, which returns the exit
code. Only the one that is asked for is imported.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from mdpc import __version__
from mdpc.base.limits import set_limits
from mdpc.cli.console import INTERRUPTED, guarded, prepare_streams
from mdpc.cli.supervisor import supervised

COMMANDS = {
    "solve": "values, best actions and an optimal policy, or the values of a given policy",
    "check": "compile specs and decide their claims",
    "explain": "the Bellman equations, how each number arises, and the textbook algorithms",
    "verify": "judge an agent's values, policy or transitions, and name its mistake",
    "simulate": "sample episodes under a policy, beside its exact value",
    "learn": "train a reference agent, beside the exact answer",
    "show": "draw a picture of a model and its solution, or write an HTML report",
    "sweep": "solve a spec at many values of its parameters, here or on a cluster",
    "convert": "write a model as .mdp, .npz, .prism or .graphml",
}

_EXIT_CODES = "exit codes: 0 done or passed, 1 failed, 2 bad input, 3 inconclusive or over a limit"


def main(arguments: Sequence[str]) -> int:
    """Run a command line in this process, and return its exit code."""
    return guarded(lambda: _execute(arguments))


def _execute(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="mdpc",
        description="Compile, solve and verify Markov decision processes.",
        epilog=_EXIT_CODES,
        formatter_class=_help_formatter,
    )
    parser.add_argument("--version", action="version", version=f"mdpc {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    asked = [name for name in arguments[:1] if name in COMMANDS]
    for name in asked or COMMANDS:
        job = COMMANDS[name]
        command = commands.add_parser(
            name, help=job, description=job, epilog=_EXIT_CODES, formatter_class=_help_formatter
        )
        if asked:
            module = import_module(f"mdpc.cli.{name}")
            module.add_options(command)
            command.set_defaults(execute=module.execute)
    options = parser.parse_args(arguments or ["--help"])
    with set_limits(**dict(options.limit)):
        code: int = options.execute(options)
    return code


def _help_formatter(prog: str) -> argparse.HelpFormatter:
    """Left to find the width itself, argparse would import `shutil` in every run."""
    columns = 80
    with suppress(OSError, ValueError):
        columns = int(os.environ.get("COLUMNS") or os.get_terminal_size().columns) or columns
    return argparse.HelpFormatter(prog, width=columns - 2)


def run() -> None:
    """The entry point of the `mdpc` process."""
    # Starting BLAS's threads costs more than all that a small spec needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    prepare_streams()
    sys.exit(supervised(_run_job))


def _run_job() -> int:
    try:
        return main(sys.argv[1:])
    except KeyboardInterrupt:
        return INTERRUPTED
