"""`mdpc sweep`."""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from functools import partial

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import checked_suffix, replacing
from mdpc.cli import console
from mdpc.cli.options import (
    add_format,
    add_model,
    add_solving,
    add_workers,
    assignment,
    how_to_solve,
    settings_of,
    write_document,
)
from mdpc.render.document import Detail, Focus, require_matplotlib
from mdpc.solvers.views.numbers import digits_for
from mdpc.sweeps.results import Failed
from mdpc.sweeps.sweep import Sweep, sweep
from mdpc.sweeps.views import GrowingTable, failures_text

_TABLES, _PICTURES = (".csv", ".json"), (".svg", ".png", ".pdf")
_OVER = (
    "a parameter, a constant, discount, horizon or entropy, with a list 0.1,0.5, integers 2..9, "
    "steps 0..1:0.1 or a count 0..1@11; repeat it for a grid"
)
_OUTPUT = "a .csv or .json table, or a .svg, .png or .pdf plot; the same command then resumes"


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add(
        "--over", action="append", required=True, type=assignment, metavar="NAME=VALUES", help=_OVER
    )
    add_format(parser)
    add_solving(parser)
    add("--time-limit", type=float, metavar="SECONDS", help="for a POMDP's bounds at each point")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--state", action="append", default=[], help="report its V and Q; may be repeated")
    which("--all", action="store_true", help="report V and Q in every state")
    add("-o", "--output", metavar="FILE", help=_OUTPUT)
    add("--journal", metavar="FILE", help="keep results here, to resume (default: OUTPUT.journal)")
    add_workers(parser, "one per core")
    add("--no-reuse", action="store_true", help="solve each point from nothing")


def execute(options: Namespace) -> int:
    over = dict(options.over)
    if len(over) < len(options.over):
        raise SpecError("--over gives one name twice; join its values with commas")
    suffix = options.output and checked_suffix(options.output, (*_TABLES, *_PICTURES))
    if suffix in _PICTURES:
        require_matplotlib()
    journal = options.journal or (options.output and f"{options.output}.journal")
    with ExitStack() as files:
        files.push(partial(_say_how_to_resume, journal))
        table = files.enter_context(
            GrowingTable(options.output, options.all or bool(options.state))
        )
        result = sweep(
            options.spec,
            over,
            settings_of(options),
            discount=options.discount,
            horizon=options.horizon,
            entropy=options.entropy,
            property=options.property,
            properties=options.properties,
            policy=options.policy,
            fully_observed=options.fully_observed,
            time_limit=options.time_limit,
            states="all" if options.all else options.state,
            workers=options.jobs,
            scheduler=options.scheduler,
            journal=journal,
            reuse=not options.no_reuse,
            on_point=table.add if suffix == ".csv" else None,
            **how_to_solve(options),
        )
    if resumed := sum(point.was_journalled for point in result):
        console.tell(f"note: {resumed:,} of {len(result):,} points were already in {journal}")
    _write(result, options, suffix)
    if not result.failures:
        return console.DONE
    console.tell(failures_text(result))
    failed = [x.result for x in result if isinstance(x.result, Failed)]
    if any(not (x.is_over_limit or x.is_infeasible) for x in failed):
        return console.BAD_INPUT
    return console.FAILED if any(x.is_infeasible for x in failed) else console.INCONCLUSIVE


def _say_how_to_resume(journal: str | None, stop: type[BaseException] | None, *_: object) -> None:
    if journal and stop is KeyboardInterrupt:
        console.tell(f"interrupted; the same command resumes from {journal}")


def _write(result: Sweep, options: Namespace, suffix: str | None) -> None:
    document = result.document(Detail(digits=digits_for(options.tolerance)))
    if suffix is None:
        write_document(document, options.format)
    elif suffix in _TABLES:
        with replacing(options.output) as file:
            file.writelines(text.encode() for text in document.render(suffix[1:]))
    elif len(result.failures) < len(result):
        document.picture(None, Focus()).save(options.output)
