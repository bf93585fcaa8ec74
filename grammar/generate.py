"""Writes the LALR(1) tables of the grammars into the package: `python grammar/generate.py`.

Run it after changing a grammar; a test fails until you do. Importing Lark takes longer than solving
a small spec, so only this script uses it. `mdpc.lang.parsing.Tables` describes the format.
It also writes the grammar by which VS Code colours a spec.
"""

import json
import re
from pathlib import Path

from lark import Lark
from lark.parsers.lalr_analysis import Shift

ROOT = Path(__file__).parents[1]
TEXTMATE = ROOT / "grammar" / "vscode" / "mdp.tmLanguage.json"
START_RULES = {
    "mdp": ["spec", "lone_claim", "lone_value"],
    "prism": ["model", "entry", "lone_value"],
}


def path_of_tables(language):
    return ROOT / "mdpc" / "lang" / language / "parse_tables.json"


def generate(language):
    grammar = (ROOT / "grammar" / f"{language}.lark").read_text(encoding="utf-8")
    starts = START_RULES[language]
    lark = Lark(grammar, parser="lalr", lexer="basic", start=starts)
    table = lark.parser.parser._parse_table
    strings = {t.name: t.pattern.value for t in lark.terminals if t.pattern.type == "str"}
    patterns = {t.name: t.pattern.to_regexp() for t in lark.terminals if t.name not in strings}
    rule_numbers = {rule: number for number, rule in enumerate(lark.rules)}
    # Lark's numbers for states depend on hashing, so they are renumbered breadth first.
    states, actions = [table.start_states[start] for start in starts], []
    for state in states:
        row = {}
        for symbol, (action, target) in sorted(table.states[state].items()):
            if action is Shift and target not in states:
                states.append(target)
            entry = states.index(target) if action is Shift else ~rule_numbers[target]
            row[strings.get(symbol) or _symbol(symbol)] = entry
        actions.append(row)
    tables = {
        "patterns": patterns,
        "strings": list(strings.values()),
        "ignored": list(lark.ignore_tokens),
        "actions": actions,
        "rules": [_rule(rule) for rule in lark.rules],
        "starts": {start: states.index(table.start_states[start]) for start in starts},
        "ends": {start: states.index(table.end_states[start]) for start in starts},
    }
    return json.dumps(tables, separators=(",", ":")) + "\n"


def _symbol(name):
    """Rules go in angle brackets, since a keyword may be spelt like one."""
    return name if name.isupper() else f"<{name}>"


def _rule(rule):
    options, symbols, children = rule.options, enumerate(rule.expansion), []
    for is_absent in options.empty_indices or [False] * len(rule.expansion):
        if is_absent:
            children.append(None)
            continue
        place, symbol = next(symbols)
        if options.keep_all_tokens or not (symbol.is_term and symbol.filter_out):
            children.append(place)
    name = str(rule.origin.name)
    # An inlined rule with one symbol only hands its child on, just as a `?rule` does.
    is_unit = name.startswith("_") and len(rule.expansion) == 1 and children == [0]
    collapses = is_unit or (bool(options.expand1) and not rule.alias)
    return _symbol(name), len(rule.expansion), str(rule.alias or name), collapses, children


def textmate_grammar():
    """The colours that VS Code shows before the language server has parsed a spec."""
    tables = json.loads(generate("mdp"))
    keywords = "|".join(sorted(word for word in tables["strings"] if word.isidentifier()))
    signs = [re.escape(x) for x in tables["strings"] if re.fullmatch(r"[^\w()\[\]{},]+", x)]
    patterns = {
        "comment.line.number-sign": "#.*",
        "string.quoted.double": tables["patterns"]["STRING"],
        "constant.language": r"\b(?:true|false)\b",
        "keyword.control": rf"\b(?:{keywords})\b(?![(']|\s*=[^=])",
        "entity.name.function": r"[^\W\d]\w*(?=\()",
        "variable.other": r"[^\W\d]\w*",
        "constant.numeric": tables["patterns"]["NUMBER"],
        "keyword.operator": "|".join(sorted(signs, key=lambda x: (-len(x), x))),
    }
    rules = [{"name": f"{scope}.mdp", "match": match} for scope, match in patterns.items()]
    return json.dumps({"scopeName": "source.mdp", "patterns": rules}, indent=2) + "\n"


if __name__ == "__main__":
    for language in START_RULES:
        path_of_tables(language).write_text(generate(language), encoding="utf-8", newline="\n")
    TEXTMATE.write_text(textmate_grammar(), encoding="utf-8", newline="\n")
