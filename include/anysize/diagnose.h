// Why a model fails at other sizes, and its repair:
//
//   if (!anysize::check("model.onnx").warnings.empty()) anysize::unfreeze("model.onnx").save("dynamic.onnx");
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "anysize/error.h"
#include "anysize/options.h"

#pragma GCC visibility push(default)
namespace anysize {

/// An ONNX file or an engine file: its path, or its content.
using ModelFile = std::variant<std::string, std::span<const std::byte>>;

struct CheckOptions {
  /// Input shapes to try, by name. The name may be "" for a model that has one input.
  std::map<std::string, Shape> shapes;
  /// "tensorrt" also warns of what TensorRT's parser does not support; "tensorrt:8.6" names an older release.
  std::string target;
  std::optional<Match> match;
  /// Whether to make the report's page too.
  bool html = false;
  /// For a file that is declared dynamic: the shapes that it was traced at, as in `shapes`. Constants are then compared
  /// with those lengths.
  std::map<std::string, Shape> exported_at;
};

struct Finding {
  /// For programs: "fixed-input", "one-size", "frozen-constant", "beyond-repair", "declared-shape", "old-coordinates",
  /// "tensorrt" or "load" for a warning; "model" or "shape" for an error.
  std::string kind;
  /// "Resize 'up/Resize'" or "input 'x'", and the line of the program that made it. Either may be empty.
  std::string node;
  std::string source;
  std::string message;
  /// The command that mends it, or else advice.
  std::string fix;
};

struct CheckReport {
  std::vector<Finding> warnings;
  std::vector<Finding> errors;
  /// The whole report, with the shapes and the sizes that work: for a person, and for a program.
  std::string text;
  std::string json;
  /// If asked for: one web page, with the graph and a map of the sizes that work.
  std::string html;
};

/// A file that cannot be read at all is a ModelError. Any other fault is in the report.
CheckReport check(const ModelFile& model, const CheckOptions& options = {});

struct UnfreezeOptions {
  /// What to free: "batch", "height", "width", or "INPUT:AXIS". Default: the first three.
  std::vector<std::string> axes;
  /// The same model, exported at other sizes. They settle guesses, and the result must reproduce each.
  std::vector<ModelFile> other_exports;
  /// By node, or "*" for all: the reading to take in place of a guess.
  std::map<std::string, std::string> choose;
  /// By node: what a Resize does. "longest:1024", "shortest:256", "scale:2", "size:224x224", "input" or "like:TENSOR".
  std::map<std::string, std::string> resize;
  /// Match::pytorch gives the bilinear resizes of opsets 9 and 10 PyTorch's coordinates.
  std::optional<Match> match;
  /// Interpolates learned position tables, which is exact only at the export size.
  bool interpolate_tables = false;
  /// For a file that is declared dynamic: the shapes that it was traced at, by input. "" names the first.
  std::map<std::string, Shape> exported_at;
};

struct Edit {
  enum class Certainty { proved, guess, stated };

  /// "Reshape 'head/Reshape'", and the line of the program that made it, if the file says.
  std::string node;
  std::string source;
  Certainty certainty = Certainty::guess;
  /// What the node does now, and why.
  std::string change;
  std::string reason;
  /// Of a guess: what else it could mean, by the name that `UnfreezeOptions::choose` takes.
  std::map<std::string, std::string> other_readings;
  /// Of a guess: the further exports that would settle it, each as its inputs' shapes. None if no export can.
  std::vector<std::vector<Shape>> settled_by;
};

struct Unfrozen {
  std::vector<Edit> edits;
  /// The report, for a person.
  std::string text;
  /// The repaired ONNX file, which `Engine::load` takes as it is.
  std::function<std::vector<std::byte>()> bytes;
  /// Writes it, or on failure leaves what was there. The weights of a model over 2 GB go to `path` + ".data".
  std::function<void(const std::string& path)> save;
};

/// What cannot be repaired exactly is a ModelError that gives the node, the reason and what to do instead.
Unfrozen unfreeze(const ModelFile& model, const UnfreezeOptions& options = {});

}  // namespace anysize
#pragma GCC visibility pop
