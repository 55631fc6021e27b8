// What `anysize bench` measured, and its two printed forms.
#pragma once

#include <string>
#include <vector>

#include "anysize/engine.h"

namespace anysize::cli {

struct RunTiming {
  Named<Shape> shapes;
  /// The part of `new_ms` that went on working out sizes and placing buffers.
  double bind_ms = 0;
  double new_ms = 0;
  double repeated_ms = 0;
  std::size_t memory_bytes = 0;
};

struct Timings {
  std::string model;
  Options options;
  std::vector<TensorInfo> inputs;
  std::vector<std::string> fallbacks;
  double load_ms = 0;
  /// False where every run had the same shapes; then only `repeated_ms` means anything.
  bool sizes_change = false;
  std::vector<RunTiming> runs;
  /// Means over the runs, with the shapes of the first. Empty unless asked for.
  std::vector<StepTiming> steps;
};

struct Summary {
  double mean = 0;
  double median = 0;
  double min = 0;
  double max = 0;
};

/// Of at least one value.
Summary summarize(std::vector<double> values);

void print_text(const Timings& timings);
void print_json(const Timings& timings);

}  // namespace anysize::cli
