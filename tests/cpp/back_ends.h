// The harness that holds every fast kernel to its reference.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "cuda/backend.h"
#include "graph_builder.h"
#include "lower/kernel.h"

namespace anysize::test {

/// Uniform in -scale..scale, and the same for the same shape and seed.
Tensor random_tensor(Shape shape, int64_t seed = 0, double scale = 1);

/// A float32 input whose axes are all free, but for those given a length other than -1.
ValueId float_input(GraphBuilder& graph, const Shape& shape);

/// An input that arrives channels-last, as a convolution would leave it. `shape` is [N, H, W, C].
ValueId channels_last_input(GraphBuilder& graph, const Shape& shape);

/// Whether ANYSIZE_TEST_DEVICE asks for "cuda". The checks below then run on a GPU and the best instruction set.
bool tests_gpus();

/// The shapes of a graph's inputs in one run.
using Run = std::vector<Shape>;

/// Runs one compilation of `graph` at each size in turn, for every instruction set and on one and two threads.
///
/// It throws unless the results match the operators' own kernels applied node by node, have the same bits on any
/// number of threads, and stay inside their buffers. A run that the model's rules refuse is skipped. Returns the names
/// of the kernels that ran on the best instruction set.
std::set<std::string> check_back_ends(const Graph& graph, const std::vector<Run>& runs);

/// The same, and throws if any node fell back.
std::set<std::string> check_fast_kernels(const Graph& graph, const std::vector<Run>& runs);

/// As `check_back_ends`, on one GPU alone. Returns how each GEMM ran.
std::vector<GemmGeometry> check_on_gpu(const Graph& graph, const std::vector<Run>& runs, int gpu,
                                       cuda::Precision precision, const cuda::Switches& switches);

/// The same, and throws if any node fell back. Returns the names of the kernels that ran.
std::set<std::string> check_gpu_kernels(const Graph& graph, const std::vector<Run>& runs, int gpu,
                                        cuda::Precision precision);

}  // namespace anysize::test
