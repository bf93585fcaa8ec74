"""`mdpc lsp`."""

from argparse import ArgumentParser, Namespace

from mdpc.base.arguments import between, require
from mdpc.cli import console
from mdpc.cli.options import add_limit


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=float,
        default=1,
        metavar="S",
        help="the seconds that values and verdicts may take; 0 for none (default: %(default)s)",
    )
    parser.add_argument("--stdio", action="store_true", help="the default, which some editors pass")
    add_limit(parser)


def execute(options: Namespace) -> int:
    seconds = between("the time limit", options.time_limit, 0, 3600)
    require("pygls", "editor", "the language server")
    from mdpc.editor.server import serve

    serve(seconds)
    return console.DONE
