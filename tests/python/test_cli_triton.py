"""What `anysize triton` writes. tests/integration/test_triton.py serves it."""

import numpy as np
import pytest

import anysize
from tests.support.command import anysize_command, run_program
from tests.support.models import make_model, node, save, small_net


def write(model, folder, *flags, **options):
    done = anysize_command("triton", save(model, folder / "net.v2.onnx"), "-o", folder / "models", *flags, **options)
    return done, folder / "models/net.v2"


def test_the_model_is_named_after_its_file_and_has_all_that_it_needs(tmp_path):
    _, folder = write(small_net(), tmp_path, "--threads", 3, "--extra-output", "stem", "--scratch", 'a"b')
    assert (folder / "config.pbtxt").read_text().splitlines() == [
        'backend: "anysize"',
        "max_batch_size: 32",
        "dynamic_batching {}",
        "instance_group { kind: KIND_CPU }",
        "",
        'input { name: "input" data_type: TYPE_FP32 dims: [3, -1, -1] allow_ragged_batch: true }',
        'output { name: "features" data_type: TYPE_FP32 dims: [8, -1, -1] }',
        'output { name: "scores" data_type: TYPE_FP32 dims: [8] }',
        'output { name: "stem" data_type: TYPE_FP32 dims: [16, -1, -1] }',
        "",
        'parameters { key: "device" value { string_value: "cpu" } }',
        'parameters { key: "threads" value { string_value: "3" } }',
        r'parameters { key: "scratch" value { string_value: "a\042b" } }',
    ]
    assert anysize.load(folder / "1/model.engine").outputs[-1].name == "stem"
    exported = run_program(
        "nm", "--dynamic", "--defined-only", "--just-symbols", folder / "libtriton_anysize.so"
    ).stdout
    assert exported.split() == [f"TRITONBACKEND_Model{name}" for name in ["Finalize", "Initialize", "InstanceExecute"]]


def test_a_second_model_joins_the_repository_and_a_rerun_replaces_the_first(tmp_path):
    write(small_net(), tmp_path)
    write(small_net(), tmp_path, "--name", "other")
    _, folder = write(small_net((1, 3, 16, 16)), tmp_path, "--unfreeze", "--max-batch-size", 0)
    assert sorted(each.name for each in folder.parent.iterdir()) == ["net.v2", "other"]
    config = (folder / "config.pbtxt").read_text()
    assert "dims: [-1, 3, -1, -1] }" in config and "dynamic_batching" not in config and "unfreeze" not in config


@pytest.mark.parametrize(
    ("shape", "is_batched"),
    [([1, 5], True), (["batch_size", "T", 8], True), (["N", 2], True), (["H", "W", 3], False), ([3, "H", "W"], False),
     (["points", 2], False), (["N"], False), ([], False)],
)  # fmt: skip
def test_requests_are_batched_only_along_a_batch_axis(shape, is_batched, tmp_path):
    done, folder = write(make_model([node("Neg", "x", "y")], {"x": (np.int32, shape)}, ["y"]), tmp_path)
    assert ("dynamic_batching" in (folder / "config.pbtxt").read_text()) == is_batched
    assert ("one at a time: input 'x'" in done.stderr) != is_batched


@pytest.mark.parametrize("name", ["..", ".hidden", "a/b"])
def test_a_name_that_is_no_folder_of_the_repository_is_refused(name, tmp_path):
    done, _ = write(small_net(), tmp_path, "--name", name, expect=2)
    assert "cannot be the name" in done.stderr and not (tmp_path / "models").exists()


def test_nothing_is_written_for_a_model_that_does_not_load(tmp_path):
    done, _ = write(make_model([node("Warp", "x", "y")], {"x": [1]}, ["y"]), tmp_path, expect=1)
    assert "Warp" in done.stderr and not (tmp_path / "models").exists()


def test_a_repository_that_is_a_file_is_named(tmp_path):
    (tmp_path / "models").touch()
    assert "cannot make the folder" in write(small_net(), tmp_path, expect=1)[0].stderr
