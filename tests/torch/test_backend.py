"""`torch.compile(module, backend="anysize")` runs any model, and says what it leaves to PyTorch."""

import copy
import gc
import tomllib
import warnings
import weakref
from importlib.metadata import entry_points

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import anysize
from tests.support.data import ROOT
from tests.torch.exporting import Function, picture


class Engines:
    """Counts the engines that are built from graphs, and their runs."""

    def __init__(self, monkeypatch):
        self.used, self.runs = set(), 0
        run = anysize.Engine.run

        def counted(engine, *args, **kwargs):
            self.used.add(engine)
            self.runs += 1
            return run(engine, *args, **kwargs)

        monkeypatch.setattr(anysize.Engine, "run", counted)


@pytest.fixture(autouse=True)
def engines(monkeypatch):
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("error", anysize.torch.FallbackWarning)
        yield Engines(monkeypatch)


def compiled(module, dynamic=None, **options):
    return torch.compile(module, backend="anysize", dynamic=dynamic, options={"threads": 1, **options})


def check(fast, module, *inputs):
    torch.testing.assert_close(fast(*inputs), module(*inputs), rtol=1e-4, atol=1e-5)


def test_the_wheel_and_the_build_tree_name_the_same_entry_point():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["torch_dynamo_backends"]
    assert declared == {"anysize": entry_points(group="torch_dynamo_backends")["anysize"].value}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2))

    def forward(self, x):
        y = F.interpolate(self.layers(x), size=x.shape[2:], mode="bilinear")
        return {"map": y, "rows": x.shape[2] // 2}


def test_a_new_size_compiles_nothing_even_after_a_square_one(engines):
    module = Net().eval()
    fast = compiled(module, dynamic=True)
    with torch.inference_mode():
        check(fast, module, picture(1, 3, 16, 16))
        runs = engines.runs
        with torch.compiler.set_stance("fail_on_recompile"):
            for shape in (1, 3, 33, 14), (1, 3, 150, 201):
                check(fast, module, picture(*shape))
    assert (len(engines.used), engines.runs) == (1, runs + 2)


def test_a_branch_on_what_a_pool_asks_keeps_its_guard():
    def forward(x):
        y = F.max_pool2d(x, 2)
        return y + 1 if x.shape[2] % 2 == 0 else y - 1

    fast = compiled(forward, dynamic=True, verify=False)
    for x in picture(8, 10), picture(9, 10):
        check(fast, forward, x)


def test_other_back_ends_trace_as_they_did():
    sizes = []

    def backend(graph, inputs):
        sizes.extend(value.node for value in inputs if isinstance(value, torch.SymInt))
        return graph

    compiled(nn.ReLU())
    torch.compile(lambda x: F.max_pool2d(x, 2), backend=backend, dynamic=True)(picture(8, 8))
    assert [size.hint for size in sizes] == [3, 8]  # one symbol for both sides
    assert "evaluate_sym_node" not in vars(sizes[0].shape_env)  # and nothing of ours listens in


def test_graph_breaks(engines):
    def forward(x):
        height = x.shape[2]
        y = F.max_pool2d(x, 2)
        y = y.sin() if y.mean() > 0 else y.cos()
        return F.interpolate(y, size=(height, 7))

    fast = compiled(forward, dynamic=True)
    for x in picture(8, 10), picture(13, 6), -picture(9, 14):
        check(fast, forward, x)
    assert len(engines.used) == 3  # up to the test, and each of its ways


@pytest.mark.parametrize(("fullgraph", "engine_count"), [(False, 2), (True, 1)])
def test_a_module_after_a_computed_scale_starts_with_plain_sizes(fullgraph, engine_count, engines):
    body = Function(nn.Conv2d(3, 2, 3))

    def forward(x):
        scale = 16 / x.shape[2]
        return body(F.interpolate(x, size=(16, int(x.shape[3] * scale)), mode="bilinear"))

    fast = torch.compile(forward, backend="anysize", dynamic=True, fullgraph=fullgraph, options={"verify": False})
    for x in picture(10, 12), picture(21, 30):
        check(fast, forward, x)
    assert len(engines.used) == engine_count


@torch.library.custom_op("anysize_tests::reverse", mutates_args=())
def reverse(x: torch.Tensor) -> torch.Tensor:
    return x.flip(-1)


reverse.register_fake(torch.empty_like)


def test_what_anysize_lacks_stays_in_pytorch_and_is_named(engines):
    def forward(x):
        y = reverse(x.exp()) + 1
        values = torch.linalg.eigvalsh(y)
        return values * 2 + torch.rand_like(values)

    fast = compiled(forward)
    with pytest.warns(anysize.torch.FallbackWarning) as caught:
        fast(picture(5, 5))
    (message,) = [str(warning.message) for warning in caught if warning.category is anysize.torch.FallbackWarning]
    assert message.startswith("3 of")
    for line in "y = reverse(", "values = torch.linalg.eigvalsh(y)", "draws random numbers", "test_backend.py:":
        assert line in message
    runs = engines.runs
    torch.manual_seed(1)
    got = fast(picture(5, 5))
    torch.manual_seed(1)
    torch.testing.assert_close(got, forward(picture(5, 5)))
    assert engines.runs == runs + 4


def test_gradients_are_left_to_pytorch(engines):
    module = nn.Conv2d(3, 1, 1)
    with torch.enable_grad(), pytest.warns(anysize.torch.FallbackWarning, match="no gradients.*torch.no_grad"):
        compiled(module)(picture(4, 4)).sum().backward()
    assert module.bias.grad == 16 and not engines.used


def test_new_weights_are_noticed(engines):
    module = nn.Conv2d(3, 64, 3)
    twin = copy.deepcopy(module)
    twin.weight.neg_()
    fast, x = compiled(module, verify=False), picture(6, 6)
    check(compiled(twin, verify=False), twin, x)

    def expect(engine_count):
        for _ in range(2):
            check(fast, module, x)
        assert len(engines.used) == engine_count

    address = module.weight.data_ptr()
    expect(2)
    module.weight[5, 1].add_(1)
    expect(3)
    module.weight.data[7, 2, 1, 1] = 3
    expect(4)
    array = module.weight.detach().numpy()  # through which it can be written at any later time
    expect(4)
    array[9, 0, 2, 1] = 3
    expect(5)
    assert module.weight.data_ptr() == address


def test_weights_are_read_again_only_after_a_write_and_by_every_engine(monkeypatch):
    module = nn.Conv2d(3, 64, 3, bias=False)
    first, second, x = compiled(module, verify=False), compiled(lambda x: -module(x), verify=False), picture(6, 6)
    first(x), second(x)
    with monkeypatch.context() as patch:
        patch.setattr("anysize.torch._backend.weights._bits", lambda _: pytest.fail("the weights were read"))
        check(first, module, x)
    module.weight.data[7, 2, 1, 1] = 3
    check(first, module, x)
    check(second, lambda x: -module(x), x)


def test_a_reset_frees_the_engines(engines):
    module = nn.Conv2d(3, 1, 1)
    compiled(module, verify=False)(picture(4, 6))
    engine = weakref.ref(engines.used.pop())
    torch.compiler.reset()
    gc.collect()
    assert engine() is None


def test_a_float_that_changes_becomes_an_input(engines):
    def forward(x, gain):
        return x * gain

    fast = compiled(forward, dynamic=True, verify=False)
    for gain in 0.5, 1.5, 2.5, 3.5:
        check(fast, forward, picture(4, 6), gain)
    assert len(engines.used) == 2


def test_weights_that_change_at_every_call_are_left_to_pytorch(engines):
    module = nn.Conv2d(3, 1, 1)
    fast = compiled(module, verify=False)
    with pytest.warns(anysize.torch.FallbackWarning, match="change at every call"):
        for _ in range(5):
            module.bias += 1
            check(fast, module, picture(4, 6))
    assert len(engines.used) == 3


def test_writes_views_and_strides_are_as_in_pytorch(engines):
    def forward(x):
        y = x.mul_(2).sin()
        return x[0], y, y[0, 1], y.cos().permute(0, 2, 3, 1)

    x, same = picture(4, 6), picture(4, 6)
    got, want = compiled(forward)(x), forward(same)
    torch.testing.assert_close((x, got), (same, want), check_stride=True)
    x.zero_(), got[1].zero_()
    assert not got[0].any() and not got[2].any() and engines.used


def doubled_copy(x):
    y = x.contiguous()
    y.mul_(2)
    return y + x


@pytest.mark.parametrize(
    ("function", "lay_out"),
    [
        (doubled_copy, lambda x: x[..., 1:6, 2:8]),
        (doubled_copy, lambda x: x.contiguous(memory_format=torch.channels_last)),
        (lambda x: x.as_strided((2, 3), (x.stride(2), 1)) + 1, lambda x: x[..., 1:6, 2:8]),
        (lambda x: x.sin()[..., 1::2].as_strided((2, 3), (3, 1)) + 1, lambda x: x),
    ],
    ids=["a write to a crop's copy", "a write to a copy in another order", "a crop's strides", "a view's strides"],
)
def test_what_depends_on_strides_is_as_in_pytorch(function, lay_out, engines):
    fast, x, same = compiled(function, dynamic=True), picture(9, 10), picture(9, 10)
    with pytest.warns(anysize.torch.FallbackWarning, match="strides of an input|lies in memory"):
        got = fast(lay_out(x))
    torch.testing.assert_close((got, x), (function(lay_out(same)), same))
    assert engines.used


@pytest.mark.parametrize("heights", [(7, 8, 9), (8, 9, 7)], ids=["positive at first", "0 at first"])
def test_an_integer_between_two_engines_may_be_0_or_1(heights, engines):
    def forward(x):
        rest = x.shape[2] % 4
        return reverse(x.sin()) / max(rest, 1) + rest

    fast = compiled(forward, dynamic=True, verify=False)
    with pytest.warns(anysize.torch.FallbackWarning, match="1 of this graph's"):
        fast(picture(heights[0], 5))
    for height in heights:
        check(fast, forward, picture(height, 5))
    assert len(engines.used) == 2


def test_a_tensor_between_two_engines_may_be_empty():
    def forward(x):
        chosen = reverse(x[x > 0.5])
        return chosen.sum() / max(chosen.shape[0], 1)

    fast = torch.compile(forward, backend="anysize", fullgraph=True)
    with pytest.warns(anysize.torch.FallbackWarning) as caught:
        for x in picture(4, 6), -picture(4, 6):
            check(fast, forward, x)
    assert "is empty" in str(caught[-1].message)


@pytest.mark.parametrize("number", [-7, 10**12])
def test_an_integer_that_can_be_no_length(number):
    fast = compiled(torch.add, dynamic=True, verify=False)
    check(fast, torch.add, picture(4, 6), 5)
    with pytest.warns(anysize.torch.FallbackWarning, match="an integer that it takes"):
        check(fast, torch.add, picture(4, 6), number)


def test_an_assertion_on_values_still_fails():
    scope = {}
    exec("def forward(x):\n assert (x >= 0).all(), 'negative'\n return x.sin()", scope)  # pytest rewrites asserts
    fast = compiled(scope["forward"], verify=False)
    with pytest.warns(anysize.torch.FallbackWarning, match="leave this check out"):
        check(fast, torch.sin, picture(4, 6))
    with pytest.raises(RuntimeError, match="negative"):
        fast(-picture(4, 6))


def test_tensors_without_values_stay_in_pytorch():
    with pytest.warns(anysize.torch.FallbackWarning):
        assert compiled(lambda x: x * 3)(torch.empty(5, 4, device="meta")).is_meta


def test_weights_that_are_computed_through_data(engines):
    wide, fused = nn.Conv2d(3, 2, 3), nn.Conv2d(3, 2, 3)

    def forward(x):
        y = x * wide.bias.data.sum()
        fused.weight.data = wide.weight.data.flip(2)
        return fused(y)

    fast = compiled(forward, verify=False)
    for _ in range(2):
        check(fast, forward, picture(4, 6))
    assert len(engines.used) == 2


def test_a_shape_that_is_changed_in_place():
    def forward(x):
        y = reverse(x)
        y.t_()
        return y + 1, y

    with pytest.warns(anysize.torch.FallbackWarning, match="changes the shape or the strides"):
        got = compiled(forward, verify=False)(picture(1, 1, 4, 4)[0, 0])
    torch.testing.assert_close(got, forward(picture(1, 1, 4, 4)[0, 0]), check_stride=True)


def test_a_norm_in_training_mode_keeps_its_statistics():
    module = nn.BatchNorm2d(3)
    twin = copy.deepcopy(module)
    fast = compiled(module)
    with warnings.catch_warnings(action="ignore"):
        for x in picture(4, 6), picture(4, 6) * 3:
            check(fast, twin, x)
    torch.testing.assert_close(module.state_dict(), twin.state_dict())


def test_a_bad_option_is_an_error():
    with pytest.raises(Exception, match="thread_count"):
        compiled(nn.ReLU(), thread_count=2)(picture(4, 4))
