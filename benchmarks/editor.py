"""The time from a keystroke to its diagnostics, through `mdpc lsp`, on specs of 1,000 lines.

Each keystroke makes or mends an error. The aim is 0.2 s, and the slowest keystroke counts.
"""

import asyncio
from collections.abc import Iterator
from statistics import median
from time import perf_counter

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from benchmarks.harness import MDPC, REPOSITORY, Row

_AIM, _KEYSTROKES, _SECONDS_BETWEEN_KEYS = 0.2, 20, 0.3
_STATE = """state S{n} {{
  action rest {{ reward {n}/100 }}
  action go {{
    0.8:       reward 1, goto S{after}
    otherwise: goto S0
  }}
}}

"""
_ACTION = """action move{n}(k in 0..2) when x + k <= 999 {{
  let price = ({n} + 2 * k) / (1 + y)
  wind ~ {{-1: 1/4, 0: 1/2, 1: 1/4}}
  if x > {n} and y < 500 {{ reward max(price, 1) - abs(wind) }}
  x' = x + k, y' = clamp(y + wind, 0, 999)
}}

"""
SPECS = {
    "125 named states": "discount 0.9\n"
    + "".join(_STATE.format(n=n, after=(n + 1) % 125) for n in range(125)),
    "143 actions, a million states": "discount 0.9\nvar x in 0..999\nvar y in 0..999\n"
    + "".join(_ACTION.format(n=n) for n in range(143)),
}
# What is typed in the middle of the spec, and how many errors the spec then has.
_EDITS = ("reward nothing + ", 1), ("reward 1 + ", 0), ("reward * ", 1), ("reward 2 + ", 0)


async def _measure() -> list[Row]:
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda x: published.put_nowait(x))
    await client.start_io(*map(str, MDPC), "lsp", cwd=REPOSITORY)
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    found = []
    for number, (name, text) in enumerate(SPECS.items()):
        uri, times, agrees = f"untitled:{number}", [], True
        item = lsp.TextDocumentItem(uri, "mdp", 0, text)
        client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        await asyncio.sleep(3)
        head, tail = text[: len(text) // 2], text[len(text) // 2 :]
        for version in range(1, _KEYSTROKES + 1):
            typed, errors = _EDITS[version % len(_EDITS)]
            change = lsp.TextDocumentContentChangeWholeDocument(
                head + tail.replace("reward ", typed, 1)
            )
            document, began = lsp.VersionedTextDocumentIdentifier(version, uri), perf_counter()
            client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
            while (params := await published.get()).version != version or params.uri != uri:
                pass
            times.append(perf_counter() - began)
            agrees &= len(params.diagnostics) == errors
            await asyncio.sleep(_SECONDS_BETWEEN_KEYS)
        found.append(
            Row(name, max(times), "the aim", _AIM, agrees, f"median {median(times):.3f} s")
        )
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return found


def rows() -> Iterator[Row]:
    yield from asyncio.run(_measure())
