// The one table of options. C++, Python, the command line and engine files all go by it, so a new option is a row
// here, a field at the end of `Options`, and its use.
#include "formats/option_table.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "formats/option_text.h"

namespace anysize {
namespace {

using Type = OptionInfo::Type;

/// How a field of type T is held in an OptionValue.
template <class T>
struct HeldAs {
  using Value = T;
};
template <class T>
struct HeldAs<std::optional<T>> : HeldAs<T> {};
template <>
struct HeldAs<int> : HeldAs<int64_t> {};
template <>
struct HeldAs<std::size_t> : HeldAs<int64_t> {};
template <>
struct HeldAs<Match> : HeldAs<std::string> {};

/// A field that is not optional is unset while it is empty, zero or false.
template <class T>
std::optional<OptionValue> value_of_field(const T& field) {
  if (field == T()) return std::nullopt;
  return typename HeldAs<T>::Value(field);
}

template <class T>
std::optional<OptionValue> value_of_field(const std::optional<T>& field) {
  if (!field) return std::nullopt;
  if constexpr (std::is_same_v<T, Match>) {
    return std::string(name_of(*field));
  } else {
    return *field;
  }
}

/// False if the value is of the wrong kind, or out of the field's range.
template <class T>
bool assign_field(T& field, const OptionValue& given) {
  const auto* value = std::get_if<typename HeldAs<T>::Value>(&given);
  if (value == nullptr) return false;
  if constexpr (std::is_same_v<T, std::optional<Match>>) {
    field = parse_match(*value);
  } else if constexpr (std::is_same_v<T, int> || std::is_same_v<T, std::size_t>) {
    if (!std::in_range<T>(*value)) return false;
    field = static_cast<T>(*value);
  } else {
    field = *value;
  }
  return true;
}

struct FieldAccess {
  std::optional<OptionValue> (*get)(const Options& options);
  bool (*set)(Options& options, const OptionValue& value);
};

template <auto member>
constexpr FieldAccess field = {
    [](const Options& options) { return value_of_field(options.*member); },
    [](Options& options, const OptionValue& value) { return assign_field(options.*member, value); }};

struct OptionTable {
  std::vector<OptionInfo> infos;
  std::vector<FieldAccess> fields;

