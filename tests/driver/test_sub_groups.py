"""What the driver says of sub-groups is what a kernel sees."""

from tests.driver.test_python_hosts import pyopencl_host  # noqa: F401


def test_the_queries_agree_with_a_launch(pyopencl_host):  # noqa: F811
    output, _ = pyopencl_host("""
        import pytest
        [device], ask = context.devices, cl.kernel_sub_group_info
        k = kernel('''__attribute__((intel_reqd_sub_group_size(16))) kernel void k(global int2 *x) {
            *x = (int2)(get_max_sub_group_size(), get_num_sub_groups());
        }''')
        k(queue, (5, 7), (5, 7), x := buffer(np.zeros(2, "i4")))
        by_range = ask.MAX_SUB_GROUP_SIZE_FOR_NDRANGE, ask.SUB_GROUP_COUNT_FOR_NDRANGE
        print(read(x, np.empty(2, "i4")), [k.get_sub_group_info(device, each, (5, 7)) for each in by_range])
        print([k.get_sub_group_info(device, ask.LOCAL_SIZE_FOR_SUB_GROUP_COUNT, n)[0] for n in (3, 257)])
        print(k.get_sub_group_info(device, ask.MAX_NUM_SUB_GROUPS), device.max_num_sub_groups, k.attributes)
        with pytest.raises(cl.LogicError, match="INVALID_VALUE"):
            k.get_sub_group_info(device, by_range[0], (1, 1, 1, 1))
    """)
    assert output == "[16  3] [16, 3]\n[48, 0]\n256 1024 intel_reqd_sub_group_size(16)\n"
