"""What a model calls things never reaches a terminal as control characters."""

import json
import re
import warnings

import numpy as np
import pytest
from onnx import helper

import anysize
from tests.support.command import anysize_command
from tests.support.data import ROOT
from tests.support.models import make_model, node, save
from tests.support.pictures import encoded, scene

ODD = "é\x1b[31m\x07\r\x08\x7f\x9b\u202e雀"
SHOWN = "é\\u001b[31m\\u0007\\u000d\\u0008\\u007f\\u009b\\u202e雀"


def assert_harmless(text):
    __tracebackhide__ = True
    assert SHOWN in text and not set(text) & set("\x1b\x07\r\x08\x7f\x9b\u202e") and "\nforged" not in text


def named_oddly(nodes, shape, weights=None):
    model = make_model(nodes, {"x": shape}, ["y"], weights)
    for each in model.graph.node:
        each.name = f"{ODD}\nforged"
        for names in each.input, each.output:
            names[:] = [ODD + name if name in ("x", "y") else name for name in names]
    model.graph.input[0].name, model.graph.output[0].name = ODD + "x", ODD + "y"
    model.producer_name = ODD
    helper.set_model_props(model, {"names": json.dumps([f"{ODD}\nforged"] * 3)})
    return model


FROZEN = named_oddly([node("Reshape", "x t", "y")], [1, 3, 8, 8], {"t": np.int64([1, 3, 64])})
GUESSED = named_oddly([node("Resize", ["x", "", "", "t"], "y")], [1, 3, 8, 8], {"t": np.int64([1, 3, 16, 16])})
CLASSIFIER = named_oddly([node("ReduceMean", "x", "y", axes=[2, 3], keepdims=0)], [1, 3, "H", "W"])
UNKNOWN = named_oddly([node(ODD, "x", "y")], [1])


@pytest.mark.parametrize(
    ("model", "line", "code"),
    [
        (FROZEN, "check model.onnx", 1),
        (FROZEN, "check model.onnx --json", 1),
        (FROZEN, "unfreeze model.onnx -o new.onnx", 0),
        (FROZEN, "run model.onnx a.png -o out", 1),
        (GUESSED, "run model.onnx a.png -o out --unfreeze --png", 0),
        (CLASSIFIER, "run model.onnx a.png -o out --fit pad", 0),
        (CLASSIFIER, "build model.onnx -o engine", 0),
        (CLASSIFIER, "bench model.onnx --runs 1 --per-op", 0),
        (CLASSIFIER, "bench model.onnx --runs 1 --per-op --json", 0),
        (FROZEN, "trtexec --onnx=model.onnx --warmUp=0 --duration=0 --dumpOutput --dumpProfile --dumpLayerInfo", 0),
        (CLASSIFIER, "triton model.onnx -o models", 0),
        (UNKNOWN, "trtexec --onnx=model.onnx", 1),
        (UNKNOWN, "build model.onnx -o engine", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_command(model, line, code, tmp_path):
    save(model, tmp_path / "model.onnx")
    (tmp_path / "a.png").write_bytes(encoded(scene(), "PNG"))
    done = anysize_command(*line.split(), cwd=tmp_path, expect=code)
    if "--json" in line:
        assert json.dumps(ODD + "x") in json.dumps(json.loads(done.stdout))
        assert not set(done.stdout) & set("\x1b\x7f\x9b\u202e")
    else:
        assert_harmless(done.stdout + done.stderr)


def test_no_command_prints_by_other_means():
    """The progress bar has control characters of its own, and no names."""
    direct = re.compile(r"fmt::v?print\b|\bf?printf\(|\bf?puts\(|std::c(out|err|log)\b")
    files = [file.name for file in (ROOT / "cli").rglob("*.[ch]*") if direct.search(file.read_text())]
    assert sorted(files) == ["progress.cpp", "terminal.h"]


def test_pythons_reports_errors_and_warnings():
    frozen = FROZEN.SerializeToString()
    engine = anysize.load(frozen)
    assert engine.inputs[0].name == ODD + "x" and engine.producer == ODD
    for shown in engine, anysize.check(frozen), anysize.unfreeze(frozen):
        assert_harmless(repr(shown))
    with pytest.raises(anysize.ShapeError) as refusal:
        engine.run(np.zeros((1, 3, 9, 9), np.float32))
    assert_harmless(str(refusal.value))
    with pytest.raises(TypeError) as refusal:
        engine.run("no array")
    assert str(refusal.value).isprintable()
    with warnings.catch_warnings(record=True, action="always") as caught:
        anysize.load(GUESSED.SerializeToString(), unfreeze=True)
    assert_harmless(str(caught[0].message))


def test_bytes_that_are_not_utf_8_are_spelt_out(tmp_path):
    name = b"\x9b\xc0\x9b\xed\xa0\x80\xe9".decode(errors="surrogateescape")
    assert r"'\x9b\xc0\x9b\xed\xa0\x80\xe9'" in anysize_command("check", name, cwd=tmp_path, expect=1).stderr
