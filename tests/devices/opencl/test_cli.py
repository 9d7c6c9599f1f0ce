import json

from clq.cli import main


def test_a_drivers_binary_finds_its_own_device(driver, tmp_path, capsys):
    source, binary = tmp_path / "k.cl", str(tmp_path / "k.clq")
    source.write_text("kernel void k(global int *x) { *x = 1; }")
    assert main(["build", str(source), "--device", driver, "-o", binary]) == 0
    assert main(["inspect", "--json", binary]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["device"].startswith("opencl:")
    assert report["kernels"][0]["parameters"] == ["__global int *x"]
