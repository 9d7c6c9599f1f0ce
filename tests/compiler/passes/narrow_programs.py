"""Random IR over integers of a few bits, where nearly everything wraps, and an interpreter for it."""

import operator
import random

from clq.compiler.ir.arithmetic import divide
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import NOWHERE, Kernel
from clq.compiler.ir.memory import Access, MemoryObject, Space
from clq.compiler.ir.values import Block, Const, Function, bits, const
from clq.compiler.request import CodeOptions
from clq.compiler.signature import Signature

ARGUMENTS = (200, 208)  # in the launch block
SIZES = {104: 24, 128: 12}  # of the buffers, by their slots
TESTS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
BINARY = ("add", "add", "sub", "mul", "and", "or", "xor", "llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax")


class Plain(Builder):
    """Folds nothing, so that the program as written owes nothing to the compiler."""

    def simplify(self, *_):
        return None


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.type = self.random.choice(["i4", "i6", "i8"])
        self.function = Function("k")
        self.build = Plain(self.function.entry, share=False)
        self.variables = [MemoryObject(Space.PRIVATE, name, 1) for name in "abc"]
        self.memory = [MemoryObject(Space.BUFFER, "", None, position=slot) for slot in SIZES]
        self.memory.append(MemoryObject(Space.PRIVATE, "array", 6))
        self.counters, self.exits = [], []

    def kernel(self, words):
        for variable, offset in zip(self.variables, ARGUMENTS, strict=False):
            self.set(variable, self.build.resize(self.build.launch(offset), self.type))
        self.statements(3)
        for at, variable in enumerate(self.variables):
            self.build.emit(
                "store", "void", (self.memory[0], const("i64", at), self.get(variable)), Access(NOWHERE)
            )
        self.function.reorder()
        return Kernel(Signature("k", ()), CodeOptions(), self.function, dict(words), disjoint=True)

    def get(self, variable):
        return self.build.emit("load", self.type, (variable, const("i64", 0)), Access(NOWHERE))

    def set(self, variable, value):
        self.build.emit("store", "void", (variable, const("i64", 0), value), Access(NOWHERE))

    def number(self):
        half = 1 << bits(self.type) - 1
        return const(self.type, self.random.choice([0, 1, 1, 2, 3, 5, -1, -2, half, half - 1, half - 2]))

    def value(self, depth=2):
        build, choose, kind = self.build, self.random.choice, self.random.randrange(12)
        if depth == 0 or kind < 3:
            return (
                self.number()
                if self.random.random() < 0.35
                else self.get(choose(self.variables + 2 * self.counters))
            )
        a = self.value(depth - 1)
        if kind == 3:
            return divide(build, choose(["udiv", "urem", "sdiv", "srem"]), a, self.value(depth - 1))
        if kind == 4:
            return build.binary(choose(["shl", "lshr", "ashr"]), a, build.binary("and", self.value(0), 3))
        if kind == 5:
            b = self.value(0)
            return build.select(
                build.compare(choose(TESTS), a, b), *choose([(a, b), (b, a), (a, self.number())])
            )
        if kind == 6:
            other = build.resize(a, choose(["i1", "i3", "i32"]), signed=choose([True, False]))
            other = build.binary(choose(BINARY), other, choose([1, 3, -2]))
            return build.resize(other, self.type, signed=choose([True, False]))
        if kind == 7:
            return build.emit("load", self.type, self.pointer(a), Access(NOWHERE))
        return build.binary(choose(BINARY), a, self.value(depth - 1))

    def pointer(self, index):
        offset = self.build.resize(index, "i64", signed=self.random.random() < 0.6)
        return self.random.choice(self.memory), self.build.binary(
            "mul", offset, self.random.choice([1, 1, 2, -1])
        )

    def condition(self):
        build, choose = self.build, self.random.choice
        test = build.compare(choose(TESTS), self.value(1), self.value(0))
        kind = self.random.randrange(8)
        if kind == 0:
            return build.binary(choose(["and", "or", "xor"]), test, self.condition())
        if kind == 1:
            return build.either(test, lambda: [self.condition()], lambda: [const("i1", choose([0, 1]))])[0]
        return test

    def statements(self, depth):
        build, choose = self.build, self.random.choice
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.randrange(10 if depth else 6)
            if kind < 2:
                self.set(choose(self.variables), self.value())
            elif kind < 5:
                build.emit("store", "void", (*self.pointer(self.value(1)), self.value(1)), Access(NOWHERE))
            elif kind == 5 and self.exits:
                rest = Block()
                condition = self.condition()
                build.block.branch(condition, choose(self.exits), rest)
                build.block = rest
            elif kind in (6, 7):
                build.either(self.condition(), lambda: self.statements(depth - 1), lambda: self.statements(0))
            elif kind > 7:
                self.loop(depth)
        return []

    def loop(self, depth):
        build, choose = self.build, self.random.choice
        counter, (header, body, latch, done) = (
            MemoryObject(Space.PRIVATE, "i", 1),
            (Block() for _ in range(4)),
        )
        self.set(counter, choose([const(self.type, 0), self.value(0)]))
        end = self.value(1)
        if self.random.random() < 0.08:  # a second entry
            condition = self.condition()
            build.block.branch(condition, latch, header)
        else:
            build.block.jump(header)
        build.block = header
        self.counters.append(counter)
        end = self.value(1) if self.random.random() < 0.2 else end
        test = build.compare(choose(["slt", "slt", "ult", choose(TESTS)]), self.get(counter), end)
        build.block.branch(test, body, done)
        build.block = body
        self.exits += [latch, done]
        self.statements(depth - 1)
        del self.exits[-2:]
        build.block.jump(latch)
        build.block = latch
        step = choose([const(self.type, 1), const(self.type, 1), self.value(0)])
        self.set(counter, build.binary("add", self.get(counter), step))
        self.counters.pop()
        build.block.jump(header)
        build.block = done


