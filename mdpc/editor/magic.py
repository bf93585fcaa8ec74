"""The IPython cell magic `%%mdp`."""

import argparse
import shlex
from typing import NoReturn

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from mdpc.api import solve
from mdpc.base.diagnostics import MdpcError
from mdpc.claims.checker import check
from mdpc.claims.views import ClaimsDocument
from mdpc.io.loading import parse
from mdpc.render.document import Document


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__("%%mdp", add_help=False)
        self.add_argument("name", nargs="?", metavar="NAME")
        self.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
        self.add_argument("--quiet", "-q", action="store_true")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


def register(shell: InteractiveShell) -> None:
    def mdp(line: str, cell: str) -> None:
        """%%mdp [NAME] [--set NAME=VALUE] [--quiet]

        Compile the cell as a spec, keep the model in the variable NAME, and show its solution and
        the verdicts on its claims. With --quiet, only compile it.
        """
        options, settings = _read_options(line)
        try:
            # The line break stands for the magic's own line, so that errors give the cell's lines.
            model = parse("\n" + cell, settings)
            if options.name:
                shell.user_ns[options.name] = model
            if not options.quiet:
                _show(shell, solve(model).document())
                if outcomes := check(model):
                    _show(shell, ClaimsDocument(outcomes, options.name or "<spec>"))
        except MdpcError as error:
            raise UsageError(f"\n{error}") from None

    shell.register_magic_function(mdp, "cell")


def _read_options(line: str) -> tuple[argparse.Namespace, dict[str, str]]:
    parser = _Options()
    try:
        options = parser.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        parser.error(str(error))
    if options.name and not options.name.isidentifier():
        parser.error(f"`{options.name}` cannot be the name of a variable")
    if not all("=" in setting for setting in options.set):
        parser.error("--set takes NAME=VALUE")
    return options, dict(setting.split("=", 1) for setting in options.set)


def _show(shell: InteractiveShell, document: Document) -> None:
    shell.display_pub.publish({"text/plain": document.text(), "text/html": document.html()})
