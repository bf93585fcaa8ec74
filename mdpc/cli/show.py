"""`mdpc show`."""

from argparse import ArgumentParser, Namespace

from mdpc.cli import console
from mdpc.cli.options import add_model, add_solving, add_time_limit, how_to_solve, load_model
from mdpc.solvers.views.document import SolutionDocument
from mdpc.visualization.show import kind_for, show


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    where = "an .html report, a .svg, .png or .pdf picture, or a .dot graph"
    add("-o", "--output", required=True, metavar="FILE", help=where)
    add(
        "--kind",
        choices=SolutionDocument.kinds,
        type=str.lower,
        help="by default, the one that suits the model",
    )
    add(
        "--state", help="draw what it leads to, or its Q; with --axes, it holds the other variables"
    )
    add("--depth", type=int, metavar="N", help="the steps to draw from that state (default: 1)")
    add("--axes", default=(), metavar="X[,Y]", help="the variables to draw along, or a shape: 4x12")
    add("--symbolic", metavar="NAME", help="draw Q against this parameter, or give it the slider")
    add_time_limit(parser, "--symbolic")
    add_solving(parser)


def execute(options: Namespace) -> int:
    kind_for(options.output, options.kind)
    names = ("kind", "state", "depth", "axes", "symbolic", "time_limit", "policy")
    chosen = {name: vars(options)[name] for name in names}
    show(load_model(options), options.output, **chosen, **how_to_solve(options))
    return console.DONE
