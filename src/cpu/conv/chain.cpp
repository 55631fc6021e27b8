// Chains: layers that run together, a band of rows at a time.
//
// Each thread takes a stretch of the last layer's rows. For every band it works back to the rows that each earlier
// layer must supply, and computes those that it has not computed yet. Only at the top of its stretch is anything
// computed twice, and of a piece that it takes over from a slower thread. Where rows are too few for the threads, the
// picture is first cut into strips of columns. A widening convolution and the depthwise one after it may go a slab of
// channels at a time instead. At a size where a chain would not pay, the layers run one after another, and give the
// same bits.
#include <array>

#include "base/text.h"
#include "cpu/conv/layer.h"

namespace anysize::cpu {
namespace {

constexpr int64_t most_links = 8;
/// The product of the layers' row multiples; binding tries that many bands.
constexpr int64_t longest_period = 16;
/// In rows. Each stretch computes a few rows at its top a second time.
constexpr int64_t shortest_stretch = 8;
/// A stretch is dealt out in up to this many pieces, of which a thread that has finished its own takes the last.
constexpr int64_t most_pieces = 16;
constexpr int64_t shortest_piece = 3;
/// In channels. Each slab reads the whole input again.
constexpr int64_t thinnest_slab = 48;
/// Channels, height and width of a link's output, then its four pads.
constexpr int64_t parameters_per_link = 7;

// These three suit a level 2 cache of 512 KiB to 2 MiB.
/// A tensor smaller than this, for each thread, stays in cache anyway.
constexpr int64_t cached_bytes = 192 << 10;
/// The most that a chain's weights and rings should take up.
constexpr int64_t chain_bytes = 768 << 10;
/// A tensor larger than this goes to memory, so even rings that spill into the next cache are a gain.
constexpr int64_t uncached_bytes = 8 << 20;

struct Link {
  std::shared_ptr<const Layer> layer;
  Layer::Traits traits;
};

/// Whether the layers can run on a slab of the first one's output channels.
bool runs_in_slabs(const std::vector<Link>& links) {
  return links.size() > 1 && links[0].traits.most_slabs > 1 &&
         std::all_of(links.begin() + 1, links.end(), [](const Link& link) { return link.traits.is_channelwise; });
}

template <class T>
using PerLink = std::array<T, most_links>;

/// The step's inputs are the first link's, then each link's side input.
class Chain final : public Kernel {
 public:
  Chain(const Machine& machine, std::vector<Link> links) : machine_(machine), links_(std::move(links)) {}

  const std::vector<Link>& links() const { return links_; }

  std::string name() const override {
    std::vector<std::string> names;
    for (const Link& link : links_) names.push_back(link.layer->name());
    return join(names, " > ");
  }

  std::size_t weight_bytes() const override {
    std::size_t bytes = 0;
    for (const Link& link : links_) bytes += link.traits.weight_bytes;
    return bytes;
  }

  std::size_t scratch_bytes(const Launch& launch) const override {
    PerLink<LayerCall> calls = calls_of(launch);
    const Banding banding = banding_for(calls);
    if (banding.band != 0) return checked_multiply(bytes_for_a_thread(calls, banding), machine_.threads());
    ScratchAllocator allocator;
    allocate_tensors(calls, allocator);
    return allocator.used();
  }

  void run(const Launch& launch) const override {
    PerLink<LayerCall> calls = calls_of(launch);
    const Banding banding = banding_for(calls);
    if (banding.band != 0) return run_in_bands(calls, banding, launch.scratch);
    ScratchAllocator allocator(launch.scratch);
    std::byte* scratch = allocate_tensors(calls, allocator);
    for (int64_t i = 0; i <= last(); ++i) {
      if (calls[i].output.pixel_count() > 0) links_[i].layer->run(calls[i], scratch);
    }
  }

