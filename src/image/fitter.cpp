#include "image/fitter.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <tuple>
#include <utility>

#include "base/dtype.h"
#include "base/indexing.h"
#include "base/text.h"
#include "image/resample.h"

namespace anysize::image {
namespace {

/// Whether a picture of this shape has channels that `input` can take.
bool has_the_form_of_pictures(const PictureInput& input, const Shape& shape) {
  if (shape.size() < 2 || shape.size() > 4) return false;
  const int64_t channels = shape.size() == 2 ? 1 : shape.back();
  return are_colours(input.layout.channels) ? are_colours(channels) : channels == input.layout.channels;
}

/// Whether the model could take this shape as it is.
bool is_laid_out_for(const PictureInput& input, const Shape& shape) {
  return std::ranges::equal(input.spec.shape, shape,
                            [](Expr length, int64_t given) { return !length.is_constant() || length == given; }) &&
         shape[input.layout.channel_axis()] == input.layout.channels;
}

/// Why the file's fixed sides, or else the model's rules, refuse a size. Empty if they do not.
std::string objection_to(Size size, int64_t batch, const PictureInput& input, const SizeRules& rules) {
  const Expr* sides = &input.spec.shape[input.layout.height_axis()];
  const Size taken{sides[0].constant().value_or(size.height), sides[1].constant().value_or(size.width)};
  return taken == size ? rules.objection(size, batch) : "the file fixes it at " + to_string(input.spec.shape);
}

/// Which steps of a fit would help, where `size` is refused and `nearest` is not.
std::string advice(const PictureInput& input, Size size, std::optional<Size> nearest) {
  const std::string any_size = "letterbox, crop or stretch";
  const Expr* sides = &input.spec.shape[input.layout.height_axis()];
  if (sides[0].is_constant() && sides[1].is_constant())
    return any_size + "\n  or free the model's sides with `anysize unfreeze`";
  const bool can_pad = !sides[0].is_constant() && !sides[1].is_constant() && nearest &&
                       nearest->height >= size.height && nearest->width >= size.width;
  return can_pad ? "pad goes to the nearest size that works, " + describe(*nearest) : any_size;
}

/// The part of `region` of the stage's canvas that the picture covers. Where that is none, a side is 0 or less.
Region covered_part(const FitStage& stage, Region region) {
  const int64_t top = std::max(stage.top, region.top);
  const int64_t left = std::max(stage.left, region.left);
  return {top,
          left,
          {std::min(stage.top + stage.resized.height, region.top + region.size.height) - top,
           std::min(stage.left + stage.resized.width, region.left + region.size.width) - left}};
}

/// Draws `region` of the stage's canvas into `to`.
void paint(const PixelSource& from, const FitStage& stage, ResampleFilter filter, double fill, Region region,
           const Pixels& to, const ThreadPool& pool, int64_t buffer_bytes) {
  const auto [top, left, covered] = covered_part(stage, region);
  if (covered != to.size) {
    with_sample_type(to.dtype, [&]<class Sample>(Sample) {
      std::fill_n(to.row<Sample>(0), to.size.height * to.stride, clamped_to<Sample>(fill));
    });
  }
  if (covered.height < 1 || covered.width < 1) return;
  resample(from, filter, stage.resized, top - stage.top, left - stage.left,
           to.window(top - region.top, left - region.left, covered), pool, buffer_bytes);
}

bool changes(const FitStage& stage, Size picture) { return stage.resized != picture || stage.canvas != picture; }

}  // namespace

struct Fitter::Batch {
  Batch(const PictureInput& input, const Shape& shape, Held held) : held(held) {
    const std::string& name = input.spec.name;
    if (!has_the_form_of_pictures(input, shape)) {
      const int64_t taken = input.layout.channels;
      fail<ShapeError>("input '{}' is {}, but a picture is HxW or HxWxC, and a batch is NxHxWxC, with C of {}", name,
                       describe_shape(shape),
                       are_colours(taken) ? "1, 3 or 4 for a model of grey or colour pictures"
                                          : fmt::format("{} for this model's bands", taken));
    }
    const bool has_batch = shape.size() == 4;
    count = has_batch ? shape[0] : 1;
    size = {shape[has_batch ? 1 : 0], shape[has_batch ? 2 : 1]};
    channels = shape.size() == 2 ? 1 : shape.back();
    if (size.height < 1 || size.width < 1 || count < 0)
      fail<ShapeError>("the picture for input '{}' has no pixels", name);
    check_size(held, size, "the picture is", channels);
    if (count != 1 && input.layout.rank == 3) {
      fail<ShapeError>("input '{}' is a batch of {} pictures, and the model takes one", name, count);
    }
  }

