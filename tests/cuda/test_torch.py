import pytest

import anysize

torch = pytest.importorskip("torch")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
def test_a_compiled_module_runs_on_the_current_stream():
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Upsample(scale_factor=1.5)).eval()
    compiled = anysize.torch.compile(module, (torch.rand(1, 3, 32, 32),), device="cuda")
    x = torch.rand(2, 3, 51, 40)
    with torch.cuda.stream(torch.cuda.Stream()):
        got = compiled(x.cuda().to(memory_format=torch.channels_last))
        assert got.is_cuda
        torch.testing.assert_close(got.cpu(), module(x), rtol=1e-4, atol=1e-5)
