"""`mdpc lsp`: translates between the Language Server Protocol and the rest of this package."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal, TypeVar

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from mdpc import __version__
from mdpc.base.diagnostics import Diagnostic, MdpcError
from mdpc.editor import symbols, vocabulary
from mdpc.editor.completion import complete
from mdpc.editor.formatter import formatted_unless_wrong
from mdpc.editor.revision import CHECKING_SECONDS, Revision
from mdpc.editor.symbols import Word
from mdpc.editor.text import SavedText
from mdpc.editor.workers import WorkerPool
from mdpc.lang.mdp.data import DATA_FUNCTIONS

_T = TypeVar("_T")
_Kind = lsp.CompletionItemKind

# For each role of a word, its semantic token type and its icon among completions.
_ROLES = {
    "keyword": ("keyword", _Kind.Keyword),
    "comment": ("comment", _Kind.Text),
    "number": ("number", _Kind.Value),
    "string": ("string", _Kind.Value),
    "constant": ("variable", _Kind.Constant),
    "parameter": ("parameter", _Kind.Constant),
    "enum": ("enum", _Kind.Enum),
    "symbol": ("enumMember", _Kind.EnumMember),
    "function": ("function", _Kind.Function),
    "built-in": ("function", _Kind.Function),
    "variable": ("property", _Kind.Field),
    "measure": ("property", _Kind.Field),
    "local": ("variable", _Kind.Variable),
    "label": ("parameter", _Kind.Variable),
    "state": ("class", _Kind.Class),
    "action": ("method", _Kind.Method),
    "policy": ("namespace", _Kind.Module),
}
_TOKEN_TYPES = list(dict.fromkeys(name for name, _ in _ROLES.values()))
_MODIFIERS = {"constant": "readonly", "built-in": "defaultLibrary"}
_LEGEND = lsp.SemanticTokensLegend(_TOKEN_TYPES, list(_MODIFIERS.values()))
_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "note": lsp.DiagnosticSeverity.Information,
}
# How long a hover waits for the solution.
_HOVER_SECONDS = 0.5


class SpecServer(LanguageServer):
    """Keeps the latest revision of each open spec. `seconds` is the time limit on solving one."""

    def __init__(self, seconds: float) -> None:
        # With partial changes, pygls would also split lines at characters such as U+2028.
        super().__init__("mdpc", __version__, lsp.TextDocumentSyncKind.Full)
        self.seconds, self.pool, self._turn = seconds, WorkerPool(), asyncio.Lock()
        self.revisions: dict[str, Revision] = {}
        self._studies: dict[str, asyncio.Task[None]] = {}

    def revise(self, uri: str) -> None:
        """Start on a spec's current text, and drop all work on its earlier one."""
        self.forget(uri)
        document = self.workspace.get_text_document(uri)
        units = self.workspace.position_codec.client_num_units
        saved = SavedText(to_fs_path(uri) or "<spec>", document.source, units)
        revision = self.revisions[uri] = Revision(saved, document.version)
        study = self._studies[uri] = asyncio.create_task(self._study(uri, revision))
        study.add_done_callback(lambda _: revision.checked.set())
        study.add_done_callback(lambda _: revision.solved.set())

    def forget(self, uri: str) -> None:
        if self.revisions.pop(uri, None):
            self._studies.pop(uri).cancel()

    def current(self, uri: str, saved: SavedText | None = None) -> Revision:
        """Fails a request if its spec is not open, or no longer has the text `saved`."""
        if (revision := self.revisions.get(uri)) is None:
            raise JsonRpcException(f"{uri} is not open", lsp.LSPErrorCodes.RequestFailed)
        if saved and saved.text != revision.saved.text:
            raise JsonRpcException("the spec has changed", lsp.LSPErrorCodes.ContentModified)
        return revision

    async def once(self, uri: str, stage: Literal["checked", "solved"]) -> Revision:
        """The revision that a request is about, once the work on it has come so far."""
        revision = self.current(uri)
        await (revision.checked if stage == "checked" else revision.solved).wait()
        is_current = self.current(uri, revision.saved) is revision
        return revision if is_current else await self.once(uri, stage)

    async def compute(self, job: Callable[[], Iterable[_T]]) -> _T:
        """The one result of a job. Its error becomes the request's."""
        results: list[_T] = []
        try:
            await self.pool.run(job, results.append, CHECKING_SECONDS)
        except MdpcError as error:
            message = error.diagnostics[0].message
            raise JsonRpcException(message, lsp.LSPErrorCodes.RequestFailed) from None
        return results[0]

    async def _study(self, uri: str, revision: Revision) -> None:
        publish = partial(self._publish, uri, revision)
        try:
            await revision.check(self.pool, publish)
            before = list(revision.diagnostics)
            if self.seconds:
                await revision.solve(self.pool, self._turn, self.seconds)
            if revision.diagnostics != before:
                publish()
        except RuntimeError as error:
            self.window_log_message(lsp.LogMessageParams(lsp.MessageType.Error, str(error)))
            revision.diagnostics.append(
                Diagnostic("mdpc failed on this spec; see the server's log")
            )
            publish()

    def _publish(self, uri: str, revision: Revision) -> None:
        if self.revisions.get(uri) is revision:
            found = [_diagnostic(revision.saved, x) for x in revision.diagnostics]
            params = lsp.PublishDiagnosticsParams(uri, found, revision.version)
            self.text_document_publish_diagnostics(params)