  /// Of the picture, or of a canvas if that is larger.
  int64_t largest_bytes(std::span<const FitStage> stages, DType samples) const {
    int64_t pixels = size.height * size.width;
    for (const FitStage& stage : stages) pixels = std::max(pixels, stage.canvas.height * stage.canvas.width);
    return checked_multiply(pixels, channels * static_cast<int64_t>(size_of(samples)));
  }

  Held held;
  int64_t count;
  Size size;
  int64_t channels;
};

Fitter::Fitter(const CompiledModel& model, const Options& options, OutputPool& memory)
    : model_(model),
      options_(options),
      fit_(parse_fit(options.fit.value_or("none"))),
      filter_(parse_filter(options.resample.value_or("pillow"))),
      pool_(options.threads, options.executor),
      memory_(memory) {
  for (const FitStep& step : fit_.steps) {
    if (step.target && !options.tiled) check_limits<Error>(*step.target, "the fit asks for");
  }
  const std::vector<PictureInput> found = find_picture_inputs(model);
  if (options.fit && found.empty()) {
    fail<Error>("the model has no input that takes a picture, with a height, a width and channels");
  }
  check_normalization(options, found);
  for (const PictureInput& input : found) {
    inputs_.push_back({input, bounds_of(input, model), SizeRules({&input, 1}, model),
                       SizeRules(with_tied_inputs(input, found, model), model),
                       Normalizer(input, options, fit_.white)});
  }
  // A fit that ends at one size can be tried now, rather than at the first picture.
  if (inputs_.size() != 1 || fit_.steps.empty() || !fit_.steps.back().target) return;
  const Input& input = inputs_[0];
  const Size size = *fit_.steps.back().target;
  if (const std::string why = objection_to(size, 1, input, input.own_rules); !why.empty()) {
    fail<ShapeError>("the fit ends at {}, which input '{}' cannot take\n  {}", describe(size), input.spec.name, why);
  }
}

const Fitter::Input* Fitter::find(std::string_view name) const {
  const auto found = std::ranges::find_if(inputs_, [&](const Input& input) { return input.spec.name == name; });
  return found != inputs_.end() ? &*found : nullptr;
}

const Fitter::Input& Fitter::expect(std::string_view name) const {
  if (const Input* input = find(name)) return *input;
  for (const InputSpec& input : model_.signature().inputs()) {
    if (input.name != name) continue;
    fail<ShapeError>("input '{}' takes {} {}, which is not a picture", name, name_of(input.dtype),
                     to_string(input.shape));
  }
  fail<ShapeError>("the model has no input '{}'", name);
}

bool Fitter::is_picture(std::string_view name, const Shape& shape, std::optional<DType> dtype) const {
  const Input* input = find(name);
  if (input == nullptr || !is_sample_type(dtype.value_or(DType::uint8))) return false;
  const bool has_the_form = has_the_form_of_pictures(*input, shape);
  // Floats of the input's rank are most likely prepared already, and must not be normalised twice.
  if (dtype == DType::float32) return has_the_form && shape.size() != input->layout.rank;
  if (dtype && dtype != input->spec.dtype) return true;
  // The type does not tell, so the shape does. Bytes with their channels last could be either, and are fitted.
  const bool takes_pictures = input->spec.dtype == DType::uint8 && input->layout.channels_last;
  return has_the_form && (takes_pictures || !is_laid_out_for(*input, shape));
}

void Fitter::check_dtype(const Input& input, DType samples) const {
  const std::string& name = input.spec.name;
  if (!is_sample_type(samples))
    fail<ShapeError>("the picture for input '{}' is {}; it must be uint8, uint16 or float32", name, name_of(samples));
  if (samples == DType::float32 && !is_float(input.spec.dtype) && !fit_.white) {
    fail<ShapeError>(
        "input '{}' takes {}, and a picture of floats has no set range; add its white to the fit, as in white:1", name,
        name_of(input.spec.dtype));
  }
}

std::vector<FitStage> Fitter::plan(const Input& input, const Batch& batch) const {
  const auto nearest = [&](Size wanted, Prefer prefer, const Bounds& bounds) {
    // Inputs that share a rule usually have one size, so try first a size that suits them all.
    const auto shared = input.rules_with_tied_inputs.nearest(wanted, prefer, bounds, batch.count);
    return shared ? shared : input.own_rules.nearest(wanted, prefer, bounds, batch.count);
  };
  std::vector<FitStage> stages = plan_stages(batch.size, fit_.steps, {input.bounds, nearest}, batch.held);
  const Size size = stages.back().canvas;
  if (const std::string why = objection_to(size, batch.count, input, input.own_rules); !why.empty()) {
    const std::optional<Size> padded = nearest(size, Prefer::larger, input.bounds[0]);
    fail<ShapeError>(
        "the picture is {}{}, which input '{}' cannot take\n  {}\n  {} {}", describe(size),
        size == batch.size ? "" : " once it is fitted", input.spec.name, why,
        fit_.steps.empty() ? "give it a fit (--fit):" : "end the fit with another step:", advice(input, size, padded));
  }
  return stages;
}

Placement Fitter::place(std::string_view name, const Shape& picture) const {
  const Input& input = expect(name);
  const Batch batch(input, picture, options_.tiled ? Held::in_pieces : Held::whole);
  const std::vector<FitStage> stages = plan(input, batch);
  Placement placement = placement_of(batch.size, stages);
  placement.shape = input.layout.shape(batch.count, stages.back().canvas);
  return placement;
}

Tensor Fitter::fit(std::string_view name, const Tensor& picture) const {
  const Input& input = expect(name);
  check_dtype(input, picture.dtype());
  const Batch batch(input, picture.shape(), options_.tiled ? Held::in_pieces : Held::whole);
  const std::vector<FitStage> stages = plan(input, batch);
  const Shape shape = input.layout.shape(batch.count, stages.back().canvas);
  const std::size_t bytes = checked_multiply(element_count(shape), static_cast<int64_t>(size_of(input.spec.dtype)));
  if (options_.memory_limit > 0 && bytes > options_.memory_limit) {
    fail<ShapeError>("input '{}' would be {}, which alone needs {} bytes, over the memory limit of {}", name,
                     describe_shape(shape), bytes, describe_bytes(options_.memory_limit));
  }

  Tensor fitted = memory_.allocate(input.spec.dtype, shape);
  const Pixels all{const_cast<void*>(picture.data()), batch.size, batch.channels, picture.dtype()};
  const auto picture_at = [&](int64_t i) { return source_of({all.window(i * batch.size.height, 0, batch.size)}); };
  // Canvases that are drawn whole would take a tiled engine over its limit, however small the last of them is.
  const int64_t most_bytes_whole = std::min(static_cast<int64_t>(options_.memory_limit / 4), most_pixels);
  if (options_.tiled && batch.largest_bytes(stages, picture.dtype()) > most_bytes_whole) {
    in_pieces(input, batch, stages, picture_at).read(Shape(shape.size(), 0), fitted);
    return fitted;
  }
  for (int64_t i = 0; i < batch.count; ++i) {
    const PixelSource drawn = redrawn(input, picture_at(i), stages, unlimited_bytes);
    input.normalizer.convert(drawn.read({0, 0, drawn.size}).pixels,
                             static_cast<std::byte*>(fitted.data()) + i * (bytes / batch.count), pool_);
  }
  return fitted;
}

ByteFit Fitter::describe_fit(std::string_view name, const Shape& picture) const {
  const Input& input = expect(name);
  const Batch batch(input, picture, Held::whole);
  const std::vector<FitStage> stages = plan(input, batch);
  ByteFit fit = {.pictures = {batch.count, batch.size.height, batch.size.width, batch.channels},
                 .makes_grey = input.layout.channels == 1 && batch.channels > 1,
                 .fill = clamped_to<std::uint8_t>(fit_.fill),
                 .table = input.normalizer.tables(),
                 .swaps_red_and_blue = input.normalizer.swaps_red_and_blue(),
                 .input_shape = input.layout.shape(batch.count, stages.back().canvas),
                 .has_channels_last = input.layout.channels_last};
  Size size = batch.size;
  for (const FitStage& stage : stages) {
    const Size source = std::exchange(size, stage.canvas);
    if (!changes(stage, source)) continue;
    check_limits<ShapeError>(stage.canvas, "the fitted picture would be", fit.makes_grey ? 1 : batch.channels);
    const auto [top, left, covered] = covered_part(stage, {0, 0, stage.canvas});
    std::vector<ByteFit::Pass> passes(1);
    if (covered.height > 0 && covered.width > 0)
      passes = passes_to_resample(source, filter_, stage.resized, {top - stage.top, left - stage.left, covered});
    auto& [rows, columns] = passes.back();
    std::tie(rows.length, rows.start) = std::pair(stage.canvas.height, top);
    std::tie(columns.length, columns.start) = std::pair(stage.canvas.width, left);
    std::move(passes.begin(), passes.end(), std::back_inserter(fit.passes));
  }
  return fit;
}

SlicedArray Fitter::sliced(std::string_view name, SlicedArray picture) const {
  const Input& input = expect(name);
  check_dtype(input, picture.dtype);
  const Batch batch(input, picture.shape, Held::in_pieces);
  const std::vector<FitStage> stages = plan(input, batch);
  const auto picture_at = [pictures = std::make_shared<SlicedArray>(std::move(picture))](int64_t i) {
    return source_of(*pictures, i);
  };
  return {input.spec.dtype, input.layout.shape(batch.count, stages.back().canvas),
          std::bind_front(&SlicedInput::read, in_pieces(input, batch, stages, picture_at))};
}

SlicedInput Fitter::in_pieces(const Input& input, const Batch& batch, const std::vector<FitStage>& stages,
                              std::function<PixelSource(int64_t)> picture) const {
  // One for the last canvas, and one in which that is normalised or the picture's owner reads. A stage has its source
  // and its working memory, and a buffer of grey pixels is made from several of colour.
  int64_t buffers = 2;
  Size size = batch.size;
  for (const FitStage& stage : stages) buffers += changes(stage, std::exchange(size, stage.canvas)) ? 2 : 0;
  if (input.layout.channels == 1) buffers += 2 * (batch.channels - 1);
  return {input.layout, input.normalizer, pool_, buffers,
          [this, &input, stages, picture = std::move(picture)](int64_t index, int64_t buffer_bytes) {
            return redrawn(input, picture(index), stages, buffer_bytes);
          }};
}

PixelSource Fitter::redrawn(const Input& input, PixelSource picture, std::span<const FitStage> stages,
                            int64_t buffer_bytes) const {
  const DType dtype = picture.dtype;
  const bool is_whole = buffer_bytes == unlimited_bytes;
  const auto redraw = [&](Size size, int64_t channels, const auto& draw) {
    const auto read = [=, this, from = std::move(picture)](Region region) {
      const Shape shape{region.size.height, region.size.width, channels};
      Patch patch = Patch::of(is_whole ? memory_.allocate(dtype, shape) : Tensor(dtype, shape));
      draw(from, region, patch.pixels);
      return patch;
    };
    if (is_whole) check_limits<ShapeError>(size, "the fitted picture would be", channels);
    picture = is_whole ? source_of(read({0, 0, size})) : PixelSource{size, channels, dtype, read};
  };
  if (input.layout.channels == 1 && picture.channels > 1) {
    redraw(picture.size, 1, [this](const PixelSource& from, Region region, const Pixels& to) {
      make_grey(from.read(region).pixels, to, pool_);
    });
  }
  const double fill = fit_.fill * input.normalizer.white_in(dtype) / 255;
  for (const FitStage& stage : stages) {
    if (!changes(stage, picture.size)) continue;
    redraw(stage.canvas, picture.channels, [=, this](const PixelSource& from, Region region, const Pixels& to) {
      paint(from, stage, filter_, fill, region, to, pool_, buffer_bytes);
    });
  }
  return picture;
}

}  // namespace anysize::image