  void run_together(std::span<const Launch* const> launches) const override {
    PerLink<std::vector<LayerCall>> by_link;
    PerLink<std::vector<std::byte*>> scratches;
    for (const Launch* launch : launches) {
      PerLink<LayerCall> calls = calls_of(*launch);
      if (const Banding banding = banding_for(calls); banding.band != 0) {
        run_in_bands(calls, banding, launch->scratch);
        continue;
      }
      ScratchAllocator allocator(launch->scratch);
      std::byte* scratch = allocate_tensors(calls, allocator);
      for (int64_t i = 0; i <= last(); ++i) {
        if (calls[i].output.pixel_count() == 0) continue;
        by_link[i].push_back(calls[i]);
        scratches[i].push_back(scratch);
      }
    }
    for (int64_t i = 0; i <= last(); ++i) {
      if (by_link[i].empty() || links_[i].layer->run_together(by_link[i], scratches[i][0])) continue;
      for (std::size_t call = 0; call < by_link[i].size(); ++call)
        links_[i].layer->run(by_link[i][call], scratches[i][call]);
    }
  }

 private:
  struct Banding {
    /// Rows of the last output at a time; 0 where the layers run one after another.
    int64_t band = 0;
    int64_t strips = 1;
    int64_t slabs = 1;
    PerLink<int64_t> rings = {};

    /// Of one image. Each goes through the chain by itself.
    int64_t parts() const { return strips * slabs; }
  };

  /// What a thread's rings hold.
  struct Progress {
    /// The task that can carry on from them.
    int64_t next_task = -1;
    /// Each link's output is done up to this row.
    PerLink<int64_t> done = {};
  };

  int64_t last() const { return ssize(links_) - 1; }

  /// The tensors between the layers are dense and have no memory yet.
  PerLink<LayerCall> calls_of(const Launch& launch) const {
    PerLink<LayerCall> calls;
    Image image = Image::of(launch.inputs[0]);
    for (int64_t i = 0; i <= last(); ++i) {
      const auto numbers = launch.parameters.subspan(i * parameters_per_link);
      const int64_t row = checked_multiply(numbers[0], numbers[2]);
      const Image between = {nullptr,    image.batch, numbers[0],
                             numbers[1], numbers[2],  checked_multiply(row, numbers[1]),
                             1,          row,         numbers[0]};
      calls[i] = {image,
                  i == last() ? Image::of(launch.outputs[0]) : between,
                  Image::of(launch.inputs[1 + i]),
                  {numbers[3], numbers[4], numbers[5], numbers[6]}};
      image = between;
    }
    return calls;
  }

  /// The rows of link `i`'s input that it reads for these rows of its output, widened as its supplier needs.
  Range rows_read(const LayerCall& call, int64_t i, Range rows) const {
    const Footprint::Axis& window = links_[i].traits.rows.window;
    const int64_t multiple = links_[i - 1].traits.rows.multiple;
    const int64_t unit = multiple * links_[i].traits.rows.zoom;
    return {floor_div(rows.begin * window.stride - call.pads.top, unit) * multiple,
            ceil_div((rows.end - 1) * window.stride + window.extent() - call.pads.top, unit) * multiple};
  }

  /// The fewest rows of the last output at a time that give each layer enough pixels.
  int64_t band_for(const PerLink<LayerCall>& calls, int64_t strips) const {
    int64_t band = 1;
    // Link i computes `grown / shrunk` rows for each row of the last.
    for (int64_t i = last(), grown = 1, shrunk = 1; i >= 0; --i) {
      const Layer::Traits& traits = links_[i].traits;
      const int64_t rows =
          round_up(ceil_div(traits.least_pixels * strips, calls[i].output.width), traits.rows.multiple);
      band = std::max(band, ceil_div(rows * shrunk, grown));
      grown *= traits.rows.window.stride;
      shrunk *= traits.rows.zoom;
    }
    return round_up(band, links_[last()].traits.rows.multiple);
  }

  /// Enough to keep a slab's rings and weights in cache. Threads that have slabs of their own also compute no row
  /// twice.
  int64_t slabs_for(const PerLink<LayerCall>& calls) const {
    if (!runs_in_slabs(links_)) return 1;
    const Image& between = calls[0].output;
    const Footprint::Axis& window = links_[1].traits.rows.window;
    const int64_t rows = window.extent() + ceil_div(links_[0].traits.least_pixels, between.width);
    const int64_t bytes =
        checked_multiply(std::min(rows, between.height), 4 * between.row_stride) + links_[0].traits.weight_bytes;
    const int64_t threads = machine_.threads();
    const bool repeats_much = (threads - 1) * (window.extent() - window.stride) * 24 > between.batch * between.height;
    const int64_t slabs = ceil_div(bytes, level2_bytes() * 3 / 8);
    const int64_t most = std::min(links_[0].traits.most_slabs, std::max<int64_t>(between.channels / thinnest_slab, 1));
    return std::min(repeats_much ? round_up(slabs, threads) : slabs, most);
  }

