"""The repositories that `anysize triton` writes, in a real Triton server, with its own clients."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anysize
from tests.support.command import anysize_command, run_python
from tests.support.data import ROOT
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, pyramid, random, save, small_net, two_inputs
from tests.support.pictures import encoded, scene
from tests.support.triton import Server, server_program

STRANGE = 'in" }\ninput { name: "\\ \x1b é'
FIT = {"fit": "stretch:32x48", "mean": 0.5}
PROTOCOLS = ["http", "grpc"]


def detector():
    """A picture and a tensor for each; outputs with a batch axis alone, with none, and sized by the data."""
    nodes = [
        node("ReduceMean", "image", "brightness", axes=[1, 2, 3], keepdims=0),
        node("Neg", "size", "negated"),
        node("ReduceMax", "image", "peak", keepdims=0),
        node("NonZero", "size", "places"),
    ]
    inputs = {"image": ["N", 3, "H", "W"], "size": (np.int64, ["N", 2])}
    return make_model(nodes, inputs, ["brightness", "negated", "peak", "places"])


MODELS = {
    "net": (small_net(), []),
    "pyramid": (pyramid(), ["--memory-limit", "4M"]),
    "gathered": (pyramid(), ["--max-batch-size", "6"]),
    "fitted": (small_net((1, 3, "H", "W")), ["--fit", FIT["fit"], "--mean", FIT["mean"]]),
    "own_size": (small_net(), ["--fit", "none"]),
    "detector": (detector(), ["--fit", "none"]),
    "no_batch": (two_inputs(), []),
    "scalar": (make_model([node("Mul", "x gain", "y")], {"x": ["H", "W", 3], "gain": []}, ["y"]), []),
    "strange": (make_model([node("Neg", [STRANGE], "y")], {STRANGE: ["N", 2]}, ["y"]), []),
    "misconfigured": (small_net(), ["--threads", "1"]),
}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server_program()
    folder = tmp_path_factory.mktemp("triton")
    for name, (model, flags) in MODELS.items():
        anysize_command("triton", save(model, folder / f"{name}.onnx"), "-o", folder / "written", *flags)
    repository = (folder / "written").rename(folder / "moved")
    edit(repository / "misconfigured/config.pbtxt", '"threads"', '"thread"')
    edit(repository / "gathered/config.pbtxt", "batching {}", "batching { max_queue_delay_microseconds: 20000000 }")
    with Server(repository) as running:
        yield running


@pytest.fixture(params=PROTOCOLS)
def client(server, request):
    return server.client(request.param)


def expected(name, inputs):
    return dict(sorted(OnnxRuntime(MODELS[name][0]).run(inputs).items()))


def outcome(client, *request):
    """The outputs, or the error's text."""
    from tritonclient.utils import InferenceServerException

    try:
        return client.run(*request)
    except InferenceServerException as error:
        return str(error)


def test_mixed_sizes_get_the_right_answers(client):
    for shape in [(1, 3, 37, 101), (3, 3, 8, 5), (1, 3, 1, 1), (1, 3, 400, 333)]:
        assert_matches(client.run("net", {"input": random(*shape)}), expected("net", random(*shape)))
    assert list(client.run("net", {"input": random(1, 3, 9, 9)}, ["scores"])) == ["scores"]


def test_a_bad_request_gets_the_size_rule_and_harms_no_other_in_its_batch(server):
    pictures = [random(1, 3, *sides) for sides in [(8, 12), (9, 8), (40, 4), (16, 16), (4, 6), (64, 80)]]

    def send(number):
        return outcome(server.client(PROTOCOLS[number % 2]), "gathered", {"input": pictures[number]})

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(send, range(6)))
    assert "Add 'join' joins heights" in results[1] and "that work: 8 and 12" in results[1]
    assert "INVALID_ARGUMENT" in results[1] and "[400]" in results[4] and "joins widths" in results[4]
    for number in [0, 2, 3, 5]:
        assert_matches(results[number], expected("gathered", pictures[number]))
    counts = server.statistics("gathered")
    assert (counts["execution_count"], counts["inference_count"], counts["inference_stats"]["fail"]["count"]) == (
        1,
        4,
        2,
    )


def test_an_option_of_the_command_holds_in_the_server(client):
    assert "limit" in outcome(client, "pyramid", {"input": random(1, 3, 512, 512)})


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_fitted_engine_takes_picture_files_of_any_size(client, kind):
    files = [encoded(scene(*sides), kind) for sides in [(50, 70), (201, 33)]]
    engine, oracle = anysize.load(MODELS["fitted"][0].SerializeToString(), **FIT), OnnxRuntime(MODELS["fitted"][0])
    want = [oracle.run(engine.fit(anysize.read_picture(file))) for file in files]
    assert_matches(client.run("fitted", {"input": files[:1]}), want[0])
    stacked = {name: np.concatenate([each[name] for each in want]) for name in want[0]}
    assert_matches(client.run("fitted", {"input": files}), stacked)


