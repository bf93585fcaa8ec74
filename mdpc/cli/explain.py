"""`mdpc explain`."""

import re
from argparse import ArgumentParser, Namespace

from mdpc.base.diagnostics import SpecError
from mdpc.cli import console
from mdpc.cli.options import add_model, add_step, load_model
from mdpc.explanation.equations import state_of
from mdpc.explanation.explanations import explain
from mdpc.model.model import Model
from mdpc.render.document import Detail, Document

_FORMATS = ("table", "text", "markdown", "latex", "json", "csv")
_ALGORITHMS = ("value-iteration", "policy-evaluation", "policy-iteration")


def add_options(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--format", choices=_FORMATS, default="table", type=str.lower)
    parser.add_argument("--policy", metavar="NAME|FILE", help="explain this policy's values")
    parser.add_argument("--state", metavar="STATE", help="only this state, by name or index")
    add_step(parser)
    parser.add_argument(
        "--symbolic",
        metavar="NAME[,NAME]",
        help="keep only these parameters as symbols, or `none` (default: all)",
    )
    parser.add_argument("--all", action="store_true", help="never shorten anything")
    group = parser.add_argument_group("a textbook algorithm, sweep by sweep")
    group.add_argument("--algorithm", choices=_ALGORITHMS, type=lambda x: x.replace("_", "-"))
    group.add_argument("--in-place", action="store_true", help="use each new value at once")
    group.add_argument("--sweeps", type=int, metavar="N", help="stop after so many")
    group.add_argument(
        "--tolerance", type=float, metavar="T", help="stop at a change this small (default: 1e-6)"
    )
    modes = group.add_mutually_exclusive_group()
    for mode, meaning in (("exact", "in fractions"), ("numeric", "in floats")):
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=meaning)


def execute(options: Namespace) -> int:
    _check(options)
    model = load_model(options)
    state = int(options.state) if re.fullmatch(r"\d{1,18}", options.state or "") else options.state
    if options.algorithm:
        document = _run_algorithm(model, state, options)
    else:
        symbolic = {None: True, "none": False}.get(options.symbolic, options.symbolic)
        document = explain(
            model,
            options.policy,
            state=state,
            symbolic=symbolic,
            step=options.step,
            everything=options.all,
        )
    console.write(document.render(options.format))
    return console.DONE


def _check(options: Namespace) -> None:
    """No option is silently passed over."""
    algorithm = options.algorithm
    given = {
        "--in-place": options.in_place,
        "--tolerance": options.tolerance is not None,
        "--sweeps": options.sweeps is not None,
        f"--{options.mode}": options.mode,
        "--symbolic": options.symbolic,
        "--step": options.step,
        "--policy": options.policy,
    }
    unfit = {
        None: ["--in-place", "--tolerance", "--sweeps", "--exact", "--numeric"],
        "value-iteration": ["--symbolic", "--step", "--policy"],
        "policy-evaluation": ["--symbolic", "--step"],
        "policy-iteration": ["--symbolic", "--step", "--in-place", "--tolerance"],
    }
    for flag in filter(given.get, unfit[algorithm]):
        raise SpecError(
            f"{flag} does not go with {algorithm}" if algorithm else f"{flag} needs --algorithm"
        )
    if algorithm == "policy-evaluation" and options.policy is None:
        raise SpecError("policy-evaluation needs a --policy, such as `uniform`")


def _run_algorithm(model: Model, state: object, options: Namespace) -> Document:
    from mdpc.explanation import algorithms
    from mdpc.explanation.traces import Trace

    how: dict[str, object] = {"mode": options.mode, "sweeps": options.sweeps}
    if options.algorithm != "policy-iteration":
        how |= {"in_place": options.in_place, "tolerance": options.tolerance}
    if options.algorithm != "value-iteration":
        how["policy"] = options.policy
    states = None if state is None else [model.states.position_of(state_of(model, state)) or 0]
    trace: Trace = getattr(algorithms, options.algorithm.replace("-", "_"))(model, **how)
    return trace.document(Detail(everything=options.all), states)
