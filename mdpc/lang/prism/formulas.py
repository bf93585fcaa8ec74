"""Lowers a whole property to an expression, in which each operator is a register.

An operator is a `Query`, a `StateFilter` or a `Multi`. Its own expressions may read further ones.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias, get_args

from mdpc.base.diagnostics import Fault, MdpcError, Span, listing
from mdpc.base.numbers.reals import INFINITY
from mdpc.lang.ir.expressions import FALSE, TRUE, Const, Expr, Local, locals_read
from mdpc.lang.ir.folding import all_of, any_of, select
from mdpc.lang.parsing import Node
from mdpc.lang.prism.declarations import Declarations
from mdpc.lang.prism.expressions import ModuleScope, PrismType, PrismValue, operands
from mdpc.lang.prism.properties import LTL, Entry, Properties, parse_property, unsupported
from mdpc.lang.prism.queries import (
    Query,
    RewardPath,
    Until,
    is_temporal,
    negation,
    read_quantified,
    read_query,
)
from mdpc.model.objectives import OF_VERDICTS, ORDERS, Filter, Question

_FILTER_SIGNS = {"+": "sum", "&": "forall", "|": "exists"}
_CONNECTIVES = ("conjunction", "disjunction", "implication")
_OF_START: tuple[Filter, ...] = get_args(Filter)
_FILTERS = (*_OF_START, "range", "argmin", "argmax")
_FILTER_TYPES: dict[str, PrismType] = {"count": "int", "avg": "double"}
_FILTER_TYPES |= {"argmin": "bool", "argmax": "bool"}


class StateFilter(NamedTuple):
    """Combines the values of `operand` in the reachable states where `states` holds.

    `among` is None unless those are initial states, and then lists the further conditions on them.
    """

    node: Node
    kind: str
    operand: Expr
    states: Expr
    among: list[Node] | None


class Multi(NamedTuple):
    """`parts` begins with the objectives, which have no threshold, in their written order."""

    node: Node
    parts: list[Query]

    @property
    def objective_count(self) -> int:
        return sum(part.threshold is None for part in self.parts)

    @property
    def is_long_run(self) -> bool:
        return _is_long_run(self.parts[0])

    def direction(self, at: int) -> int:
        """1 if more of a part's total is better, and -1 if less is."""
        part = self.parts[at]
        wants_more = ">" in part.threshold.order if part.threshold else not part.minimize
        return 1 if wants_more != part.is_negated else -1


Operator: TypeAlias = Query | StateFilter | Multi


class Property(NamedTuple):
    """`label` is its name, or else its number. It has an `error` if it could not be lowered."""

    label: str
    span: Span
    value: PrismValue
    error: MdpcError | None = None

    @property
    def text(self) -> str:
        return " ".join(self.span.text.split())


