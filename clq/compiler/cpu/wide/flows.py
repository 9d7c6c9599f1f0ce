"""Flows: which lanes go to a block, and the values that they bring.

Assumes that the flows into a block share no lane, so one mask picks between two flows' values.
"""

from collections.abc import Callable, Hashable

from attrs import frozen

from clq.compiler.cpu.wide.packs import Packs, Wide
from clq.compiler.ir.values import FALSE, TRUE, Block, Value


@frozen
class Flow:
    """The lanes on their way to one block: those of `mask`, if `when` holds. No lane is in two flows."""

    when: Value  # false if no lane goes, whatever the mask says
    mask: Wide
    values: dict[Value, Wide]  # of the target's phis, and of what outlasts the loops that it leaves
    nonempty: bool = False  # `when` implies that some lane is on


Flows = dict[Block, Flow]


def lanes_of(packs: Packs, flow: Flow) -> Wide:
    return packs.both(flow.mask, (flow.when,))


def add_flows(packs: Packs, flows: Flows, more: Flows) -> None:
    for target, flow in more.items():
        if flow.when is not FALSE and flow.mask != (FALSE,):
            flows[target] = _merge(packs, flows[target], flow) if target in flows else flow


def _merge(packs: Packs, first: Flow, second: Flow) -> Flow:
    if first.mask == second.mask:  # a uniform branch parted them, so uniform values stay uniform
        takes_second: Wide = (second.when,)
        mask = first.mask
    else:
        takes_second = lanes_of(packs, second)
        mask = packs.either(lanes_of(packs, first), takes_second)
    values = second.values | first.values
    for key, value in second.values.items():
        values[key] = packs.select(takes_second, value, values[key])
    return Flow(
        packs.build.binary("or", first.when, second.when), mask, values, first.nonempty and second.nonempty
    )


def branch(
    packs: Packs,
    condition: Value,
    yes: Callable[[], Flows],
    no: Callable[[], Flows],
    likely: bool | None = None,
) -> Flows:
    """A real branch, which all lanes take together.

    A flow that only one arm has is not taken after the other, where its mask and values do not matter.
    """
    if condition is TRUE or condition is FALSE:
        return yes() if condition is TRUE else no()
    build = packs.build
    mark, starts = len(build.sequence), (Block(), Block())
    build.block.branch(condition, *starts, likely)
    ends = []
    for build.block, emit in zip(starts, (yes, no), strict=True):
        with build.scope():
            flows = emit()
        ends.append((build.block, flows))
    (_, first), (_, second) = ends
    unchanged = {target for target, flow in first.items() if second.get(target) is flow}
    carried = {target: dict[Value, None]() for target in first | second if target not in unchanged}
    arms = []
    for block, flows in ends:
        values: dict[Hashable, Wide] = {(target, "when"): (FALSE,) for target in carried}
        for target in filter(flows.__contains__, carried):
            flow = flows[target]
            values |= {(target, "when"): (flow.when,), (target, "mask"): flow.mask}
            values |= {(target, key): value for key, value in flow.values.items()}
            carried[target] |= dict.fromkeys(flow.values)
        arms.append((block, values))
    joined = packs.join(arms, mark)
    return first | {
        target: Flow(
            _scalar(joined[target, "when"]),
            joined[target, "mask"],
            {key: joined[target, key] for key in keys},
            all(flows[target].nonempty for _, flows in ends if target in flows),
        )
        for target, keys in carried.items()
    }


def _scalar(wide: Wide) -> Value:
    (value,) = wide
    assert isinstance(value, Value)
    return value
