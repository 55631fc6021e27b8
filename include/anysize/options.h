#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "anysize/executor.h"
#include "anysize/match.h"
#include "anysize/tensor.h"

#pragma GCC visibility push(default)
namespace anysize {

/// The shapes that one input will have: each axis between `min` and `max`, most often near `opt`.
struct ShapeRange {
  Shape min;
  Shape opt;
  Shape max;
};

/// A promise about sizes, by input name. An input that is left out is free.
using Profile = std::map<std::string, ShapeRange>;

/// What is left unset takes the value that an engine file was built with, or else the default.
struct Options {
  /// "cpu", "cuda" or "cuda:N".
  std::string device = "cpu";
  /// The arithmetic of float32 models: "fp32", or on a GPU also "tf32" or "fp16". Default: fp32.
  /// An engine file's own applies only on a GPU.
  std::string precision;
  /// 0: as many as this process may use.
  int threads = 0;
  /// Default: onnxruntime.
  std::optional<Match> match;
  /// With none, every size that the model can take is accepted. With some, a run must fit one of them.
  std::optional<std::vector<Profile>> profiles;
  /// Default: true. Winograd's and Strassen's methods are faster and round a little more.
  std::optional<bool> winograd;
  /// A size whose run needs more bytes than this, as `memory_needed` counts them, is refused. 0: no limit.
  std::size_t memory_limit = 0;

  // With any of the following, a run also takes pictures: uint8 of HxW, HxWxC or NxHxWxC, in grey, RGB or RGBA.
  /// How a picture is sized, such as "letterbox" or "scale:1.5,limit:1280,multiple:32". Default: "none".
  std::optional<std::string> fit;
  /// Whose filter resizes it, such as "opencv" or "pillow:bicubic". Default: "pillow".
  std::optional<std::string> resample;
  /// The model gets (value - mean) / stddev. Each is one number, or one for each of the model's channels.
  /// Values run from 0 to 1, or to 255 if a mean is above 1 or, with no mean, a deviation is.
  std::optional<std::vector<double>> mean;
  std::optional<std::vector<double>> stddev;
  /// Whether the model takes blue first. Default: false.
  std::optional<bool> bgr;

  /// Makes a fixed-size model dynamic first, as the function `unfreeze` does. Each guess is a warning.
  bool unfreeze = false;
  /// The axes that it frees, as in `UnfreezeOptions::axes`. Naming any turns `unfreeze` on.
  std::optional<std::vector<std::string>> unfreeze_axes;
  /// Inner tensors, by name, that become outputs after the model's own.
  std::optional<std::vector<std::string>> extra_outputs;
  /// The folder of the model's external weight files. Default: that of the model's own file.
  std::optional<std::string> external_data;
  /// Runs the engine's parallel loops. Default: worker threads that all engines share.
  std::shared_ptr<Executor> executor;
  /// Runs a size that does not fit `memory_limit`, which then defaults to 1 GiB, in pieces, with the same result.
  bool tiled = false;
  /// The folder for a tiled run's scratch file. Default: the system's folder for temporary files.
  std::optional<std::string> scratch;
};

// The rest is for front ends and bindings, which take options by name.

using OptionValue =
    std::variant<bool, std::int64_t, std::string, std::vector<double>, std::vector<std::string>, std::vector<Profile>>;

struct OptionInfo {
  /// Which kind of OptionValue it takes. A count and an amount of bytes are both integers.
  enum class Type { boolean, count, bytes, text, numbers, names, profiles };

  /// As in Python: "memory_limit".
  std::string_view key;
  Type type = Type::boolean;
  std::optional<OptionValue> default_value;
  std::string_view help;
  /// Its field's number in an engine file, or 0 if engine files do not store it.
  int stored_as = 0;
  /// Whether setting it makes the engine take pictures.
  bool is_for_pictures = false;
  /// On the command line: its flag if that is not the key with dashes, the flag that turns it off if there is one,
  /// and what the help calls its value.
  std::string_view flag;
  std::string_view off_flag;
  std::string_view placeholder;
};

std::span<const OptionInfo> option_table();

/// Nothing if it is unset. These two throw an Error for an unknown key, or for a value that the option cannot take.
std::optional<OptionValue> get_option(const Options& options, std::string_view key);
void set_option(Options& options, std::string_view key, const OptionValue& value);

/// Sets an option from the text that its flag takes, such as "512M", or from "true" or "false". An option that holds
/// names or profiles gains one with each call. It throws as `set_option` does.
void parse_option(Options& options, std::string_view key, std::string_view text);

}  // namespace anysize
#pragma GCC visibility pop
