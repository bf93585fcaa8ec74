"""The options that commands share, and the output that they ask for."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import SpecError
from mdpc.cli import console
from mdpc.io.loading import PRISM, front_end_of, load, readable_formats
from mdpc.lang.mdp.settings import Default
from mdpc.model.model import Model
from mdpc.render.document import Document, require_matplotlib
from mdpc.solvers.request import DEFAULT_TOLERANCE

_ANALYSES = {
    "occupancy": "the policy's expected visits to each state, or its long-run shares",
    "risk": "the variance, quantiles and CVaR of the policy's return",
    "rules": "the optimal policy as a short block of rules",
}


def add_model(parser: ArgumentParser, *, several: bool = False) -> None:
    parser.add_argument(
        "spec",
        metavar="SPEC",
        nargs="+" if several else None,
        help=readable_formats(),
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=assignment,
        metavar="NAME=VALUE",
        help="override a constant or a parameter; may be repeated",
    )
    parser.add_argument("--discount", metavar="G", help="override the discount")
    parser.add_argument("--horizon", metavar="N", help="override the horizon")
    parser.add_argument("--entropy", metavar="A", help="also pay A times the policy's entropy")
    parser.add_argument(
        "--fully-observed", action="store_true", help="a policy sees the state, despite `observe`"
    )
    parser.add_argument(
        "--property",
        metavar="TEXT|NAME",
        help="for a PRISM model: a property, or its name or number in --properties",
    )
    parser.add_argument("--properties", metavar="FILE", help="a PRISM properties file")
    add_limit(parser)


def add_limit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        action="append",
        default=[],
        type=assignment,
        metavar="NAME=N",
        help="change a limit, as in STATES=5e8; may be repeated",
    )


def add_format(parser: ArgumentParser) -> None:
    formats = ("table", "json", "csv")
    parser.add_argument("--format", choices=formats, default="table", type=str.lower)


def add_solving(parser: ArgumentParser) -> None:
    parser.add_argument("--policy", metavar="NAME|FILE", help="evaluate this policy instead")
    add_accuracy(parser)
    add_step(parser)
    for name, meaning in _ANALYSES.items():
        parser.add_argument(f"--{name}", action="store_true", help=f"also give {meaning}")


def add_accuracy(parser: ArgumentParser) -> None:
    modes = parser.add_mutually_exclusive_group()
    for mode, meaning in (("exact", "in fractions"), ("numeric", "in floats, with proved bounds")):
        modes.add_argument(
            f"--{mode}", dest="mode", action="store_const", const=mode, help=f"solve {meaning}"
        )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=DEFAULT_TOLERANCE,
        metavar="T",
        help="how far apart bounds may be, relative to the largest value (default: %(default)s)",
    )
    parser.add_argument("--absolute", action="store_true", help="the tolerance is not relative")


def add_step(parser: ArgumentParser) -> None:
    parser.add_argument("--step", type=int, default=0, metavar="K", help="this step of the horizon")


def add_time_limit(parser: ArgumentParser, work: str) -> None:
    meaning = f"processor time allowed for {work} (default: {limits.SYMBOLIC_SECONDS}), "
    meaning += f"or for the bounds of a POMDP (default: {limits.POMDP_SECONDS})"
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help=meaning)


def how_to_solve(options: Namespace) -> dict[str, Any]:
    return {
        "mode": options.mode,
        "tolerance": options.tolerance,
        "relative": not options.absolute,
        "step": options.step,
        **{name: vars(options)[name] for name in _ANALYSES},
    }


def add_workers(parser: ArgumentParser, default: str) -> None:
    where = parser.add_mutually_exclusive_group()
    meaning = f"work in N processes (default: {default})"
    where.add_argument("--jobs", "--workers", type=int, metavar="N", help=meaning)
    where.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")


def add_report(parser: ArgumentParser, picture: str) -> None:
    meaning = f"also write an .html report, or {picture} as .svg, .png or .pdf"
    parser.add_argument("--report", type=_report_name, metavar="FILE", help=meaning)


def _report_name(name: str) -> str:
    if not name.lower().endswith((".html", ".htm", ".svg", ".png", ".pdf")):
        raise ArgumentTypeError(f"end the name in .html, .svg, .png or .pdf, unlike {name!r}")
    if not name.lower().endswith((".html", ".htm")):
        try:
            require_matplotlib()
        except SpecError as error:
            raise ArgumentTypeError(str(error).removeprefix("error: ")) from None
    return name


def assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (sign and name.strip() and value.strip()):
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value


def settings_of(options: Namespace) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in options.set:
        if settings.setdefault(name, value) != value:
            raise SpecError(f"--set gives `{name}` two values")
    return settings


def load_model(options: Namespace, spec: str | None = None) -> Model:
    name, defaults = spec or options.spec, {}
    if (symbolic := vars(options).get("symbolic")) and front_end_of(name) is PRISM:
        # An open constant needs some value, at which the policy and the floats are shown.
        names = [x.strip() for x in symbolic.split(",")]
        first = 2 if len(names) == 1 else 3
        defaults = {x: Default(fmpq(1, at)) for at, x in enumerate(names, first)}
    return load(
        name,
        {**defaults, **settings_of(options)},
        discount=options.discount,
        horizon=options.horizon,
        entropy=options.entropy,
        property=options.property,
        properties=options.properties,
    ).fully_observed(options.fully_observed)


def write_document(document: Document, form: str) -> None:
    """On standard output, with whatever the format has no place for on standard error."""
    console.write(document.render(form))
    for note in document.side_notes(form):
        console.tell(f"note: {note}")


def write_report(document: Document, model: Model, options: Namespace) -> None:
    if options.report is not None:
        from mdpc.visualization.show import save_report

        save_report(document, model, options.report)
