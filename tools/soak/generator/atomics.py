"""Atomic operations, used so that their order does not show."""

from tools.soak.generator.function import Control, Function, shape
from tools.soak.generator.memory import of_each_item

COMMUTING = ("add", "add", "sub", "min", "max", "and", "or", "xor")
_TOTALS = 16


def _type_and_prefix(f: Function) -> tuple[str, str]:
    f.program.budget -= 2
    type = f.rng.choice(["int", "int", "uint", "uint", "long", "ulong"])
    return type, "atom_" if "long" in type else "atomic_"


@shape(1)
def total(f: Function, control: Control) -> str:
    type, prefix = _type_and_prefix(f)
    place = f"{f.program.region(type, _TOTALS)} + {f.index_below(_TOTALS, uniform=f.chance(50))}"
    return f"{prefix}{f.rng.choice(COMMUTING)}({place}, {f.value(type, 1)});"


@shape(0.4)
def ticket(f: Function, control: Control) -> str | None:
    """Whoever draws them, the same tickets are drawn."""
    counter, items = f.program.counter(), f.program.items
    f.program.budget -= 3
    draw = f.rng.choice([f"atomic_inc({counter})", f"atomic_add({counter}, 2)"])
    return counter and f"{{ int t = {draw}; if (t < {items}) {f.program.region('int', items)}[t] = t; }}"


@shape(0.4)
def compare_and_swap(f: Function, control: Control) -> str:
    type, prefix = _type_and_prefix(f)
    place = f"{f.program.region(type, _TOTALS)} + {f.index_below(_TOTALS, uniform=f.chance(50))}"
    retry = f"do {{ seen = now; now = {prefix}cmpxchg(at, seen, seen + more); }} while (now != seen);"
    start = f"{type} seen, now = {f.rng.choice(['0', '*at'])}, more = {f.value(type, 0)};"
    return f"{{ volatile global {type} *at = {place}; {start} {retry} }}"


@shape(0.15)
def lock(f: Function, control: Control) -> str | None:
    """docs/language.md promises that it works."""
    held = f.program.counter()
    f.program.budget -= 4
    inside = f"*(volatile global int *){f.program.region('int', 1)} += {f.value('int', 0)};"
    return held and f"while (atomic_cmpxchg({held}, 0, 1)) {{}} {inside} atomic_xchg({held}, 0);"


@shape(0.25)
def ticket_lock(f: Function, control: Control) -> str | None:
    """Its loop only waits, so the work-items of a group take turns there."""
    drawn, served = f.program.counter(), f.program.counter()
    f.program.budget -= 4
    inside = f"*(volatile global int *){f.program.region('int', 1)} += {f.value('int', 0)};"
    look = f.rng.choice([f"atomic_add({served}, 0)", f"*(volatile global int *){served}"])
    wait = f"int turn = atomic_inc({drawn}); while ({look} != turn) {{}}"
    fence = " mem_fence(CLK_GLOBAL_MEM_FENCE);" * f.program.has_fences
    return served and f"{{ {wait} {inside}{fence} atomic_inc({served}); }}"


@shape(0.3)
def probing(f: Function, control: Control) -> str:
    """A loop over volatile memory that waits for nobody, in a table of the work-item's own."""
    owner, key = of_each_item(f), f.value("int", 0)
    f.program.budget -= 4
    table = f"volatile global int *slots = {f.program.region('int', 4 * owner.slots)} + {owner.slot} * 4;"
    start = (
        f"int key = {key}; for (int at = 0; at < 4; at++) slots[at] = key >> at & 1; slots[key >> 4 & 3] = 0;"
    )
    look = f.rng.choice(["atomic_cmpxchg(slots + at, 0, key)", "slots[at]"])
    return f"{{ {table} {start} int at = key & 3; while ({look}) at = (at + 1) & 3; v0 += at; }}"


@shape(0.4)
def own_atomic(f: Function, control: Control) -> str:
    """With no other work-item at the place, the old value is defined too."""
    (type, prefix), owner = _type_and_prefix(f), of_each_item(f)
    place = f"{f.program.region(type, owner.slots)} + {owner.slot}"
    return f"v0 += {prefix}{f.rng.choice([*COMMUTING, 'xchg', 'xchg'])}({place}, {f.value(type, 1)});"
