"""`mdpc solve`."""

from argparse import ArgumentParser, Namespace

from mdpc.api import evaluate, solve
from mdpc.cli import console
from mdpc.cli.options import (
    add_format,
    add_model,
    add_solving,
    add_time_limit,
    how_to_solve,
    load_model,
)
from mdpc.solvers.views import data as solution_data
from mdpc.solvers.views.numbers import digits_for
from mdpc.solvers.views.text import as_text


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add_format(parser)
    add_solving(parser)
    parser.add_argument(
        "--symbolic", metavar="NAME[,NAME]", help="give closed forms in these parameters"
    )
    add_time_limit(parser, "closed forms")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--summary", action="store_true", help="leave out the states")
    length.add_argument(
        "--all",
        action="store_true",
        help="never shorten a table, and write every step as JSON or CSV",
    )


def execute(options: Namespace) -> int:
    model = load_model(options)
    how = how_to_solve(options)
    if options.symbolic is not None:
        how |= {"symbolic": options.symbolic.split(","), "time_limit": options.time_limit}
    if options.policy is None:
        solution = solve(model, **how)
    else:
        solution = evaluate(model, options.policy, **how)
    every_step = options.all and solution.mode != "symbolic"
    if options.format == "table" and solution.mode == "symbolic":
        from mdpc.symbolic.views import as_text as closed_forms

        console.write(closed_forms(solution, summary=options.summary, everything=options.all))
    elif options.format == "table":
        digits = digits_for(options.tolerance)
        console.write(
            as_text(solution, summary=options.summary, everything=options.all, digits=digits)
        )
    elif options.format == "json":
        console.write(
            solution_data.as_json(solution, summary=options.summary, every_step=every_step)
        )
    else:
        console.write(
            solution_data.as_csv(solution, summary=options.summary, every_step=every_step)
        )
        for note in solution.notes:
            console.tell(f"note: {note}")
    if options.all and not every_step and options.format != "table" and solution.step is not None:
        console.tell(f"note: these are the closed forms of step {solution.step} only")
    return console.DONE
