"""The `mdpc` command.

Each command is a module with `add_options(parser)` and `execute(options)`, which returns the exit
code. Only the one that is asked for is imported. This module imports next to nothing itself, since
whatever is loaded before the supervisor forks is copied, and later freed, in both processes.
"""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module

from mdpc import __version__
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
    "convert": "write a model as .mdp, .npz, .prism, .pomdp or .graphml",
    "fmt": "rewrite specs in one style",
    "lsp": "serve an editor, by the Language Server Protocol on standard input and output",
}

_EXIT_CODES = "exit codes: 0 done or passed, 1 failed, 2 bad input, 3 inconclusive or over a limit"


def main(arguments: Sequence[str]) -> int:
    """Run a command line in this process, and return its exit code."""
    from mdpc.cli.console import guarded

    return guarded(lambda: _execute(arguments))


def _execute(arguments: Sequence[str]) -> int:
    import argparse

    from mdpc.base.limits import set_limits

    # Left to find the width itself, argparse would import `shutil` in every run.
    formatter = partial(argparse.HelpFormatter, width=_terminal_columns() - 2)
    parser = argparse.ArgumentParser(
        prog="mdpc",
        description="Compile, solve and verify Markov decision processes.",
        epilog=_EXIT_CODES,
        formatter_class=formatter,
    )
    parser.add_argument("--version", action="version", version=f"mdpc {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    asked = [name for name in arguments[:1] if name in COMMANDS]
    for name in asked or COMMANDS:
        job = COMMANDS[name]
        command = commands.add_parser(
            name, help=job, description=job, epilog=_EXIT_CODES, formatter_class=formatter
        )
        if asked:
            # These load faster from here than from deep within a chain of imports.
            import_module("numpy")
            import_module("flint")
            module = import_module(f"mdpc.cli.{name}")
            module.add_options(command)
            command.set_defaults(execute=module.execute)
    options = parser.parse_args(arguments or ["--help"])
    with set_limits(**dict(options.limit)):
        code: int = options.execute(options)
    return code


def _terminal_columns() -> int:
    with suppress(OSError, ValueError):
        return int(os.environ.get("COLUMNS") or os.get_terminal_size().columns) or 80
    return 80


def run() -> None:
    """The entry point of the `mdpc` process."""
    # Starting BLAS's threads costs more than all that a small spec needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _prepare_streams()
    sys.exit(supervised(_run_job))


def _prepare_streams() -> None:
    """Make the standard streams UTF-8, and open any that is closed."""
    for name in ("stdin", "stdout", "stderr"):
        # If one is closed, the next file to be opened would take its place.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _run_job() -> int:
    try:
        return main(sys.argv[1:])
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
