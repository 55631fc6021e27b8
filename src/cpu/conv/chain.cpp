// Each thread takes a stretch of the last layer's rows. For every band it works back to the rows that each earlier
// layer must supply, and computes those that it has not computed yet. Only at the top of its stretch is anything
// computed twice, and of a piece that it takes over from a slower thread. Where rows are too few for the threads, the
// picture is first cut into strips of columns. A widening convolution and the depthwise one after it may go a slab of
// channels at a time instead. At a size where a chain would not pay, the layers run one after another, and give the
// same bits.
#include "cpu/conv/chain.h"

#include <array>

#include "base/text.h"

namespace anysize::cpu {
namespace {

/// In rows. Each stretch computes a few rows at its top a second time.
constexpr int64_t shortest_stretch = 8;
/// A stretch is dealt out in up to this many pieces, of which a thread that has finished its own takes the last.
constexpr int64_t most_pieces = 16;
constexpr int64_t shortest_piece = 3;
/// In channels. Each slab reads the whole input again.
constexpr int64_t thinnest_slab = 48;
/// Threads take slabs of their own once more than one row in this many would be computed twice.
constexpr int64_t rows_per_repeat = 24;

/// For a slab's rings and weights. The rest of the cache is for the input and the output that stream through it.
int64_t slab_bytes() { return level2_bytes() / 4; }

template <class T>
using PerLink = std::array<T, most_links>;

class Chain final : public Kernel {
 public:
  /// If `has_scales`, its launches are those of a chain with one link more, which scales the input.
  Chain(const Machine& machine, std::vector<Link> links, std::optional<ChannelTotals> totals, bool has_scales = false)
      : machine_(machine), links_(std::move(links)), totals_(totals), has_scales_(has_scales) {
    if (links_.size() > 1 && links_[0].traits.is_scale && links_[1].traits.scales_weights)
      with_scaled_weights_ =
          std::make_unique<Chain>(machine, std::vector(links_.begin() + 1, links_.end()), totals, true);
  }

  const std::vector<Link>& links() const { return links_; }

  std::string name() const override {
    std::vector<std::string> names;
    for (const Link& link : links_) names.push_back(link.layer->name());
    if (totals_) names.emplace_back("totals");
    return join(names, " > ");
  }

  std::size_t weight_bytes() const override {
    std::size_t bytes = 0;
    for (const Link& link : links_) bytes += link.traits.weight_bytes;
    return bytes;
  }

  std::size_t scratch_bytes(const Launch& launch) const override {
    if (scales_weights(launch)) return with_scaled_weights_->scratch_bytes(launch);
    PerLink<LayerCall> calls = calls_of(launch);
    const Banding banding = banding_for(calls);
    ScratchAllocator allocator;
    allocate_row_sums(calls, allocator);
    allocate_scaled_weights(calls, allocator);
    allocate_prepared_input(calls, banding, allocator);
    if (banding.band != 0) {
      allocator.take<std::byte>(checked_multiply(bytes_for_a_thread(calls, banding), machine_.threads()));
    } else {
      allocate_tensors(calls, allocator);
    }
    return allocator.used();
  }

  void run(const Launch& launch) const override {
    if (scales_weights(launch)) return with_scaled_weights_->run(launch);
    PerLink<LayerCall> calls = calls_of(launch);
    const Banding banding = banding_for(calls);
    ScratchAllocator allocator(launch.scratch);
    const Target row_sums = allocate_row_sums(calls, allocator);
    if (has_scales_)
      links_[0].layer->scale_weights(Image::of(launch.inputs[1]), allocate_scaled_weights(calls, allocator));
    allocate_prepared_input(calls, banding, allocator);
    if (banding.prepared_floats != 0) links_[0].layer->prepare_input(calls[0], launch.scratch + allocator.used());
    const bool sums_in_bands = banding.band != 0 && banding.strips == 1;
    if (banding.band != 0) {
      run_in_bands(calls, banding, sums_in_bands ? row_sums : Target(), launch.scratch + allocator.used());
    } else {
      std::byte* scratch = allocate_tensors(calls, allocator);
      for (int64_t i = 0; i <= last(); ++i) {
        if (calls[i].output.pixel_count() > 0) links_[i].layer->run(calls[i], scratch);
      }
    }
    write_totals(launch, sums_in_bands);
  }