def test_bad_files_are_named_as_such(client):
    good, other = encoded(scene(20, 30), "PNG"), encoded(scene(30, 20), "PNG")
    for files in [[b"GIF89a"], [b""], [good, good[:60]]]:
        assert "input 'input': " in outcome(client, "own_size", {"input": files})
    assert "request of its own" in outcome(client, "own_size", {"input": [good, other]})
    assert client.run("own_size", {"input": [good, other]}, ["scores"])["scores"].shape == (2, 8)


def test_pictures_and_tensors_share_a_request(client):
    pictures, sizes = [scene(20, 30), scene(31, 9)], np.array([[20, 30], [31, 0]])
    files = [encoded(each, "PNG") for each in pictures]
    got = client.run("detector", {"image": files, "size": sizes}, ["brightness", "negated", "peak"])
    assert_matches(got["brightness"], np.float32([[each.mean() / 255] for each in pictures]))
    assert_matches(got["peak"], np.float32([[each.max() / 255] for each in pictures]))
    assert got["negated"].tolist() == (-sizes).tolist()
    for size in ([[5, 0]], [[0, 0]]):
        places = client.run("detector", {"image": files[:1], "size": np.array(size)})["places"]
        np.testing.assert_equal(places, np.array(np.nonzero(size)), strict=True)


def test_inputs_without_a_batch_axis_keep_their_shapes(client):
    inputs = {"image": random(2, 3, 4, 5), "gain": random(5)}
    assert_matches(client.run("no_batch", inputs), expected("no_batch", inputs))
    x = random(50, 4, 3)
    assert_matches(client.run("scalar", {"x": x, "gain": np.float32([2])}), {"y": 2 * x})


def test_a_name_stays_text_in_the_configuration(client):
    assert_matches(client.run("strange", {STRANGE: random(3, 2)}), {"y": -random(3, 2)})


def test_a_wrong_parameter_stops_only_its_own_model(server):
    assert not server.client("http").raw.is_model_ready("misconfigured")
    assert "there is no option 'thread'" in server.log


def test_the_repository_brings_the_libraries_that_it_needs(server):
    loaded = {line.split()[-1] for line in server.process_file("maps").splitlines()}
    for library in ["libjpeg", "libpng", "libtiff", "libfmt"]:
        assert {"/moved/" in path for path in loaded if library in path} == {True}


def test_the_manuals_examples_run(server, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(encoded(scene(), "JPEG"))
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/triton.md").read_text(), re.DOTALL))
    code = code.replace(":8000", f":{server.ports['http']}").replace('"model"', '"net"')
    assert run_python("-c", code + "print(scores.shape, request.shape())", cwd=tmp_path).stdout == "(1, 8) (1, 1)\n"


def test_eight_clients_with_bad_requests_lose_none_and_leave_memory_flat(server):
    """`make test-load` runs this for a minute."""
    seconds = float(os.environ.get("ANYSIZE_LOAD_SECONDS", 8))
    draw = np.random.default_rng(0)
    cases = []
    for height, width in draw.integers(1, 32, (40, 2)) * 4:
        x, file = random(1, 3, height, width), encoded(scene(height, width), "PNG")
        prepared = np.float32(scene(height, width)).transpose(2, 0, 1)[None] / 255
        cases += [("pyramid", x, expected("pyramid", x)), ("own_size", [file], expected("own_size", prepared))]
    cases += [("pyramid", random(1, 3, 4 * side + 1, 64), "Add 'join'") for side in range(1, 11)]
    cases += [("own_size", [encoded(scene(64, 64), "PNG")[: 15 * size]], "input 'input'") for size in range(10)]
    end = time.monotonic() + seconds

    def keep_sending(number):
        client, order, answered = server.client(PROTOCOLS[number % 2]), np.random.default_rng(number), 0
        while time.monotonic() < end:
            model, x, want = cases[order.integers(len(cases))]
            got = outcome(client, model, {"input": x})
            if isinstance(want, str):
                assert want in got
            else:
                assert_matches(got, want)
            answered += 1
        return answered

    def counted():
        counts = [server.statistics(model)["inference_stats"] for model in ("pyramid", "own_size")]
        return sum(each["success"]["count"] + each["fail"]["count"] for each in counts)

    before, memory = counted(), []
    with ThreadPoolExecutor(8) as pool:
        clients = pool.map(keep_sending, range(8))
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(server.mebibytes())
        answered = list(clients)
    print(f"\n{sum(answered)} requests in {seconds:.0f} s; MiB at each sixth: {[round(each) for each in memory]}")
    assert min(answered) > 0 and counted() - before == sum(answered)
    assert memory[-1] - memory[2] < 16
