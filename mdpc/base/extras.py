"""Libraries that only some jobs need, and what to say when one is missing."""

from importlib.util import find_spec

from mdpc.base.diagnostics import Diagnostic, SpecError


def require(library: str, extra: str, job: str) -> None:
    if find_spec(library) is None:
        message = f"{job} needs {library}, which comes with the extra mdpc[{extra}]"
        advice = f"run `pip install '.[{extra}]'` in mdpc's folder, or `pip install {library}`"
        raise SpecError(Diagnostic(message, notes=(advice,)))
