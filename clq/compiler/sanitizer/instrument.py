"""The pass that adds the checks of -clq-sanitize."""

from collections.abc import Sequence

from clq.compiler import abi
from clq.compiler.findings import CheckSite, Hazard, Legend
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import (
    ACCESSES,
    NULL,
    Access,
    MemoryObject,
    Space,
    accessed_type,
    target_of,
)
from clq.compiler.ir.probes import GETS_TAGS, MERGES_TAGS, SETS_TAGS, Home, Task
from clq.compiler.ir.rewrite import load_elements
from clq.compiler.ir.values import FALSE, Block, Function, Instr, Phi, Value, bits, const
from clq.compiler.sanitizer import tags as tagging
from clq.compiler.sanitizer.layout import Instrumentation
from clq.compiler.sanitizer.likeness import groups_are_alike
from clq.compiler.sanitizer.padding import data_mask
from clq.compiler.sanitizer.probing import Conditions, Numbers, Prober, is_inside
from clq.compiler.sanitizer.survey import Survey, needed_alignment
from clq.compiler.sanitizer.tags import SET, Spread, Tags
from clq.compiler.sanitizer.uniqueness import Uniqueness


def instrument(kernel: Kernel, first: Legend) -> bool:
    """Runs once each access names its object, and before any pass that moves, shares or drops one.

    `first` is the legend of the kernel's first build. What it adds changes no result that no race decides.
    """
    whole = _Instrumenter(kernel, first)
    for function in kernel.bodies():
        _FunctionInstrumenter(whole, function).run()
    kernel.sanitizer = whole.result()
    return True


class _Instrumenter:
    """What the functions of one kernel share."""

    def __init__(self, kernel: Kernel, first: Legend) -> None:
        self.kernel, self.numbers = kernel, Numbers(first)
        self.starts = {function: kernel.builder(Block(), share=True) for function in kernel.bodies()}
        uniqueness = Uniqueness(kernel, self.starts[kernel.function])
        self.survey = survey = Survey(kernel)
        own = set(kernel.function.instructions())
        unique = {
            target: uniqueness.holds(accesses)
            for target, accesses in survey.accesses.items()
            if survey.home(target) in (Home.BUFFER, Home.VARIABLE)
            and survey.may_race(target)
            and own.issuperset(accesses)
        }
        self.conditions = {
            function: Conditions(kernel, build, survey, unique if function is kernel.function else {})
            for function, build in self.starts.items()
        }
        spread, declared = Spread(kernel), [each for each in kernel.instructions() if each.op == "unset"]
        for each in declared:  # first, since there may be more reads than numbers
            self.numbers.origin(each.attr)
        stores_unset = not spread.reached(declared).isdisjoint(survey.accesses)
        self._are_alike = not (stores_unset or survey.synchronizes) and groups_are_alike(
            kernel, survey.is_used
        )
        has_unset = self.conditions[kernel.function].has_unset
        sources = [each for each in survey.accesses if not each.trusted and has_unset(each) is not FALSE]
        reads = (access for each in sources for access in survey.accesses[each] if access.op != "store")
        self.tagged = spread.reached([*declared, *sources, *reads])
        self._shadows: dict[MemoryObject, MemoryObject] = {}
        self.tags: dict[Value, Tags] = {}
        # By subroutine, the positions of the parameters and of the results whose tags follow them.
        self.passed = {name: self._extend(function) for name, function in kernel.subroutines.items()}

    def _extend(self, function: Function) -> tuple[list[int], list[int]]:
        returns = [block.operands for block in function.blocks if not block.succs]
        params = [at for at, param in enumerate(function.params) if param in self.tagged]
        results = [
            at for at in range(len(function.results)) if any(each[at] in self.tagged for each in returns)
        ]
        for param in [function.params[at] for at in params]:
            function.params.append(carrier := Value(tagging.carrier_type(param.type)))
            self.tags[param] = Tags(carrier, not tagging.keeps_bytes(param.type))
        function.results += [tagging.carrier_type(function.results[at]) for at in results]
        return params, results

    def shadow(self, target: MemoryObject) -> MemoryObject:
        """Holds the tags of a private object's bytes."""
        if target not in self._shadows:
            shadow = self._shadows[target] = MemoryObject(
                Space.PRIVATE, f"the tags of {target.description}", target.size
            )
            shadow.trusted, shadow.is_lent = True, target.is_lent
        return self._shadows[target]

    def result(self) -> Instrumentation:
        kernel, survey = self.kernel, self.survey
        buffers, variables, followed = (
            [each for each in survey.accesses if survey.home(each) is home]
            for home in (Home.BUFFER, Home.VARIABLE, Home.FOLLOWED)
        )
        numbers = range(len(kernel.signature.parameters))
        return Instrumentation(
            self.numbers.legend(),
            tuple(survey.use([each for each in buffers if each.parameter == number]) for number in numbers),
            survey.use(variables),
            max((each.position + (each.size or 0) for each in kernel.variables), default=0),
            survey.use(followed),
            survey.synchronizes,
            self._are_alike,
        )


