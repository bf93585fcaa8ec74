"""`mdpc fmt`."""

import sys
from argparse import ArgumentParser, Namespace

from mdpc.base import files
from mdpc.base.diagnostics import MdpcError, SpecError
from mdpc.cli import console
from mdpc.cli.options import add_limit
from mdpc.editor.formatter import format_spec
from mdpc.io.loading import SPEC, front_end_of

_STANDARD_INPUT = "-"


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a .mdp file, or - for standard input and output"
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and exit with 1 if a file would change"
    )
    add_limit(parser)


def execute(options: Namespace) -> int:
    codes = []
    for name in options.files:
        try:
            codes.append(_format(name, options.check))
        except MdpcError as error:
            console.tell(error)
            codes.append(console.exit_code_of(error))
    return console.gravest(codes)


def _format(name: str, only_check: bool) -> int:
    if front_end_of(name) not in (SPEC, None):
        raise SpecError(f"{name} is not a .mdp spec, and nothing else can be formatted")
    is_piped = name == _STANDARD_INPUT
    content = sys.stdin.buffer.read() if is_piped else files.read_bytes(name, "SPEC_BYTES")
    files.text_of(name, content)  # refuses what is not UTF-8
    formatted = format_spec(content.decode(), "<stdin>" if is_piped else name).encode()
    if is_piped and not only_check:
        sys.stdout.buffer.write(formatted)
    elif formatted != content:
        if only_check:
            console.write(f"{name} is not formatted\n")
            return console.FAILED
        with files.replacing(name) as file:
            file.write(formatted)
        console.write(f"formatted {name}\n")
    return console.DONE
