#include "ops/deform_conv.h"

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/resource_limits.h"
#include "ops/point_sampler.h"
#include "ops/reference_gemm.h"
#include "ops/table.h"

namespace anysize {

void DeformConv::infer(Inference& node) const {
  node.expect_float(0);
  const Dims shape = conv.output_dims(node, node.shape(0), node.shape(1));
  const Expr channels = node.shape(0)[1];
  node.require(equal(floor_mod(channels, offset_groups), 0), "cannot share {} channels between {} offset groups",
               {channels, offset_groups});
  if (!to_shape(spatial(node.shape(1)))) fail("the size of its kernel must be fixed");
  for (const int64_t input : {offset_input, mask_input}) {
    if (input == mask_input && !node.has_input(input)) continue;
    Dims needed = shape;
    needed[1] = offset_groups * product(spatial(node.shape(1))) * (input == offset_input ? ssize(shape) - 2 : 1);
    node.expect_rank(input, ssize(shape));
    for (std::size_t a = 0; a < needed.size(); ++a) node.require_equal(node.shape(input)[a], needed[a]);
  }
  if (node.has_input(bias_input)) {
    node.require_equal(product(node.shape(bias_input)), shape[1], "has {} biases for {} channels");
  }
  node.set_output(0, node.dtype(0), shape);
}

void DeformConv::run(Call& call) const {
  const Shape& input = call.input(0).shape();
  const Shape& weights = call.input(1).shape();
  const auto windows = spatial(call.output().shape());
  const std::vector<WindowAxis> axes = conv.axes(to_dims(input), to_dims(weights));
  const int64_t rank = ssize(axes);
  const int64_t pixels = element_count(windows);
  const int64_t map_size = element_count(spatial(input));
  const int64_t taps = element_count(spatial(weights));
  const int64_t filters = weights[0] / conv.group;
  const int64_t shared = input[1] / offset_groups;
  const auto x = read_as<double>(call.input(0));
  const auto w = read_as<double>(call.input(1));
  const auto offsets = read_as<double>(call.input(offset_input));
  const auto mask = call.has_input(mask_input) ? read_as<double>(call.input(mask_input)) : std::vector<double>();

  Shape along_channels(input.size(), 1);
  along_channels[1] = weights[0];
  auto sums = call.has_input(bias_input)
                  ? read_broadcast(call.input(bias_input).reshaped(along_channels), call.output().shape())
                  : std::vector<double>(call.output().size());
  PointSampler sampler(spatial(input), Interpolation::linear, Beyond::zeros);
  std::vector<double> point(rank);
  auto seen = checked_zeros<double>(checked_multiply(input[1], pixels));
  for (int64_t n = 0; n < input[0] && !w.empty(); ++n) {
    for_each_index(spatial(weights), [&](const Shape& tap_index, int64_t tap) {
      for (int64_t g = 0; g < offset_groups; ++g) {
        const int64_t field = (n * offset_groups + g) * taps + tap;
        sampler.clear();
        for_each_index(windows, [&](const Shape& index, int64_t pixel) {
          for (int64_t a = 0; a < rank; ++a) {
            const int64_t rigid =
                index[a] * axes[a].stride + tap_index[a] * axes[a].dilation - axes[a].pad_before.constant().value();
            point[a] = static_cast<double>(rigid) + offsets[(field * rank + a) * pixels + pixel];
          }
          sampler.add(point, mask.empty() ? 1 : mask[field * pixels + pixel]);
        });
        for (int64_t c = g * shared; c < (g + 1) * shared; ++c) {
          sampler.sample(x.data() + (n * input[1] + c) * map_size, &seen[c * pixels]);
        }
      }
      for (int64_t g = 0; g < conv.group; ++g) {
        const Strided<double> factors{&w[g * filters * weights[1] * taps + tap], weights[1] * taps, taps};
        multiply_add(filters, pixels, weights[1], factors, &seen[g * weights[1] * pixels],
                     &sums[(n * conv.group + g) * filters * pixels]);
      }
    });
  }
  write_from(sums, call.output());
}

Expr DeformConv::flops(const Operands& inputs, const Dims& output) const { return conv.flops(inputs, output); }

std::shared_ptr<const Op> make_deform_conv(const OpSpec& spec) {
  auto op = std::make_shared<DeformConv>();
  op->conv = read_conv(spec.attributes);
  op->offset_groups = spec.attributes.get<int64_t>("offset_group", 1);
  if (op->offset_groups < 1) fail("offset_group is {}; it must be at least 1", op->offset_groups);
  return op;
}

}  // namespace anysize
