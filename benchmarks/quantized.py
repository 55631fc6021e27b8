"""Times quantized models beside ONNX Runtime, whose sums are kept from saturating.

A MODEL that is not a file is one of the zoo's. It is quantized statically, and its float form is timed too.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

import anysize
from tests.support.data import zoo_model

SIDE = 224


def random_feed(engine: anysize.Engine) -> dict[str, NDArray[np.float32]]:
    (only,) = engine.inputs
    shape = [length if isinstance(length, int) else SIDE if axis else 1 for axis, length in enumerate(only.shape)]
    return {only.name: np.random.default_rng(0).random(shape, np.float32)}


def quantize(source: Path, folder: Path) -> Path:
    """To quantize pairs: uint8 activations, and int8 weights with a scale for each channel."""
    feeds = iter([random_feed(anysize.load(source))])
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})()
    folded, result = folder / "folded.onnx", folder / f"{source.stem}_int8.onnx"
    quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
    quantization.quantize_static(
        folded, result, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return result


def milliseconds(runs: list[Callable[[], object]]) -> list[float]:
    """Medians. The runs take turns, so that a noisy machine slows them alike."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(4):
        for run, own in zip(runs, times, strict=True):
            run()
            for _ in range(6):
                start = time.perf_counter()
                run()
                own.append(1e3 * (time.perf_counter() - start))
    return [median(own) for own in times]


def report(path: Path, threads: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    engine, session = anysize.load(path, threads=threads), onnxruntime.InferenceSession(path, options)
    feed = random_feed(engine)
    ours, theirs = milliseconds([lambda: engine.run(feed), lambda: session.run(None, feed)])
    print(f"{path.stem:32}{threads:8}{ours:12.2f}{theirs:16.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    print(f"{'model':32}{'threads':>8}{'anysize ms':>12}{'onnxruntime ms':>16}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            paths = [Path(name)] if Path(name).is_file() else [zoo_model(name), quantize(zoo_model(name), Path(folder))]
            for path in paths:
                for threads in arguments.threads:
                    report(path, threads)


if __name__ == "__main__":
    main()
