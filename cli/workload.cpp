#include "workload.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "errors.h"

namespace anysize::cli {
namespace {

constexpr SideRange usual_sides = {224, 512};
constexpr int64_t longest_scan = 4096;
constexpr int most_misses_in_a_row = 2000;

/// The inputs' shapes with blanks for the free sides. Axes that the model gives one name share a blank.
class ShapeForm {
 public:
  ShapeForm(const Engine& engine, const Named<Shape>& pinned) : shapes_(pinned) {
    std::map<std::string, size_t> blank_by_name;
    for (const TensorInfo& input : engine.inputs()) {
      if (find_named(pinned, input.name)) continue;
      Shape shape;
      for (const Dimension& dimension : input.shape) {
        const auto length = set_length(input, shape.size());
        if (!length) {
          const auto entry = blank_by_name.emplace(std::get<std::string>(dimension), blank_by_name.size()).first;
          places_.push_back({shapes_.size(), shape.size(), entry->second});
        }
        shape.push_back(length.value_or(0));
      }
      shapes_.emplace_back(input.name, shape);
    }
    blanks_ = blank_by_name.size();
  }

  size_t blanks() const { return blanks_; }

  Named<Shape> filled(const Shape& sides) const {
    Named<Shape> shapes = shapes_;
    for (const Place& place : places_) shapes[place.input].second[place.axis] = sides[place.blank];
    return shapes;
  }

 private:
  struct Place {
    size_t input;
    size_t axis;
    size_t blank;
  };

  /// The length of an axis that is not a free side.
  static std::optional<int64_t> set_length(const TensorInfo& input, size_t axis) {
    if (const auto* length = std::get_if<int64_t>(&input.shape[axis])) return *length;
    if (axis == 0 && input.shape.size() > 1) return 1;
    const bool channels_may_be_last = std::holds_alternative<int64_t>(input.shape.back());
    if (axis == 1 && input.shape.size() >= 4 && !channels_may_be_last) return 3;
    return std::nullopt;
  }

  Named<Shape> shapes_;
  std::vector<Place> places_;
  size_t blanks_ = 0;
};

bool takes(const Engine& engine, const Named<Shape>& shapes) {
  try {
    engine.output_shapes(shapes);
    return true;
  } catch (const ShapeError&) {
    return false;
  }
}

/// The lengths worth drawing. A model that wants multiples of 32 refuses 1,023 in 1,024 sizes drawn blindly.
Shape promising_lengths(const Engine& engine, const ShapeForm& form, SideRange sides) {
  Shape all;
  Shape good_as_squares;
  const int64_t last = (sides.high - sides.low) / sides.step;
  for (int64_t i = 0; i <= last; i += last / longest_scan + 1) {
    all.push_back(sides.low + i * sides.step);
    if (takes(engine, form.filled(Shape(form.blanks(), all.back())))) good_as_squares.push_back(all.back());
  }
  return good_as_squares.empty() ? all : good_as_squares;
}

Named<Shape> with_usual_shapes(const Engine& engine, Named<Shape> pinned) {
  const auto& profiles = engine.options().profiles;
  if (!profiles || profiles->empty()) return pinned;
  for (const auto& [name, range] : profiles->front()) {
    if (!find_named(pinned, name)) pinned.emplace_back(name, range.opt);
  }
  return pinned;
}

template <class T>
void fill(Tensor& tensor, auto from_byte) {
  std::minstd_rand random(1);
  std::generate_n(static_cast<T*>(tensor.data()), tensor.size(),
                  [&] { return static_cast<T>(from_byte(static_cast<uint8_t>(random() >> 8))); });
}

/// Wide integers are often indices, so they stay 0.
Tensor random_tensor(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  switch (dtype) {
    case DType::float32: fill<float>(tensor, [](uint8_t byte) { return byte / 255.0; }); break;
    case DType::float64: fill<double>(tensor, [](uint8_t byte) { return byte / 255.0; }); break;
    // The bits of numbers from 1/4 up.
    case DType::float16: fill<uint16_t>(tensor, [](uint8_t byte) { return 0x3400 + 8 * byte; }); break;
    case DType::bfloat16: fill<uint16_t>(tensor, [](uint8_t byte) { return 0x3e80 + byte; }); break;
    case DType::uint8:
    case DType::int8: fill<uint8_t>(tensor, [](uint8_t byte) { return byte; }); break;
    default: break;
  }
  return tensor;
}

}  // namespace

std::vector<Named<Shape>> draw_shapes(const Engine& engine, const Named<Shape>& pinned, std::optional<SideRange> sides,
                                      int count) {
  const ShapeForm form(engine, sides ? pinned : with_usual_shapes(engine, pinned));
  if (form.blanks() == 0) {
    if (sides) fail("--sizes has no side to vary: each is fixed, by the model's file or by --shape or --input");
    engine.output_shapes(form.filled({}));
    return {form.filled({})};
  }

  const SideRange range = sides.value_or(usual_sides);
  const Shape lengths = promising_lengths(engine, form, range);
  std::mt19937 random(1);
  std::set<Shape> tried;
  std::vector<Named<Shape>> drawn;
  for (int misses = 0; std::ssize(drawn) < count && misses < most_misses_in_a_row; ++misses) {
    Shape choice(form.blanks());
    for (int64_t& side : choice) side = lengths[random() % lengths.size()];
    if (!tried.insert(choice).second || !takes(engine, form.filled(choice))) continue;
    drawn.push_back(form.filled(choice));
    misses = 0;
  }
  if (!drawn.empty()) return drawn;

  const Named<Shape> example = form.filled(Shape(form.blanks(), range.low));
  try {
    engine.output_shapes(example);
  } catch (const ShapeError& error) {
    fail<ShapeError>("the model takes no size in {}..{}. For one, {}", range.low, range.high, error.what());
  }
  return {example};
}

Named<Tensor> make_inputs(const Engine& engine, const Named<Shape>& shapes, const Named<Tensor>& given) {
  Named<Tensor> inputs;
  for (const TensorInfo& input : engine.inputs()) {
    const Tensor* tensor = find_named(given, input.name);
    inputs.emplace_back(input.name, tensor ? *tensor : random_tensor(input.dtype, *find_named(shapes, input.name)));
  }
  return inputs;
}

}  // namespace anysize::cli