  Banding banding_for(const PerLink<LayerCall>& calls) const {
    const Image& output = calls[last()].output;
    int64_t largest_bytes = 0;
    int64_t period = 1;
    for (int64_t i = 0; i <= last(); ++i) {
      if (calls[i].output.pixel_count() == 0) return {};
      period *= links_[i].traits.rows.multiple;
      if (i < last()) largest_bytes = std::max(largest_bytes, checked_multiply(calls[i].output.image_stride, 4));
    }
    if (!machine_.is_over(largest_bytes * output.batch, cached_bytes * machine_.threads())) return {};

    const int64_t most_strips =
        std::max<int64_t>(output.width / std::max(2 * narrowest_strip, links_[last()].traits.columns.multiple), 1);
    const int64_t slabs = slabs_for(calls);
    const int64_t lines = output.batch * slabs * output.height;
    const int64_t strips = std::min(ceil_div(2 * shortest_stretch * machine_.threads(), lines), most_strips);
    const int64_t band = band_for(calls, strips);
    if (lines * strips / machine_.threads() < std::max(band, shortest_stretch)) return {};

    // A ring holds all that one band reads of it. Rounding makes that depend on where the band starts.
    Banding banding{band, strips, slabs};
    for (int64_t start = 0; start < period; start += links_[last()].traits.rows.multiple) {
      Range rows = {start, start + band};
      for (int64_t i = last(); i > 0; --i) {
        rows = rows_read(calls[i], i, rows);
        banding.rings[i - 1] = std::max(banding.rings[i - 1], std::min(rows.size(), calls[i].input.height));
      }
    }
    return banding;
  }

  /// Gives the whole tensors between the layers two places to take turns in. Returns the layers' own scratch.
  std::byte* allocate_tensors(PerLink<LayerCall>& calls, ScratchAllocator& allocator) const {
    std::array<int64_t, 2> sizes = {};
    int64_t scratch = 0;
    for (int64_t i = 0; i <= last(); ++i) {
      const Image& output = calls[i].output;
      if (i < last()) sizes[i % 2] = std::max(sizes[i % 2], checked_multiply(output.batch, output.image_stride));
      if (output.pixel_count() > 0) scratch = std::max(scratch, links_[i].layer->scratch_bytes(calls[i]));
    }
    const std::array places = {allocator.take<float>(sizes[0]), allocator.take<float>(sizes[1])};
    for (int64_t i = 0; i < last(); ++i) calls[i + 1].input.data = calls[i].output.data = places[i % 2];
    return allocator.take<std::byte>(scratch);
  }

  void narrow_to_slab(PerLink<LayerCall>& calls, Range channels) const {
    for (int64_t i = 0; i <= last(); ++i) {
      calls[i].first_channel = channels.begin;
      calls[i].side = calls[i].side.slab(channels);
      calls[i].output = calls[i].output.slab(channels);
      if (i < last()) calls[i].output.pixel_stride = channels.size();
    }
  }

