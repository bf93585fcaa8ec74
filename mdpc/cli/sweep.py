"""`mdpc sweep`."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import IO

from mdpc.base.arguments import require
from mdpc.base.diagnostics import SpecError
from mdpc.base.files import append_whole, checked_suffix, replacing
from mdpc.cli import console
from mdpc.cli.options import (
    add_format,
    add_model,
    add_solving,
    add_workers,
    assignment,
    how_to_solve,
    settings_of,
)
from mdpc.solvers.views.numbers import digits_for
from mdpc.sweeps import views as sweeps
from mdpc.sweeps.points import Failed
from mdpc.sweeps.sweep import Point, Sweep, sweep

_TABLES, _PICTURES = (".csv", ".json"), (".svg", ".png", ".pdf")
_OVER = (
    "a parameter, a constant, discount or horizon, with a list 0.1,0.5, integers 2..9, steps "
    "0..1:0.1 or a count 0..1@11; repeat it for a grid"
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
        require("matplotlib", "plot", "a picture")
    journal = options.journal or (options.output and f"{options.output}.journal")
    with ExitStack() as files:
        files.push(partial(_say_how_to_resume, journal))
        growing = _GrowingTable(options, files) if suffix == ".csv" else None
        result = sweep(
            options.spec,
            over,
            settings_of(options),
            discount=options.discount,
            horizon=options.horizon,
            property=options.property,
            properties=options.properties,
            policy=options.policy,
            states="all" if options.all else options.state,
            workers=options.jobs,
            scheduler=options.scheduler,
            journal=journal,
            reuse=not options.no_reuse,
            on_point=None if growing is None else growing.add,
            **how_to_solve(options),
        )
    if resumed := sum(point.was_journalled for point in result):
        console.tell(f"note: {resumed:,} of {len(result):,} points were already in {journal}")
    _write(result, options, suffix)
    if not result.failures:
        return console.DONE
    console.tell(sweeps.failures_text(result))
    is_bad = any(isinstance(x.result, Failed) and not x.result.is_over_limit for x in result)
    return console.BAD_INPUT if is_bad else console.INCONCLUSIVE


def _say_how_to_resume(journal: str | None, stop: type[BaseException] | None, *_: object) -> None:
    if journal and stop is KeyboardInterrupt:
        console.tell(f"interrupted; the same command resumes from {journal}")


def _write(result: Sweep, options: Namespace, suffix: str | None) -> None:
    if suffix in _PICTURES:
        from mdpc.sweeps.plots import sweep_curves

        if len(result.failures) < len(result):
            sweep_curves(result).save(options.output)
        return
    texts: Iterable[str]
    match suffix[1:] if suffix else options.format:
        case "csv":
            texts = sweeps.as_csv(result)
        case "json":
            texts = sweeps.as_json(result)
        case _:
            texts = [sweeps.as_text(result, digits_for(options.tolerance))]
    if suffix is None:
        console.write(texts)
    else:
        with replacing(options.output) as file:
            file.writelines(text.encode() for text in texts)


class _GrowingTable:
    """The output while the sweep runs: whole rows, in the order that they arrive."""

    def __init__(self, options: Namespace, files: ExitStack) -> None:
        self._path, self._files = options.output, files
        self._has_states = bool(options.all or options.state)
        self._file: IO[bytes] | None = None

    def add(self, point: Point) -> None:
        if self._file is None:
            if os.path.exists(self._path) and not os.path.isfile(self._path):
                return
            with replacing(self._path) as file:
                heading = sweeps.heading(list(point.at), self._has_states)
                file.write(sweeps.csv_line(heading).encode())
            self._file = self._files.enter_context(open(self._path, "ab", 0))  # noqa: SIM115
        rows = "".join(map(sweeps.csv_line, sweeps.rows(point, self._has_states)))
        append_whole(self._file, rows.encode())
