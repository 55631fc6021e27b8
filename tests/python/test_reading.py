"""The ONNX reader: the ordinary variants of a file all work, and a damaged or mistaken one is named for what it is."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import anysize
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random, save, small_net, value_info

X = random(2, 3, 9, 12)


def load(model):
    return anysize.load(model.SerializeToString())


def assert_same_as_small_net(engine):
    assert_matches(engine.run(X), OnnxRuntime(small_net()).run(X))


def giving(weight):
    """A model whose output is its one weight, 'w'."""
    model = make_model([node("Identity", "w", "y")], {}, ["y"])
    is_sparse = isinstance(weight, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if is_sparse else model.graph.initializer).append(weight)
    return model


def with_external_data(folder, **options):
    onnx.save(small_net(), folder / "model.onnx", save_as_external_data=True, size_threshold=0, **options)
    return folder / "model.onnx"


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
def test_every_encoding_of_a_tensor(dtype, raw):
    dtype = np.dtype(dtype)
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype.kind in "iu" else [-2.5, 1000]
    array = np.array([[0, 1], ends], dtype)
    code = helper.np_dtype_to_tensor_dtype(dtype)
    weight = numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", code, array.shape, array.ravel())
    got = load(giving(weight)).run({})["y"]
    assert got.dtype == dtype
    np.testing.assert_array_equal(got, array)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_weight(indices):
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    weight = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    assert load(giving(weight)).run({})["y"].tolist() == [[0, 7, 0], [0, 0, 9]]


@pytest.mark.parametrize(
    "form", [{"value_int": 3}, {"value_ints": [1, 2]}, {"value_float": 0.5}, {"value_floats": [2.0]}]
)
def test_every_form_of_constant(form):
    model = make_model([node("Constant", [], "y", **form)], {}, ["y"])
    assert_matches(load(model).run({}), OnnxRuntime(model).run({}))


def test_nodes_out_of_order_and_unnamed_and_weights_listed_as_inputs():
    model = small_net()
    nodes = list(model.graph.node)[::-1]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    for each in model.graph.node:
        each.name = ""
    model.graph.input.extend(value_info(weight.name, list(weight.dims)) for weight in model.graph.initializer)
    engine = load(model)
    assert [each.name for each in engine.inputs] == ["input"]
    assert_same_as_small_net(engine)


@pytest.mark.parametrize("free", [-1, 0, "?", None])
def test_every_spelling_of_a_free_axis(free):
    assert_same_as_small_net(load(small_net((free, 3, free, free))))


@pytest.mark.parametrize(
    ("opset", "old"),
    [
        (9, node("Slice", "x", "y", starts=[1, -5], ends=[3, 100], axes=[1, 3])),
        (10, node("Pad", "x", "y", pads=[0, 0, 1, 2, 0, 0, 3, 0], value=1.5)),
        (10, node("Clip", "x", "y", max=0.25)),
        (9, node("TopK", "x", "y places", k=3)),
        (11, node("Unsqueeze", "x", "y", axes=[0, 2])),
        (11, node("Split", "x", "y rest", axis=1, split=[2, 1])),
        (11, node("ReduceSum", "x", "y", axes=[2])),
        (17, node("ReduceMax", "x", "y", axes=[1, -1], keepdims=0)),
        (7, node("Upsample", "x", "y", scales=[1.0, 1.0, 2.0, 1.5], mode="linear")),
        (10, node("Dropout", "x", "y", ratio=0.3)),
    ],
)
def test_attributes_that_later_became_inputs(opset, old):
    model = make_model([old], {"x": ["N", 3, "H", "W"]}, ["y"], opset=opset)
    assert_matches(load(model).run(X), OnnxRuntime(model).run(X))


def with_functions(nodes, *functions):
    model = make_model(nodes, {"x": ["N", 3, "H", "W"]}, ["y"], opset=18)
    model.functions.extend(functions)
    return model


def function(name, nodes, **options):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, ["a"], ["b"], nodes, opsets, **options)


def test_functions_with_attribute_references_defaults_and_nested_calls():
    leaky = node("LeakyRelu", "a", "x")
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    leaky.attribute[0].ref_attr_name = "slope"
    inner = function("Inner", [leaky, node("Neg", "x", "b")], attribute_protos=[helper.make_attribute("slope", 0.5)])
    outer = function(
        "Outer", [node("Inner", "a", "x", domain="own", slope=0.25), node("Inner", "x", "b", domain="own")]
    )
    model = with_functions([node("Outer", "x", "y", domain="own")], inner, outer)
    first = -np.where(X > 0, X, X * 0.25)
    assert_matches(load(model).run(X)["y"], -np.where(first > 0, first, first * 0.5))


def test_a_function_that_calls_itself_or_explodes():
    with pytest.raises(anysize.ModelError, match="may not call itself"):
        load(with_functions([node("F", "x", "y", domain="own")], function("F", [node("F", "a", "b", domain="own")])))
    twice = [[node(f"F{i + 1}", "a", "m", domain="own"), node(f"F{i + 1}", "m", "b", domain="own")] for i in range(40)]
    functions = [function(f"F{i}", nodes) for i, nodes in enumerate([*twice, [node("Relu", "a", "b")]])]
    with pytest.raises(anysize.ModelError, match="expand to more than"):
        load(with_functions([node("F0", "x", "y", domain="own")], *functions))


@pytest.mark.parametrize("options", [{"location": "model.onnx.data"}, {"all_tensors_to_one_file": False}])
def test_external_data_is_read_and_goes_into_the_engine(options, tmp_path):
    (source := tmp_path / "source").mkdir()
    engine = anysize.load(with_external_data(source, **options))
    for file in source.iterdir():
        file.unlink()
    engine.save(tmp_path / "model.engine")
    assert_same_as_small_net(anysize.load(tmp_path / "model.engine"))


def test_external_data_that_is_missing_or_short(tmp_path):
    path = with_external_data(tmp_path, location="model.onnx.data")
    with pytest.raises(anysize.ModelError, match="Load the model by its path"):
        anysize.load(path.read_bytes())
    (tmp_path / "model.onnx.data").write_bytes(b"too short")
    with pytest.raises(anysize.ModelError, match=r"'model\.onnx\.data' is cut short"):
        anysize.load(path)
    (tmp_path / "model.onnx.data").unlink()
    with pytest.raises(anysize.ModelError, match=r"'model\.onnx\.data', which is missing"):
        anysize.load(path)


@pytest.mark.parametrize("location", ["../weights", "ABSOLUTE", "link"])
def test_external_data_outside_the_folder(location, tmp_path):
    model = onnx.load(with_external_data(tmp_path, location="weights"), load_external_data=False)
    (inner := tmp_path / "inner").mkdir()
    (inner / "link").symlink_to(tmp_path / "weights")
    for weight in model.graph.initializer:
        weight.external_data[0].value = location.replace("ABSOLUTE", str(tmp_path / "weights"))
    with pytest.raises(anysize.ModelError, match="outside the model's folder"):
        anysize.load(save(model, inner / "model.onnx"))


def checkpoint():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", b"")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html><title>404</title></html>", "HTML page"),
        (checkpoint(), "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0a" + bytes(20), "PyTorch checkpoint"),
        (b"ftrt" + bytes(20), "TensorRT plan"),
        (b'\x08\x07\0\0{"description": "YOLO"}', "TensorRT plan"),
        (b"Entry not found", "It begins: Entry not found"),
        (bytes(range(255, 0, -1)), "neither an ONNX model nor"),
        (small_net().SerializeToString()[:3000], "cut short: it has 3000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistaken_file(content, words, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(anysize.ModelError, match=rf"model\.onnx' .*{words}"):
        anysize.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("Add", "x y", "z", name="a"), node("Relu", "z", "y", name="b")], "cycle: Add 'a'"),
        ([node("Add", "x ghost", "y", name="a")], "Add 'a': it needs 'ghost'"),
        ([node("Relu", "x", "y"), node("Neg", "x", "y")], "'y' is defined twice"),
        ([node("Relu", "x", "z")], "output 'y'"),
        (
            [node("Warp", "x", "a"), node("Warp", "a", "b"), node("Blend", "b", "y", domain="own")],
            r"(?s)2 operators.*Warp, in node 'a' and 1 more.*own\.Blend",
        ),
    ],
)
def test_an_inconsistent_graph(nodes, words):
    with pytest.raises(anysize.ModelError, match=words):
        load(make_model(nodes, {"x": [4]}, ["y"]))


@pytest.mark.parametrize(("dims", "words"), [([2**40], "the file has 8"), ([-2], "negative"), ([2**62, 8], "'w'")])
def test_dimensions_that_disagree_with_the_bytes(dims, words):
    with pytest.raises(anysize.ModelError, match=words):
        load(giving(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, raw_data=bytes(8))))


def test_deep_nesting():
    model = make_model([], {"c": (np.bool_, [])}, ["y"])
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
    with pytest.raises(anysize.ModelError, match="more than 32 deep"):
        load(model)


@pytest.mark.parametrize(
    "trace",
    [
        "/lib/site-packages/torch/nn/functional.py(9): relu\n/src/net.py(41): forward\n/src/main.py(3): <module>",
        'File "/src/main.py", line 3, in <module>\n  File "/src/net.py", line 41, in forward\n'
        '  File "/lib/site-packages/torch/nn/functional.py", line 9, in relu',
    ],
)
def test_errors_give_the_line_that_made_the_node(trace):
    with pytest.raises(anysize.ModelError, match=r"from net\.py:41"):
        load(make_model([node("Warp", "x", "y", doc_string=trace)], {"x": [4]}, ["y"]))


def test_no_truncation_or_changed_byte_crashes():
    nodes = [node("Conv", "x w", "a", pads=[1] * 4), node("Reshape", "a target", "y")]
    weights = {"w": random(1, 1, 2, 2), "target": np.int64([0, -1])}
    content = make_model(nodes, {"x": ["N", 1, "H", "W"]}, ["y"], weights).SerializeToString()
    for place in range(len(content)):
        with pytest.raises(anysize.ModelError):
            anysize.load(content[:place], threads=1)
        for byte in (0, 0x7F, 0xFF):
            try:
                anysize.load(content[:place] + bytes([byte]) + content[place + 1 :], threads=1)
            except anysize.ModelError as error:
                assert str(error)


def branch(name):
    return helper.make_graph([node("Neg", "x", name)], name, [], [helper.make_empty_tensor_value_info(name)])


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (node("Conv", "x w", "y", strides=[0, 1]), r"strides is \[0, 1\]"),
        (node("Conv", "x w", "y", group=0), "group is 0"),
        (node("Conv", ["x", "w", "", "x"], "y"), "4 inputs, and can take at most 3"),
        (node("Conv", "x", "y"), "input 1 is missing"),
        (node("MatMul", "x x x", "y"), "3 inputs, and can take at most 2"),
        (node("MaxPool", "x", "y", kernel_shape=[2, -2]), r"kernel_shape is \[2, -2\]"),
        (node("Slice", "x zero nine zero zero", "y"), "a step of 0"),
        (node("Gather", "x nine", "y", axis=1), "uses index 9 where the length is 3"),
        (node("Transpose", "x", "y", perm=[0, 1, 1, 3]), "axis 1 is named twice"),
        (node("InstanceNormalization", "x half half", "y"), "input 1 is float16 and input 0 is float32"),
        (node("GroupNormalization", "x one one", "y", num_groups=1), "its rank must be 1"),
        (node("Resize", ["x", "", "row"], "y"), r"input 2 is \[1, 4\]; its rank must be 1"),
        (node("Softmax", "x", "y", axis=4), "axis 4 is out of range"),
        (node("Softmax", "x", "y", axis=1.0), "'axis' is a float; it must be an integer"),
        (node("If", "yes yes", "y", then_branch=branch("a"), else_branch=branch("b")), "2 inputs, not 1"),
        (node("If", [], "y", then_branch=branch("a"), else_branch=branch("b")), "0 inputs, not 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_node_that_makes_no_sense(wrong, words):
    weights = {"w": random(3, 3, 1, 1), "zero": np.int64([0]), "nine": np.int64([9]), "yes": np.True_}
    weights |= {"half": np.ones(3, np.float16), "one": np.float32(1), "row": np.ones((1, 4), np.float32)}
    with pytest.raises(anysize.ModelError, match=f"{wrong.op_type} 'y'.*{words}"):
        load(make_model([wrong], {"x": ["N", 3, "H", "W"]}, ["y"], weights))
