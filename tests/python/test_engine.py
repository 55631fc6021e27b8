"""The Python API on small models: results, shapes, memory and threads."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import anysize
from tests.support.command import run_python
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import identity, make_model, node, random, save, small_net, two_inputs

SMALL_NET = small_net().SerializeToString()


@pytest.fixture(scope="module")
def engine():
    return anysize.load(SMALL_NET, threads=2)


@pytest.fixture(scope="module")
def oracle():
    return OnnxRuntime(SMALL_NET)


@given(st.integers(1, 3), st.integers(1, 70), st.integers(1, 70))
def test_one_engine_matches_at_every_size_and_foretells_its_shapes(engine, oracle, batch, height, width):
    x = random(batch, 3, height, width)
    want = oracle.run(x)
    assert_matches(engine.run({"input": x}), want)
    assert engine.output_shapes({"input": x.shape}) == {name: array.shape for name, array in want.items()}


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()], ids=["str", "Path", "bytes"])
def test_a_model_is_a_path_or_its_bytes(form, oracle, tmp_path):
    x = random(1, 3, 9, 12)
    assert_matches(anysize.load(form(save(small_net(), tmp_path / "模型 1.onnx"))).run(x), oracle.run(x))


def test_an_engine_needs_neither_the_file_nor_the_bytes_that_it_came_from(oracle, tmp_path):
    path, content = save(small_net(), tmp_path / "model.onnx"), bytearray(SMALL_NET)
    engines = [anysize.load(path), anysize.load(memoryview(content))]
    path.write_bytes(b"")
    content[:] = bytes(len(content))
    x = random(1, 3, 9, 12)
    for each in engines:
        assert_matches(each.run(x), oracle.run(x))


def test_inputs_and_outputs_are_described_with_formulas(engine):
    assert engine.inputs == [anysize.TensorInfo("input", np.dtype("float32"), ("N", 3, "H", "W"))]
    assert [(output.name, output.shape) for output in engine.outputs] == [
        ("features", ("N", 8, "ceil(H/2)", "ceil(W/2)")),
        ("scores", ("N", 8)),
    ]
    assert (engine.device, engine.threads) == ("cpu", 2)
    assert "input: float32[N, 3, H, W]" in repr(engine)


def test_a_length_that_the_data_decides_is_none():
    engine = anysize.load(make_model([node("NonZero", "x", "y")], {"x": ["H", "W"]}, ["y"]).SerializeToString())
    assert engine.output_shapes((3, 4)) == {"y": (2, None)}
    for x in (np.eye(3, 4, dtype=np.float32), np.zeros((2, 2), np.float32), np.ones((30, 40), np.float32)):
        np.testing.assert_array_equal(engine.run(x)["y"], np.nonzero(x))


def test_inputs_may_come_in_any_order():
    image, gain = random(1, 3, 4, 5), random(5)
    engine = anysize.load(two_inputs().SerializeToString())
    assert_matches(engine.run({"gain": gain, "image": image}), {"product": image * gain})


def test_an_empty_batch_gives_empty_outputs(engine):
    outputs = engine.run(np.zeros((0, 3, 8, 8), np.float32))
    assert {name: array.shape for name, array in outputs.items()} == {"features": (0, 8, 4, 4), "scores": (0, 8)}


@pytest.mark.parametrize("names", [["scores"], ["features"], ["scores", "features"]])
def test_only_the_outputs_asked_for_come_back_in_that_order(engine, oracle, names):
    x = random(1, 3, 11, 7)
    want = oracle.run(x)
    assert_matches(engine.run(x, outputs=names), {name: want[name] for name in names})


def test_out_receives_an_output_and_nothing_beside_it_is_touched(engine, oracle):
    x = random(1, 3, 11, 7)
    memory = np.full(1 + 8 * 6 * 4 + 64, 7, np.float32)
    buffer = memory[1:-64].reshape(1, 8, 6, 4)
    outputs = engine.run(x, out={"features": buffer})
    assert outputs["features"] is buffer
    assert_matches(outputs, oracle.run(x))
    assert memory[0] == 7 and (memory[-64:] == 7).all()


def test_out_may_be_the_input_itself():
    model = make_model([node("Transpose", "x", "y")], {"x": ["H", "W"]}, ["y"])
    x = random(40, 40)
    want = x.T.copy()
    anysize.load(model.SerializeToString()).run(x, out={"y": x})
    np.testing.assert_array_equal(x, want)


def test_outputs_outlive_later_runs_and_the_engine(oracle):
    engine, x = anysize.load(SMALL_NET), random(1, 3, 200, 150)
    outputs = engine.run(x)
    for size in [(200, 150), (300, 300), (5, 5)]:
        engine.run(random(1, 3, *size, seed=1))
    engine.release_memory()
    del engine
    gc.collect()
    assert_matches(outputs, oracle.run(x))
    assert outputs["features"].flags.writeable and not outputs["features"].flags.owndata


def test_changing_an_output_changes_no_input_weight_or_other_output():
    nodes = [node("Identity", "x", "same"), node("Identity", "same", "again"), node("Identity", "w", "weight")]
    model = make_model(nodes, {"x": ["L"]}, ["same", "again", "weight"], {"w": np.ones(3, np.float32)})
    engine, x = anysize.load(model.SerializeToString()), np.ones(3, np.float32)
    for _ in range(2):
        for output in engine.run(x).values():
            assert output.tolist() == [1, 1, 1]
            output[:] = 0
    assert x.tolist() == [1, 1, 1]


def test_a_run_keeps_no_hold_on_its_inputs(engine):
    x = random(1, 3, 8, 8)
    before = sys.getrefcount(x)
    engine.run(x)
    assert sys.getrefcount(x) == before


def test_memory_needed_covers_the_outputs_and_follows_the_pixels(engine):
    small, large = (engine.memory_needed((1, 3, side, side)) for side in (512, 2048))
    assert small >= 8 * 256 * 256 * 4
    assert 4 * small < large <= 17 * small


def test_results_do_not_depend_on_the_thread_count():
    x = random(2, 3, 97, 131)
    one, *others = (anysize.load(SMALL_NET, threads=threads).run(x) for threads in (1, 2, 3))
    for other in others:
        np.testing.assert_equal(other, one)


def test_threads_that_share_an_engine_get_the_answers_of_one_thread(engine):
    inputs = [random(1, 3, 8 + 5 * i, 90 - 3 * i) for i in range(16)]
    want = [engine.run(x) for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(engine.run, inputs * 8)), want * 8)


def test_a_run_releases_the_gil():
    """With switching all but off, the other thread can advance only while a run has let go."""
    engine, x = anysize.load(SMALL_NET, threads=1), random(1, 3, 512, 512)
    go, advanced = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), advanced.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e4)
    try:
        other.start()
        go.set()
        assert any(engine.run(x) and advanced.is_set() for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("isa", ["avx512", "zen3", "avx2", "sse4", "neon", "reference"])
@pytest.mark.parametrize("winograd", [True, False])
def test_every_set_of_kernels_matches(isa, winograd, oracle, monkeypatch):
    monkeypatch.setenv("ANYSIZE_ISA", isa)
    try:
        engine = anysize.load(SMALL_NET, winograd=winograd)
    except anysize.Error as error:
        assert "ANYSIZE_ISA" in str(error) and isa != "reference"
        pytest.skip(f"this processor lacks {isa}")
    x = random(2, 3, 45, 38)
    assert_matches(engine.run(x), oracle.run(x))


def test_importing_and_running_need_only_numpy(tmp_path):
    program = (
        "import sys, anysize, numpy; anysize.load(sys.argv[1]).run(numpy.ones(3, 'float32'));"
        "print(*{'torch', 'onnx', 'onnxruntime', 'ml_dtypes'} & set(sys.modules))"
    )
    done = run_python("-c", program, save(identity(rank=1), tmp_path / "model.onnx"))
    assert (done.stdout.strip(), done.stderr) == ("", "")
