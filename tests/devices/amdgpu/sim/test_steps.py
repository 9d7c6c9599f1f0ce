import numpy as np
import pytest

from clq.devices.amdgpu.sim.memory import Memory, SimulatorFault
from clq.devices.amdgpu.sim.steps import step_at
from clq.devices.amdgpu.sim.waves import EXEC, M0, Waves, to_lanes
from tests.devices.amdgpu.sim.encodings import samples

RNG = np.random.default_rng(1)
SGPRS, VGPRS = (RNG.integers(0, 2**32, shape, np.uint32) for shape in [(128, 3, 1), (256, 3, 32)])
SGPRS[EXEC, 0], SGPRS[M0, :, 0] = 0xFFFF_FFFF, [0, 1, 2]


def after(step, selections):
    waves = Waves(Memory(), 3, 1, 0, 0, 0)
    waves.vgprs = VGPRS.copy()
    for register, value in enumerate(SGPRS):
        waves.write_scalar(register, value if register in (EXEC, M0) or register % 8 < 5 else value[:1])
    for numbers in selections:
        waves.select(np.array(numbers))
        with np.errstate(all="ignore"):
            step.run(waves)
    return np.array(list(waves.sgprs.values())), waves.vgprs


@pytest.mark.parametrize(
    "name", ["SOP1", "SOP2", "SOPC", "SOPK", "VOP1", "VOP2", "VOPC", "VOP3", "VOP3P", "VOPD"]
)
def test_a_result_depends_on_no_other_wave_and_spares_inactive_lanes(name):
    for code, text in list(samples(name).items())[::12]:
        try:
            step = step_at(code)
        except SimulatorFault as fault:
            assert "with an output modifier" in str(fault), text
            continue
        together, apart = after(step, [[0, 1, 2]]), after(step, [[0, 2], [1]])
        assert all(map(np.array_equal, together, apart)), text
        changed = (together[1] != VGPRS).any(axis=0)
        assert "writelane" in text or not changed[~to_lanes(SGPRS[EXEC])].any(), text
