// The commands. Each is a function from its flags to an exit code, in a file of its own; main.cpp declares the flags.
#pragma once

#include <string>
#include <vector>

#include "anysize/engine.h"

namespace anysize::cli {

constexpr int exit_fine = 0;
constexpr int exit_refused = 1;
constexpr int exit_usage = 2;

/// The flags of every command that compiles a model.
struct ModelFlags {
  std::string path;
  std::string device = "cpu";
  std::string match;
  std::vector<std::string> profiles;
  int threads = 0;
  bool no_winograd = false;
};

Engine load_engine(const ModelFlags& flags);

struct BuildFlags {
  ModelFlags model;
  std::string output;
};

int build(const BuildFlags& flags);

struct RunFlags {
  ModelFlags model;
  std::vector<std::string> files;
  std::vector<std::string> inputs;
  std::string folder;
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

}  // namespace anysize::cli
