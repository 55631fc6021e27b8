#include "tiling/cuts.h"

#include <algorithm>
#include <limits>

#include "base/indexing.h"
#include "base/resource_limits.h"
#include "tiling/grid.h"

namespace anysize::tiling {
namespace {

/// Of writing a byte to a store and reading it back, in floating-point operations that would take as long.
constexpr double work_per_byte_in_memory = 20;
constexpr double work_per_byte_on_disk = 150;
/// A longer part may cost this much more than the best and still win, since it needs less scratch.
constexpr double allowance_for_length = 1.05;

class Cutter {
 public:
  Cutter(const SizedModel& model, int64_t bytes) : model_(model), bytes_(bytes), is_stored_(model.values.size()) {
    for (const ValueId input : model.module.graph.inputs) is_stored_[input] = true;
  }

  std::vector<Part> cut() {
    std::vector<Part> parts;
    while (done_ < ssize(model_.nodes)) {
      Candidate next = choose_next();
      for (const ValueId result : next.part.results) is_stored_[result] = true;
      if (!next.part.results.empty()) parts.push_back(std::move(next.part));
      done_ = next.end;
    }
    return parts;
  }

 private:
  /// After it, the nodes before `end` have run, or can be run again from what is stored.
  struct Candidate {
    int end = 0;
    Part part;
    double work_of_storing = 0;
  };

  int end_of_level(int node) const {
    const int level = model_.nodes[node].level;
    while (node < ssize(model_.nodes) && model_.nodes[node].level == level) ++node;
    return node;
  }

  double work_of_storing(ValueId value) const {
    const int64_t bytes = model_.bytes(value);
    const double price = bytes < bytes_ / 3 ? work_per_byte_in_memory : work_per_byte_on_disk;
    return model_.values[value].is_output ? 0 : price * static_cast<double>(bytes);
  }

  /// The values to store so that the nodes from `end` on can run.
  std::vector<ValueId> results_until(int end, bool may_recompute) const {
    std::vector<ValueId> results;
    // By value: the work of having it in a later part, and whether that would be by computing it again.
    std::vector<double> work(model_.values.size());
    std::vector<bool> is_recomputed(model_.values.size());
    std::vector<bool> is_kept = is_stored_;
    const auto keep = [&](ValueId needed) {
      for (std::vector<ValueId> pending = {needed}; !pending.empty();) {
        const ValueId value = pending.back();
        pending.pop_back();
        if (!model_.is_data(value) || is_kept[value]) continue;
        is_kept[value] = true;
        if (is_recomputed[value]) {
          std::ranges::copy(model_.node(model_.values[value].producer).inputs, std::back_inserter(pending));
        } else {
          results.push_back(value);
          work[value] = 0;
        }
      }
    };
    for (int index = 0; index < end; ++index) {
      const Node& node = model_.node(index);
      double again = model_.nodes[index].work;
      for (auto input = node.inputs.begin(); input != node.inputs.end(); ++input) {
        if (*input != absent && std::find(node.inputs.begin(), input, *input) == input) again += work[*input];
      }
      for (const ValueId output : node.outputs) {
        if (output == absent || is_stored_[output]) continue;
        const SizedValue& value = model_.values[output];
        is_recomputed[output] = may_recompute && !value.must_be_stored && !value.is_output &&
                                !model_.nodes[index].is_global && again <= work_of_storing(output);
        work[output] = is_recomputed[output] ? again : work_of_storing(output);
        if (value.last_reader >= end || value.is_output) keep(output);
      }
    }
    return results;
  }

  Candidate candidate_until(int end, bool may_recompute = true) const {
    Candidate candidate{end, {.results = results_until(end, may_recompute)}};
    Part& part = candidate.part;
    part.is_whole = end > end_of_level(done_);
    std::vector<bool> is_needed(model_.values.size());
    for (const ValueId result : part.results) {
      is_needed[result] = true;
      candidate.work_of_storing += work_of_storing(result);
    }
    for (int index = end - 1; index >= 0; --index) {
      const Node& node = model_.node(index);
      const auto is_due = [&](ValueId value) { return value != absent && is_needed[value] && !is_stored_[value]; };
      if (std::ranges::none_of(node.outputs, is_due)) continue;
      part.nodes.push_back(index);
      for (const ValueId input : node.inputs) {
        if (!model_.is_data(input) || is_needed[input]) continue;
        is_needed[input] = true;
        if (is_stored_[input]) part.sources.push_back(input);
      }
    }
    std::ranges::reverse(part.nodes);
    return candidate;
  }

  /// Its work for each useful operation, or nothing if no tile fits.
  std::optional<double> overhead_of(const Candidate& candidate) const {
    const Part& part = candidate.part;
    checkpoint(1000 * ssize(model_.nodes));
    Regions regions(model_, part);
    const auto cost_of = [&](const Grid& grid) {
      regions.move_to_middle_of(grid);
      return estimate_tile(model_, part, regions);
    };
    const std::optional<Grid> grid = find_grid(regions.finest(), bytes_, cost_of);
    if (!grid) return std::nullopt;
    double useful = 1;
    for (const int node : part.nodes) useful += node >= done_ ? model_.nodes[node].work : 0;
    return (cost_of(*grid).work * static_cast<double>(element_count(*grid)) + candidate.work_of_storing) / useful;
  }

  /// The level's end, and of each stretch of nodes before it the end that stores least. Stretches grow with distance.
  std::vector<Candidate> candidates_in_level() const {
    std::vector<Candidate> candidates;
    const int last = end_of_level(done_);
    for (int end = done_ + 1; end < last;) {
      std::optional<Candidate> best;
      for (const int stop = std::min(end + 1 + (end - done_) / 4, last); end < stop; ++end) {
        Candidate tried = candidate_until(end);
        if (!tried.part.results.empty() && (!best || tried.work_of_storing <= best->work_of_storing))
          best = std::move(tried);
      }
      if (best) candidates.push_back(std::move(*best));
    }
    candidates.push_back(candidate_until(last));
    return candidates;
  }

  /// As many levels as fit in one tile, if that is more than one.
  std::optional<Candidate> whole_levels() const {
    std::optional<Candidate> best;
    for (int end = end_of_level(done_); end < ssize(model_.nodes);) {
      end = end_of_level(end);
      Candidate tried = candidate_until(end);
      if (!overhead_of(tried)) break;
      best = std::move(tried);
    }
    return best;
  }

  Candidate choose_next() const {
    if (bytes_ == 0) return candidate_until(done_ + 1, false);
    if (auto whole = whole_levels()) return std::move(*whole);
    std::optional<Candidate> best;
    double lowest = std::numeric_limits<double>::infinity();
    for (Candidate& candidate : candidates_in_level()) {
      if (candidate.part.results.empty()) return std::move(candidate);
      const std::optional<double> overhead = overhead_of(candidate);
      if (!overhead || *overhead > allowance_for_length * lowest) continue;
      lowest = std::min(lowest, *overhead);
      best = std::move(candidate);
    }
    return best ? std::move(*best) : candidate_until(done_ + 1, false);
  }

  const SizedModel& model_;
  const int64_t bytes_;
  /// By value.
  std::vector<bool> is_stored_;
  int done_ = 0;
};

}  // namespace

std::vector<Part> cut_into_parts(const SizedModel& model, int64_t bytes) { return Cutter(model, bytes).cut(); }

}  // namespace anysize::tiling
