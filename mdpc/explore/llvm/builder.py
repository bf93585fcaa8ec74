"""Writes LLVM IR as text, which is several times faster than `llvmlite.ir`, and compiles it.

A value is its type and its name, as LLVM spells an operand: `i64 %v3`, `i1 %v4` or `double 0x0`.
Wherever an integer is wanted, a bit or a Python int will do.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TypeAlias

import llvmlite.binding as llvm

from mdpc.explore.llvm.kernels import FAULT, Run
from mdpc.explore.llvm.memos import Memo, Memos, address_of
from mdpc.explore.llvm.state_table import HASH_MULTIPLIER

Value: TypeAlias = str
Integer: TypeAlias = str | int
Label: TypeAlias = str

WORD, FLOAT = "i64", "double"
_PROLOGUE = """
declare double @llvm.fabs.f64(double)
declare double @llvm.sqrt.f64(double)
declare {i64, i1} @llvm.sadd.with.overflow.i64(i64, i64)
declare {i64, i1} @llvm.ssub.with.overflow.i64(i64, i64)
declare {i64, i1} @llvm.smul.with.overflow.i64(i64, i64)
!0 = !{!"branch_weights", i32 1000, i32 1}
define i64 @run(ptr %state, ptr %frame, i64 %k, ptr %out, ptr %floats, ptr %arrival) nounwind {
"""


def real(number: float) -> Value:
    return f"double 0x{struct.pack('>d', number).hex()}"


def _name(value: Value) -> str:
    return value.partition(" ")[2]


def _type(value: Value) -> str:
    return value.partition(" ")[0]


class LlvmBuilder:
    """Builds the function `run`, whose arguments `emitter` describes."""

    state, frame, k = "ptr %state", "ptr %frame", "i64 %k"
    out, floats, arrival = "ptr %out", "ptr %floats", "ptr %arrival"

    def __init__(self, memos: Memos) -> None:
        self._memos, self._numbers = memos, count()
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._is_checking, self._failure = True, "failure"

    @property
    def text(self) -> str:
        failure = f"failure:\nret i64 {FAULT}\n}}"
        return "\n".join([_PROLOGUE, *self._variables, *self._lines, failure])

    def compute(self, kind: str, instruction: str) -> Value:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return f"{kind} {name}"

    # Arithmetic

    def word(self, value: Integer) -> Value:
        if not isinstance(value, str):
            return f"i64 {value:d}"
        return self.compute(WORD, f"zext {value} to i64") if value[:3] == "i1 " else value

    def bit(self, value: Integer) -> Value:
        if not isinstance(value, str):
            return f"i1 {bool(value):d}"
        return value if value[:3] == "i1 " else self.compare("ne", value, 0)

    def operate(self, operation: str, x: Integer, y: Integer) -> Value:
        left = self.word(x)
        return self.compute(_type(left), f"{operation} {left}, {_name(self.word(y))}")

    def logic(self, operation: str, x: Integer, y: Integer) -> Value:
        return self.compute("i1", f"{operation} {self.bit(x)}, {_name(self.bit(y))}")

    def checked(self, operation: str, x: Integer, y: Integer) -> Value:
        """Signed arithmetic that fails on overflow."""
        if not self._is_checking:
            return self.operate(operation, x, y)
        call = (
            f"call {{i64, i1}} @llvm.s{operation}.with.overflow.i64({self.word(x)}, {self.word(y)})"
        )
        pair = self.compute("{i64,i1}", call)
        result, going_on = self.compute(WORD, f"extractvalue {pair}, 0"), self.label()
        self.fork(self.compute("i1", f"extractvalue {pair}, 1"), self._failure, going_on)
        self.begin(going_on)
        return result

    def compare(self, order: str, x: Integer, y: Integer) -> Value:
        left = self.word(x)
        instruction = "fcmp" if _type(left) == FLOAT else "icmp"
        return self.compute("i1", f"{instruction} {order} {left}, {_name(self.word(y))}")

    def select(self, condition: Integer, yes: Integer, no: Integer) -> Value:
        first = self.word(yes)
        return self.compute(_type(first), f"select {self.bit(condition)}, {first}, {self.word(no)}")

    def convert(self, how: str, value: Integer, kind: str) -> Value:
        return self.compute(kind, f"{how} {self.word(value)} to {kind}")

    def absolute(self, value: Value) -> Value:
        return self.compute(FLOAT, f"call double @llvm.fabs.f64({value})")

    # Memory

    def temporary(self) -> Value:
        """A word that is written before it is read."""
        place = f"%v{next(self._numbers)}"
        self._variables.append(f"{place} = alloca i64")
        return f"ptr {place}"

    def variable(self, initial: Integer) -> Value:
        place = f"%v{next(self._numbers)}"
        value = self.word(initial)
        self._variables.append(f"{place} = alloca {_type(value)}\nstore {value}, ptr {place}")
        return f"ptr {place}"

    def offset(self, address: Integer, words: Integer) -> Value:
        if not (isinstance(address, str) and _type(address) == "ptr"):
            address = self.convert("inttoptr", address, "ptr")
        if words == 0:
            return address
        return self.compute("ptr", f"getelementptr i64, {address}, {self.word(words)}")

    def read(self, address: Integer, offset: Integer = 0, kind: str = WORD) -> Value:
        return self.compute(kind, f"load {kind}, {self.offset(address, offset)}")

    def write(self, address: Integer, value: Integer, offset: Integer = 0) -> None:
        self._lines.append(f"store {self.word(value)}, {self.offset(address, offset)}")

    # Control

    def label(self) -> Label:
        return f"b{next(self._numbers)}"

    def begin(self, label: Label) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: Label) -> None:
        self._lines.append(f"br label %{label}")

    def fork(self, condition: Integer, yes: Label, no: Label, is_likely: bool = False) -> None:
        weights = ", !prof !0" if is_likely else ""
        self._lines.append(f"br {self.bit(condition)}, label %{yes}, label %{no}{weights}")

    def branch_on(
        self, selector: Integer, targets: Sequence[Label], keys: Sequence[int] | None = None
    ) -> None:
        """The last target takes every value that has no other."""
        pairs = zip(keys or range(len(targets) - 1), targets, strict=False)
        cases = " ".join([f"i64 {key}, label %{target}" for key, target in pairs])
        self._lines.append(f"switch {self.word(selector)}, label %{targets[-1]} [{cases}]")

    def finish(self, result: Integer) -> None:
        self._lines.append(f"ret {self.word(result)}")

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        """Omit overflow and range checks, for code that is proved not to fail."""
        was_checking, self._is_checking = self._is_checking, False
        yield
        self._is_checking = was_checking

    def require(self, condition: Integer) -> None:
        if self._is_checking:
            self.fork(condition, going_on := self.label(), self._failure, is_likely=True)
            self.begin(going_on)

    def require_between(self, value: Integer, low: Integer, high: Integer) -> None:
        self.require(
            self.logic("and", self.compare("sge", value, low), self.compare("sle", value, high))
        )

    def one_of(
        self, branch: Callable[[list[Label]], None], options: Sequence[Callable[[], Integer]]
    ) -> Value:
        """Evaluate only the option whose label `branch` goes to."""
        labels, after, result = [self.label() for _ in options], self.label(), self.temporary()
        branch(labels)
        for label, option in zip(labels, options, strict=True):
            self.begin(label)
            self.write(result, option())
            self.jump(after)
        self.begin(after)
        return self.read(result)

    def attempt(self, quick: Callable[[], None], otherwise: Callable[[], None]) -> None:
        """Emit `quick`, with a jump to `otherwise` wherever one of its checks fails."""
        outer, after = self._failure, self.label()
        self._failure = instead = self.label()
        quick()
        self._failure = outer
        self.jump(after)
        self.begin(instead)
        otherwise()
        self.jump(after)
        self.begin(after)

    # Callbacks into Python

    def _call_back(self, number: int, row: Integer) -> None:
        callback = self.convert("inttoptr", self._memos.callback_address, "ptr")
        self.require(
            self.compute(WORD, f"call i64 {_name(callback)}(i64 {number}, {self.word(row)})")
        )

    def poll_interrupt(self) -> None:
        """Call back into Python now and then, so that Ctrl-C works."""
        countdown, due, going_on = address_of(self._memos.countdown), self.label(), self.label()
        self.write(countdown, left := self.operate("sub", self.read(countdown), 1))
        self.fork(self.compare("sgt", left, 0), going_on, due, is_likely=True)
        self.begin(due)
        self._call_back(-1, 0)
        self.jump(going_on)
        self.begin(going_on)

    def look_up(self, memo: Memo, key: Sequence[Integer]) -> Value:
        """Probe a memo's table, and have Python fill the row if the key is not there."""
        begin, probe, compare, advance, miss, found = (self.label() for _ in range(6))
        mixed: Integer = 0
        for word in key:
            mixed = self.operate("mul", self.operate("xor", mixed, word), HASH_MULTIPLIER)
            mixed = self.operate("xor", mixed, self.operate("lshr", mixed, 32))
        slot, header = self.temporary(), address_of(memo.header)
        self.jump(begin)

        self.begin(begin)
        table, mask = self.read(header), self.read(header, 1)
        self.write(slot, mixed)
        self.jump(probe)

        self.begin(probe)
        first = self.operate("mul", self.operate("and", self.read(slot), mask), memo.width)
        row = self.offset(table, first)
        self.fork(self.read(row), compare, miss, is_likely=True)

        self.begin(compare)
        difference: Integer = 0
        for at, word in enumerate(key, 2):
            difference = self.operate(
                "or", difference, self.operate("xor", self.read(row, at), word)
            )
        self.fork(difference, advance, found)

        self.begin(advance)
        self.write(slot, self.operate("add", self.read(slot), 1))
        self.jump(probe)

        self.begin(miss)
        for at, word in enumerate(key, 2):
            self.write(row, word, at)
        self._call_back(self._memos.add(memo), first)
        self.jump(begin)

        self.begin(found)
        return self.read(row, 1)


def compile_run(text: str, is_optimised: bool) -> Run:
    """JIT-compile the function `run`. The result keeps its machine code alive."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        opt=int(is_optimised), jit=True
    )
    module = llvm.parse_assembly(text)
    if is_optimised:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(
            module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
        )
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    run = _RUN(engine.get_function_address("run"))
    vars(run)["engine"] = engine
    return run


_RUN = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)
