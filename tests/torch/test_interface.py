"""Arguments, names, structures and errors of `export` and `compile`."""

import collections
import copy
import dataclasses

import pytest
import torch
from torch import nn

import anysize
from tests.support.command import run_python
from tests.support.matching import assert_matches
from tests.torch.exporting import Exported, Function, picture


def declared(values):
    return {v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}


class Masked(nn.Module):
    def forward(self, image, mask, gain):
        return (image * mask[:, None] * gain).sum(1)


def test_default_axes():
    exported = Exported(Masked(), picture(2, 3, 8, 6), picture(2, 8, 6), picture(1, 3, 1, 1))
    assert declared(exported.model.graph.input) == {
        "image": ["batch", 3, "image_height", "image_width"],
        "mask": ["batch", "mask_height", "mask_width"],
        "gain": [1, 3, 1, 1],
    }
    exported.check(picture(3, 3, 5, 9), picture(3, 5, 9), picture(1, 3, 1, 1))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 8, 9, 3), ["batch", "height", "width", 3]),
        ((3, 8, 9), [3, "height", "width"]),
        ((2, 9, 7), ["batch", 9, 7]),
    ],
)
def test_default_axes_of_other_layouts(shape, axes):
    assert declared(Exported(torch.relu, picture(*shape)).model.graph.input) == {"x": axes}


def test_dynamic_axes_as_for_torch_onnx_export():
    names = {"input_names": ["input"], "output_names": ["scores"]}
    axes = {"input": {0: "N", -1: "W"}, "scores": {0: "N", 3: "half"}}
    exported = Exported(nn.AvgPool2d(2), picture(8, 8), dynamic_axes=axes, **names)
    assert declared(exported.model.graph.input) == {"input": ["N", 3, 8, "W"]}
    assert declared(exported.model.graph.output) == {"scores": ["N", 3, 4, "half"]}
    exported.check(picture(3, 3, 8, 21))


def test_no_free_axes():
    exported = Exported(lambda x: x / float(x.shape[2]), picture(8, 8), dynamic_axes={})
    assert declared(exported.model.graph.output) == {"output": [1, 3, 8, 8]}
    exported.check(picture(8, 8))


def test_nodes_carry_their_layer_and_source_line():
    model = Exported(Function(nn.Sequential(nn.Conv2d(3, 4, 3))), picture(8, 8)).model
    (conv,) = [node for node in model.graph.node if node.op_type == "Conv"]
    assert conv.name == "function.0/Conv" and "return self.function(x)" in conv.doc_string