class _FunctionInstrumenter:
    def __init__(self, whole: _Instrumenter, function: Function) -> None:
        self._whole, self._function, self._survey = whole, function, whole.survey
        self._conditions = whole.conditions[function]
        self._prober = Prober(whole.kernel, whole.survey, whole.numbers, self._conditions)
        self._build = whole.kernel.builder(function.entry)
        self._elements: dict[Value, list[Tags]] = {}  # of a load or a call
        self._tags = whole.tags

    def run(self) -> None:
        function, build = self._function, self._build
        carriers = {
            phi: self._carry(phi, block) for block in function.blocks for phi in self._tagged_phis(block)
        }
        for block in list(function.blocks):
            block.hand_over_exit(ending := Block())
            build.block, instrs, block.instrs = block, block.instrs, []
            for instr in instrs:
                self._instruction(instr)
            if not ending.succs and function.name in self._whole.passed:
                ending.operands += self._carried(ending.operands, self._whole.passed[function.name][1])
            ending.hand_over_exit(build.block)
        for phi, carrier in carriers.items():
            for build.block, value in phi.incoming.items():
                carrier.incoming[build.block] = tagging.carried(build, self._of(value), phi.type)
        function.entry.instrs[:0] = self._whole.starts[function].block.instrs
        function.reorder()
        function.resolve()

    def _tagged_phis(self, block: Block) -> list[Phi]:
        return [phi for phi in block.phis if phi in self._whole.tagged]

    def _carry(self, phi: Phi, block: Block) -> Phi:
        """The phi of its tags, which has its own values until theirs are known."""
        block.phis.append(carrier := Phi(tagging.carrier_type(phi.type), dict(phi.incoming)))
        self._tags[phi] = Tags(carrier, not tagging.keeps_bytes(phi.type))
        return carrier

    def _of(self, value: Value) -> Tags:
        return self._tags.get(value, SET)

    def _carried(self, values: Sequence[Value], positions: list[int]) -> list[Value]:
        return [tagging.carried(self._build, self._of(values[at]), values[at].type) for at in positions]

    def _instruction(self, instr: Instr) -> None:
        op, build = instr.op, self._build
        if op in ACCESSES:
            self._access(instr)
        elif op == "check":
            self._check(instr)
        elif op == "invoke":
            self._invoke(instr)
        elif op == "unset":
            self._tags[instr] = tagging.of_origin(self._whole.numbers.origin(instr.attr))
            instr.replacement = instr.args[0]
        else:
            build.block.instrs.append(instr)
            if op in ("part", "result"):
                self._tags[instr] = self._elements[instr.args[0]][instr.attr]
            elif op == "fence":
                self._prober.fence(build, instr)
            elif op.endswith("barrier") and instr.attr is not None:  # A warp's own orders nothing.
                self._prober.barrier(build, instr)
            elif any(self._of(arg) is not SET for arg in instr.args):
                self._tags[instr] = tagging.of_result(build, instr, list(map(self._of, instr.args)))

    def _check(self, check: Instr) -> None:
        if check.attr.hazard is Hazard.BRANCH:
            self._require(check.attr, self._of(check.args[0]))
        else:
            self._prober.report(self._build, check.args[0], check.attr, check.args[1])

    def _require(self, site: CheckSite, *all_tags: Tags) -> None:
        found = tagging.any_of(self._build, *all_tags)
        self._prober.report(self._build, self._build.compare("ne", found, 0), site, found)

    def _invoke(self, call: Instr) -> None:
        build, (params, results) = self._build, self._whole.passed[call.attr]
        call.args = [*call.args, *self._carried(call.args, params)]
        build.block.instrs.append(call)
        types = self._whole.kernel.subroutines[call.attr].results
        found = self._elements[call] = [SET] * (len(types) - len(results))
        for index, at in enumerate(results, len(found)):
            found[at] = Tags(
                build.emit("result", types[index], (call,), index), not tagging.keeps_bytes(types[at])
            )

    def _access(self, access: Instr) -> None:
        build, target, place = self._build, target_of(access), access.attr.place
        home, of_offset = self._survey.home(target), self._of(access.args[1])
        if not target.trusted or home is Home.FOLLOWED:
            self._require(CheckSite(Hazard.ADDRESS, place), of_offset)
            self._check_alignment(access)
        if home is not None:
            found = self._shared(access, home)
        else:
            build.block.instrs.append(access)
            found = [of_offset if target.trusted else SET] * access.attr.count
            if target.space is Space.PRIVATE and target in self._whole.tagged:
                found = self._private(access)
            elif (
                target.space is Space.BUFFER and target.position == abi.PRINTF_BUFFER and access.op == "store"
            ):
                self._require(CheckSite(Hazard.PRINT, place), *map(self._of, access.args[2:]))
        if target.trusted and home is None and of_offset is not SET:
            found = [tagging.union(build, [each]) for each in found]
        self._elements[access] = found
        if access.op != "store" and access.attr.count == 1:
            self._tags[access] = found[0]

    def _check_alignment(self, access: Instr) -> None:
        build, target, needed = self._build, target_of(access), needed_alignment(access)
        if needed == 1 or target is NULL or target.members:
            return
        offset = access.args[1]
        rest = const("i64", 0) if self._survey.known_alignment(access) >= needed else offset
        rest = build.binary("and", build.binary("add", rest, self._conditions.skew(target)), needed - 1)
        site = CheckSite(
            Hazard.MISALIGNED, access.attr.place, needed, "" if target.trusted else target.description
        )
        self._prober.report(build, build.compare("ne", rest, 0), site, offset)

    def _stored(self, access: Instr) -> list[Value]:
        """The tags by byte of what it writes, or of what an atomic adds."""
        build, type, operands = self._build, accessed_type(access), list(map(self._of, access.args[2:]))
        if access.op == "atomic" and access.attr.operation != "xchg":
            operands = [tagging.union(build, operands)]
        return [tagging.by_byte(build, each, type) for each in operands]

    def _private(self, access: Instr) -> list[Tags]:
        build, shadow = self._build, self._whole.shadow(target_of(access))
        type, count = f"i{bits(accessed_type(access))}", access.attr.count
        if access_bytes(access) > (shadow.size or 0):
            return [SET] * count
        inside = is_inside(build, access)
        pointer = shadow, build.select(inside, access.args[1], const("i64", 0))
        marks = Access(access.attr.place, count, checked=False, alignment=access.attr.alignment)
        old = [] if access.op == "store" else load_elements(build, type, pointer, marks, count)
        new = self._stored(access)
        if old and new and access.attr.operation != "xchg":
            new = [build.binary("llvm.umax", old[0], new[0])]
        if new:
            build.emit("store", "void", (*pointer, *new), marks)
        return [Tags(build.select(inside, each, const(type, 0)), False) for each in old]

    def _shared(self, access: Instr, home: Home) -> list[Tags]:
        """A write is probed before it is done and a read after, so that tags are never older than values."""
        build, prober, target = self._build, self._prober, target_of(access)
        has_tags, stored = target in self._whole.tagged, self._stored(access)
        merges = access.op == "atomic" and access.attr.operation != "xchg"
        gets = has_tags and access.op != "store" and (merges or self._survey.is_used(access))
        # An atomic update leaves global memory unset, or only the first to come there would be reported.
        sets = access.op != "load" and (home is Home.LOCAL or not merges)
        flags = GETS_TAGS * gets | SETS_TAGS * sets | MERGES_TAGS * merges
        if access.op == "load":
            build.block.instrs.append(access)
        found = prober.access(build, access, flags, stored if home is Home.LOCAL else (), has_tags=has_tags)
        if access.op != "load":
            if home is not Home.LOCAL:
                self._require_data(access, [*stored, *found[:merges]])
            if self._survey.may_release(access):
                prober.signal(build, access, Task.RELEASE)
            build.block.instrs.append(access)
        if self._survey.may_acquire(access):
            prober.signal(build, access, Task.ACQUIRE)
        return [Tags(each, False) if gets else SET for each in found]

    def _require_data(self, store: Instr, stored: list[Value]) -> None:
        mask, width = data_mask(self._whole.kernel, store), bits(stored[0].type)
        masked = (self._build.binary("and", each, mask >> width * at) for at, each in enumerate(stored))
        self._require(CheckSite(Hazard.STORE, store.attr.place), *(Tags(each, False) for each in masked))
