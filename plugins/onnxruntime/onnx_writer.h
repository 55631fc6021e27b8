// Writes parts of ONNX Runtime's graph in ONNX's wire format, which is what anysize reads. A graph is the fields that
// these functions append to it, in any order.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "anysize/engine.h"
#include "ort.h"

namespace anysize::provider {

/// With its subgraphs.
void write_node(std::string& graph, Ort::ConstNode node);
void write_weight(std::string& graph, const std::string& name, const Tensor& tensor);
void write_input(std::string& graph, const DeclaredTensor& input);
void write_output(std::string& graph, const DeclaredTensor& output);

/// Its graph has the fields of both `graph` and `more`.
std::string write_model(std::span<const Ort::OperatorSet> opsets, std::string_view graph, std::string_view more);

/// One whose input is its output.
std::string write_trivial_model();

}  // namespace anysize::provider
