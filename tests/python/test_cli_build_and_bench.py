"""`anysize build`, `anysize bench`, and what all commands share."""

import json
import resource

import numpy as np
import pytest

import anysize
from tests.support.command import anysize_command
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, pyramid, random, save, small_net, two_inputs


@pytest.fixture
def command(tmp_path):
    models = {"net": small_net(), "fixed": small_net((1, 3, 16, 16)), "pyramid": pyramid(), "two": two_inputs()}
    for name, model in models.items():
        save(model, tmp_path / f"{name}.onnx")
    return lambda line, **options: anysize_command(*line.split(), cwd=tmp_path, **options)


@pytest.fixture
def bench(command):
    return lambda line: json.loads(command(f"bench {line} --json").stdout)


def shapes(report, name="input"):
    return [tuple(run["shapes"][name]) for run in report["runs"]]


def test_help_and_version_go_to_stdout(command):
    assert command("--version").stdout == f"anysize {anysize.__version__}\n"
    assert all(name in command("--help").stdout for name in ("build", "run", "bench"))
    assert "--per-op" in command("bench --help").stdout


@pytest.mark.parametrize(
    "line",
    [
        "",
        "frobnicate",
        "build net.onnx",
        "build net.onnx -o net.onnx",
        "build net.onnx -o e --unknown",
        "build net.onnx -o e --threads -1",
        "build net.onnx -o e --match keras",
        "build net.onnx -o e --precision int4",
        "build net.onnx -o e --memory-limit 0",
        "build net.onnx -o e --memory-limit 2X",
        "build net.onnx -o e --bgr --rgb",
        "build net.onnx -o e --profile input=1x3x8x8",
        "build net.onnx -o e --profile 1x3x8x8:1x3x8x8:1x3x8x8",
        "bench net.onnx --shape input=1x3xHxW",
        "bench net.onnx --shape 1x3x8x8 --shape input=1x3x9x9",
        "bench net.onnx --sizes 64..32",
        "bench net.onnx --sizes 64",
        "bench net.onnx --runs 0",
        "bench two.onnx --shape 1x3x8x8",
    ],
)
def test_wrong_usage_exits_with_2(line, command):
    done = command(line, expect=2)
    assert done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("build absent.onnx -o e", "absent.onnx"),
        ("build net.onnx -o absent/e", "absent/e"),
        ("build net.onnx -o e --device abacus", "abacus"),
        ("build fixed.onnx -o e --profile input=1x3x16x16:1x3x16x16:1x3x32x32", "fix"),
        ("bench pyramid.onnx --shape 1x3x30x8", "28 and 32"),
        ("bench pyramid.onnx --sizes 29..31", "no size in 29..31"),
        ("bench net.onnx --shape image=1x3x8x8", "'image'"),
        ("bench fixed.onnx --sizes 8..32", "fixed"),
    ],
)
def test_a_refusal_exits_with_1_and_leaves_no_file(line, part, command, tmp_path):
    before = sorted(tmp_path.iterdir())
    done = command(line, expect=1)
    assert part in done.stderr and not done.stdout
    assert sorted(tmp_path.iterdir()) == before


def test_build_writes_an_engine_that_runs_and_shows_its_shapes(command, tmp_path):
    assert "features: float32 [N, 8, ceil(H/2), ceil(W/2)]" in command("build net.onnx -o net.engine").stdout
    x = random(1, 3, 21, 34)
    np.save(tmp_path / "x.npy", x)
    command("run net.engine x.npy -o out")
    with np.load(tmp_path / "out/x.npz") as outputs:
        assert_matches(dict(outputs), OnnxRuntime(small_net()).run(x))


def test_unfreezing_an_engine_file_keeps_its_settings_but_not_its_profiles(command, tmp_path):
    pinned = ":".join(["1x3x16x16"] * 3)
    command(f"build fixed.onnx -o fixed.engine --mean 0.5 --std 0.25 --bgr --profile input={pinned}")
    command("build fixed.engine --unfreeze --std 2 -o free.engine")
    picture = np.random.default_rng(0).integers(0, 256, (21, 34, 3), np.uint8)
    want = OnnxRuntime(small_net()).run((np.float32(picture[None, ..., ::-1]).transpose(0, 3, 1, 2) / 255 - 0.5) / 2)
    assert_matches(anysize.load(tmp_path / "free.engine").run(picture), want)
    for model in (tmp_path / "fixed.engine", (tmp_path / "fixed.engine").read_bytes()):
        assert_matches(anysize.load(model, unfreeze=True, std=2).run(picture), want)


