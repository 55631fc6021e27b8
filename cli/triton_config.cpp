#include "triton_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "notation.h"

namespace anysize::cli {
namespace {

/// A string of Protocol Buffers' text format. Nothing in `text` can end it, or reach a terminal.
std::string pbtxt_string(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char byte : text) {
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    literal += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return literal + '"';
}

std::string triton_type(DType dtype) {
  if (dtype == DType::bfloat16) return "TYPE_BF16";
  std::string name(name_of(dtype));
  if (name.starts_with("float")) name.replace(0, 5, "fp");
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return "TYPE_" + name;
}

/// The batch is left out, and Triton needs at least one axis besides.
std::string triton_dims(std::span<const Dimension> shape, bool is_batched) {
  Shape lengths;
  for (const Dimension& length : shape.subspan(is_batched && !shape.empty() ? 1 : 0)) {
    const auto* fixed = std::get_if<std::int64_t>(&length);
    lengths.push_back(fixed != nullptr && *fixed > 0 ? *fixed : -1);
  }
  return lengths.empty() ? "1" : fmt::format("{}", fmt::join(lengths, ", "));
}

/// A free first axis of fewer than four may as well be a height or a count of points, so its name must tell.
bool starts_with_a_batch(const TensorInfo& input, const ModelInfo& file) {
  if (input.shape.size() < 2) return false;
  if (const auto* length = std::get_if<std::int64_t>(&input.shape[0])) return *length == 1;
  if (input.shape.size() >= 4) return true;
  const auto declared = std::ranges::find(file.inputs, input.name, &DeclaredTensor::name);
  if (declared == file.inputs.end() || !declared->shape) return false;
  const Dimension& first = declared->shape->front();
  const auto* written = std::get_if<std::string>(&first);
  if (written == nullptr || written->empty()) return false;
  const std::string name = lower_case(*written);
  const auto starts_alike = [&](const DeclaredTensor& other) {
    return other.shape && other.shape->size() >= 4 && other.shape->front() == first;
  };
  return name == "n" || name == "b" || name.find("batch") != std::string::npos ||
         std::ranges::any_of(file.inputs, starts_alike);
}

std::string option_as_text(const OptionValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* number = std::get_if<std::int64_t>(&value)) return std::to_string(*number);
  return std::get<std::string>(value);
}

std::string parameters_for(const Options& given) {
  std::string lines;
  for (const OptionInfo& option : option_table()) {
    // Those have done their work once the engine file is written.
    if (option.stored_as != 0 || option.key.starts_with("unfreeze") || option.key == "external_data") continue;
    const std::optional<OptionValue> value = get_option(given, option.key);
    if (!value) continue;
    lines += fmt::format("parameters {{ key: \"{}\" value {{ string_value: {} }} }}\n", option.key,
                         pbtxt_string(option_as_text(*value)));
  }
  return lines;
}

}  // namespace

std::string obstacle_to_batching(const Engine& engine) {
  const ModelInfo file = engine.model_info();
  for (const TensorInfo& input : engine.inputs()) {
    if (!takes_picture_files(engine, input) && !starts_with_a_batch(input, file))
      return fmt::format("input '{}' is {}, and Triton needs a batch axis and at least one more", input.name,
                         describe(input));
  }
  return "";
}

bool takes_picture_files(const Engine& engine, const TensorInfo& input) {
  if (!engine.options().fit) return false;
  // No picture has this shape. An input that takes none at all says so before it looks.
  try {
    engine.placement(input.name, {});
  } catch (const ShapeError& error) {
    return !error.reason().ends_with("which is not a picture");
  }
  return true;
}

std::string triton_config(const Engine& engine, const Options& given, int max_batch_size) {
  const bool is_batched = max_batch_size > 0;
  std::string config = fmt::format("backend: \"anysize\"\nmax_batch_size: {}\n", max_batch_size);
  if (is_batched) config += "dynamic_batching {}\n";
  // The option "device" chooses a GPU. Either way, requests and responses are in the host's memory.
  config += "instance_group { kind: KIND_CPU }\n\n";
  for (const TensorInfo& input : engine.inputs()) {
    const bool is_file = takes_picture_files(engine, input);
    config += fmt::format("input {{ name: {} data_type: {} dims: [{}]{} }}\n", pbtxt_string(input.name),
                          is_file ? "TYPE_STRING" : triton_type(input.dtype),
                          is_file ? "1" : triton_dims(input.shape, is_batched),
                          is_batched ? " allow_ragged_batch: true" : "");
  }
  for (const TensorInfo& output : engine.outputs()) {
    config += fmt::format("output {{ name: {} data_type: {} dims: [{}] }}\n", pbtxt_string(output.name),
                          triton_type(output.dtype), triton_dims(output.shape, is_batched));
  }
  return config + "\n" + parameters_for(given);
}

}  // namespace anysize::cli
