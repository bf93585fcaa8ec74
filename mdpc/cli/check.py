"""`mdpc check`."""

from argparse import ArgumentParser, Namespace

from mdpc.base.diagnostics import MdpcError, SpecError
from mdpc.claims.checker import check
from mdpc.claims.outcome import Outcome
from mdpc.claims.views import ClaimsDocument
from mdpc.cli import console
from mdpc.cli.options import (
    add_accuracy,
    add_format,
    add_model,
    add_time_limit,
    load_model,
    settings_of,
    write_document,
)
from mdpc.io.loading import PRISM, front_end_of
from mdpc.render.captions import describe, size_of
from mdpc.render.document import Detail
from mdpc.solvers.request import DEFAULT_TOLERANCE


def add_options(parser: ArgumentParser) -> None:
    add_model(parser, several=True)
    add_format(parser)
    add_time_limit(parser, "each claim `for all` values of a parameter")
    parser.add_argument(
        "--claim", action="append", metavar="TEXT", help="decide this instead; may be repeated"
    )
    add_accuracy(parser)


def _is_bare(options: Namespace, name: str) -> bool:
    """A PRISM model with nothing asked of it, which can still be compiled."""
    asked = options.discount, options.horizon, options.claim
    return front_end_of(name) is PRISM and not any(asked)


def _check_properties(options: Namespace) -> int:
    from mdpc.solvers.views.numbers import digits_for

    for name in ("claim", "discount", "horizon", "entropy", "time_limit"):
        if vars(options)[name] is not None:
            raise SpecError(f"--{name.replace('_', '-')} does not go with checking properties")
    if len(options.spec) > 1:
        raise SpecError("properties are checked on one model at a time")
    answers = check(
        options.spec[0],
        properties=options.properties,
        property=options.property,
        settings=settings_of(options),
        mode=options.mode,
        tolerance=options.tolerance,
        relative=not options.absolute,
    )
    for error in dict.fromkeys(str(answer.error) for answer in answers if answer.error):
        console.tell(error)
    write_document(answers.document(Detail(digits=digits_for(options.tolerance))), options.format)
    return console.EXIT_CODE_OF_VERDICT.get(answers.verdict, console.BAD_INPUT)


def execute(options: Namespace) -> int:
    if options.property is not None or options.properties is not None:
        return _check_properties(options)
    if options.mode or options.absolute or options.tolerance != DEFAULT_TOLERANCE:
        raise SpecError(
            "claims choose their own accuracy: a mode or a tolerance needs --properties"
        )
    outcomes: list[Outcome] = []
    errors: list[MdpcError] = []
    for name in options.spec:
        is_bare = _is_bare(options, name)
        try:
            posed = Namespace(**vars(options) | {"horizon": 1}) if is_bare else options
            model = load_model(posed, name)
            found = [
                outcome
                for text in options.claim or [None]
                for outcome in check(model, text, time_limit=options.time_limit)
            ]
        except MdpcError as error:
            console.tell(error)
            errors.append(error)
            continue
        outcomes += found
        if options.format == "table":
            description = (size_of if is_bare else describe)(model)
            write_document(ClaimsDocument(found, name, description), "table")
    document = ClaimsDocument(outcomes, errors=list(map(str, errors)))
    if options.format != "table":
        write_document(document, options.format)
    codes = [console.EXIT_CODE_OF_VERDICT[document.verdict]]
    return console.gravest([*codes, *map(console.exit_code_of, errors)])
