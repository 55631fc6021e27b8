// Each GEMM variant, forced, on a GPU. Left to choose, a large card gives nearly every test the smallest tile.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "back_ends.h"
#include "base/warnings.h"
#include "cpu/backend.h"
#include "cuda/tiling.h"
#include "property.h"

namespace anysize::test {
namespace {

/// The parameter is a place in `all_variants`.
class CudaVariant : public testing::TestWithParam<std::size_t> {
 protected:
  void SetUp() override {
    if (!tests_gpus()) GTEST_SKIP() << "needs ANYSIZE_TEST_DEVICE=cuda";
    const auto is_this = [&](const cuda::Variant& other) { return std::string_view(other.name) == variant_.name; };
    std::set<int> rings;
    for (int gpu = 0; gpu < cuda::usable_gpus(); ++gpu) {
      const cuda::Card& card = cuda::Gpu::open(gpu).card();
      const auto offered = cuda::variants_for(card, variant_.precision);
      if (std::any_of(offered.begin(), offered.end(), is_this) && rings.insert(variant_.stages_on(card)).second)
        gpus_.push_back(gpu);
    }
    if (gpus_.empty()) GTEST_SKIP() << "no card here runs " << variant_.name;
  }

  /// With no arena, so that an access outside a buffer is a fault to compute-sanitizer and to the emulator.
  cuda::Switches forced(int64_t splits) const {
    return {.only_variants = {variant_.name}, .splits = splits, .arena = false};
  }

  /// Notes which of the kernel's paths the graph took.
  void check(const Graph& graph, const test::Run& run, int64_t splits) {
    const int gpu = gpus_[checks_++ % gpus_.size()];
    for (const auto& [tile, grid, mnk] : check_on_gpu(graph, {run}, gpu, variant_.precision, forced(splits))) {
      if (tile != variant_.name) falsified("{} ran", tile);
      (grid[1] > 1 ? was_split_ : was_whole_) = true;
      had_several_tiles_ = had_several_tiles_ || grid[2] * grid[3] > 1;
    }
  }

  void expect_every_path() const { EXPECT_TRUE(was_split_ && was_whole_ && had_several_tiles_); }

  const cuda::Variant& variant_ = cuda::all_variants()[GetParam()];
  /// One for each number of stages that the cards give it. They take turns.
  std::vector<int> gpus_;

 private:
  std::size_t checks_ = 0;
  bool was_split_ = false;
  bool was_whole_ = false;
  bool had_several_tiles_ = false;
};

TEST_P(CudaVariant, PassesItsSelfCheck) {
  const WarningLog log;
  for (const int gpu : gpus_) cuda::make_backend(gpu, variant_.precision, cpu::make_backend({}), forced(0));
  EXPECT_EQ(log.warnings(), std::vector<std::string>());
}

TEST_P(CudaVariant, ConvolvesWithPadsResidualsAndSplits) {
  int64_t cases = 0;
  for_all(9, [&] {
    // Each way to add a residual meets each number of splits.
    const int64_t residual_form = cases % 3;
    const int64_t splits = 1 + cases++ / 3 % 3;
    const int64_t groups = one_of({1, 1, 2});
    const int64_t inputs = groups > 1 ? 8 * draw(2, 4) : draw(17, 40);
    const int64_t outputs = draw(1, variant_.tile.columns + 20);
    const Shape kernel = draw_list(2, 2, 3);
    const Shape strides = draw_list(2, 1, 2);
    const Shape dilations = draw_list(2, 1, 2);
    const Shape pads = draw_list(4, 0, 2);
    const int64_t batch = draw(1, 2);
    Shape input = {batch, groups * inputs, draw(5, 16), draw(5, 16)};
    Shape output = {batch, groups * outputs};
    for (int i = 0; i < 2; ++i)
      output.push_back((input[2 + i] + pads[i] + pads[2 + i] - dilations[i] * (kernel[i] - 1) - 1) / strides[i] + 1);

    GraphBuilder graph;
    const double scale = 2 / std::sqrt(static_cast<double>(inputs * kernel[0] * kernel[1]));
    const ValueId x = float_input(graph, input);
    const ValueId residual = float_input(graph, output);
    const ValueId weights = graph.constant(random_tensor({output[1], inputs, kernel[0], kernel[1]}, 3, scale));
    ValueId y = graph.add("Conv", {x, weights, graph.constant(random_tensor({output[1]}, 4))},
                          {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"group", groups}});
    if (residual_form == 1) y = graph.add("Add", {y, residual});
    y = graph.add("LeakyRelu", {y}, {{"alpha", 0.5F}});
    graph.output(residual_form == 2 ? graph.add("Add", {y, residual}) : y);
    check(graph.graph(), {input, output}, splits);
  });
  expect_every_path();
}

TEST_P(CudaVariant, WritesWholePacksOfItsOwnType) {
  for_all(2, [&] {
    // The second layer's input, residual and result all stay on the card, channels-last.
    const int64_t channels = 8 * draw(1, 5);
    const Shape input = {2, channels, draw(9, 10), draw(8, 9)};
    GraphBuilder graph;
    const auto layer = [&](ValueId x, int64_t seed) {
      return graph.add("Conv", {x, graph.constant(random_tensor({channels, channels, 1, 1}, seed, 0.4)),
                                graph.constant(random_tensor({channels}, seed))});
    };
    const ValueId x = graph.add("Relu", {layer(float_input(graph, input), 1)});
    const ValueId y = draw(0, 1) == 0 ? graph.add("Relu", {graph.add("Add", {layer(x, 2), x})})
                                      : graph.add("Add", {graph.add("Relu", {layer(x, 2)}), x});
    graph.output(graph.add("Transpose", {y}, {{"perm", Shape{1, 0, 2, 3}}}));
    check(graph.graph(), {input}, 1);
  });
}

TEST_P(CudaVariant, MultipliesBatchesOfMatrices) {
  // The depth goes round the ring of stages more than once, and the split leaves its last part shorter.
  const int64_t depth = 5 * cuda::step_bytes / variant_.element_bytes() - 3;
  const test::Run run = {{2, variant_.tile.rows + 1, depth}, {2, depth, 13}};
  GraphBuilder graph;
  const ValueId left = float_input(graph, run[0]);
  graph.output(graph.add("MatMul", {left, float_input(graph, run[1])}));
  for (const int64_t splits : {1, 2}) check(graph.graph(), run, splits);
  expect_every_path();
}

INSTANTIATE_TEST_SUITE_P(Each, CudaVariant, testing::Range<std::size_t>(0, cuda::all_variants().size()),
                         [](const auto& given) { return cuda::all_variants()[given.param].name; });

}  // namespace
}  // namespace anysize::test
