import pytest

from clq.devices.amdgpu.sim.decoder import ENCODINGS, decode
from clq.devices.amdgpu.sim.memory import SimulatorFault
from tests.devices.amdgpu.disassembly import disagreement
from tests.devices.amdgpu.sim.encodings import samples, table_of


@pytest.mark.parametrize("name", [encoding.name for encoding in ENCODINGS])
def test_every_operation_is_decoded_as_llvm_does(name):
    decoded = {decode(code).parts[-1].operation.name for code in samples(name)}
    assert {operation.name for operation in table_of(name).values()} <= decoded
    assert [problem for code, text in samples(name).items() if (problem := disagreement(text, code))][
        :5
    ] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([0xFFFF_FFFF], "unknown instruction 0xffffffff$"),
        ([0xD60C_0000, 0], r"unknown instruction 0xd60c0000 \(VOP3 524\)"),
        ([0x7E00_02FA, 0xFF00_E401], r"unknown instruction 0x7e0002fa \(v_mov_b32 with DPP\)"),
    ],
)
def test_an_unknown_instruction_is_named(words, message):
    with pytest.raises(SimulatorFault, match=message):
        decode(b"".join(word.to_bytes(4, "little") for word in words))
