"""Times Triton with the anysize back end, with dynamic batching on and off.

Each client sends a picture of its own size over gRPC, on loopback, and the next as soon as it has the answer. The
clients share the machine's cores with the server.
"""

import argparse
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import BUILD, cases
from benchmarks.streams import STREAMS, Sides
from tests.support.triton import Server

BATCH_SIZES = {"on": 32, "off": 0}


def latencies(server: Server, model: str, sides: Sides, clients: int, seconds: float) -> list[float]:
    """Of every request, in milliseconds."""
    name = server.client("http").raw.get_model_metadata(model)["inputs"][0]["name"]
    pictures = [np.random.default_rng(0).random((1, 3, *each), np.float32) for each in sides]
    end = time.perf_counter() + seconds

    def keep_sending(number: int) -> list[float]:
        client, draw, taken = server.client("grpc"), random.Random(number), []
        while (start := time.perf_counter()) < end:
            client.run(model, {name: draw.choice(pictures)})
            taken.append((time.perf_counter() - start) * 1e3)
        return taken

    with ThreadPoolExecutor(clients) as pool:
        return [each for taken in pool.map(keep_sending, range(clients)) for each in taken]


def measure(case: cases.Case, sides: Sides, arguments: argparse.Namespace) -> list[str]:
    """The table's cells. The two ways take turns, in one server."""
    taken: dict[str, list[float]] = {way: [] for way in BATCH_SIZES}
    elapsed = dict.fromkeys(BATCH_SIZES, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        repository = Path(folder, "models")
        for way, size in BATCH_SIZES.items():
            flags = ["-o", str(repository), "--name", way, "--max-batch-size", str(size)]
            subprocess.run([BUILD / "bin/anysize", "triton", case.path, *flags], check=True, capture_output=True)
        with Server(repository) as server:
            for way in BATCH_SIZES:
                latencies(server, way, sides, arguments.clients, 0.5)
            for way in [*BATCH_SIZES] * arguments.rounds:
                start = time.perf_counter()
                taken[way] += latencies(server, way, sides, arguments.clients, arguments.seconds)
                elapsed[way] += time.perf_counter() - start
    rates = [f"{len(taken[way]) / elapsed[way]:.0f}" for way in BATCH_SIZES]
    return [*rates, *(f"{np.percentile(taken[way], 99):.0f}" for way in BATCH_SIZES)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.triton", description=__doc__)
    parser.add_argument("--models", type=Path, default=BUILD / "models", help="where exports are kept")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each way's turn")
    arguments = parser.parse_args()

    print("| Stream | Model | requests/s, batching on | off | 99th percentile, ms, on | off |")
    print("| --- " * 6 + "|")
    for stream in ["lines", "mobilenet_crops", "resnet_crops"]:
        model, draw_sides = STREAMS[stream]
        if case := cases.find(model, arguments.models):
            cells = [stream, f"`{model}`", *measure(case, draw_sides(random.Random(0)), arguments)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
