"""Drives `mdpc lsp` through pygls's client, as an editor would."""

import asyncio
import re
import unicodedata

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

from tests.processes import INVEST, MDPC, PATIENCE, SPECS

WALK = """\
const N = 3
discount 1/2
var x in 0..N
start x = 0
action go { reward len("😀") + x, x' = min(x + 1, N) }
expect V(x=N) == 8
"""


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


class Editor:
    def __init__(self):
        self.run = (runner := asyncio.Runner()).run
        self.close, self.client = runner.close, LanguageClient("test", "1")
        self.published, self.version, self.uri = asyncio.Queue(), 0, None

        @self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def receive(params):
            self.published.put_nowait(params)

        self.run(self.client.start_io(*MDPC, "lsp"))
        self.abilities = self.ask("initialize", lsp.InitializeParams(lsp.ClientCapabilities()))
        self.client.initialized(lsp.InitializedParams())

    def ask(self, method, params):
        request = getattr(self.client, f"{method}_async")(params)
        return self.run(asyncio.wait_for(request, PATIENCE))

    def open(self, path, text):
        if self.uri:
            self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(self.document))
        self.uri, self.text, self.version = path.as_uri(), text, self.version + 1
        self.document = lsp.TextDocumentIdentifier(self.uri)
        item = lsp.TextDocumentItem(self.uri, "mdp", self.version, text)
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))

    def type(self, text):
        self.text, self.version = text, self.version + 1
        document = lsp.VersionedTextDocumentIdentifier(self.version, self.uri)
        change = lsp.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))

    def diagnostics(self, wanted=lambda found: True):
        """The next ones for the current text that are `wanted`."""
        while True:
            params = self.run(asyncio.wait_for(self.published.get(), PATIENCE))
            if params.version == self.version and wanted(params.diagnostics):
                return list(params.diagnostics)

    def at(self, fragment):
        """The document, and the position of the `|` in a fragment of its text."""
        offset = self.text.index(fragment.replace("|", "")) + fragment.index("|")
        lines = re.split("\r?\n", self.text[:offset])
        position = lsp.Position(len(lines) - 1, utf16_length(lines[-1]))
        return {"text_document": self.document, "position": position}

    def offset(self, position):
        lines = self.text.split("\n")
        before = lines[position.line].encode("utf-16-le")[: 2 * position.character]
        return sum(len(x) + 1 for x in lines[: position.line]) + len(before.decode("utf-16-le"))

    def within(self, place):
        return self.text[self.offset(place.start) : self.offset(place.end)]

    def edited(self, edits):
        text = self.text
        for x in reversed(edits):
            text = (
                text[: self.offset(x.range.start)] + x.new_text + text[self.offset(x.range.end) :]
            )
        return text

    def hints(self):
        whole = lsp.Range(lsp.Position(0, 0), lsp.Position(10**6, 0))
        found = self.ask("text_document_inlay_hint", lsp.InlayHintParams(self.document, whole))
        return [(self.text[: self.offset(x.position)].split("\n")[-1], x.label) for x in found]

    def hover(self, fragment):
        return self.ask("text_document_hover", lsp.HoverParams(**self.at(fragment))).contents.value

    def completions(self, fragment):
        found = self.ask("text_document_completion", lsp.CompletionParams(**self.at(fragment)))
        return [item.label for item in found]

    def renamed(self, fragment, name):
        edit = self.ask(
            "text_document_rename", lsp.RenameParams(**self.at(fragment), new_name=name)
        )
        return self.edited(edit.changes[self.uri])


@pytest.fixture(scope="module")
def editor():
    editor = Editor()
    yield editor
    editor.ask("shutdown", None)
    editor.client.exit(None)
    editor.run(editor.client.stop())
    editor.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a spec é.mdp"


def test_a_spec_is_typed_from_nothing(editor, path):
    editor.open(path, "")
    for length in range(1, len(WALK) + 1):
        editor.type(WALK[:length])
        found = editor.diagnostics()
        assert not any("mdpc failed" in x.message for x in found)
        if WALK[:length].endswith(("0..", "reward", "V(x")):
            assert WALK[:length].count("\n") in [x.range.start.line for x in found]
    assert found == []
    assert editor.hints() == [("start x = 0", "start value: 3.75"), ("expect V(x=N) == 8", "holds")]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_error_is_placed_in_utf16_units_of_the_saved_text(editor, path, newline):
    text = WALK.replace('") + x', unicodedata.normalize("NFD", 'é한") + xx'))
    editor.open(path, "\ufeff# a\u2028# b" + newline + text.replace("\n", newline))
    [error] = editor.diagnostics()
    assert editor.within(error.range) == "xx"
    assert error.message == "unknown name `xx`\ndid you mean `x`?"


def test_values_and_verdicts(editor, path):
    editor.open(path, INVEST.read_text().replace("== 3.2", "== 3"))
    hints = dict(editor.hints())
    assert hints["state A {"] == "V = 4.5, best: invest"
    assert hints["state B {"] == "V = 5, best: collect"
    assert hints["expect Q(A, gamble) == 3"] == "fails: Q(A, gamble) is 3.2"
    assert hints["expect best(A) == {invest}"] == "holds"
    [error] = editor.diagnostics(bool)
    assert editor.within(error.range) == "Q(A, gamble) == 3"