@pytest.mark.parametrize(
    ("module", "example", "options", "message"),
    [
        (torch.relu, picture(4, 4), {}, "expected a torch.nn.Module"),
        (nn.ReLU(), (), {}, "do not fit forward"),
        (nn.ReLU(), picture(4, 4).numpy(), {}, "at least one torch.Tensor, but holds ndarray"),
        (nn.Conv2d(5, 5, 1), picture(4, 4), {}, "fails on example_inputs.*5 channels"),
        (nn.ReLU(), picture(4, 4), {"dynamic_axes": {"image": [2]}}, r"names 'image', but the inputs are \['input'\]"),
        (nn.ReLU(), picture(4, 4), {"dynamic_axes": {"input": [4]}}, "axis 4 of 'input', which has 4 axes"),
        (nn.ReLU(), picture(4, 4), {"input_names": ["a", "b"]}, "has 2 names, but the module has 1 input"),
        (nn.ReLU(), picture(4, 4), {"output_names": ["input"]}, "repeats a name"),
        (nn.ReLU(), picture(0, 4), {}, "axis 2 of the example for 'input' is empty"),
        (Function(lambda x: {"set": {x}}), picture(4, 4), {}, "output 'set' is a set"),
        (Function(lambda x: None), picture(4, 4), {}, "returns no tensor"),
        (Function(torch.linalg.eigvalsh), picture(4, 4), {"dynamic_axes": {}}, "linalg_eigh"),
    ],
)
def test_errors(tmp_path, module, example, options, message):
    with pytest.raises(anysize.torch.ExportError, match=message):
        anysize.torch.export(module, example, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_folder_is_noticed_before_the_work(tmp_path):
    with pytest.raises(anysize.torch.ExportError, match="no such folder"):
        anysize.torch.export(nn.ReLU(), picture(4, 4), tmp_path / "missing/model.onnx")


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Result:
    maps: collections.OrderedDict
    extremes: Pair
    size: torch.Size
    scale: float
    note: str | None


class Structured(nn.Module):
    def forward(self, pictures, *, flip=False):
        x = pictures["left"] - pictures["right"][0]
        maps = collections.OrderedDict(same=pictures["left"], twice=[x, x], flipped=(x.flip(3) if flip else x,))
        return Result(maps, Pair(x.amin(1), x.amax(1)), x.shape[2:], 100 / x.shape[2], None)


def test_compile_keeps_the_modules_structures():
    def pictures(*size):
        return {"left": picture(*size), "right": [picture(*size).square()]}

    module = Structured()
    compiled = anysize.torch.compile(module, {"pictures": pictures(8, 8), "flip": True}, threads=1)
    got, want = compiled(pictures(7, 12), flip=True), module(pictures(7, 12), flip=True)
    assert [type(part) for part in vars(got).values()] == [type(part) for part in vars(want).values()]
    assert (got.size, got.scale, got.note) == (want.size, want.scale, None)
    torch.testing.assert_close((got.maps, got.extremes), (want.maps, want.extremes))
    assert isinstance(got.maps["twice"], list) and isinstance(got.maps["flipped"], tuple)
    with pytest.raises(TypeError, match="compiled for .*flip=True.*but got .*flip=False"):
        compiled(pictures(7, 12), flip=False)


@pytest.fixture(scope="module")
def convolution():
    module = nn.Conv2d(3, 4, 3).eval()
    return module, anysize.torch.compile(module, (picture(8, 8),), device=torch.device("cpu"))


def test_compile_takes_any_tensor_and_saves_its_engine(convolution, tmp_path):
    module, compiled = convolution
    x = picture(2, 3, 9, 14).transpose(2, 3).requires_grad_()
    assert_matches(compiled(x), module(x).detach())
    compiled.engine.save(tmp_path / "model.engine")
    assert_matches(anysize.load(tmp_path / "model.engine").run(x.detach())["output"], module(x).detach())
    with pytest.raises(anysize.ShapeError):
        compiled(picture(2, 2))


def test_compile_copies_neither_way(convolution, monkeypatch):
    _, compiled = convolution
    run, addresses = compiled.engine.run, []

    def spy(inputs, **options):
        outputs = run(inputs, **options)
        addresses.extend([inputs["input"].data_ptr(), outputs["output"].ctypes.data])
        return outputs

    monkeypatch.setattr(compiled.engine, "run", spy)
    x = picture(9, 9)
    assert [x.data_ptr(), compiled(x).data_ptr()] == addresses


def test_a_compiled_module_is_a_module(convolution):
    module, compiled = convolution
    outer, x = nn.Sequential(copy.deepcopy(compiled), nn.ReLU()), picture(9, 7)
    assert not compiled.training and outer.eval().to("cpu") is outer and not outer.state_dict()
    assert_matches(outer(x), module(x).relu().detach())
    assert outer.double()(x.double()).dtype == torch.float64
    with pytest.warns(UserWarning, match="no gradient passes"):
        outer.train()(x.double().requires_grad_())
    with pytest.raises(anysize.torch.ExportError, match="put the module that it was made from"):
        anysize.torch.compile(nn.Sequential(compiled), x)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: torch.linalg.eigvalsh(x), "linalg_eigh has no ONNX form"),
        (lambda x: torch.from_numpy(x.numpy()), "handed to NumPy"),
        (lambda x: x * {4: 2}[x.shape[2]], "key of a dict"),
        (lambda x: x + torch.rand_like(x), "verify=False"),
    ],
)
def test_a_failure_names_its_line_and_a_way_on(function, cause, tmp_path):
    with pytest.raises(anysize.torch.ExportError, match=cause) as raised:
        anysize.torch.export(Function(function), picture(4, 4), tmp_path / "model.onnx", dynamic_axes={"x": [2, 3]})
    assert f"test_interface.py:{function.__code__.co_firstlineno}" in str(raised.value)
    assert "torch.compile" in str(raised.value) or "verify=False" in str(raised.value)


def test_a_long_export_shows_its_progress(monkeypatch, capsys):
    anysize.torch.compile(nn.ReLU(), picture(4, 4), progress=False)
    assert not capsys.readouterr().err
    monkeypatch.setattr("anysize.torch._progress.PATIENCE", 0.02)
    anysize.torch.compile(nn.ReLU(), picture(4, 4))
    assert "anysize: ReLU: translating" in capsys.readouterr().err


def test_pytorch_is_optional():
    run_python("-c", "import sys, anysize; assert 'torch' not in sys.modules")
    done = run_python("-c", "import sys, anysize; sys.modules['torch'] = None; anysize.torch", expect=1)
    assert "pip install 'anysize[torch]'" in done.stderr
