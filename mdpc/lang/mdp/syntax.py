"""The syntax tree of a `.mdp` spec: one class for each construct of grammar/mdp.lark.

Every node has the span of its text, and nodes compare and hash by identity. For a formatter, the
tree also keeps comments, parentheses and the division of steps into lines. Blank lines and the
spelling of literals can be read from the spans.
"""

from typing import ClassVar, Literal, TypeVar, dataclass_transform

from mdpc.base.diagnostics import Diagnostic, Span

_D = TypeVar("_D", bound="Declaration")


@dataclass_transform(eq_default=False)
class Record:
    """Like a dataclass, but quick to define: dozens of those would slow every start."""

    _fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._fields += tuple(cls.__annotations__)

    def __init__(self, *values: object, **named: object) -> None:
        for field, value in zip(self._fields, values):  # noqa: B905 (the rest are named)
            setattr(self, field, value)
        if named:
            vars(self).update(named)

    def __repr__(self) -> str:
        fields = ", ".join(f"{field}={getattr(self, field)!r}" for field in self._fields)
        return f"{type(self).__name__}({fields})"


class SyntaxNode(Record):
    span: Span

    @property
    def text(self) -> str:
        source, start, end = self.span
        return source.text[start:end]

    def children(self) -> list["SyntaxNode"]:
        values = [getattr(self, field) for field in self._fields]
        parts = [part for x in values for part in (x if type(x) is tuple else [x])]
        return [part for part in parts if isinstance(part, SyntaxNode)]

    def walk(self) -> list["SyntaxNode"]:
        """This node and all below it, breadth first."""
        found = [self]
        for node in found:
            found += node.children()
        return found


class Identifier(SyntaxNode):
    """A name that is not an expression, such as one being declared or called."""


class Operator(SyntaxNode):
    sign: str


class Otherwise(SyntaxNode):
    """The label of a last branch, or of a policy's last line."""


# Expressions


class Expression(SyntaxNode):
    # How many pairs are written around it. Its span leaves them out.
    parentheses = 0


class NumberLiteral(Expression): ...


class StringLiteral(Expression): ...


class NameExpr(Expression): ...


class PrimedExpr(Expression):
    """`x'`"""

    name: Identifier


class NamedArgument(SyntaxNode):
    """`max=9` or `up[0]=true`"""

    target: Expression
    value: Expression


Argument = Expression | NamedArgument


class CallExpr(Expression):
    function: Identifier
    arguments: tuple[Argument, ...]


class Binding(SyntaxNode):
    """`i in 0..9`"""

    name: Identifier
    domain: Expression


class ForClause(SyntaxNode):
    """`for i in 0..9 if condition`"""

    binding: Binding
    condition: Expression | None


class ForClauses(SyntaxNode):
    clauses: tuple[ForClause, ...]


class ReductionExpr(Expression):
    """`sum(item for …)`"""

    function: Identifier
    item: Expression
    generator: ForClauses


class ListExpr(Expression):
    """`[a, b]`, `(a, b)`, or the bare pair in `table[a, b]`."""

    items: tuple[Expression, ...]
    brackets: Literal["[]", "()", ""]


class SetExpr(Expression):
    items: tuple[Expression, ...]


class TableEntry(SyntaxNode):
    key: Expression
    value: Expression


class TableExpr(Expression):
    entries: tuple[TableEntry, ...]


class ListComprehension(Expression):
    item: Expression
    generator: ForClauses


class SetComprehension(Expression):
    item: Expression
    generator: ForClauses


class TableComprehension(Expression):
    entry: TableEntry
    generator: ForClauses


class IndexExpr(Expression):
    collection: Expression
    index: Expression


class PowerExpr(Expression):
    base: Expression
    exponent: Expression


class SignedExpr(Expression):
    operator: Operator
    operand: Expression


class OperatorChain(Expression):
    """Operands with an operator of one precedence level between each two."""

    operands: tuple[Expression, ...]
    operators: tuple[Operator, ...]


class ProductExpr(OperatorChain): ...


class SumExpr(OperatorChain): ...


class ComparisonExpr(OperatorChain): ...


class RangeExpr(Expression):
    low: Expression
    high: Expression


class NotExpr(Expression):
    operand: Expression


class AndExpr(Expression):
    operands: tuple[Expression, ...]


class OrExpr(Expression):
    operands: tuple[Expression, ...]


class ConditionalExpr(Expression):
    """`then if condition else otherwise`"""

    then: Expression
    condition: Expression
    otherwise: Expression


# Steps


class StepNode(SyntaxNode): ...


class BranchHead(SyntaxNode):
    """`0.8: step`. The steps that follow it on its line belong to the same branch."""

    label: Expression | Otherwise
    step: StepNode


class StepLine(SyntaxNode):
    items: tuple[StepNode | BranchHead, ...]


