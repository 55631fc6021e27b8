// A layer computes any range of its output's rows from a few rows of its input. That lets several run as a chain, band
// by band, with the tensors between them held in small rings of rows that never leave the cache.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "cpu/machine.h"
#include "lower/lowering.h"

namespace anysize::cpu {

/// A batch of pictures. Layers need adjacent channels, unless they say otherwise.
struct Image {
  float* data = nullptr;
  int64_t batch = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t image_stride = 0;
  int64_t channel_stride = 1;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  /// Where not 0, only this many rows are held, and later rows take the places of earlier ones.
  int64_t ring = 0;

  static Image of(const Array& nchw);

  bool has_row(int64_t y) const { return y >= 0 && y < height; }
  float* row(int64_t image, int64_t y) const {
    return data + image * image_stride + (ring != 0 ? y % ring : y) * row_stride;
  }
  Target pixels(int64_t image, int64_t y) const { return {row(image, y), pixel_stride}; }
  Source read(int64_t image, int64_t y) const {
    return data != nullptr ? Source{row(image, y), pixel_stride} : Source{};
  }
  int64_t pixel_count() const { return batch * height * width; }
  /// However small it is, unless it is a ring: another core may have had its memory last.
  bool may_be_out_of_cache() const { return ring == 0; }

  Image strip(Range columns) const {
    Image part = *this;
    if (data != nullptr) part.data += columns.begin * pixel_stride;
    part.width = columns.size();
    return part;
  }

  Image slab(Range own_channels) const {
    Image part = *this;
    if (data != nullptr) part.data += own_channels.begin;
    part.channels = own_channels.size();
    return part;
  }
};

struct Pads {
  int64_t top = 0;
  int64_t left = 0;
  int64_t bottom = 0;
  int64_t right = 0;
};

struct LayerCall {
  Image input;
  Image output;
  /// A second input, such as a residual. Without one it has no data.
  Image side;
  Pads pads;
  /// Where the images are a slab, the first of the layer's channels that they hold.
  int64_t first_channel = 0;
  /// Where the output is a strip and the input is whole, the first of the output's columns that it holds.
  int64_t first_column = 0;
  /// Where it has data, what `scale_weights` made for each image, to be used instead of the layer's own weights.
  Source scaled_weights;
  /// Where it has data, a line for each image, which `prepare_input` fills and `run_rows` reads instead of the input.
  Target prepared_input;
  /// Whether `run_rows` starts where it last stopped, in the same ring.
  bool resumes = false;
  /// Where it has data, what the next layer is about to write, for `run_rows` to fetch: a pixel for each of its own.
  Target later_outputs;
  /// Whether the layer before has done that.
  bool is_output_fetched = false;
};

/// The shape of a two-dimensional window, without its pads, which may change with the size.
struct Footprint {
  struct Axis {
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;

    int64_t extent() const { return (kernel - 1) * dilation + 1; }
    bool operator==(const Axis& other) const = default;
  };
  Axis y;
  Axis x;
};

class Layer {
 public:
  /// Along one axis, output `i` reads the input from `(i * window.stride - pad) / zoom` on.
  struct Sampling {
    Footprint::Axis window;
    int64_t zoom = 1;
    /// Ranges of outputs start at multiples of this, which is a multiple of `zoom`.
    int64_t multiple = 1;
  };

  /// How a layer fits into a chain.
  struct Traits {
    Sampling rows;
    Sampling columns;
    /// With fewer pixels at once, it spends too much of its time reading weights.
    int64_t least_pixels = 1;
    /// Roughly, for one output pixel.
    double cycles = 1;
    int64_t weight_bytes = 0;
    /// False if an output row may read input rows outside `rows`. It then cannot read from a ring.
    bool can_follow = true;
    /// Whether each channel comes from that channel of the input alone, so that `run_rows` takes any slab.
    bool is_channelwise = false;
    /// Into how many slabs `slab` can cut the output's channels.
    int64_t most_slabs = 1;
    /// Whether it only multiplies each channel of each image by its side input's number.
    bool is_scale = false;
    /// Whether `scale_weights` can stand in for such a layer before it.
    bool scales_weights = false;
    /// Whether it heeds `LayerCall::later_outputs`.
    bool fetches_later_outputs = false;
  };

  explicit Layer(const Machine& machine) : machine_(machine), simd_(machine.simd) {}
  /// For a layer whose vectors run across this many channels.
  Layer(const Machine& machine, int64_t channels) : machine_(machine), simd_(machine.simd_for(channels)) {}
  virtual ~Layer() = default;

