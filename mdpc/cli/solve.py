"""`mdpc solve`."""

from argparse import ArgumentParser, Namespace
from typing import Any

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
from mdpc.model.model import Model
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
        return _symbolically(model, how, options)
    if options.policy is None:
        solution = solve(model, **how)
    else:
        solution = evaluate(model, options.policy, **how)
    if options.format == "table":
        digits = digits_for(options.tolerance)
        console.write(
            as_text(solution, summary=options.summary, everything=options.all, digits=digits)
        )
    elif options.format == "json":
        console.write(
            solution_data.as_json(solution, summary=options.summary, every_step=options.all)
        )
    else:
        console.write(
            solution_data.as_csv(solution, summary=options.summary, every_step=options.all)
        )
        for note in solution.notes:
            console.tell(f"note: {note}")
    return console.DONE


def _symbolically(model: Model, how: dict[str, Any], options: Namespace) -> int:
    from mdpc.symbolic import data_views as symbolic_data
    from mdpc.symbolic import text_views as symbolic_text

    names, how = options.symbolic.split(","), how | {"time_limit": options.time_limit}
    if options.policy is None:
        solution = solve(model, symbolic=names, **how)
    else:
        solution = evaluate(model, options.policy, symbolic=names, **how)
    if options.format == "table":
        console.write(
            symbolic_text.as_text(solution, summary=options.summary, everything=options.all)
        )
    else:
        write = symbolic_data.as_json if options.format == "json" else symbolic_data.as_csv
        console.write(write(solution, summary=options.summary))
        if options.all and solution.step is not None:
            console.tell(f"note: these are the closed forms of step {solution.step} only")
    return console.DONE