def test_a_random_optimum_in_costs(editor, path):
    editor.open(path, (SPECS / "fuel_budget.mdp").read_text())
    assert dict(editor.hints())["state Road {"] == "V = 5/3 ≈ 1.66667, policy: fast 0.25, slow 0.75"


def test_real_variables(editor, path):
    editor.open(path, (SPECS / "regulator.mdp").read_text())
    start, *verdicts = (label for _, label in editor.hints())
    assert start.startswith("start cost: 1.731")
    assert set(verdicts) == {"holds"}


def test_hidden_states_show_no_values_of_their_own(editor, path):
    editor.open(
        path,
        "horizon 1\nobserve 0\nstate A { action a { reward 1 } action b {} }\n"
        "state B { action a {} action b { reward 1 } }\nexpect V(start) == 1 fully observed",
    )
    assert [label for _, label in editor.hints()] == ["start value: 0.5", "holds"]


def test_an_error_that_only_exploring_finds(editor, path):
    editor.open(path, WALK.replace("min(x + 1, N)", "x + 1"))
    [error] = editor.diagnostics(bool)
    assert error.range.start.line == 4
    assert "x=3" in error.message


def test_hover_and_definition(editor, path):
    editor.open(path, WALK.replace("N = 3", "N = 1 + 2"))
    editor.hints()
    assert editor.hover("1, |N)") == "```mdp\nconst N = 1 + 2\n```\nconstant, an integer, 3"
    assert re.search(r"x=3 +8 +go", editor.hover("+ |x,"))
    found = editor.ask("text_document_definition", lsp.DefinitionParams(**editor.at("x|' =")))
    assert found.range == lsp.Range(lsp.Position(2, 4), lsp.Position(2, 5))


def test_completion_in_a_line_that_does_not_parse(editor, path):
    editor.open(path, WALK + "action hop(n in 1..2) {\n  let far = n\n  reward (f\n}\nfinal \n")
    offered = editor.completions("(f|")
    assert {"far", "n", "x", "N", "floor"} <= set(offered)
    assert "discount" not in offered
    assert editor.completions("final |") == ["reward"]


def test_rename(editor, path):
    editor.open(path, WALK)
    assert editor.renamed("|x' =", "位置") == re.sub(r"\bx\b", "位置", WALK)
    for name in "N", "two words", "1":
        with pytest.raises(JsonRpcException, match=f"`{name}`"):
            editor.renamed("|x' =", name)


def test_semantic_colours_tell_a_name_from_a_keyword(editor, path):
    editor.open(path, 'horizon 1\nvar cost in 0..1\naction end { cost len("😀") + cost, end } # a')
    params = lsp.SemanticTokensParams(editor.document)
    data = editor.ask("text_document_semantic_tokens_full", params).data
    kinds = editor.abilities.capabilities.semantic_tokens_provider.legend.token_types
    line, column, found = 0, 0, []
    for down, right, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
        line, column = line + down, right + column * (not down)
        place = lsp.Range(lsp.Position(line, column), lsp.Position(line, column + length))
        found.append(f"{editor.within(place)}:{kinds[kind]}")
    assert " ".join(found[-8:]) == (
        'action:keyword end:method cost:keyword len:function "😀":string cost:property '
        "end:keyword # a:comment"
    )


def test_formatting(editor, path):
    editor.open(path, WALK.replace(" = ", "=").rstrip())
    params = lsp.DocumentFormattingParams(editor.document, lsp.FormattingOptions(8, False))
    assert editor.edited(editor.ask("text_document_formatting", params)) == WALK
    editor.type(WALK + "const=")
    assert not editor.ask("text_document_formatting", params)


def test_data_files_are_read_beside_the_spec_and_again_when_they_change(editor, path):
    editor.open(path, (SPECS / "seasons.mdp").read_text())
    assert "cannot read seasons.csv" in editor.diagnostics()[0].message
    (data := path.with_name("seasons.csv")).write_text("sales\n1\n2\n3\n")
    event = lsp.FileEvent(data.as_uri(), lsp.FileChangeType.Created)
    editor.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([event]))
    assert editor.hints()[0] == ("horizon 3", "start value: 106")


@pytest.mark.slow
def test_a_heavy_model_is_given_up(editor, path):
    editor.open(path, WALK.replace("N = 3", "N = 10^8"))
    assert [label for _, label in editor.hints()] == ["not solved within 1 s"]


@pytest.mark.slow
def test_a_heavy_constant_holds_nothing_up(editor, path):
    heavy = "".join(f"const H{n} = sum(i % 7 for i in 1..900000)\n" for n in range(500)) + WALK
    editor.open(path, heavy + "start start start")
    [error] = editor.diagnostics()
    assert error.message.startswith("unexpected")
    assert "H499" in editor.completions("V(x=|N")
    for count in range(5):
        editor.type(heavy + "\n" * count)
    editor.type(WALK)
    assert editor.diagnostics() == []
    assert editor.hints()[-1][1] == "holds"
