from clq.compiler.frontend import compile_source
from clq.compiler.library import parts, prefetch
from clq.compiler.reader.linker import read_kernel


def test_one_kernels_build_prepares_the_built_ins_of_the_others(tmp_path, monkeypatch):
    monkeypatch.setenv("CLQ_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(prefetch, "_asked", set())
    unit = compile_source("kernel void a() {} kernel void b(global int *x) { *x = rotate(*x, 3); }")
    prefetch.prefetch(unit.request("a").ir, relaxed=False).join()
    monkeypatch.setattr(parts, "run_tool", None)
    assert read_kernel(unit.request("b"), {}, fused=True, thorough=False).uses("llvm.fshl")
