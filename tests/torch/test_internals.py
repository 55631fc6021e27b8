"""PyTorch's private names stay in one module, which tests itself; and a trace leaves other threads alone."""

import logging
import re
import sys
import threading
import tomllib
import warnings
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
from torch import nn

import anysize
from anysize.torch import _internals
from tests.support.data import ROOT
from tests.torch.exporting import picture

PRIVATE = re.compile(r"torch(\.\w+)*\.(_[a-zA-Z]|experimental)|\.node\.|\._version\b|__code__ =|sys\._getframe|co_code")


def test_one_module_has_the_private_names():
    files = (ROOT / "python/anysize/torch").rglob("*.py")
    assert [file.name for file in files if PRIVATE.search(file.read_text().replace("site.node.", ""))] == [
        "_internals.py"
    ]


def test_the_releases_that_are_claimed_are_those_that_are_tested():
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
    assert f"torch=={_internals.OLDEST_RELEASE}.0" in groups["test-full"]
    assert f"torch=={_internals.NEWEST_RELEASE}.0" in groups["torch-newest"]


def test_a_release_that_decides_sizes_another_way_is_refused(monkeypatch):
    monkeypatch.setattr(torch.SymBool, "__bool__", lambda condition: condition.node.hint)
    _internals.self_test.cache_clear()
    with pytest.raises(anysize.torch.ExportError, match=r"(?s)not work with PyTorch 2.*intercepted.*pip install"):
        anysize.torch.compile(nn.ReLU(), picture(4, 4))


class Shared(nn.Module):
    """Has another thread do some work in the middle of the trace."""

    def __init__(self, interruption):
        super().__init__()
        self.conv, self.interruption = nn.Conv2d(3, 2, 1), interruption

    def forward(self, x):
        if torch.compiler.is_exporting() and threading.current_thread() is threading.main_thread():
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self.interruption).result()
        if not torch.jit.is_tracing() and x.ndim == 3:
            return x
        return self.conv(x) / int(x.shape[2] if x.shape[2] > x.shape[3] else x.shape[3])


def test_compiled_code_runs_in_other_threads_and_their_compiling_waits():
    x, conv, pending = picture(5, 7), nn.Conv2d(3, 2, 1).requires_grad_(False), []
    warm, cold = (torch.compile(function, backend="eager") for function in (lambda x: x + 1, lambda x: conv(x)))
    warm(x)

    def interruption():
        pending.extend(pool.submit(function, x) for function in (warm, cold))
        if torch.__version__.startswith(_internals.OLDEST_RELEASE):  # the newest compiles again during any export
            pending[0].result(timeout=60)
        assert not wait(pending[1:2], timeout=0.5).done

    with ThreadPoolExecutor(1) as pool:
        anysize.torch.compile(Shared(interruption).eval(), picture(8, 8))
    torch.testing.assert_close([future.result() for future in pending[:2]], [x + 1, conv(x)])


def test_a_trace_leaves_other_threads_alone(caplog, capsys, recwarn):
    x, results = picture(5, 7), []

    def interruption():
        logging.getLogger("application").warning("logged")
        warnings.warn("warned", stacklevel=1)
        print("printed", file=sys.stderr)
        results.extend([module(x), module(x[0])])

    module = Shared(interruption).eval()
    compiled = anysize.torch.compile(module, picture(8, 8))
    torch.testing.assert_close(results, [module(x), x[0]])
    torch.testing.assert_close(compiled(x), module(x))
    assert "logged" in caplog.messages and "printed" in capsys.readouterr().err
    assert "warned" in [str(warning.message) for warning in recwarn]