  /// Cuts `calls` down to one part, and gives the tensors between them rings. Returns the layers' own scratch.
  std::byte* allocate_rings(PerLink<LayerCall>& calls, const Banding& banding, int64_t part,
                            ScratchAllocator& allocator) const {
    if (banding.slabs > 1) narrow_to_slab(calls, links_[0].layer->slab(part / banding.strips, banding.slabs));
    const int64_t strip = part % banding.strips;
    Range columns =
        Range{0, calls[last()].output.width}.part(strip, banding.strips, links_[last()].traits.columns.multiple);
    PerLink<float*> rings = {};
    int64_t scratch = 0;
    for (int64_t i = last(); i >= 0; --i) {
      const Range read =
          banding.strips > 1 ? narrow_to(columns, links_[i].traits, calls[i]) : Range{0, calls[i].input.width};
      scratch = std::max(scratch, links_[i].layer->row_scratch_bytes(calls[i]));
      if (i == 0) break;
      const int64_t multiple = links_[i - 1].traits.columns.multiple;
      Image& supplied = calls[i - 1].output;
      columns = {read.begin / multiple * multiple, std::min(round_up(read.end, multiple), supplied.width)};
      supplied.ring = banding.rings[i - 1];
      supplied.image_stride = 0;
      supplied.row_stride = columns.size() * supplied.pixel_stride;
      rings[i - 1] = allocator.take<float>(supplied.ring * supplied.row_stride);
      calls[i].input = supplied;
      calls[i].input.data = rings[i - 1];
      calls[i].input = calls[i].input.strip({read.begin - columns.begin, read.end - columns.begin});
    }
    for (int64_t i = 0; i < last(); ++i) calls[i].output.data = rings[i];
    return allocator.take<std::byte>(scratch);
  }

  int64_t bytes_for_a_thread(const PerLink<LayerCall>& whole, const Banding& banding) const {
    int64_t most = 0;
    for (int64_t part = 0; part < banding.parts(); ++part) {
      PerLink<LayerCall> calls = whole;
      ScratchAllocator allocator;
      allocator.take<Progress>(1);
      allocate_rings(calls, banding, part, allocator);
      most = std::max(most, allocator.used());
    }
    return most;
  }

  void run_in_bands(const PerLink<LayerCall>& whole, const Banding& banding, std::byte* scratch) const {
    const int64_t per_thread = bytes_for_a_thread(whole, banding);
    const Image& output = whole[last()].output;
    const int64_t multiple = links_[last()].traits.rows.multiple;
    const int64_t height = round_up(output.height, multiple);
    const Range all = {0, output.batch * banding.parts() * height};
    const int64_t threads = machine_.threads();
    const int64_t pieces =
        threads == 1
            ? 1
            : std::clamp<int64_t>(all.size() / threads / std::max(banding.band, shortest_piece), 1, most_pieces);
    for (int64_t thread = 0; thread < threads; ++thread) new (scratch + thread * per_thread) Progress;
    machine_.for_each_flushed(threads * pieces, [&](int64_t task, int thread) {
      const Range stretch = all.part(task / pieces, threads, multiple);
      stretch.part(task % pieces, pieces, banding.band).for_each_line(height, [&](int64_t line, Range rows) {
        ScratchAllocator allocator(scratch + thread * per_thread);
        Progress& progress = *allocator.take<Progress>(1);
        if (task != progress.next_task || task % pieces == 0 || rows.begin == 0) progress.done = {};
        progress.next_task = task + 1;
        PerLink<LayerCall> calls = whole;
        std::byte* own_scratch = allocate_rings(calls, banding, line % banding.parts(), allocator);
        run_stretch(calls, line / banding.parts(), {rows.begin, std::min(rows.end, output.height)}, banding.band,
                    progress.done, own_scratch);
      });
    });
  }

  void run_stretch(const PerLink<LayerCall>& calls, int64_t image, Range stretch, int64_t band, PerLink<int64_t>& done,
                   std::byte* scratch) const {
    for (int64_t top = stretch.begin; top < stretch.end; top += band) {
      PerLink<Range> todo = {};
      todo[last()] = {top, std::min(top + band, stretch.end)};
      for (int64_t i = last(); i > 0 && todo[i].size() > 0; --i) {
        const Range read =
            rows_read(calls[i], i, {todo[i].begin, round_up(todo[i].end, links_[i].traits.rows.multiple)});
        todo[i - 1] = {std::max(read.begin, done[i - 1]), std::min(read.end, calls[i].input.height)};
      }
      for (int64_t i = 0; i <= last(); ++i) {
        if (todo[i].size() <= 0 || calls[i].output.width == 0) continue;
        links_[i].layer->run_rows(calls[i], image, todo[i], scratch);
        done[i] = todo[i].end;
      }
    }
  }

