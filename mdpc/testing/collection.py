"""The pytest items of a spec. Collection only parses it; the first test to run compiles it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from mdpc.base.diagnostics import Fault, MdpcError
from mdpc.base.files import read_text
from mdpc.claims.checker import claims_of
from mdpc.claims.outcome import Outcome
from mdpc.io.loading import load
from mdpc.lang.mdp import parser, syntax
from mdpc.lang.mdp.characters import read_source
from mdpc.testing.claims import verdict_of
from mdpc.testing.failures import VerdictError, require_pass


class SpecFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            tree = parser.parse(read_source(self._shown, read_text(self.path)))
            spans = [node.claim.span for node in tree.find(syntax.ExpectDecl)]
        except MdpcError:
            # An error now would abort the whole run, so it is left to the test `compiles`.
            spans = []
        seen: Counter[str] = Counter()
        for number, span in enumerate(spans):
            text = " ".join(span.text.split())
            seen[text] += 1
            name = text if seen[text] == 1 else f"{text} ({seen[text]})"
            yield ClaimItem.from_parent(self, name=name, spec=self, number=number, line=span.line)
        if not spans:
            yield ClaimItem.from_parent(self, name="compiles", spec=self, number=None, line=1)

    @property
    def _shown(self) -> str:
        here = self.config.invocation_params.dir
        is_near = self.path.is_relative_to(here) and Path.cwd() == here
        return str(self.path.relative_to(here) if is_near else self.path)

    @cached_property
    def decide(self) -> Callable[[int], Outcome] | MdpcError:
        """Decides the claim of a number; or the error with which the spec fails to compile."""
        try:
            claims, decide = claims_of(load(self._shown))
        except MdpcError as error:
            return error
        return lambda number: decide(claims[number])

    def teardown(self) -> None:
        self.__dict__.pop("decide", None)


class ClaimItem(pytest.Item):
    """Tests the spec's claim of this number, or, if that is None, that the spec compiles."""

    def __init__(self, *, spec: SpecFile, number: int | None, line: int, **rest: Any) -> None:
        super().__init__(**rest)
        self._spec, self._number, self._line = spec, number, line
        self._outcome: Outcome | None = None
        self.add_marker("mdp")

    def runtest(self) -> None:
        decide = self._spec.decide
        if isinstance(decide, MdpcError):
            raise decide
        if self._number is not None:
            try:
                self._outcome = decide(self._number)
            except Fault as fault:
                raise MdpcError(fault.diagnostic()) from None
            require_pass(verdict_of(self._outcome))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, VerdictError):
            return str(self._outcome)
        if isinstance(excinfo.value, MdpcError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line - 1, f"expect {self.name}"
