"""A script written for onnxruntime does the same with `import anysize as ort`, and engines cross processes."""

import multiprocessing
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import anysize
from tests.support.matching import assert_matches
from tests.support.models import identity, random, save, small_net, two_inputs


@pytest.fixture
def model(tmp_path):
    proto = small_net()
    proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "maker", "org.example", "about", 7
    onnx.helper.set_model_props(proto, {"names": "猫\ndog", "stride": "2"})
    return save(proto, tmp_path / "model.onnx")


def ordinary_script(ort, path):
    ort.set_default_logger_severity(3)
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(str(path), sess_options=options, providers=providers)

    meta, x = session.get_modelmeta(), random(1, 3, 13, 22)
    facts = [
        [(each.name, each.type, each.shape) for each in session.get_inputs()],
        [(each.name, each.type) for each in session.get_outputs()],
        (meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version, meta.custom_metadata_map),
        (session.get_providers(), session.get_session_options().intra_op_num_threads, ort.get_device()),
        "CPUExecutionProvider" in ort.get_available_providers(),
    ]
    results = [
        *session.run(None, {"input": x}),
        *session.run([], {"input": x.tolist()}),
        *session.run(output_names=["scores", "features"], input_feed={"input": x}),
        *session.run(("scores", "scores"), {"input": x}, ort.RunOptions()),
    ]
    return facts, dict(enumerate(results))


def test_an_ordinary_script_sees_what_it_sees_with_onnxruntime(model):
    (got_facts, got), (want_facts, want) = (ordinary_script(ort, model) for ort in (anysize, onnxruntime))
    assert got_facts == want_facts
    assert_matches(got, want)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.bool_, np.uint8, np.int64])
def test_types_have_onnxruntimes_names(dtype):
    got, want = (ort.InferenceSession(identity(dtype).SerializeToString()) for ort in (anysize, onnxruntime))
    assert got.get_inputs()[0].type == want.get_inputs()[0].type


def test_a_provider_that_is_absent_gives_a_warning():
    with pytest.warns(UserWarning, match="DmlExecutionProvider"):
        session = anysize.InferenceSession(two_inputs().SerializeToString(), providers=["DmlExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("providers", "options", "wanted"),
    [
        (["CUDAExecutionProvider", "CPUExecutionProvider"], [{"device_id": "1"}, {}], ("cuda:1", None)),
        ([("TensorrtExecutionProvider", {"trt_fp16_enable": True, "use_tf32": 1})], None, ("cuda:0", "fp16")),
        (["CPUExecutionProvider", "CUDAExecutionProvider"], None, ("cpu", None)),
    ],
)
def test_the_first_provider_decides_the_device(model, monkeypatch, providers, options, wanted):
    asked = []

    def load(model, device, threads, precision):
        asked.append((device, precision))
        return anysize.load(model)

    monkeypatch.setattr(anysize._session, "usable_gpus", lambda: 2)
    monkeypatch.setattr(anysize._session, "load", load)
    anysize.InferenceSession(model, None, providers, options)
    assert asked == [wanted]


def test_a_pickled_engine_keeps_its_model_and_options(model):
    engine = anysize.load(model, threads=3, profiles={"input": ((1, 3, 1, 1), (1, 3, 9, 9), (1, 3, 9, 9))})
    model.unlink()
    copy, x = pickle.loads(pickle.dumps(engine)), random(1, 3, 9, 9)
    assert (copy.threads, copy.metadata) == (3, {"names": "猫\ndog", "stride": "2"})
    np.testing.assert_equal(copy.run(x), engine.run(x))
    with pytest.raises(anysize.ShapeError, match="profile"):
        copy.run(random(1, 3, 10, 9))


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_an_engine_runs_in_other_processes(model, method):
    engine, inputs = anysize.load(model, threads=2), [random(1, 3, 64, side) for side in (48, 80)]
    want = [engine.run(x) for x in inputs]
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_equal(pool.map(engine.run, inputs), want)
