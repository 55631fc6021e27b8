"""The models of today.py leave no work to the CPU. They are only compiled, so the emulator shows it as a card would."""

import math
import re

import pytest

import anysize

today = pytest.importorskip("models.today")

WITH_ATTENTION = {"yolo11n", "rtdetr_l", "dinov2_s", "segformer_b0", "swinir_light"}
# The host computes values that are no larger from the sizes, which is quicker than a launch.
FEW_ELEMENTS = 4096


def elements_in(shape):
    """Of a shape as the plan prints it, for a large picture."""
    return math.prod(eval(f"[{shape}]", {"H": 4480, "W": 4480, "ceil": math.ceil, "floor": math.floor}))


@pytest.mark.parametrize("name", today.TODAY)
def test_no_node_falls_back(name, tmp_path, monkeypatch):
    try:
        today.export(name, tmp_path / "model.onnx")
    except ModuleNotFoundError as error:
        pytest.skip(f"exporting it needs {error.name}")
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path))
    assert anysize.load(tmp_path / "model.onnx", "cuda", precision="fp16").fallbacks == []

    # The plan also shows the copies that the host makes and uploads, which `fallbacks` leaves out.
    (plan,) = [file.read_text() for file in tmp_path.glob("*-plan.txt")]
    steps = re.findall(r"^(\S+).*  # .*\n(?:  (?!writes).*\n)*  writes [^:]*: \w+\[(.*?)\]", plan, re.M)
    kernels = {kernel for kernel, _ in steps}
    assert "cuda-gemm" in kernels and "download" not in kernels
    assert ("cuda-attention" in kernels) == (name in WITH_ATTENTION)
    assert all(elements_in(shape) <= FEW_ELEMENTS for kernel, shape in steps if not kernel.startswith("cuda-"))
