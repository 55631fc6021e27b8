"""Whole networks on a GPU, against the CPU."""

import numpy as np
import pytest

import anysize
from tests.cuda.driver import is_emulated
from tests.cuda.networks import NETWORKS, path_of
from tests.support.data import photo

# The error's norm as a share of the output's, and each element's error as a share of the largest element. One wrong
# pixel would hide in the first.
TOLERANCES = {"fp32": (1e-4, 1e-3), "tf32": (1e-2, 1e-1), "fp16": (1e-2, 1e-1)}


def inputs_for(name):
    network = NETWORKS[name]
    if network.script is None:
        page = photo("page", multiple=network.multiple) * 2 - 1
        return [page[..., :64, 128:192]] if is_emulated() else [page, photo("text", (352, 896)) * 2 - 1]
    shapes = [(1, 33, 38)] if is_emulated() else [(1, 640, 512), (2, 97, 230), (1, 1023, 417)]
    inputs = []
    for batch, *sides in shapes:
        # Only the zoo's exports have a free batch.
        shape = (batch if network.script == "zoo.py" else 1, 3, *(side + -side % network.multiple for side in sides))
        inputs.append(np.random.default_rng(0).random(shape, np.float32))
    return inputs


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", NETWORKS)
def test_matches_the_cpu(name, precision):
    if missing := NETWORKS[name].missing_packages():
        pytest.skip(f"exporting it needs {' and '.join(missing)}")
    engine, cpu = (
        anysize.load(path_of(name), "cuda", precision=precision),
        anysize.load(path_of(name), "cpu", threads=4),
    )
    print(f"\n{precision}: {len(engine.fallbacks)} nodes fall back to the CPU", *engine.fallbacks[:5], sep="; ")
    errors = []
    for x in inputs_for(name):
        got = engine.run(x)
        for output, want in cpu.run(x).items():
            assert got[output].shape == want.shape
            error = np.abs(got[output] - want)
            errors.append((np.linalg.norm(error) / np.linalg.norm(want), error.max() / np.abs(want).max()))
            where = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
            print(
                f"{precision}, {x.shape}, '{output}': norm {errors[-1][0]:.1e}, element {errors[-1][1]:.1e} at {where}"
            )
        # A size that repeats goes as a CUDA graph.
        for _ in range(0 if is_emulated() else 3):
            assert all(np.array_equal(again, got[output]) for output, again in engine.run(x).items())
    assert np.all(np.array(errors) <= TOLERANCES[precision])
    assert engine.fallbacks == []
