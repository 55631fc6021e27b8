import os

import pytest

import anysize


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    if not anysize.usable_gpus() and os.environ.get("ANYSIZE_TEST_DEVICE") != "cuda":
        pytest.skip("needs a GPU, or the emulator that `make test-cuda` builds")