class BlockStep(StepNode):
    lines: tuple[StepLine, ...]


class GotoStep(StepNode):
    state: Expression


class RewardStep(StepNode):
    """`reward 1`, `cost 1`, or either with `~` and a distribution."""

    keyword: Literal["reward", "cost"]
    is_drawn: bool
    amount: Expression


class EndStep(StepNode): ...


class StayStep(StepNode): ...


class LetStep(StepNode):
    name: Identifier
    value: Expression


class AssignStep(StepNode):
    target: Expression
    value: Expression


class AccumulateStep(StepNode):
    """`fuel += 1`"""

    target: Identifier
    amount: Expression


class DrawStep(StepNode):
    target: Expression
    distribution: Expression


class IfArm(SyntaxNode):
    condition: Expression
    body: BlockStep


class IfStep(StepNode):
    """The arms are those of `if` and of each `else if`."""

    arms: tuple[IfArm, ...]
    otherwise: BlockStep | None


class ForStep(StepNode):
    binding: Binding
    body: BlockStep


class WhileStep(StepNode):
    condition: Expression
    max_rounds: Expression
    body: BlockStep


# Claims


class ClaimClause(SyntaxNode): ...


class MarginClause(ClaimClause):
    margin: Expression


class UnderClause(ClaimClause):
    policy: Identifier


class FullyObservedClause(ClaimClause): ...


class AtStepClause(ClaimClause):
    step: Expression


class WithClause(ClaimClause):
    settings: tuple[NamedArgument, ...]


class ForAllClause(ClaimClause):
    parameters: tuple[Identifier, ...]


class ForAllStatesClause(ClaimClause):
    where: Expression | None


class QualifiedExpr(Expression):
    """A term of a claim with clauses of its own, as in `(V(start) under cautious)`."""

    body: Expression
    clauses: tuple[ClaimClause, ...]


class ClaimNode(SyntaxNode):
    condition: Expression
    clauses: tuple[ClaimClause, ...]

    @property
    def is_fully_observed(self) -> bool:
        return any(isinstance(clause, FullyObservedClause) for clause in self.clauses)

    @property
    def settings(self) -> dict[str, Expression]:
        """What its `with` clause sets."""
        clauses = [clause for clause in self.clauses if isinstance(clause, WithClause)]
        return {x.target.text: x.value for clause in clauses for x in clause.settings}


# Declarations


class Declaration(SyntaxNode): ...


class NamedDecl(Declaration):
    name: Identifier


class ConstDecl(NamedDecl):
    value: Expression


class IntervalNode(SyntaxNode):
    low: Expression
    high: Expression
    includes_low: bool
    includes_high: bool


class ParamDecl(NamedDecl):
    interval: IntervalNode | None
    value: Expression


class EnumDecl(NamedDecl):
    symbols: tuple[Identifier, ...]


class FunctionDecl(NamedDecl):
    parameters: tuple[Identifier, ...]
    body: Expression


class VarDecl(NamedDecl):
    length: Expression | None
    domain: Expression


class ActionDecl(NamedDecl):
    parameters: tuple[Binding, ...]
    guard: Expression | None
    body: BlockStep


class StateDecl(NamedDecl):
    is_terminal: bool
    actions: tuple[ActionDecl, ...]


class PolicyLine(SyntaxNode):
    label: Expression | Otherwise
    choice: Expression


class PolicyDecl(NamedDecl):
    lines: tuple[PolicyLine, ...]


class TerminalDecl(Declaration):
    condition: Expression


class StartAtDecl(Declaration):
    state: tuple[Argument, ...]


class StartStepsDecl(Declaration):
    body: BlockStep


class StartWhereDecl(Declaration):
    condition: Expression


class DiscountDecl(Declaration):
    value: Expression


class HorizonDecl(Declaration):
    value: Expression


class EntropyDecl(Declaration):
    value: Expression


class FinalRewardDecl(Declaration):
    value: Expression


class AverageRewardDecl(Declaration): ...


class MinimizeCostDecl(Declaration): ...


class MeasureDecl(Declaration):
    names: tuple[Identifier, ...]
    discount: Expression | None


class RequireDecl(Declaration):
    condition: Expression


class ObserveDecl(Declaration):
    features: tuple[Expression, ...]


class ExpectDecl(Declaration):
    claim: ClaimNode


class SyntaxTree(SyntaxNode):
    """A whole spec. If it has syntax `errors`, the text that they spoil is `skipped`."""

    declarations: tuple[Declaration, ...]
    comments: tuple[Span, ...] = ()
    errors: tuple[Diagnostic, ...] = ()
    skipped: tuple[Span, ...] = ()

    def find(self, *kinds: type[_D]) -> list[_D]:
        """The top-level declarations of these classes, in order."""
        return [node for node in self.declarations if isinstance(node, kinds)]