  const Machine& machine_;
  std::vector<Link> links_;
};

/// Whether the links of `consumer`, from `joint_link` on, should carry on the chain that `producer` runs.
bool chaining_pays(const std::vector<Link>& links, int64_t joint_link, const Step& producer, const Step& consumer,
                   const TypicalSizes& sizes) {
  const auto typical = [&](Expr length) { return static_cast<double>(sizes(length)); };
  double bytes = 0;
  int64_t period = 1;
  int64_t repeated_rows = 0;
  for (int64_t i = 0; i < ssize(links); ++i) {
    const Layer::Traits& traits = links[i].traits;
    bytes += static_cast<double>(traits.weight_bytes);
    period = std::min(period * traits.rows.multiple, longest_period + 1);
    if (i == 0 || i > joint_link) continue;
    const auto ring = std::span(producer.parameters).subspan((i - 1) * parameters_per_link);
    bytes += 4 * typical(ring[0]) * typical(ring[2]) *
             static_cast<double>(traits.rows.window.extent() + traits.rows.multiple);
    repeated_rows += std::max<int64_t>(traits.rows.window.extent() - traits.rows.window.stride, 0);
  }
  const Dims& joint = consumer.inputs[0].shape;
  const double joint_bytes = 4 * typical(joint[1]) * typical(joint[2]) * typical(joint[3]);
  // A narrow tensor that is about to be widened is the cheapest place to start afresh.
  const auto next_output = std::span(consumer.parameters).first(3);
  const bool widens = 4 * typical(product(next_output)) > 2 * joint_bytes;
  if (widens && 4 * joint_bytes < uncached_bytes) return false;
  if (period > longest_period || joint_bytes < cached_bytes) return false;
  if (runs_in_slabs(links)) return true;
  if (static_cast<double>(repeated_rows) > typical(joint[2]) / 8) return false;
  // A first layer without weights only prepares the second's input, and takes no cache from the second's weights.
  const bool is_only_prepared = links.size() == 2 && links[0].traits.weight_bytes == 0;
  return is_only_prepared || bytes < chain_bytes || joint_bytes > uncached_bytes;
}

}  // namespace

Step step_of_layers(const std::vector<LayerStep>& steps, const Machine& machine) {
  Step chain{nullptr, {steps[0].input}, {steps.back().output}};
  std::vector<Link> links;
  for (const LayerStep& step : steps) {
    links.push_back({step.layer, step.layer->traits()});
    chain.inputs.push_back(step.side);
    chain.parameters.insert(chain.parameters.end(), step.output.shape.begin() + 1, step.output.shape.end());
    chain.parameters.insert(chain.parameters.end(), step.pads.begin(), step.pads.end());
  }
  chain.kernel = std::make_shared<Chain>(machine, std::move(links));
  return chain;
}

std::optional<Step> chain_layers(const Step& producer, const Step& consumer, const TypicalSizes& typical,
                                 const Machine& machine) {
  const auto* first = dynamic_cast<const Chain*>(producer.kernel.get());
  const auto* second = dynamic_cast<const Chain*>(consumer.kernel.get());
  if (first == nullptr || second == nullptr || consumer.inputs[0] != producer.outputs[0]) return std::nullopt;
  const auto sides = std::span(consumer.inputs).subspan(1);
  const auto reads_the_joint = [&](const View& side) { return side.buffer == producer.outputs[0].buffer; };
  if (std::any_of(sides.begin(), sides.end(), reads_the_joint)) return std::nullopt;

  std::vector<Link> links = first->links();
  for (const Link& link : second->links()) {
    const bool skips_rows = link.traits.rows.window.extent() < link.traits.rows.window.stride;
    if (!link.traits.can_follow || skips_rows) return std::nullopt;
    links.push_back(link);
  }
  if (ssize(links) > most_links || !chaining_pays(links, ssize(first->links()), producer, consumer, typical))
    return std::nullopt;

  Step chain{std::make_shared<Chain>(machine, std::move(links)), producer.inputs, consumer.outputs,
             producer.parameters};
  chain.inputs.insert(chain.inputs.end(), sides.begin(), sides.end());
  chain.parameters.insert(chain.parameters.end(), consumer.parameters.begin(), consumer.parameters.end());
  return chain;
}

}  // namespace anysize::cpu
