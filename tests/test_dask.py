import os
import pickle
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, futures_of

import clq
from tests.helpers import fails_with

SOURCE = """
__kernel void saxpy(__global float *out, float a, __global const float *x, __global float *y) {
    size_t i = get_global_id(0);
    out[i] = a * x[i] + y[i];
    y[i] = -1;
}
__kernel void look_up(__global double *out, __global const int *x, __constant double *table, int2 shift) {
    out[get_global_id(0) + shift.y] = table[x[get_global_id(0)]];
}
__kernel void below(__global float *out, __global const float *x, float top) {
    out[get_global_id(0)] = top - x[get_global_id(0)];
}
"""
X = np.arange(70, dtype=np.float32).reshape(7, 10)


def saxpy(*args, source=SOURCE):
    return clq.dask.map_blocks(source, "saxpy", *args)


def look_up(x, table, shift=0):
    return clq.dask.map_blocks(SOURCE, "look_up", x, table, (0, shift), dtype=np.float64)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def close_this_process_context():
    yield
    clq.dask.context().close()


def test_blocks_of_any_chunks_and_layout_meet_their_counterparts():
    y = np.asfortranarray(X + 1)
    result = saxpy(2, da.from_array(X, ((3, 0, 4), (6, 4))), da.from_array(y, 5))
    assert (result.dtype, result.chunks) == (np.float32, ((3, 0, 4), (6, 4)))
    assert np.array_equal(result.compute(), 3 * X + 1)


def test_a_kernel_cannot_change_a_block_that_others_use():
    x = da.from_array(X.ravel().copy(), 35).persist()
    assert np.array_equal(saxpy(69, x, x).compute(), 70 * X.ravel())
    assert np.array_equal(x.compute(), X.ravel())


def test_tables_vectors_and_unknown_sizes():
    x, table = da.from_array(np.int32([2, 0, 9, 1, 2]), 2), np.array([0.5, 1.5, 2.5])
    for given in (table, da.from_array(table, -1)):
        assert list(look_up(x[x < 3], given).compute()) == [2.5, 0.5, 1.5, 2.5]


def test_a_table_is_captured_and_is_in_the_graph_once():
    table = np.ones(1 << 14)
    result = look_up(da.zeros(8, chunks=1, dtype=np.int32), table)
    table[:] = 2
    assert sum(len(pickle.dumps(task)) for task in result.dask.values()) < 2 * table.nbytes
    assert list(result.compute()) == [1] * 8


def test_structs_delayed_values_and_a_type_whose_name_starts_with_const():
    source = """
    typedef struct { float a; int b; } constants;
    __kernel void k(__global constants *out, __global constants *x, constants y, int2 z) {
        out[get_global_id(0)].a = x[get_global_id(0)].b++ + y.b + z.y;
    }"""
    x = np.array([(0, 1), (0, 2), (0, 3)], [("a", "f4"), ("b", "i4")])
    result = clq.dask.map_blocks(source, "k", da.from_array(x, 2), x[2], dask.delayed(divmod)(21, 11))
    assert result.compute().tolist() == [(14, 0), (15, 0), (16, 0)]


def test_headers_are_found_from_the_callers_folder_and_never_stale(tmp_path, monkeypatch):
    (tmp_path / "headers").mkdir()
    source = '#include "n.h"\n__kernel void k(__global float *out, __global float *x) { *out = N; }'
    for number in (1, 2):
        (tmp_path / "headers/n.h").write_text(f"#define N {number}")
        monkeypatch.chdir(tmp_path)
        result = clq.dask.map_blocks(source, "k", da.ones(1, dtype=np.float32), options="-I headers")
        monkeypatch.chdir("/")
        assert result.compute() == number


def test_a_reduction_passes_as_a_scalar():
    x = da.from_array(X, 5)
    assert np.array_equal(clq.dask.map_blocks(SOURCE, "below", x, x.max()).compute(), 69 - X)


def test_it_is_lazy_and_reads_a_file_at_once(tmp_path):
    path, x = tmp_path / "saxpy.cl", da.from_array(X, 5)
    path.write_text(SOURCE.replace("-1", "typo"))
    result = saxpy(1, x, x, source=path)
    path.unlink()
    with fails_with(-11, "saxpy.cl:5", "typo"):
        result.compute()


def test_the_arguments_decide_the_names_of_tasks():
    x = da.from_array(X, 5)
    assert saxpy(1, x, X).name == saxpy(1, x, X.copy()).name != saxpy(1, x, -X).name
    twice, thrice = dask.compute(saxpy(1, x, x), saxpy(2, x, x))
    assert np.array_equal(twice, 2 * X) and np.array_equal(thrice, 3 * X)


def test_misuse_is_named():
    with pytest.raises(TypeError, match="needs a Dask array"):
        saxpy(1, X, X)
    with pytest.raises(ValueError, match="argument 2 has the shape"):
        saxpy(1, da.from_array(X, 5), da.ones(9, chunks=3))
    with pytest.raises(TypeError, match="structured dtype"):
        clq.dask.map_blocks(SOURCE, "below", da.from_array(X), 1, dtype=(np.float32, 2))
    with pytest.raises(ValueError, match="mask of `__global const float"):
        saxpy(1, da.ma.masked_equal(X, 3), X).compute()
    with fails_with(-52, "float *y"):
        saxpy(1, da.from_array(X, 5)).compute()


def test_each_worker_builds_once(client):
    def count_builds():
        from clq.program.origins import FromSource

        real, FromSource.builds = FromSource.unit, []
        FromSource.unit = lambda self, *args: FromSource.builds.append(None) or real(self, *args)

    client.run(count_builds)
    x = da.arange(4000, chunks=100, dtype=np.float32)
    for a in (2, 3):
        result = client.compute(saxpy(a, x, x, source=SOURCE + "// counted")).result()
        assert np.array_equal(result, (a + 1) * np.arange(4000))
    assert list(client.run(lambda: len(clq.program.origins.FromSource.builds)).values()) == [1, 1]


def test_a_kernels_error_arrives_as_itself(client):
    with fails_with(-5, "look_up", "<source>:8") as caught:
        client.compute(look_up(da.zeros(8, chunks=4, dtype=np.int32), np.ones(1), shift=1)).result()
    assert type(caught.value) is clq.KernelFault


def test_killing_a_worker_loses_nothing(client):
    x = da.arange(4000, chunks=200, dtype=np.float32)
    first = client.persist(saxpy(1, x, x))
    client.gather(futures_of(first))
    holder = next(iter(client.who_has(first).values()))[0]
    victim = client.run(os.getpid)[holder]
    pending = client.compute(saxpy(1, first, x))
    os.kill(victim, signal.SIGKILL)
    assert np.array_equal(pending.result(), 3 * np.arange(4000))
    assert np.array_equal(client.compute(first).result(), 2 * np.arange(4000))
