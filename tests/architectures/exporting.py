"""Exports a PyTorch module with free batch, height and width, as a user would, by either of PyTorch's exporters."""

import warnings

import torch
from torch import nn

EXPORTERS = ["torchscript", "dynamo"]


def with_lively_weights(build):
    """Fresh models start many branches at or near zero, where a wrong kernel would go unseen."""
    torch.manual_seed(0)
    model = build()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.std(correction=0) == 0:
                parameter.uniform_(0.2, 0.8)
        norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
        for layer in norms:
            layer.momentum = None
        if norms:
            model.train()(torch.rand(4, 3, 128, 128))
    return model.eval()


def export(model, example_shape, path, exporter):
    if exporter == "dynamo":
        options = {"dynamic_shapes": (dict.fromkeys([0, 2, 3], torch.export.Dim.AUTO),), "verbose": False}
    else:
        options = {"dynamic_axes": {"input": {0: "N", 2: "H", 3: "W"}}, "opset_version": 17}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = torch.rand(example_shape)
        torch.onnx.export(model, (example,), path, input_names=["input"], dynamo=exporter == "dynamo", **options)
