"""Sets up the environment of a process in which ROCm finds one gfx1100."""

import os
import subprocess
from pathlib import Path

from clq.system.toolchain import ZIG

ROCM = Path(os.environ.get("ROCM_PATH") or Path.home() / ".cache/clq-rocm")

LINK = "version_major 0 version_minor 0 weight 20 min_latency 0 max_latency 0 min_bandwidth 0 max_bandwidth 0"
COMMON = (
    "caches_count 0 io_links_count 1 p2p_links_count 0 mem_banks_count 1 cpu_core_id_base 0 gds_size_in_kb 0"
)
BANK = "flags 0 width 64 mem_clk_max 1000"
DOORBELL_OF_PACKET_INDEX = 2 << 12
TOPOLOGY = {
    "generation_id": "1",
    "system_properties": "platform_oem 0 platform_id 0 platform_rev 0",
    "nodes/0/gpu_id": "0",
    "nodes/0/properties": f"{COMMON} cpu_cores_count 1 simd_count 0 max_engine_clk_ccompute 3000",
    "nodes/0/mem_banks/0/properties": f"heap_type 0 size_in_bytes {8 << 30} {BANK}",
    "nodes/0/io_links/0/properties": f"type 2 node_from 0 node_to 1 {LINK} flags 3",
    "nodes/1/gpu_id": "4242",
    "nodes/1/properties": f"""{COMMON} cpu_cores_count 0 simd_count 24 simd_id_base 2147487744
        max_waves_per_simd 16 lds_size_in_kb 64 wave_front_size 32 array_count 2 simd_arrays_per_engine 2
        cu_per_simd_array 6 simd_per_cu 2 max_slots_scratch_cu 32 gfx_target_version 110000 vendor_id 4098
        device_id 29772 location_id 768 domain 0 drm_render_minor 128 hive_id 0 num_sdma_engines 2
        num_sdma_xgmi_engines 0 num_sdma_queues_per_engine 6 num_cp_queues 8 max_engine_clk_fcompute 2400
        local_mem_size 0 fw_version 2000 capability {DOORBELL_OF_PACKET_INDEX}
        sdma_fw_version 20 num_xcc 1""",
    # Memory that the host cannot reach, as on a card with a small PCI window.
    "nodes/1/mem_banks/0/properties": f"heap_type 2 size_in_bytes {1 << 30} {BANK}",
    "nodes/1/io_links/0/properties": f"type 2 node_from 1 node_to 0 {LINK} flags 1",
}


def environment(folder):
    for name, text in TOPOLOGY.items():
        path, words = folder / "topology" / name, text.split()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(" ".join(words[n : n + 2]) + "\n" for n in range(0, len(words), 2)))
    source, built, driver = Path(__file__).with_name("driver.c"), folder / "driver.o", folder / "driver.so"
    subprocess.run(
        [ZIG, "cc", "-target", "x86_64-linux-gnu.2.28", "-O2", "-fPIC", "-c", source, "-o", built], check=True
    )
    subprocess.run([ZIG, "ld.lld", "-shared", built, "-o", driver], check=True)
    return os.environ | {
        # NumPy would load the system's libstdc++ first, which may be too old for the runtime.
        "LD_PRELOAD": f"{driver} {ROCM}/lib/libstdc++.so.6",
        "MOCK_TOPOLOGY": str(folder / "topology"),
        "ROCM_PATH": str(ROCM),
        "HSA_ENABLE_SDMA": "0",  # the mock has no copy engine, so the runtime copies with its own kernels
    }
