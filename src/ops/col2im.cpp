// Col2Im: adds overlapping blocks, one to a column, back into an image.
#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "ops/sweep.h"
#include "ops/table.h"

namespace anysize {
namespace {

struct Col2Im final : Op {
  Window window;

  void infer(Inference& node) const override {
    node.expect_rank(0, 3);
    const int64_t rank = node.fixed_size(1);
    if (rank < 1) fail("its image_shape is empty");
    const auto image = node.ints(1);
    const auto block = node.constant_ints(2);
    const Dims& columns = node.shape(0);
    Dims shape = {columns[0]};
    if (block) {
      const int64_t taps = element_count(window.with_kernel(*block).kernel);
      node.require(equal(floor_mod(columns[1], taps), 0), "gets {} rows, which do not make blocks of {}",
                   {columns[1], taps});
      shape.push_back(floor_div(columns[1], taps));
    } else {
      shape.push_back(node.unknown_length());
    }
    // The lengths stay open until the blocks can be counted, which has this rule run again.
    const Dims lengths = image && block ? *image : node.unknown_shape(rank);
    shape.insert(shape.end(), lengths.begin(), lengths.end());
    if (image && block) {
      const Dims windows = windowed_shape(node, shape, 1, window.with_kernel(*block).slide(lengths));
      node.require_equal(columns[2], product(spatial(windows)), "gets {} blocks for an image that has {}");
    }
    node.set_output(0, node.dtype(0), shape);
  }

  void run(Call& call) const override {
    const Shape& shape = call.output().shape();
    const auto axes = window.with_kernel(read_as<int64_t>(call.input(2))).slide(to_dims(spatial(shape)));
    Shape windows;
    for (const WindowAxis& axis : axes) windows.push_back(axis.output.constant().value());
    const auto columns = read_as<double>(call.input(0));
    std::vector<double> image(call.output().size());
    for (Sweep sweep(axes, spatial(shape), windows); !image.empty() && sweep.next_tap();) {
      for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
        const double* from = &columns[(plane * sweep.tap_count() + sweep.tap()) * sweep.window_count()];
        double* to = &image[plane * sweep.map_size()];
        sweep.for_each([=](int64_t element, int64_t block) { to[element] += from[block]; });
      }
    }
    write_from(image, call.output());
  }
};

}  // namespace

std::shared_ptr<const Op> make_col2im(const OpSpec& spec) {
  auto op = std::make_shared<Col2Im>();
  op->window = Window::read(spec.attributes);
  return op;
}

}  // namespace anysize