  void run_together(std::span<const Launch* const> launches) const override {
    PerLink<std::vector<LayerCall>> by_link;
    PerLink<std::vector<std::byte*>> scratches;
    std::vector<const Launch*> small;
    for (const Launch* launch : launches) {
      PerLink<LayerCall> calls = calls_of(*launch);
      if (scales_weights(*launch) || banding_for(calls).band != 0) {
        run(*launch);
        continue;
      }
      small.push_back(launch);
      ScratchAllocator allocator(launch->scratch);
      allocate_row_sums(calls, allocator);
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
    for (const Launch* launch : small) write_totals(*launch, false);
  }

 private:
  struct Banding {
    /// Rows of the last output at a time; 0 where the layers run one after another.
    int64_t band = 0;
    int64_t strips = 1;
    int64_t slabs = 1;
    /// For one image's input, where the first link prepares it for all slabs.
    int64_t prepared_floats = 0;
    PerLink<int64_t> rings = {};

    /// Of one image. Each goes through the chain by itself.
    int64_t parts() const { return strips * slabs; }
  };

  /// One part of one image on its way through a thread's rings.
  struct Passage {
    PerLink<LayerCall> calls;
    int64_t image = 0;
    /// The part's own, if the chain has totals.
    Target row_sums;
    std::byte* scratch = nullptr;
    /// Each link's output is done up to this row.
    PerLink<int64_t> done = {};
  };

  struct Progress {
    /// The task that can carry on with the passage.
    int64_t next_task = -1;
    std::optional<Passage> passage;
  };

  int64_t last() const { return ssize(links_) - 1; }

  /// Where an image is larger than the weights that read it, they are the cheaper to scale. That rounds differently, so
  /// neither the batch nor the threads have a say.
  bool scales_weights(const Launch& launch) const {
    if (!with_scaled_weights_) return false;
    const auto shape = launch.inputs[0].shape;
    return checked_multiply(4 * shape[1], checked_multiply(shape[2], shape[3])) > links_[1].traits.weight_bytes;
  }

  Target allocate_scaled_weights(PerLink<LayerCall>& calls, ScratchAllocator& allocator) const {
    if (!has_scales_) return {};
    const int64_t floats = links_[0].traits.weight_bytes / 4;
    const Target weights = {allocator.take<float>(checked_multiply(calls[0].input.batch, floats)), floats};
    calls[0].scaled_weights = {weights.data, floats};
    return weights;
  }

  static void allocate_prepared_input(PerLink<LayerCall>& calls, const Banding& banding, ScratchAllocator& allocator) {
    const int64_t floats = round_up(banding.prepared_floats, 16);
    if (floats != 0)
      calls[0].prepared_input = {allocator.take<float>(checked_multiply(calls[0].input.batch, floats)), floats};
  }

  /// They come first in the scratch.
  Target allocate_row_sums(const PerLink<LayerCall>& calls, ScratchAllocator& allocator) const {
    return totals_ ? ChannelTotals::allocate_row_sums(calls[last()].output, allocator) : Target();
  }

  void write_totals(const Launch& launch, bool has_row_sums) const {
    if (!totals_) return;
    const Image picture = Image::of(launch.outputs[0]);
    ScratchAllocator allocator(launch.scratch);
    const Target row_sums = ChannelTotals::allocate_row_sums(picture, allocator);
    if (!has_row_sums) totals_->sum_all_rows(*links_[last()].layer, picture, row_sums);
    totals_->finish(picture, row_sums, launch.outputs[1].as<float>());
  }

  /// The tensors between the layers are dense and have no memory yet.
  PerLink<LayerCall> calls_of(const Launch& launch) const {
    PerLink<LayerCall> calls;
    Image image = Image::of(launch.inputs[0]);
    for (int64_t i = 0; i <= last(); ++i) {
      const int64_t place = has_scales_ ? i + 1 : i;
      const auto numbers = launch.parameters.subspan(place * parameters_per_link);
      const int64_t row = checked_multiply(numbers[0], numbers[2]);
      const Image between = {nullptr,    image.batch, numbers[0],
                             numbers[1], numbers[2],  checked_multiply(row, numbers[1]),
                             1,          row,         numbers[0]};
      calls[i] = {image,
                  i == last() ? Image::of(launch.outputs[0]) : between,
                  Image::of(launch.inputs[1 + place]),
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
    const bool repeats_much =
        (threads - 1) * (window.extent() - window.stride) * rows_per_repeat > between.batch * between.height;
    const int64_t slabs = ceil_div(bytes, slab_bytes());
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

    Banding banding{band, strips, slabs, slabs > 1 && strips == 1 ? links_[0].layer->prepared_floats(calls[0]) : 0};
    // A ring holds all that one band reads of it. Rounding makes that depend on where the band starts.
    for (int64_t start = 0; start < period; start += links_[last()].traits.rows.multiple) {
      Range rows = {start, start + band};
      for (int64_t i = last(); i > 0; --i) {
        rows = rows_read(calls[i], i, rows);
        const int64_t ahead = i == 1 && banding.prepared_floats != 0 ? links_[0].traits.rows.multiple : 0;
        banding.rings[i - 1] = std::max(banding.rings[i - 1], std::min(rows.size() + ahead, calls[i].input.height));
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

  /// A depthwise layer would wait for the lines that it writes, where the GEMM before it has time to fetch them.
  bool fetches_output_early(const LayerCall& last_call) const {
    const Image& output = last_call.output;
    const Layer::Traits& traits = links_[last()].traits;
    const bool keeps_size = traits.rows.window.stride == 1 && last_call.input.width == output.width;
    return links_[last() - 1].traits.fetches_later_outputs && traits.is_channelwise && keeps_size &&
           output.row_stride == output.width * output.pixel_stride;
  }

  void run_in_bands(const PerLink<LayerCall>& whole, const Banding& banding, Target row_sums,
                    std::byte* scratch) const {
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
        if (task != progress.next_task || task % pieces == 0 || rows.begin == 0)
          start(progress.passage.emplace(Passage{whole}), banding, line, row_sums, allocator);
        progress.next_task = task + 1;
        const int64_t end = std::min(rows.end, output.height);
        for (int64_t top = rows.begin; top < end; top += banding.band)
          run_band(*progress.passage, {top, std::min(top + banding.band, end)});
      });
    });
  }

  /// `line` counts through the parts of all images.
  void start(Passage& passage, const Banding& banding, int64_t line, Target row_sums,
             ScratchAllocator& allocator) const {
    passage.image = line / banding.parts();
    passage.scratch = allocate_rings(passage.calls, banding, line % banding.parts(), allocator);
    LayerCall& call = passage.calls[last()];
    call.is_output_fetched = fetches_output_early(call);
    if (row_sums.data != nullptr)
      passage.row_sums = {row_sums[passage.image * call.output.height] + call.first_channel, row_sums.stride};
  }

  void run_band(Passage& passage, Range band) const {
    auto& [calls, image, row_sums, scratch, done] = passage;
    PerLink<Range> todo = {};
    todo[last()] = band;
    for (int64_t i = last(); i > 0 && todo[i].size() > 0; --i) {
      const Range read = rows_read(calls[i], i, {todo[i].begin, round_up(todo[i].end, links_[i].traits.rows.multiple)});
      todo[i - 1] = {std::max(read.begin, done[i - 1]), std::min(read.end, calls[i].input.height)};
    }
    const Image& output = calls[last()].output;
    if (calls[last()].is_output_fetched) calls[last() - 1].later_outputs = output.pixels(image, band.begin);
    // Another core may have these lines, and the earlier links leave time for them to arrive.
    for (int64_t y = band.begin; y < band.end && row_sums.data != nullptr; ++y)
      std::fill_n(row_sums[y], output.channels, 0.0F);
    for (int64_t i = 0; i <= last(); ++i) {
      if (todo[i].size() <= 0 || calls[i].output.width == 0) continue;
      calls[i].resumes = done[i] == todo[i].begin;
      if (i == last() && row_sums.data != nullptr) {
        links_[i].layer->run_and_sum_rows(calls[i], image, band, row_sums, scratch);
      } else {
        links_[i].layer->run_rows(calls[i], image, todo[i], scratch);
      }
      done[i] = todo[i].end;
    }
  }

  const Machine& machine_;
  std::vector<Link> links_;
  std::optional<ChannelTotals> totals_;
  bool has_scales_;
  /// The same work without the first link, where the second can scale its weights instead.
  std::unique_ptr<const Chain> with_scaled_weights_;
};

}  // namespace

bool runs_in_slabs(const std::vector<Link>& links) {
  return links.size() > 1 && links[0].traits.most_slabs > 1 &&
         std::all_of(links.begin() + 1, links.end(), [](const Link& link) { return link.traits.is_channelwise; });
}

std::shared_ptr<const Kernel> make_chain(const Machine& machine, std::vector<Link> links,
                                         std::optional<ChannelTotals> totals) {
  return std::make_shared<Chain>(machine, std::move(links), totals);
}

const std::vector<Link>* links_of(const Step& step) {
  const auto* chain = dynamic_cast<const Chain*>(step.kernel.get());
  return chain != nullptr ? &chain->links() : nullptr;
}

}  // namespace anysize::cpu
