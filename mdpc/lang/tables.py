"""A Lark grammar's LALR tables, as plain data cached on disk.

Importing Lark and loading its own cache costs more than solving a small spec, so Lark runs only
when a grammar has changed.
"""

import json
import zlib
from typing import Any, NamedTuple

from mdpc.base import cache

_FORMAT = 1


class Tables(NamedTuple):
    """A terminal that is a fixed string is known by that string, any other by its name.

    `actions[state][symbol]` is a state to shift to, or `~rule` to reduce by. A rule is its symbol,
    its length, its node's kind, whether a lone child replaces it, and its children: each a place
    among the rule's symbols, or None for an optional part that is absent.
    """

    grammar: str
    patterns: dict[str, str]
    strings: list[str]
    ignored: list[str]
    actions: list[dict[str, int]]
    rules: list[tuple[str, int, str, bool, list[int | None]]]
    starts: dict[str, int]
    ends: dict[str, int]


def load_tables(path: str, starts: list[str]) -> Tables:
    with open(path, encoding="utf-8") as file:
        grammar = file.read()
    name = f"grammar-{_FORMAT}-{zlib.crc32(grammar.encode()):x}"
    if (text := cache.load(name)) and (tables := Tables(*json.loads(text))).grammar == grammar:
        return tables
    tables = _build(grammar, starts)
    cache.store(name, json.dumps(tables).encode())
    return tables


def _build(grammar: str, starts: list[str]) -> Tables:
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    lark = Lark(grammar, parser="lalr", lexer="basic", start=starts)
    table = lark.parser.parser._parse_table
    strings = {t.name: t.pattern.value for t in lark.terminals if t.pattern.type == "str"}
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    return Tables(
        grammar,
        {t.name: t.pattern.to_regexp() for t in lark.terminals if t.name not in strings},
        list(strings.values()),
        list(lark.ignore_tokens),
        [
            {
                strings.get(symbol) or _symbol(symbol): to if action is Shift else ~numbers[to]
                for symbol, (action, to) in table.states[state].items()
            }
            for state in range(len(table.states))
        ],
        [_rule(rule) for rule in lark.rules],
        table.start_states,
        table.end_states,
    )


def _symbol(name: str) -> str:
    """Rules are marked, since a keyword may be spelt like one."""
    return name if name.isupper() else f"<{name}>"


def _rule(rule: Any) -> tuple[str, int, str, bool, list[int | None]]:
    options, symbols = rule.options, iter(enumerate(rule.expansion))
    children: list[int | None] = []
    for is_absent in options.empty_indices or [False] * len(rule.expansion):
        if is_absent:
            children.append(None)
            continue
        place, symbol = next(symbols)
        if options.keep_all_tokens or not (symbol.is_term and symbol.filter_out):
            children.append(place)
    name = str(rule.origin.name)
    collapses = bool(options.expand1) and not rule.alias
    return _symbol(name), len(rule.expansion), str(rule.alias or name), collapses, children
