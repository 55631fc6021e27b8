#include "inputs.h"

#include <algorithm>
#include <utility>

#include "base/array_views.h"
#include "errors.h"
#include "notation.h"
#include "run_files.h"

namespace anysize::cli {

namespace {

namespace fs = std::filesystem;

/// The shape in which a run with a fit takes a picture for one. It refuses an input that takes no picture, which might
/// otherwise accept the samples as its own values.
Shape shape_as_picture(const std::string& input, DType dtype, const Shape& shape, const Engine& engine) {
  // A run takes uint16 or floats of the input's own rank as prepared already, so there they go as a batch of one.
  const bool looks_prepared = engine.placement(input, shape).shape.size() == shape.size() && dtype != DType::uint8;
  return looks_prepared ? Shape{1, shape[0], shape[1], shape[2]} : shape;
}

struct HeldFiles {
  using Array = Tensor;
  const Engine& engine;

  Named<Tensor> arrays(const fs::path& file) const { return read_arrays(file); }

  /// An engine with a fit takes the picture itself. For any other, it gets the default fit here.
  Tensor picture(const std::string& input, const fs::path& file) const {
    const Tensor picture = read_picture(file, PictureDepth::full);
    const Shape shape = shape_as_picture(input, picture.dtype(), picture.shape(), engine);
    return engine.options().fit ? picture.reshaped(shape) : engine.fit(input, picture);
  }
};

struct StreamedFiles {
  using Array = OpenedArray;
  const Engine& engine;

  Named<OpenedArray> arrays(const fs::path& file) const { return open_arrays(file, engine.options().scratch); }

  OpenedArray picture(const std::string& input, const fs::path& file) const {
    PictureReader reader(file, engine.options());
    const Shape shape = shape_as_picture(input, reader.dtype(), reader.shape(), engine);
    return {reader.dtype(), shape, [reader, shape](const Progress& progress) mutable {
              return with_unit_axes(reader.decode(progress), shape);
            }};
  }
};

template <class Files>
typename Files::Array input_in(const std::string& name, const fs::path& file, const Files& files) {
  if (is_picture_file(file)) return files.picture(name, file);
  const auto arrays = files.arrays(file);
  const auto* array = arrays.size() == 1 ? &arrays.front().second : find_named(arrays, name);
  if (!array) fail("it holds {} arrays, and none is called '{}'", arrays.size(), name);
  return *array;
}

template <class Files>
auto named_inputs(const Named<fs::path>& paths, const Files& files) {
  Named<typename Files::Array> inputs;
  for (const auto& [name, file] : paths) {
    try {
      inputs.emplace_back(name, input_in(name, file, files));
    } catch (const Error& error) {
      fail("{}", about(file.string(), error.what()));
    }
  }
  return inputs;
}

template <class Files>
auto other_inputs(const fs::path& file, Named<typename Files::Array> given, const Files& files) {
  std::vector<std::string> wanted = input_names(files.engine);
  std::erase_if(wanted, [&](const std::string& name) { return find_named(given, name) != nullptr; });
  if (wanted.empty()) fail("the model has no input left for this file");
  if (is_picture_file(file)) {
    if (wanted.size() > 1)
      fail("the model needs {}; give all but this picture's with --input NAME=FILE", quoted(wanted));
    given.emplace_back(wanted.front(), files.picture(wanted.front(), file));
    return given;
  }

  auto arrays = files.arrays(file);
  const bool one_free_array = arrays.size() == 1 && !find_named(given, arrays.front().first);
  if (one_free_array && wanted.size() == 1) arrays.front().first = wanted.front();
  for (auto& [name, array] : arrays) {
    if (name.empty()) {
      fail("it holds one array, and the model needs {}; give an .npz file with an array for each, or --input NAME=FILE",
           quoted(wanted));
    }
    if (find_named(given, name)) fail("input '{}' is in this file, and also given with --input", name);
    given.emplace_back(name, std::move(array));
  }
  return given;
}

}  // namespace

Named<fs::path> parse_input_flags(const std::vector<std::string>& flags, const Engine& engine) {
  const std::vector<std::string> names = input_names(engine);
  Named<fs::path> files;
  for (const std::string& flag : flags) {
    if (flag.find('=') == std::string::npos) fail<UsageError>("write --input NAME=FILE, not --input {}", flag);
    // Both a name and a path may hold '=', so the model's names decide where to split.
    const auto name = std::find_if(names.begin(), names.end(),
                                   [&](const std::string& candidate) { return flag.starts_with(candidate + "="); });
    if (name == names.end()) {
      fail("the model has no input '{}'; it has {}", flag.substr(0, flag.find('=')), quoted(names));
    }
    if (find_named(files, *name)) fail<UsageError>("--input is given twice for '{}'", *name);
    files.emplace_back(*name, flag.substr(name->size() + 1));
  }
  return files;
}

Named<Tensor> read_named_inputs(const Named<fs::path>& files, const Engine& engine) {
  return named_inputs(files, HeldFiles{engine});
}

Named<Tensor> read_other_inputs(const fs::path& file, Named<Tensor> given, const Engine& engine) {
  return other_inputs(file, std::move(given), HeldFiles{engine});
}

Named<OpenedArray> open_named_inputs(const Named<fs::path>& files, const Engine& engine) {
  return named_inputs(files, StreamedFiles{engine});
}

Named<OpenedArray> open_other_inputs(const fs::path& file, Named<OpenedArray> given, const Engine& engine) {
  return other_inputs(file, std::move(given), StreamedFiles{engine});
}

}  // namespace anysize::cli
