"""The lines on the pages about PyTorch and the five cases run, and give the modules' values."""

import re

import pytest
import torch

from models import zoo
from tests.support.data import ROOT, zoo_model
from tests.support.matching import assert_matches
from tests.torch.exporting import picture


def run_page(name, folder):
    script = folder / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)))
    variables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(compile(script.read_text(), script, "exec"), variables)
    return variables


def test_the_page_on_pytorch(tmp_path):
    assert run_page("pytorch.md", tmp_path)["thumbnail"](picture(128, 32))["scale"] == 0.5
    assert (tmp_path / "thumbnail.onnx").exists() and (tmp_path / "thumbnail.engine").exists()


def test_the_five_cases(tmp_path, capsys):
    for name in ["longest_side.fixed", "mobilenet_v2.fixed", "skip_unet_opset9", "skip_unet_int", "craft_opset10"]:
        (tmp_path / f"{name}.onnx").symlink_to(zoo_model(name.removesuffix(".fixed"), fixed="." in name))
    engines = run_page("cases.md", tmp_path)
    assert "is bilinear in opset 9, which has no half-pixel" in capsys.readouterr().out
    sizes = {"longest_side": (128, 100), "skip_unet": (97, 70), "skip_unet_int": (97, 70), "mobilenet_v2": (231, 260)}
    for name, size in sizes.items():
        (got,) = engines[name].run(picture(*size)).values()
        with torch.no_grad():
            assert_matches(got, zoo.load(name)(picture(*size)))
