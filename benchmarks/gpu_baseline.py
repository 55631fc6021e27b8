"""A network as a careful PyTorch user would serve it: batch norm folded, and bias, residual and ReLU fused by cuDNN.

PyTorch has no fused form of the other activations. ReLU6 is the fused ReLU and a clamp.
"""

import copy
import operator

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.optimization import fuse as fold_batch_norms


class ConvAddRelu(nn.Module):
    def __init__(self, conv: nn.Conv2d, ceiling: float | None) -> None:
        super().__init__()
        self.conv, self.ceiling = conv, ceiling

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        conv = self.conv
        assert not isinstance(conv.padding, str)
        window = (conv.stride, conv.padding, conv.dilation, conv.groups)
        if residual is None:
            y = torch.cudnn_convolution_relu(x, conv.weight, conv.bias, *window)
        else:
            y = torch.cudnn_convolution_add_relu(x, conv.weight, residual, 1, conv.bias, *window)
        return y if self.ceiling is None else y.clamp_max_(self.ceiling)


def forms_of(network: nn.Module) -> dict[str, nn.Module]:
    """Fusing narrows cuDNN's choice of kernels and is not always faster, so both forms are to be timed."""
    folded = fold_batch_norms(network)
    return {"unfused": folded, "fused": _fuse_relus(fx.symbolic_trace(copy.deepcopy(folded)))}


def as_deployed(network: nn.Module) -> nn.Module:
    """Of today.py. Ultralytics folds batch norms itself, and can keep a size's anchors, as a CUDA graph needs."""
    fuse = getattr(network, "fuse", None)
    if fuse is None:
        return network
    fuse(verbose=False)
    for layer in network.modules():
        if hasattr(layer, "dynamic"):
            vars(layer).update(dynamic=False)
    return network


def _fuse_relus(network: fx.GraphModule) -> fx.GraphModule:
    def module_of(node: object) -> nn.Module | None:
        is_module = isinstance(node, fx.Node) and node.op == "call_module"
        return network.get_submodule(str(node.target)) if isinstance(node, fx.Node) and is_module else None

    for relu in list(network.graph.nodes):
        if not isinstance(activation := module_of(relu), nn.ReLU | nn.ReLU6):
            continue
        source = relu.args[0]
        is_sum = source.target is operator.add and len(source.users) == 1
        for node, *residual in [source.args, source.args[::-1]] if is_sum else [[source]]:
            conv = module_of(node)
            # Depthwise layers keep the kernels that are made for them.
            if isinstance(conv, nn.Conv2d) and conv.groups == 1 and len(node.users) == 1:
                name = f"fused_{node.name}"
                network.add_submodule(name, ConvAddRelu(conv, 6 if isinstance(activation, nn.ReLU6) else None))
                with network.graph.inserting_before(relu):
                    relu.replace_all_uses_with(network.graph.call_module(name, (node.args[0], *residual)))
                for replaced in dict.fromkeys([relu, source, node]):
                    network.graph.erase_node(replaced)
                break
    network.recompile()
    return network
