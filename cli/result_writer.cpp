#include "result_writer.h"

#include <algorithm>
#include <utility>

#include "array_files.h"
#include "base/array_views.h"
#include "base/text.h"
#include "errors.h"
#include "files.h"
#include "notation.h"
#include "terminal.h"
#include "values.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_drawn_of_a_batch = 16;

/// Whether an engine with a fit may take this as a picture, to go by its type and rank.
bool may_be_picture(const InputForm& given, const TensorInfo& input) {
  const bool has_other_rank = given.shape.size() != input.shape.size();
  if (given.dtype == DType::uint16) return has_other_rank || input.dtype != DType::uint16;
  return given.dtype == DType::uint8 || (given.dtype == DType::float32 && has_other_rank);
}

void add_pair(Named<SlicedArray>& arrays, std::string name, const std::array<double, 2>& pair) {
  while (find_named(arrays, name)) name += "_";
  Tensor numbers(DType::float64, {2});
  std::ranges::copy(pair, numbers.values<double>().begin());
  arrays.emplace_back(name, in_memory(numbers));
}

size_t bytes_of_array(const SlicedArray& array) { return bytes_in(array.dtype, array.shape); }

/// The shape of the output `name`, if the model takes the `inputs` that are as large as `main` at the size of `other`.
std::optional<Shape> output_shape_at(const Engine& engine, const std::string& name, Named<Shape> inputs,
                                     const Shape& main, const Shape& other) {
  for (auto& [input, shape] : inputs) {
    for (size_t axis = 0; shape.size() == main.size() && axis < shape.size(); ++axis) {
      if (shape[axis] == main[axis]) shape[axis] = other[axis];
    }
  }
  try {
    return known_shape(*find_named(engine.output_shapes(inputs), name));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Named<Placement> placements_of(const Named<InputForm>& inputs, const Engine& engine) {
  Named<Placement> placements;
  for (const auto& [name, form] : inputs) {
    const TensorInfo& input = *std::ranges::find(engine.inputs(), name, &TensorInfo::name);
    if (!engine.options().fit || !may_be_picture(form, input)) continue;
    try {
      placements.emplace_back(name, engine.placement(name, form.shape));
    } catch (const ShapeError&) {
      // It was not a picture, and the model took it as it was.
    }
  }
  return placements;
}

/// The first input that was fitted, or else the largest.
struct ResultWriter::MainInput {
  ImageSource source;
  fs::path file;
  /// Of all the inputs, as the model got them.
  Named<Shape> shapes;
};

ResultWriter::ResultWriter(const Engine& engine, const RunFlags& flags, Named<fs::path> named_files, ResultNames& names,
                           ProgressBar& progress)
    : engine_(engine),
      flags_(flags),
      named_files_(std::move(named_files)),
      names_(names),
      progress_(progress),
      classes_(engine, flags.labels) {}

ResultWriter::MainInput ResultWriter::main_input(const FinishedRun& run, const fs::path& source) const {
  const Named<Placement> placements = placements_of(run.inputs, engine_);
  const auto largest = std::ranges::max_element(run.inputs, {}, [](const auto& input) { return input.second.size; });
  const std::string& name = placements.empty() ? largest->first : placements.front().first;
  const Shape& given = find_named(run.inputs, name)->shape;
  const fs::path* named = find_named(named_files_, name);
  MainInput main{placements.empty() ? ImageSource{{given}} : ImageSource{placements.front().second, given},
                 named ? *named : source};
  main.source.bgr = engine_.options().bgr.value_or(false);
  for (const auto& [input, form] : run.inputs) {
    const Placement* placement = find_named(placements, input);
    main.shapes.emplace_back(input, placement ? placement->shape : form.shape);
  }
  return main;
}

Named<OutputImage> ResultWriter::images_to_draw(const std::string& name, const SlicedArray& output,
                                                const MainInput& input) const {
  if (!flags_.png) return {};
  Named<OutputImage> images = images_in(name, output, input.source, flags_.png_size);
  images.resize(std::min(images.size(), most_drawn_of_a_batch));
  return images;
}

Named<OutputImage> ResultWriter::images_for_tiff(const std::string& name, const SlicedArray& output,
                                                 const MainInput& input) const {
  if (!flags_.tiff) return {};
  ImageSource source = input.source;
  source.output_for = [&](const Shape& other) {
    return output_shape_at(engine_, name, input.shapes, input.source.placement.shape, other);
  };
  return images_in(name, output, source, flags_.tiff_size);
}

void ResultWriter::check_room(const FinishedRun& run, const fs::path& source) const {
  if (flags_.folder.empty()) return;
  const MainInput input = main_input(run, source);
  // Damaged tags, too, are better found now.
  if (flags_.tiff && is_picture_file(input.file)) read_geo_tags(input.file);
  size_t exact = 0;
  size_t before_compression = 0;
  for (const auto& [name, output] : run.outputs) {
    if (flags_.npy || !flags_.no_npz) exact += bytes_of_array(in_a_numpy_type(output));
    const auto drawn_bytes = [](const OutputImage& image) {
      return image.pixel_count() * (image.channels() == 2 ? 6 : 3);
    };
    for (const auto& [label, image] : images_to_draw(name, output, input)) before_compression += drawn_bytes(image);
    for (const auto& [label, image] : images_for_tiff(name, output, input)) {
      const TiffContent content = content_for(image, flags_.tiff_content);
      const size_t values = image.pixel_count() * image.channels();
      if (content == TiffContent::picture) before_compression += drawn_bytes(image);
      if (content == TiffContent::classes) before_compression += image.pixel_count();
      if (content == TiffContent::raw && holds_floats(output.dtype)) exact += values * sizeof(float);
      if (content == TiffContent::raw && !holds_floats(output.dtype))
        before_compression += values * size_of(output.dtype);
    }
  }
  make_folder(flags_.folder);
  std::error_code unknown;
  const size_t free = fs::space(flags_.folder, unknown).available;
  if (unknown || exact + before_compression <= free) return;
  const std::string shortage =
      fmt::format("'{}' has {} free once the scratch files are made", flags_.folder, describe_bytes(free));
  if (exact > free) {
    fail("the results need {}{}, and {}. Name another folder with --output or --scratch{}",
         before_compression > 0 ? "over " : "", describe_bytes(exact), shortage,
         flags_.no_npz || flags_.npy ? "" : ", or give --no-npz");
  }
  progress_.hide();
  print_to(stderr, "warning: the results may need up to {}, and {}\n", describe_bytes(exact + before_compression),
           shortage);
}

std::string ResultWriter::write(const FinishedRun& run, const fs::path& source, const fs::path& result) {
  const auto& [inputs, outputs, milliseconds] = run;
  const bool writes_npz = !flags_.no_npz && !flags_.npy;
  std::string text =
      fmt::format("{}{} ({:.2f} ms)\n", source.string(), writes_npz ? " -> " + result.string() : "", milliseconds);

  const Named<Placement> placements = placements_of(inputs, engine_);
  Named<SlicedArray> arrays = outputs;
  for (const auto& [name, placement] : placements) {
    if (engine_.options().fit == "none") break;
    const auto& [shape, scale, offset] = placement;
    add_pair(arrays, name + ".scale", scale);
    add_pair(arrays, name + ".offset", offset);
    text += fmt::format("  {}: fitted to {}, scale {:g},{:g}, offset {:g},{:g}\n", name, describe(shape), scale[0],
                        scale[1], offset[0], offset[1]);
  }
  if (writes_npz)
    write_file(result, run.bytes(), [&](const Progress& progress) { write_npz(result, arrays, progress); });

  const bool shows_classes = !placements.empty() || !flags_.labels.empty() || is_picture_file(source);
  for (const auto& [name, output] : outputs) {
    Paths written;
    if (flags_.npy) written.push_back(write_array(name, output, result));
    if (flags_.png || flags_.tiff) write_images(name, output, main_input(run, source), result, written);
    text += fmt::format("  {}: {} {}{}{}\n", printable(name), name_of(output.dtype), describe(output.shape),
                        written.empty() ? "" : " -> ", join(written, ", "));
    if (shows_classes) text += classes_.describe_top(output, outputs);
  }
  for (size_t i = outputs.size(); flags_.npy && i < arrays.size(); ++i)
    write_array(arrays[i].first, arrays[i].second, result);
  has_run_ = true;
  return text;
}

void ResultWriter::warn_if_nothing_was_drawn() const {
  if (!has_run_ || has_drawn_) return;
  if (flags_.png) print_to(stderr, "warning: no output looks like an image, so --png drew nothing\n");
  if (flags_.tiff) print_to(stderr, "warning: no output looks like an image, so --tiff wrote nothing\n");
}

std::string ResultWriter::write_array(const std::string& name, const SlicedArray& array, const fs::path& result) {
  const fs::path path = names_.beside(result, name, ".npy");
  write_file(path, bytes_of_array(array), [&](const Progress& progress) { write_npy(path, array, progress); });
  return path;
}

void ResultWriter::write_images(const std::string& name, const SlicedArray& output, const MainInput& input,
                                const fs::path& result, Paths& written) {
  const auto write = [&](const std::string& label, std::string_view extension, const SlicedArray& picture,
                         const std::function<void(const fs::path&, const Progress&)>& encode) {
    const fs::path path = names_.beside(result, label, extension);
    write_file(path, std::max(bytes_of_array(picture), bytes_of_array(output)),
               [&](const Progress& progress) { encode(path, progress); });
    written.push_back(path);
    has_drawn_ = true;
  };
  for (const auto& [item, image] : images_to_draw(name, output, input)) {
    for (const auto& drawing : draw(item, image, progress_.stage("finding the range"))) {
      write(drawing.first, ".png", drawing.second,
            [&](const fs::path& path, const Progress& progress) { write_png(path, drawing.second, progress); });
    }
  }
  for (const auto& [item, image] : images_for_tiff(name, output, input)) {
    const GeoTags tags = is_picture_file(input.file) ? read_geo_tags(input.file, image.placement()) : GeoTags{};
    for (const auto& named : tiff_pictures(item, image, flags_.tiff_content, progress_.stage("finding the range"))) {
      const TiffPicture& picture = named.second;
      write(named.first, ".tif", picture.pixels, [&](const fs::path& path, const Progress& progress) {
        write_tiff(path, picture.pixels, {.geo_tags = tags, .palette = picture.palette, .progress = progress});
      });
    }
  }
}

void ResultWriter::write_file(const fs::path& path, size_t bytes,
                              const std::function<void(const Progress&)>& write) const {
  make_folder(path.parent_path());
  const Progress show = progress_.stage("writing " + path.extension().string());
  const Uninterrupted until_written_or_removed;
  write([&](double done) {
    if (bytes >= long_write && Uninterrupted::is_awaited()) fail("'{}' was not finished", path.string());
    show(done);
  });
}

}  // namespace anysize::cli