  virtual std::string name() const = 0;
  virtual Traits traits() const = 0;

  /// One of `count` ranges of output channels that `run_rows` can compute alone, from all channels of its input.
  virtual Range slab(int64_t /*index*/, int64_t /*count*/) const { return {}; }

  /// Absent unless the layer is a PRelu with a constant slope for each channel.
  virtual Tensor slopes() const { return {}; }
  /// The same layer with such a PRelu as its epilogue, or null if it can take none.
  virtual std::shared_ptr<const Layer> with_slopes(const Tensor& /*slopes*/) const { return nullptr; }

  /// Writes a copy of the weights for each image, or of as much of them as it takes to multiply each channel of the
  /// input by its number in `scales`.
  virtual void scale_weights(const Image& /*scales*/, Target /*to*/) const {}

  /// For one image, if the layer can do some work on its whole input once, which each slab would otherwise repeat.
  virtual int64_t prepared_floats(const LayerCall& /*call*/) const { return 0; }
  /// On all threads, with `row_scratch_bytes` for each. `run_rows` may then write into the `rows.multiple` rows after
  /// its own, and skips that work when it resumes.
  virtual void prepare_input(const LayerCall& /*call*/, std::byte* /*scratch*/) const {}

  /// For one thread's `run_rows`.
  virtual int64_t row_scratch_bytes(const LayerCall& /*call*/) const { return 0; }
  virtual void run_rows(const LayerCall& call, int64_t image, Range rows, std::byte* scratch) const = 0;

  /// Each channel's sum over each of these rows of an output, which has all its columns. `sums` is [row][channel], and
  /// starts as zeros.
  virtual void sum_rows(const Image& output, int64_t image, Range rows, Target sums) const;
  /// The two together, with the same bits.
  virtual void run_and_sum_rows(const LayerCall& call, int64_t image, Range rows, Target sums,
                                std::byte* scratch) const;

  /// The whole output, on all threads. Unless a layer knows better, they share out its rows, and where those are few
  /// its columns too.
  virtual int64_t scratch_bytes(const LayerCall& call) const { return machine_.threads() * row_scratch_bytes(call); }
  virtual void run(const LayerCall& call, std::byte* scratch) const;

  /// Several whole outputs, on this thread. `scratch` is what `scratch_bytes` asks for any one of them. False, with
  /// nothing done, if the layer has no better way than one after another.
  virtual bool run_together(std::span<const LayerCall> /*calls*/, std::byte* /*scratch*/) const { return false; }

 protected:
  const Machine& machine() const { return machine_; }
  const Kernels& simd() const { return simd_; }

 private:
  const Machine& machine_;
  const Kernels& simd_;
};

/// Takes `units`, such as pixels, as counted through all the calls, of which each has `count(call)`. For each call that
/// has some, it calls `visit(call, its own units, how many of the range come before them)`.
template <class Count, class Visit>
void for_each_call(std::span<const LayerCall> calls, Range units, const Count& count, const Visit& visit) {
  int64_t first = 0;
  for (auto call = calls.begin(); call != calls.end() && first < units.end; ++call) {
    const int64_t own = count(*call);
    const Range mine = {std::max<int64_t>(units.begin - first, 0), std::min(units.end - first, own)};
    if (mine.size() > 0) visit(*call, mine, first + mine.begin - units.begin);
    first += own;
  }
}

/// Narrower strips would spend their time on the edges.
inline constexpr int64_t narrowest_strip = 16;

/// Cuts `call` down to these columns of its output, and returns the columns of its input that it then reads.
Range narrow_to(Range columns, const Layer::Traits& traits, LayerCall& call);

/// A layer's place in a plan. The views are [N, C, H, W].
struct LayerStep {
  std::shared_ptr<const Layer> layer;
  View input;
  View output;
  View side;
  /// Top, left, bottom, right.
  Dims pads = Dims(4);
};

/// One step for layers of which each feeds the next.
Step step_of_layers(const std::vector<LayerStep>& steps, const Machine& machine);

/// For `Backend::fuse`: one chain for two steps of layers.
std::optional<Step> chain_layers(const Step& producer, const Step& consumer, const TypicalSizes& typical,
                                 const Machine& machine);

/// For `Backend::take_along`: a chain that also sums its output's channels, as `reader` does.
std::optional<Step> add_channel_totals(const Step& writer, const Step& reader, const Machine& machine);

}  // namespace anysize::cpu