  void add(FieldAccess access, OptionInfo info) {
    fields.push_back(access);
    infos.push_back(std::move(info));
  }
};

// A number that `stored_as` has had is never given to another option. From 1000 up, a reader that does not know the
// option may skip it; below, it refuses the file.
OptionTable make_table() {
  OptionTable table;
  table.add(field<&Options::device>, {.key = "device",
                                      .type = Type::text,
                                      .default_value = "cpu",
                                      .help = "Where to run: cpu, cuda or cuda:N",
                                      .placeholder = "NAME"});
  table.add(field<&Options::threads>, {.key = "threads",
                                       .type = Type::count,
                                       .help = "How many one run uses. By default, as many as this process may use",
                                       .placeholder = "N"});
  table.add(field<&Options::precision>, {.key = "precision",
                                         .type = Type::text,
                                         .default_value = "fp32",
                                         .help = "The arithmetic of float32 models: fp32, or on a GPU tf32 or fp16",
                                         .stored_as = 1000,
                                         .placeholder = "NAME"});
  table.add(field<&Options::match>, {.key = "match",
                                     .type = Type::text,
                                     .default_value = "onnxruntime",
                                     .help = "Whose Resize arithmetic to follow: onnxruntime, onnx or pytorch",
                                     .stored_as = 1,
                                     .placeholder = "NAME"});
  table.add(field<&Options::profiles>, {.key = "profiles",
                                        .type = Type::profiles,
                                        .default_value = std::vector<Profile>(),
                                        .help = "Accept only these (min, opt, max) shapes, and tune for opt",
                                        .stored_as = 2,
                                        .flag = "--profile",
                                        .placeholder = "NAME=MIN:OPT:MAX"});
  table.add(field<&Options::winograd>, {.key = "winograd",
                                        .default_value = true,
                                        .help = "Use Winograd's and Strassen's methods, which round a little more",
                                        .stored_as = 3,
                                        .off_flag = "--no-winograd"});
  table.add(field<&Options::unfreeze>,
            {.key = "unfreeze", .help = "Make a fixed-size model dynamic first, and warn of each guess"});
  table.add(field<&Options::unfreeze_axes>, {.key = "unfreeze_axes",
                                             .type = Type::names,
                                             .help = "Unfreeze just these: batch, height, width or INPUT:AXIS",
                                             .flag = "--unfreeze-axis",
                                             .placeholder = "AXIS"});
  table.add(field<&Options::memory_limit>, {.key = "memory_limit",
                                            .type = Type::bytes,
                                            .help = "Refuse a size whose run needs more memory than this",
                                            .placeholder = "BYTES"});
  table.add(field<&Options::tiled>,
            {.key = "tiled", .help = "Run in pieces what needs more than the memory limit, by default 1 GiB"});
  table.add(field<&Options::scratch>, {.key = "scratch",
                                       .type = Type::text,
                                       .help = "The folder for the scratch files of tiled runs. By default, TMPDIR",
                                       .placeholder = "FOLDER"});
  table.add(field<&Options::extra_outputs>, {.key = "extra_outputs",
                                             .type = Type::names,
                                             .help = "Inner tensors to give after the model's own outputs",
                                             .stored_as = 9,
                                             .flag = "--extra-output",
                                             .placeholder = "TENSOR"});
  table.add(field<&Options::external_data>, {.key = "external_data",
                                             .type = Type::text,
                                             .help = "The folder of the model's external weights, if not its own",
                                             .placeholder = "FOLDER"});
  table.add(field<&Options::fit>,
            {.key = "fit",
             .type = Type::text,
             .help = "How to size a picture, as steps with commas between: stretch, letterbox, crop, pad\n"
                     "(each to the model's size, or to :HxW), scale:F, longest:N, shortest:N, limit:N,\n"
                     "multiple:N, fill:GREY; or none",
             .stored_as = 4,
             .is_for_pictures = true,
             .placeholder = "STEPS"});
  table.add(field<&Options::resample>,
            {.key = "resample",
             .type = Type::text,
             .help = "Whose filter: pillow (default), opencv, pillow:bicubic, opencv:area, ...",
             .stored_as = 5,
             .is_for_pictures = true,
             .placeholder = "NAME"});
  table.add(field<&Options::mean>, {.key = "mean",
                                    .type = Type::numbers,
                                    .help = "Subtracted from values of 0 to 1, or of 0 to 255 if it is above 1",
                                    .stored_as = 6,
                                    .is_for_pictures = true,
                                    .placeholder = "R,G,B"});
  table.add(field<&Options::stddev>, {.key = "std",
                                      .type = Type::numbers,
                                      .help = "What they are then divided by",
                                      .stored_as = 7,
                                      .is_for_pictures = true,
                                      .placeholder = "R,G,B"});
  table.add(field<&Options::bgr>, {.key = "bgr",
                                   .help = "The model takes blue first. Pictures are given in RGB",
                                   .stored_as = 8,
                                   .is_for_pictures = true,
                                   .off_flag = "--rgb"});
  return table;
}

const OptionTable& the_table() {
  static const OptionTable table = make_table();
  return table;
}

const FieldAccess& field_called(std::string_view key) {
  const auto& [infos, fields] = the_table();
  for (std::size_t i = 0; i < infos.size(); ++i) {
    if (infos[i].key == key) return fields[i];
  }
  std::vector<std::string> keys;
  keys.reserve(infos.size());
  for (const OptionInfo& info : infos) keys.emplace_back(info.key);
  fail<Error>("there is no option '{}'; there are {}", key, join_in_words(keys));
}

}  // namespace

std::span<const OptionInfo> option_table() { return the_table().infos; }

std::optional<OptionValue> get_option(const Options& options, std::string_view key) {
  return field_called(key).get(options);
}

void parse_option(Options& options, std::string_view key, std::string_view text) {
  const std::optional<OptionValue> earlier = get_option(options, key);
  const OptionInfo& option = *std::ranges::find(the_table().infos, key, &OptionInfo::key);
  set_option(options, key, parse_option_value(option, text, earlier));
}

void set_option(Options& options, std::string_view key, const OptionValue& value) {
  if (!field_called(key).set(options, value))
    fail<Error>("option '{}' is given a value of the wrong type or range", key);
}

Options with_unset_from(Options options, const Options& others) {
  for (const auto& [get, set] : the_table().fields) {
    if (const auto value = get(others); value && !get(options)) set(options, *value);
  }
  return options;
}

Options default_options() {
  Options options;
  for (const OptionInfo& info : option_table()) {
    if (info.default_value) set_option(options, info.key, *info.default_value);
  }
  return options;
}

}  // namespace anysize
