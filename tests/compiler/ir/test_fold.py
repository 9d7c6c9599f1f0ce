from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import Block, Value


def instructions_for_a_running_sum(length):
    """As for `wide += a[j]; use((int)wide);`"""
    build, wide = Builder(Block(), share=False), Value("i64")
    for _ in range(length):
        wide = build.binary("add", wide, build.cast("sext", Value("i32"), "i64"))
        narrow = build.cast("trunc", wide, "i32")
    return narrow.op, len(build.block.instrs)


def test_only_a_short_chain_of_wide_sums_is_narrowed():
    assert instructions_for_a_running_sum(2)[0] == "add"
    op, count = instructions_for_a_running_sum(200)
    assert op == "trunc"
    assert count < 4 * 200