def test_a_failed_build_leaves_the_earlier_file_whole(command, tmp_path):
    (tmp_path / "net.engine").write_text("earlier")
    before = sorted(tmp_path.iterdir())
    command(
        "build net.onnx -o net.engine", expect=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert (tmp_path / "net.engine").read_text() == "earlier" and sorted(tmp_path.iterdir()) == before


def test_the_nth_range_of_each_input_makes_the_nth_profile(command, tmp_path):
    images = "--profile image=1x3x1x1:1x3x4x4:1x3x8x8 --profile image=1x3x20x20:1x3x20x20:1x3x30x30"
    command(f"build {images} --profile gain=1:4:8 --profile gain=1:1:1 two.onnx -o two.engine")
    engine = anysize.load(tmp_path / "two.engine")
    assert engine.output_shapes({"image": (1, 3, 8, 8), "gain": (8,)}) == {"product": (1, 3, 8, 8)}
    assert engine.output_shapes({"image": (1, 3, 25, 25), "gain": (1,)}) == {"product": (1, 3, 25, 25)}
    with pytest.raises(anysize.ShapeError, match="profile"):
        engine.output_shapes({"image": (1, 3, 25, 25), "gain": (25,)})


def test_bench_never_repeats_a_size(bench):
    report = bench("net.onnx --sizes 8..12 --runs 100 --threads 1")
    assert len(set(shapes(report))) == len(report["runs"]) == 24  # and one to warm up
    assert all(shape[:2] == (1, 3) and 8 <= min(shape[2:]) <= max(shape[2:]) <= 12 for shape in shapes(report))
    assert (report["threads"], report["precision"], report["fallbacks"]) == (1, "fp32", [])
    assert all(0 < run["bind_us"] / 1e3 < run["new_ms"] for run in report["runs"])
    assert report["new_ms"]["mean"] == pytest.approx(np.mean([run["new_ms"] for run in report["runs"]]))


@pytest.mark.parametrize(("line", "step"), [("pyramid.onnx --sizes 9..99", 4), ("net.onnx --sizes 16..99:16", 16)])
def test_bench_skips_sizes_that_are_refused_or_between_steps(line, step, bench):
    drawn = shapes(bench(f"{line} --runs 12"))
    assert len(set(drawn)) == 12 and not np.any(np.array(drawn)[:, 2:] % step)


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        ("fixed.onnx", (1, 3, 16, 16)),
        ("net.onnx --shape 2x3x9x11", (2, 3, 9, 11)),
        ("net.onnx --profile input=1x3x8x8:1x3x10x12:1x3x32x32", (1, 3, 10, 12)),
        ("net.onnx --input input=x.npy", (1, 3, 6, 7)),
    ],
)
def test_bench_at_one_size_reports_no_time_for_a_new_one(line, shape, bench, tmp_path):
    np.save(tmp_path / "x.npy", random(1, 3, 6, 7))
    report = bench(f"{line} --runs 3")
    assert shapes(report) == [shape] * 3 and "new_ms" not in report


def test_bench_varies_the_sides_of_a_channels_last_model(bench, tmp_path):
    save(make_model([node("Abs", "input", "y")], {"input": (np.uint8, ["N", "H", "W", 3])}, ["y"]), tmp_path / "m")
    drawn = shapes(bench("m --sizes 10..20"))
    assert all(n == 1 and min(h, w) >= 10 and c == 3 for n, h, w, c in drawn) and len(set(drawn)) == 20


def test_per_op_counts_the_models_own_arithmetic(bench):
    steps = bench("net.onnx --shape 1x3x32x32 --per-op --runs 2")["steps"]
    (body,) = (step for step in steps if "'body'" in step["nodes"])
    assert sum(step["flops"] for step in steps) == pytest.approx(2 * (3 * 16 + 16 * 8) * 9 * 16 * 16, rel=0.02)
    assert body["ms"] > 0 and body["bytes"] > 0 and body["kernel"] != "reference"


def test_no_winograd_is_obeyed_and_kept_in_the_engine_file(bench, command, tmp_path):
    convolution = node("Conv", "input w", "y", pads=[1] * 4)
    save(make_model([convolution], {"input": [1, 64, "H", "W"]}, ["y"], {"w": random(64, 64, 3, 3)}), tmp_path / "m")
    command("build m -o direct --no-winograd")
    for model, expected in [("m", True), ("m --no-winograd", False), ("direct", False)]:
        steps = bench(f"{model} --shape 1x64x48x48 --per-op --runs 1")["steps"]
        assert any("winograd" in step["kernel"] for step in steps) == expected


def test_bench_prints_a_table(command):
    text = command("bench net.onnx --sizes 16..32 --runs 3 --per-op").stdout
    assert all(part in text for part in ("3 sizes", "new size", "repeated size", "bind", "GFLOP/s", "GB/s", "'stem'"))


@pytest.mark.parametrize(("unit", "size"), [("", 1), ("B", 1), ("k", 2**10), ("MB", 2**20), ("GiB", 2**30)])
def test_the_memory_limit_takes_units(unit, size, command, tmp_path):
    needed = anysize.load(tmp_path / "net.onnx", threads=1).memory_needed((1, 3, 64, 64))
    line = "bench net.onnx --shape 1x3x64x64 --threads 1 --runs 1 --memory-limit {:.12f}" + unit
    command(line.format((needed + 1) / size))
    assert "limit" in command(line.format((needed - 1) / size), expect=1).stderr
