"""`mdpc solve`."""

from argparse import ArgumentParser, Namespace

from mdpc.api import evaluate, solve
from mdpc.base.diagnostics import SpecError
from mdpc.cli import console
from mdpc.cli.options import (
    add_format,
    add_model,
    add_solving,
    add_time_limit,
    how_to_solve,
    load_model,
    write_document,
)
from mdpc.render.document import Detail
from mdpc.solvers.request import DEFAULT_TOLERANCE
from mdpc.solvers.views.numbers import digits_for


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add_format(parser)
    add_solving(parser)
    parser.add_argument(
        "--symbolic", metavar="NAME[,NAME]", help="give closed forms in these parameters"
    )
    add_time_limit(parser, "closed forms")
    parser.add_argument(
        "--frontier", metavar="MEASURE", help="trade the objective off against this measure"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--summary", action="store_true", help="leave out the states")
    length.add_argument(
        "--all",
        action="store_true",
        help="never shorten a table, and write every step as JSON or CSV",
    )


def execute(options: Namespace) -> int:
    model = load_model(options)
    how = how_to_solve(options) | {"time_limit": options.time_limit}
    if options.symbolic is not None:
        how |= {"symbolic": options.symbolic.split(",")}
    if options.frontier is not None:
        if options.policy is not None:
            raise SpecError("--frontier ranges over all policies, so it does not go with --policy")
        how |= {"frontier": options.frontier}
    if options.policy is None:
        solution = solve(model, **how)
    else:
        solution = evaluate(model, options.policy, **how)
    detail = Detail(options.summary, options.all, digits_for(options.tolerance))
    write_document(solution.document(detail), options.format)
    # argparse leaves the default object itself in place unless the option is given.
    is_asked = options.tolerance is not DEFAULT_TOLERANCE
    is_missed = is_asked and not getattr(solution, "is_within_tolerance", True)
    return console.INCONCLUSIVE if is_missed else console.DONE
