"""`mdpc convert`"""

import os
from argparse import ArgumentParser, Namespace

from mdpc.base.diagnostics import SpecError
from mdpc.cli.console import DONE, tell
from mdpc.cli.options import add_model, load_model
from mdpc.io.saving import format_of, save, writable_formats
from mdpc.render.columns import counted


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help=writable_formats(),
    )
    parser.add_argument(
        "--flat", action="store_true", help="list every state, and keep none of a spec's own text"
    )


def execute(options: Namespace) -> int:
    source, target = options.spec, options.output
    # Only a PRISM model is written as one that a policy sees whole.
    if format_of(target) != ".prism" and options.fully_observed:
        raise SpecError("--fully-observed is no part of a model; give it where the file is used")
    if os.path.exists(source) and os.path.exists(target) and os.path.samefile(source, target):
        raise SpecError(f"{target} is the file being converted; write to another")
    model = load_model(options)
    save(model, target, flat=options.flat)
    size = "real variables" if model.is_continuous else counted(model.state_count, "state")
    tell(f"wrote {target}: {size}")
    return DONE
