"""One version of an open spec, and the work that goes on in the background to learn about it."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from mdpc.base.diagnostics import Diagnostic, MdpcError, Source, in_source_order
from mdpc.editor.evaluation import Finding, Hint, Report, evaluate
from mdpc.editor.symbols import Word, analyse
from mdpc.editor.text import SavedText
from mdpc.editor.workers import Stopped, WorkerPool
from mdpc.lang.mdp.parser import parse

CHECKING_SECONDS = 20
# If checking takes longer, the syntax errors are shown by themselves first.
_PROMPT_SECONDS = 0.5
# The pause in typing after which a spec is solved.
_PAUSE_SECONDS = 0.15
_TOO_HEAVY = "this spec takes too long to check as you type; run `mdpc check`"


class Revision:
    """`words` are complete once `checked` is set, and `hints` and `report` once `solved` is."""

    def __init__(self, saved: SavedText, version: int | None) -> None:
        self.saved, self.version = saved, version
        self.diagnostics: list[Diagnostic] = []
        self.words: list[Word] = []
        self.hints: list[Hint] = []
        self.report = ""
        self.checked, self.solved = asyncio.Event(), asyncio.Event()

    def word_at(self, offset: int) -> Word | None:
        """The word that holds an offset, or ends at it."""
        after = bisect_right(self.words, offset, key=lambda word: word.start)
        return self.words[after - 1] if after and offset <= self.words[after - 1].end else None

    async def check(self, pool: WorkerPool, publish: Callable[[], None]) -> None:
        source = self.saved.source
        has_diagnostics = asyncio.Event()

        def receive(found: list[Diagnostic] | list[Word]) -> None:
            if has_diagnostics.is_set():
                self.words = [x for x in found if isinstance(x, Word)]
            else:
                self.diagnostics = [x for x in found if isinstance(x, Diagnostic)]
                has_diagnostics.set()
                publish()

        async def report_syntax_errors() -> None:
            await asyncio.sleep(_PROMPT_SECONDS)
            if not has_diagnostics.is_set():
                errors = await asyncio.to_thread(_syntax_errors, source)
                if not has_diagnostics.is_set():
                    self.diagnostics = errors
                    publish()

        early = asyncio.create_task(report_syntax_errors())
        try:
            await pool.run(partial(analyse, source), receive, CHECKING_SECONDS)
        except Stopped:
            self.diagnostics.append(Diagnostic(_TOO_HEAVY, severity="note"))
            publish()
        finally:
            early.cancel()
        self.checked.set()

    async def solve(self, pool: WorkerPool, turn: asyncio.Lock, seconds: float) -> None:
        """Specs take turns, so that the other processes stay free for checking."""
        if not self.words or any(x.severity == "error" for x in self.diagnostics):
            return
        await asyncio.sleep(_PAUSE_SECONDS)
        async with turn:
            try:
                await pool.run(
                    partial(evaluate, self.saved.source, seconds), self._receive, seconds
                )
            except Stopped:
                what = "some claims are not decided" if self.report else "not solved"
                offset = len(self.saved.source.text.rstrip())
                self.hints.append(Hint(offset, f"{what} within {seconds:g} s"))
        self.diagnostics = in_source_order(dict.fromkeys(self.diagnostics))

    def _receive(self, finding: Finding) -> None:
        match finding:
            case Hint():
                self.hints.append(finding)
            case Report(text):
                self.report = text
            case _:
                self.diagnostics.append(finding)


def _syntax_errors(source: Source) -> list[Diagnostic]:
    try:
        return list(parse(source, recover=True).errors)
    except MdpcError as error:
        return error.diagnostics