def signed(value, type):
    return value - (value >> bits(type) - 1 << bits(type))


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


ON_UNSIGNED = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_}
ON_UNSIGNED |= {"or": operator.or_, "xor": operator.xor, "shl": operator.lshift, "lshr": operator.rshift}
ON_UNSIGNED |= {"udiv": operator.floordiv, "urem": operator.mod, "llvm.umin": min, "llvm.umax": max}
ON_UNSIGNED |= {"zext": int, "trunc": int, "unanimous": int, "select": lambda c, a, b: a if c else b}
ON_SIGNED = {"ashr": operator.rshift, "sdiv": quotient, "srem": lambda a, b: a - b * quotient(a, b)}
ON_SIGNED |= {"llvm.smin": min, "llvm.smax": max, "sext": int}


def interpret(function, words, max_blocks):
    """The buffers at the end and the accesses that were outside, or None if it has not ended in time.

    Of a function with a result, that instead.
    """
    values, memory, strays = {}, {}, set()

    def of(value):
        return value.value if isinstance(value, Const) else values[value]

    def access(instr):
        target, offset = instr.args[0], of(instr.args[1])
        is_buffer = target.space is Space.BUFFER
        if offset >= (words[target.position + 8] if is_buffer else target.size):
            assert instr.attr.checked, "an access without a check is outside"
            strays.add((instr.op, target.position, offset))
            return 0
        place = target.position if is_buffer else target, offset
        if instr.op == "store":
            memory[place] = of(instr.args[2])
        return memory.get(place, (offset * 5 + 3) % 8 if is_buffer else 0)

    def compute(instr):
        op = instr.op
        if op in ("load", "store"):
            return access(instr)
        if op in ("launch", "poll"):
            return words.get(instr.attr, 0)
        is_signed = op in ON_SIGNED or (op == "icmp" and instr.attr[0] == "s")
        args = [signed(of(arg), arg.type) if is_signed else of(arg) for arg in instr.args]
        return (getattr(operator, instr.attr[-2:]) if op == "icmp" else ON_SIGNED.get(op) or ON_UNSIGNED[op])(
            *args
        )

    block, pred = function.entry, None
    for _ in range(max_blocks):
        values.update([(phi, of(phi.incoming[pred])) for phi in block.phis])
        for instr in block.instrs:
            result = compute(instr)
            values[instr] = None if instr.type == "void" else result % (1 << bits(instr.type))
        if not block.succs and block.operands:
            return of(block.operands[0])
        if not block.succs:
            return {place: value for place, value in memory.items() if place[0] in SIZES}, strays
        block, pred = block.succs[len(block.succs) == 2 and not of(block.operands[0])], block
    return None
