// The commands. Each is a function from its flags to an exit code, in a file of its own; main.cpp declares the flags.
#pragma once

#include <string>
#include <vector>

#include "anysize/engine.h"
#include "tiff_content.h"

namespace anysize::cli {

constexpr int exit_fine = 0;
constexpr int exit_refused = 1;
constexpr int exit_usage = 2;

/// The flags of every command that compiles a model.
struct ModelFlags {
  std::string path;
  Options options;
};

/// Sets an option that takes a value, from the text of each of its flags.
void set_from_flags(Options& options, const OptionInfo& option, const std::vector<std::string>& texts);

/// Prints the engine's warnings.
Engine load_engine(const ModelFlags& flags);

/// Nothing for a flag that was not given.
std::optional<Match> parse_match_flag(const std::string& name);

struct BuildFlags {
  ModelFlags model;
  std::string output;
};

int build(const BuildFlags& flags);

struct TritonFlags {
  ModelFlags model;
  std::string repository;
  std::string name;
  int max_batch_size = 32;
};

int triton(const TritonFlags& flags);

struct RunFlags {
  ModelFlags model;
  std::vector<std::string> files;
  std::vector<std::string> inputs;
  std::string folder;
  std::string labels;
  bool recursive = false;
  bool no_npz = false;
  bool npy = false;
  bool png = false;
  ImageSize png_size = ImageSize::output;
  bool tiff = false;
  ImageSize tiff_size = ImageSize::output;
  TiffContent tiff_content = TiffContent::usual;
};

int run(const RunFlags& flags);

struct BenchFlags {
  ModelFlags model;
  std::vector<std::string> shapes;
  std::vector<std::string> inputs;
  std::string sizes;
  int runs = 20;
  bool per_op = false;
  bool json = false;
};

int bench(const BenchFlags& flags);

/// Its flags are TensorRT's, in a notation of their own, so it parses them itself.
int trtexec(const std::vector<std::string>& arguments);

struct CheckFlags {
  std::string path;
  std::vector<std::string> shapes;
  std::string target;
  std::string match;
  std::string html;
  bool json = false;
  std::vector<std::string> exported_at;
};

int check(const CheckFlags& flags);

struct UnfreezeFlags {
  /// The model, and then its other exports.
  std::vector<std::string> paths;
  std::string output;
  std::vector<std::string> axes;
  std::vector<std::string> choices;
  std::vector<std::string> resizes;
  std::string match;
  bool interpolate_tables = false;
  std::vector<std::string> exported_at;
};

int unfreeze(const UnfreezeFlags& flags);

}  // namespace anysize::cli
