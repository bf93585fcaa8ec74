"""Modules, their renamed copies and their commands, and the parallel composition of modules."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from flint import fmpq

from mdpc.base.diagnostics import Diagnostic, Fault, Span, listing, suggest
from mdpc.base.numbers.arithmetic import divide
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import show, show_exactly
from mdpc.lang.ir.distributions import Distribution, branching, is_one
from mdpc.lang.ir.expressions import Const, Expr
from mdpc.lang.ir.folding import apply, within
from mdpc.lang.parsing import Node
from mdpc.lang.prism.declarations import Declarations, DeclaredVariable, outside
from mdpc.lang.prism.expressions import ModuleScope
from mdpc.model.states import Layout

Changes = tuple[tuple[int, Expr], ...]

# PRISM accepts probabilities whose sum is this close to 1.
_ROUND_OFF = fmpq(1, 10**5)
_FIXED_CHANGE = re.compile(r"\( *(\w+)' *= *(\w+) *\)")


class Module(NamedTuple):
    name: str
    parts: list[Node]
    scope: ModuleScope


class Command(NamedTuple):
    """`law` is the distribution over the numbers of its updates, or None if it has only one.

    `name` is the module's with the command's number, for a command that has no label.
    """

    label: str | None
    name: str
    guard: Expr
    law: Expr | None
    updates: tuple[Changes, ...]
    span: Span


def find_modules(nodes: Sequence[Node], names: Declarations) -> dict[str, Module]:
    """The modules by name, renamed copies included. This also declares their variables."""
    written = {node.children[0].text: node for node in nodes if node.kind == "module"}
    modules: dict[str, Module] = {}
    for node in nodes:
        name = node.children[0].text
        with names.recording():
            if name in modules:
                raise Fault(f"there are two modules called `{name}`", span=node.children[0].span)
            if node.kind == "module":
                module = Module(name, node.children[1:], names.scope)
            else:
                module = _copy(node, written, modules, names)
            modules[name] = module
            for part in module.parts:
                if part.kind == "variable":
                    names.declare(part, name, module.scope)
    return modules


def _copy(
    node: Node, written: dict[str, Node], earlier: dict[str, Module], names: Declarations
) -> Module:
    name, base, *pairs = node.children
    if base.text in written:
        original = Module(base.text, written[base.text].children[1:], names.scope)
    elif base.text in earlier:
        original = earlier[base.text]
    else:
        raise no_such_module(base, [*written, *earlier])
    renamed: dict[str, str] = {}
    for old, new in (pair.children for pair in pairs):
        if old.text in renamed:
            raise Fault(f"`{old.text}` is renamed twice", span=old.span)
        if (known := names.definitions.get(old.text)) and known.kind == "formula":
            note = "PRISM writes formulas out before it copies a module; rename what is in it"
            names.warn(f"renaming the formula `{old.text}` has no effect", old.span, note)
        else:
            renamed[old.text] = new.text
    own = [
        original.scope.rename(x.children[0].text) for x in original.parts if x.kind == "variable"
    ]
    if kept := [f"`{variable}`" for variable in own if variable not in renamed]:
        message = (
            f"a copy of `{base.text}` must rename each of its variables, and so {listing(kept)}"
        )
        raise Fault(message, span=name.span)
    twice = {old: renamed.get(new, new) for old, new in original.scope.renamed.items()}
    return Module(name.text, original.parts, ModuleScope(names, renamed | twice))


def no_such_module(name: Node, known: Sequence[str]) -> Fault:
    message = f"there is no module called `{name.text}`"
    return Fault(message, *suggest(name.text, known), span=name.span)


class UpdateDistributions:
    """Builds each command's distribution. A sum that is as close to 1 as PRISM requires is
    rescaled, and the first such command gets a warning."""

    def __init__(self) -> None:
        self.warnings: list[Diagnostic] = []
        self._known: dict[tuple[int, ...], tuple[Expr, Sequence[Expr]]] = {}

    def of(self, chances: Sequence[Expr], span: Span) -> Expr:
        key = tuple(map(id, chances))
        if key in self._known:
            return self._known[key][0]
        maker = Const(_Normaliser(span, self.warnings))
        law = apply("ask", maker, Const("branching"), *chances, whole=False, span=span)
        if isinstance(law, Const):
            self._known[key] = law, chances
        return law


class _Normaliser:
    def __init__(self, span: Span, warnings: list[Diagnostic]) -> None:
        self._span, self._warnings = span, warnings

    def branching(self, *chances: Number) -> Distribution:
        total = sum(chances)
        if is_one(total):
            return branching(*chances)
        if not 1 - _ROUND_OFF <= total <= 1 + _ROUND_OFF:
            terms = f"they are {listing(map(show, chances), most=8)}"
            raise Fault(f"the probabilities sum to {show_exactly(total)}, not 1", terms)
        if not self._warnings:
            message = (
                f"these probabilities sum to {show_exactly(total)}, and are scaled to sum to 1"
            )
            note = "so are any others within 0.00001 of 1; fractions such as 1/3 are exact"
            self._warnings.append(Diagnostic(message, self._span, (note,), "warning"))
        return branching(*[divide(chance, total) for chance in chances])


class CommandReader:
    def __init__(
        self,
        module: Module,
        names: Declarations,
        layout: Layout,
        distributions: UpdateDistributions,
    ) -> None:
        self._module, self._scope = module, module.scope
        self._names, self._variables, self._distributions = names, layout.variables, distributions
        self._fixed: dict[str, Changes] = {}
        self._constants: dict[str, Expr] = {}

    def commands(self) -> Iterator[Command]:
        nodes = (part for part in self._module.parts if part.kind == "command")
        for number, node in enumerate(nodes, 1):
            with self._names.recording():
                yield self._command(number, node)

    def _command(self, number: int, node: Node) -> Command:
        scope, (label, guard, *rest) = self._scope, node.children
        condition, law = scope.condition(guard), None
        if len(rest) > 1:
            chances = [self._chance(chance) for chance in rest[::2]]
            if chances != [Const(1)]:
                law = self._distributions.of(chances, rest[0].span.to(rest[-1].span))
            rest = rest[1::2]
        return Command(
            label and scope.rename(label.text),
            f"{self._module.name}.{number}",
            condition,
            law,
            tuple(map(self._update, rest)) or ((),),
            node.span,
        )

    def _chance(self, node: Node) -> Expr:
        """Generated files repeat a few constant probabilities many times."""
        if (chance := self._constants.get(text := node.text)) is None:
            chance = self._scope.expect(node, "double").expr
            if isinstance(chance, Const):
                self._constants[text] = chance
        return chance

    def _update(self, node: Node) -> Changes:
        changes: Changes = ()
        for part in node.children:
            changes += (self._change(part),) if part.children else self._fixed_changes(part.span)
        if len(dict(changes)) < len(changes):
            slots = [slot for slot, _ in changes]
            name = self._variables[max(slots, key=slots.count)].name
            raise Fault(f"this update sets `{name}` twice", span=node.span)
        return changes

    def _change(self, node: Node) -> tuple[int, Expr]:
        primed, value = node.children
        declared = self._target(primed.text[:-1].rstrip(), primed.span)
        return self._checked(declared, self._scope.expect(value, declared.type).expr, node.span)

    def _fixed_changes(self, span: Span) -> Changes:
        if (known := self._fixed.get(span.text)) is not None:
            return known
        changes: list[tuple[int, Expr]] = []
        for match in _FIXED_CHANGE.finditer(span.source.text, span.start, span.end):
            changes += self._fixed.get(match[0]) or self._fixed_change(match, span)
        if all(type(value) is Const for _, value in changes):
            self._fixed[span.text] = tuple(changes)
        return tuple(changes)

    def _fixed_change(self, match: re.Match[str], run: Span) -> Changes:
        """One that is out of range is not cached, since its error names its place."""
        name, literal, whole = (Span(run.source, *match.span(group)) for group in (1, 2, 0))
        declared = self._target(match[1], name)
        node = Node("NUMBER" if match[2].isdigit() else match[2], [], literal)
        change = self._checked(declared, self._scope.expect(node, declared.type).expr, whole)
        if type(change[1]) is Const:
            self._fixed[match[0]] = (change,)
        return (change,)

    def _target(self, written: str, span: Span) -> DeclaredVariable:
        name, variables = self._scope.rename(written), self._names.variables
        if name not in variables:
            raise Fault(f"`{name}` is not a variable", *suggest(name, variables), span=span)
        if (owner := variables[name].owner) not in (None, self._module.name):
            message = (
                f"module `{self._module.name}` cannot set `{name}`, which belongs to `{owner}`"
            )
            raise Fault(message, "a variable that several modules set is `global`", span=span)
        return variables[name]

    def _checked(self, declared: DeclaredVariable, value: Expr, span: Span) -> tuple[int, Expr]:
        variable = self._variables[declared.slot]
        if declared.type == "int":
            value = within(value, variable.low, variable.high, partial(outside, variable), span)
        return declared.slot, value


class Move(NamedTuple):
    """Commands that synchronise, grouped by module into `parts`. Each way to pick an enabled
    command from every part is one choice of the MDP."""

    label: str | None
    parts: tuple[Sequence[Command], ...]


def compose(
    modules: Mapping[str, list[Command]], system: Node | None, layout: Layout
) -> list[Move]:
    """Without a `system`, modules synchronise on the labels that they share."""
    if system is None:
        moves = reduce(_on_shared_labels, map(_moves_of, modules.values()))
    else:
        unused = dict(modules)
        moves = _process(system.children[0], unused, list(modules))
        if unused:
            raise Fault(f"the system leaves out {listing(unused)}", span=system.span)
    for move in moves:
        _check_write_conflicts(move, layout)
    return moves


def _moves_of(commands: list[Command]) -> list[Move]:
    by_label: dict[str | None, list[Command]] = {}
    for command in commands:
        by_label.setdefault(command.label, []).append(command)
    return [Move(label, (part,)) for label, part in by_label.items()]


def _on_shared_labels(left: list[Move], right: list[Move]) -> list[Move]:
    shared = {move.label for move in left} & {move.label for move in right}
    return _synchronised(left, right, shared - {None})


def _synchronised(
    left: list[Move], right: list[Move], labels: Collection[str | None]
) -> list[Move]:
    partners: dict[str | None, list[Move]] = {}
    for move in right:
        partners.setdefault(move.label, []).append(move)
    moves = []
    for move in left:
        if move.label in labels:
            # A part with no command blocks the move, and keeps its label in the alphabet.
            others = partners.get(move.label) or [Move(move.label, ((),))]
            moves += [Move(move.label, move.parts + other.parts) for other in others]
        else:
            moves.append(move)
    met = {move.label for move in left}
    for move in right:
        if move.label not in labels:
            moves.append(move)
        elif move.label not in met:
            moves.append(Move(move.label, ((),)))
    return moves


def _process(node: Node, unused: dict[str, list[Command]], known: list[str]) -> list[Move]:
    if node.kind == "NAME":
        if node.text not in known:
            raise no_such_module(node, known)
        if node.text not in unused:
            raise Fault(f"the system names `{node.text}` twice", span=node.span)
        return _moves_of(unused.pop(node.text))
    first, rest = _process(node.children[0], unused, known), node.children[1:]
    match node.kind:
        case "parallel":
            return reduce(_on_shared_labels, (_process(x, unused, known) for x in rest), first)
        case "interleaved":
            return first + [move for x in rest for move in _process(x, unused, known)]
        case "parallel_over":
            labels = {name.text for name in rest[0].children}
            return _synchronised(first, _process(rest[1], unused, known), labels)
    renamed: dict[str | None, str | None]
    if node.kind == "hide":
        renamed = {name.text: None for name in rest[0].children}
    else:
        renamed = {pair.children[0].text: pair.children[1].text for pair in rest}
    return [Move(renamed.get(label, label), parts) for label, parts in first]


def _check_write_conflicts(move: Move, layout: Layout) -> None:
    if len(move.parts) == 1:
        return
    earlier: set[int] = set()
    for part in move.parts:
        writers = {slot: x for x in part for update in x.updates for slot, _ in update}
        for slot in earlier & writers.keys():
            name = layout.variables[slot].name
            message = f"two modules that move together both set the global variable `{name}`"
            raise Fault(message, span=writers[slot].span)
        earlier |= writers.keys()