def serve(seconds: float) -> None:
    server = SpecServer(seconds)
    for method, handler, options in _FEATURES:
        server.feature(method, options)(handler)
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_unexpected)
    server.start_io()


def _is_unexpected(record: logging.LogRecord) -> bool:
    """A refused request is answered, and needs no traceback in the editor's log."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))


def _position(saved: SavedText, offset: int) -> lsp.Position:
    return lsp.Position(*saved.position(offset))


def _range(saved: SavedText, start: int, end: int) -> lsp.Range:
    return lsp.Range(_position(saved, start), _position(saved, end))


def _diagnostic(saved: SavedText, found: Diagnostic) -> lsp.Diagnostic:
    """One that has no place in the spec, such as one in a data file, goes at the top."""
    message, span, notes, severity = found
    is_here = span is not None and span.source.name == saved.source.name
    place = _range(saved, *(span[1:] if span and is_here else (0, 0)))
    heading = f"{span}: {message}" if span and not is_here else message
    return lsp.Diagnostic(place, "\n".join([heading, *notes]), _SEVERITIES[severity], source="mdpc")


_Place = (
    lsp.HoverParams
    | lsp.DefinitionParams
    | lsp.ReferenceParams
    | lsp.PrepareRenameParams
    | lsp.RenameParams
)


async def _word_at(ls: SpecServer, params: _Place) -> tuple[Revision, Word | None]:
    revision, place = await ls.once(params.text_document.uri, "checked"), params.position
    return revision, revision.word_at(revision.saved.offset(place.line, place.character))


# pygls passes the server to a handler whose first parameter is called `ls`.


async def _start(ls: SpecServer, params: lsp.InitializeParams) -> None:
    await ls.pool.start()


async def _stop(ls: SpecServer, params: None) -> None:
    for uri in list(ls.revisions):
        ls.forget(uri)
    await ls.pool.close()


def _changed(
    ls: SpecServer, params: lsp.DidOpenTextDocumentParams | lsp.DidChangeTextDocumentParams
) -> None:
    ls.revise(params.text_document.uri)


def _closed(ls: SpecServer, params: lsp.DidCloseTextDocumentParams) -> None:
    ls.forget(uri := params.text_document.uri)
    ls.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))


def _data_may_have_changed(
    ls: SpecServer, params: lsp.DidSaveTextDocumentParams | lsp.DidChangeWatchedFilesParams
) -> None:
    for uri, revision in list(ls.revisions.items()):
        if any(name in revision.saved.text for name in DATA_FUNCTIONS):
            ls.revise(uri)
    abilities = ls.client_capabilities.workspace
    if abilities and abilities.inlay_hint and abilities.inlay_hint.refresh_support:
        ls.workspace_inlay_hint_refresh(None)


async def _complete(ls: SpecServer, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    saved, place = ls.current(params.text_document.uri).saved, params.position
    words: dict[str, str] = {}
    with suppress(MdpcError):
        offset = saved.offset(place.line, place.character)
        words = await asyncio.to_thread(complete, saved.source, offset)
    return [
        lsp.CompletionItem(
            word,
            kind=_ROLES[role][1],
            detail=vocabulary.signature(word) if role == "built-in" else role,
            sort_text=f"{rank:06}",
        )
        for rank, (word, role) in enumerate(words.items())
    ]


async def _hover(ls: SpecServer, params: lsp.HoverParams) -> lsp.Hover | None:
    revision, word = await _word_at(ls, params)
    if word is None:
        return None
    declared = None if word.definition is None else revision.word_at(word.definition)
    parts = [(declared or word).description]
    if (
        word.role in ("state", "variable")
        or revision.saved.source.text[word.start : word.end] == "start"
    ):
        with suppress(TimeoutError):
            await asyncio.wait_for(revision.solved.wait(), _HOVER_SECONDS)
        parts += [f"```text\n{revision.report.rstrip()}\n```"] * bool(revision.report)
    if not any(parts):
        return None
    content = lsp.MarkupContent(lsp.MarkupKind.Markdown, "\n\n".join(filter(None, parts)))
    return lsp.Hover(content, _range(revision.saved, word.start, word.end))


async def _definition(ls: SpecServer, params: lsp.DefinitionParams) -> lsp.Location | None:
    revision, word = await _word_at(ls, params)
    if word is None or word.definition is None:
        return None
    place = _range(revision.saved, word.definition, word.definition + word.end - word.start)
    return lsp.Location(params.text_document.uri, place)


async def _references(ls: SpecServer, params: lsp.ReferenceParams) -> list[lsp.Location]:
    revision, word = await _word_at(ls, params)
    if word is None or word.definition is None:
        return []
    return [
        lsp.Location(params.text_document.uri, _range(revision.saved, x.start, x.end))
        for x in revision.words
        if x.definition == word.definition
        and (params.context.include_declaration or x.start != x.definition)
    ]


async def _prepare_rename(ls: SpecServer, params: lsp.PrepareRenameParams) -> lsp.Range | None:
    revision, word = await _word_at(ls, params)
    if word is None or word.definition is None:
        return None
    return _range(revision.saved, word.start, word.end)


async def _rename(ls: SpecServer, params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    revision, word = await _word_at(ls, params)
    if word is None or word.definition is None:
        return None
    saved, uri, name = revision.saved, params.text_document.uri, params.new_name
    uses = await ls.compute(partial(symbols.rename, saved.source, word.definition, name))
    ls.current(uri, saved)
    return lsp.WorkspaceEdit({uri: [lsp.TextEdit(_range(saved, *x[:2]), name) for x in uses]})


async def _semantic_tokens(ls: SpecServer, params: lsp.SemanticTokensParams) -> lsp.SemanticTokens:
    revision = await ls.once(params.text_document.uri, "checked")
    bits = {role: 1 << number for number, role in enumerate(_MODIFIERS)}
    data, last_line, last_column = list[int](), 0, 0
    for start, end, role, *_ in revision.words:
        if role in _ROLES:
            line, column = revision.saved.position(start)
            length = revision.saved.position(end)[1] - column
            data += line - last_line, column - last_column * (line == last_line), length
            data += _TOKEN_TYPES.index(_ROLES[role][0]), bits.get(role, 0)
            last_line, last_column = line, column
    return lsp.SemanticTokens(data)


async def _format(ls: SpecServer, params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit]:
    saved = ls.current(uri := params.text_document.uri).saved
    formatted = await ls.compute(partial(formatted_unless_wrong, saved.text))
    ls.current(uri, saved)
    whole = lsp.Range(lsp.Position(0, 0), _position(saved, len(saved.source.text)))
    return [lsp.TextEdit(whole, formatted)] * (formatted != saved.text)


async def _inlay_hints(ls: SpecServer, params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    revision = await ls.once(params.text_document.uri, "solved")
    hints = (
        lsp.InlayHint(_position(revision.saved, offset), label, padding_left=True)
        for offset, label in sorted(revision.hints)
    )
    return [x for x in hints if params.range.start.line <= x.position.line <= params.range.end.line]


_FEATURES: list[tuple[str, Callable[..., object], object]] = [
    (lsp.INITIALIZE, _start, None),
    (lsp.SHUTDOWN, _stop, None),
    (lsp.TEXT_DOCUMENT_DID_OPEN, _changed, None),
    (lsp.TEXT_DOCUMENT_DID_CHANGE, _changed, None),
    (lsp.TEXT_DOCUMENT_DID_CLOSE, _closed, None),
    (lsp.TEXT_DOCUMENT_DID_SAVE, _data_may_have_changed, None),
    (lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, _data_may_have_changed, None),
    (lsp.TEXT_DOCUMENT_COMPLETION, _complete, None),
    (lsp.TEXT_DOCUMENT_HOVER, _hover, None),
    (lsp.TEXT_DOCUMENT_DEFINITION, _definition, None),
    (lsp.TEXT_DOCUMENT_REFERENCES, _references, None),
    (lsp.TEXT_DOCUMENT_PREPARE_RENAME, _prepare_rename, None),
    (lsp.TEXT_DOCUMENT_RENAME, _rename, None),
    (lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, _semantic_tokens, _LEGEND),
    (lsp.TEXT_DOCUMENT_FORMATTING, _format, None),
    (lsp.TEXT_DOCUMENT_INLAY_HINT, _inlay_hints, None),
]