class PropertyReader(ModuleScope):
    """The model's names, with the operators and the names of other properties as well."""

    def __init__(
        self, names: Declarations, properties: Properties, structures: Sequence[Node], is_mdp: bool
    ) -> None:
        super().__init__(names)
        self._declarations, self._properties, self._is_mdp = names, properties, is_mdp
        self.structures = structures
        self._operators: list[Operator] = []
        self._referred: dict[str, PrismValue | None] = {}

    def read(self, entry: Entry) -> Property:
        value = self._entry(entry)
        self._refuse_inner_sets(value.expr)
        return Property(self._properties.label(entry), entry.span, value)

    def operator(self, expression: Expr) -> Operator | None:
        """The one whose register this expression is, if any."""
        if isinstance(expression, Local) and expression.number < 0:
            return self._operators[~expression.number]
        return None

    def operators_in(self, *expressions: Expr, nested: bool = False) -> Iterator[Operator]:
        for operator in filter(None, map(self.operator, sorted(locals_read(*expressions)))):
            yield operator
            if nested:
                yield from self.operators_in(*_expressions(operator), nested=True)

    def structures_in(self, *expressions: Expr) -> list[int]:
        """The reward structures that these pay, outside any `multi`."""
        paths = (
            x.path for x in self.operators_in(*expressions, nested=True) if isinstance(x, Query)
        )
        numbers = (x.structure for x in paths if isinstance(x, RewardPath))
        return list(dict.fromkeys(x for x in numbers if x is not None))

    def settled(self, *expressions: Expr) -> Expr:
        """Holds in states whose successors do not affect these expressions' initial values."""
        return all_of(list(map(self._settled, self.operators_in(*expressions))))

    def as_single(self, asked: Property) -> tuple[Query, Question, list[Node]] | None:
        """The property as the optimal value of one MDP, with its conditions on the initial states;
        None if it is not that."""
        operator = self.operator(asked.value.expr)
        kind, among = "forall" if asked.value.type == "bool" else "state", []
        if isinstance(operator, StateFilter) and operator.among is not None:
            kind, among, operator = operator.kind, operator.among, self.operator(operator.operand)
        quoted = [name for part in among for name in re.findall(r'"[^"]*"', part.text)]
        if (
            not isinstance(operator, Query)
            or operator.letter in "AE"
            or kind not in _OF_START
            or any(name not in self._declarations.definitions for name in quoted)
            or any(self.operators_in(*operator.path.expressions, *map(self.condition, among)))
        ):
            return None
        is_endless = operator.is_negated and operator.goal().objective.horizon is None
        name, is_probability = _OF_START[_OF_START.index(kind)], operator.letter == "P"
        question = Question(asked.text, name, operator.threshold, is_probability, is_endless)
        return operator, question, among

    def lower(self, node: Node) -> PrismValue:
        match node.kind:
            case "query":
                return self._query(node)
            case "quantified":
                return self._over_path(node, 1)
            case "filter":
                kind, operand, states = node.children
                name = _FILTER_SIGNS.get(kind.text, kind.text)
                return self._filter(node, name, self.lower(operand), states)
            case "multi":
                return self._multi(node)
            case "temporal":
                raise unsupported(LTL, node.span)
            case "STRING" if node.text not in self._declarations.definitions:
                if entry := self._properties.named.get(node.text):
                    return self._reference(node, entry)
        return super().lower(node)

    def _entry(self, entry: Entry) -> PrismValue:
        names = self._declarations
        return self.lower(parse_property(entry, {*names.definitions, *names.variables}))

    def _reference(self, node: Node, entry: Entry) -> PrismValue:
        if node.text not in self._referred:
            if sum(other.name == entry.name for other in self._properties.listed) > 1:
                raise Fault(f"two properties are called {node.text}", span=node.span)
            self._referred[node.text] = None
            try:
                self._referred[node.text] = self._entry(entry)
            finally:
                if self._referred[node.text] is None:
                    del self._referred[node.text]
        if (value := self._referred[node.text]) is None:
            raise Fault(f"the property {node.text} is defined in terms of itself", span=node.span)
        return value

    def _register(self, operator: Operator, kind: PrismType) -> PrismValue:
        self._operators.append(operator)
        return PrismValue(Local(-len(self._operators), kind != "double"), kind)

    def _over_path(self, node: Node, at: int) -> PrismValue:
        """The operator whose path is its child `at`. In `a | φ`, `a & φ` and `a => φ`, the
        condition `a` on the first state either decides the path or leaves it to φ."""
        path = node.children[at]
        parts = operands(path) if path.kind in ("conjunction", "disjunction") else path.children
        temporal = [x for x in parts if is_temporal(x)] if path.kind in _CONNECTIVES else []
        if len(temporal) != 1 or (path.kind == "implication" and temporal != parts[1:]):
            return self._register(
                query := self._read(node), "bool" if query.threshold else "double"
            )
        query = self._read(
            node._replace(children=[*node.children[:at], *temporal, *node.children[at + 1 :]])
        )
        value = self._register(query, "bool" if query.threshold else "double")
        conditions = [self.condition(x) for x in parts if x is not temporal[0]]
        is_open = negation(any_of(conditions)) if path.kind == "disjunction" else all_of(conditions)
        is_true = path.kind != "conjunction"
        decided = int(is_true) if isinstance(query.path, Until) else 0 if is_true else INFINITY
        if query.threshold:
            decided = ORDERS[query.threshold.order](decided, query.threshold.bound)
        return value._replace(expr=select(is_open, (Const(decided), value.expr)))

    def _read(self, node: Node) -> Query:
        if node.kind == "quantified":
            return read_quantified(node, self)
        return read_query(node, self, self.structures, self._is_mdp)

    def _query(self, node: Node) -> PrismValue:
        value = self._over_path(node, 5)
        if (braces := node.children[-1]) is None:
            return value
        states, *optima = braces.children
        words = {optimum.text for optimum in optima} or {
            "forall" if value.type == "bool" else "state"
        }
        return self._filter(node, "range" if len(words) > 1 else words.pop(), value, states)

    def _filter(
        self, node: Node, kind: str, operand: PrismValue, states: Node | None
    ) -> PrismValue:
        span = node.children[0].span if node.kind == "filter" else node.span
        if kind not in _FILTERS:
            note = f"the filters are {listing(_FILTERS, most=len(_FILTERS))}"
            raise Fault(f"the filter `{kind}` is not supported", note, span=span)
        is_verdict = operand.type == "bool"
        if kind not in ("first", "state") and (kind in OF_VERDICTS) != is_verdict:
            needed = "a number, as `P=?` gives" if is_verdict else "a yes or no, as `P>=1` gives"
            raise Fault(f"the filter `{kind}` needs {needed}", span=span)
        parts = (
            [] if states is None else operands(states) if states.kind == "conjunction" else [states]
        )
        among = [part for part in parts if part.text != '"init"']
        condition = TRUE if states is None else self.condition(states)
        found = StateFilter(node, kind, operand.expr, condition, None if among == parts else among)
        return self._register(found, _FILTER_TYPES.get(kind, operand.type))

    def _multi(self, node: Node) -> PrismValue:
        parts = sorted(map(self._part, node.children), key=lambda x: x.threshold is not None)
        multi = Multi(node, parts)
        if multi.objective_count > 2:
            raise unsupported("frontiers of more than two objectives", node.span)
        if len(set(map(_is_long_run, parts))) > 1:
            raise unsupported("long-run averages beside other objectives in `multi`", node.span)
        return self._register(multi, "double" if multi.objective_count else "bool")

    def _part(self, node: Node) -> Query:
        part = self.operator(self.lower(node).expr)
        if not isinstance(part, Query) or part.letter in "AE":
            raise Fault("each part of `multi` is one P, R or S operator", span=node.span)
        if any(self.operators_in(*part.path.expressions)):
            raise unsupported("nested operators in `multi`", node.span)
        if isinstance(part.path, RewardPath) and part.path.kind not in "CS":
            raise unsupported(f"rewards over `{part.path.kind}` in `multi`", node.span)
        if part.threshold and "=" not in part.threshold.order:
            raise unsupported("strict thresholds in `multi`", node.span)
        return part

    def _refuse_inner_sets(self, whole: Expr) -> None:
        """A range and a frontier are no numbers, so each must be the whole property."""
        for operator in self.operators_in(whole, nested=True):
            is_range = isinstance(operator, StateFilter) and operator.kind == "range"
            is_frontier = isinstance(operator, Multi) and operator.objective_count > 1
            if (is_range or is_frontier) and operator is not self.operator(whole):
                what = "a range" if is_range else "a frontier"
                raise Fault(f"{what} must be the whole property", span=operator.node.span)

    def _settled(self, operator: Operator) -> Expr:
        if isinstance(operator, StateFilter):
            return FALSE if operator.among is None else self.settled(*_expressions(operator))
        if isinstance(operator, Multi):
            return TRUE
        is_nested = any(self.operators_in(*operator.path.expressions))
        return FALSE if is_nested else operator.path.settled


def _expressions(operator: Operator) -> tuple[Expr, ...]:
    if isinstance(operator, StateFilter):
        return operator.operand, operator.states
    return operator.path.expressions if isinstance(operator, Query) else ()


def _is_long_run(part: Query) -> bool:
    return isinstance(part.path, RewardPath) and part.path.kind == "S"
