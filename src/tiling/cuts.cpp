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
/// How much more work than its estimate a part may turn out to take.
constexpr double allowance_for_error = 1.3;
constexpr double any_work = std::numeric_limits<double>::infinity();

class Cutter {
 public:
  Cutter(const SizedModel& model, int64_t bytes, const TakePart& take)
      : model_(model), bytes_(bytes), take_(take), is_stored_(model.values.size()) {
    for (const ValueId input : model.module.graph.inputs) is_stored_[input] = true;
  }

  bool cut() {
    while (done_ < ssize(model_.nodes)) {
      if (offer(whole_levels()) || offer(best_in_level(bytes_)) || offer(best_in_level(bytes_ / 3))) continue;
      if (!offer_alone(done_)) return false;
      ++done_;
    }
    return true;
  }

 private:
  /// After it, the nodes before `end` have run, or can be run again from what is stored.
  struct Candidate {
    int end = 0;
    Part part;
    double work_of_storing = 0;
    /// Of all its tiles.
    double work = 0;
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
  std::vector<ValueId> results_until(int end) const {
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
        is_recomputed[output] = !value.must_be_stored && !value.is_output && !model_.nodes[index].is_global &&
                                again <= work_of_storing(output);
        work[output] = is_recomputed[output] ? again : work_of_storing(output);
        if (value.last_reader >= end || value.is_output) keep(output);
      }
    }
    return results;
  }

  /// With all the nodes that lead from stored values to these results.
  Part part_for(std::vector<ValueId> results) const {
    Part part{.results = std::move(results)};
    std::vector<bool> is_needed(model_.values.size());
    int last = -1;
    for (const ValueId result : part.results) {
      is_needed[result] = true;
      last = std::max(last, model_.values[result].producer);
    }
    for (int index = last; index >= 0; --index) {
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
    return part;
  }

  Candidate candidate_until(int end) const {
    Candidate candidate{end, part_for(results_until(end))};
    candidate.part.is_whole = end > end_of_level(done_);
    for (const ValueId result : candidate.part.results) candidate.work_of_storing += work_of_storing(result);
    return candidate;
  }

  /// Of all its tiles, or nothing if none fits.
  std::optional<double> work_of(const Part& part, int64_t bytes) const {
    checkpoint(1000 * ssize(model_.nodes));
    Regions regions(model_, part);
    const auto cost_of = [&](const Grid& grid) {
      regions.move_to(grid, sample_tile(grid));
      return estimate_tile(model_, part, regions);
    };
    const std::optional<Grid> grid = find_grid(regions.finest(), bytes, cost_of);
    return grid ? std::optional(cost_of(*grid).work * static_cast<double>(element_count(*grid))) : std::nullopt;
  }

  /// Its work for each useful operation.
  double overhead_of(const Candidate& candidate) const {
    double useful = 1;
    for (const int node : candidate.part.nodes) useful += node >= done_ ? model_.nodes[node].work : 0;
    return (candidate.work + candidate.work_of_storing) / useful;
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
      if (!work_of(tried.part, bytes_)) break;
      tried.work = any_work;
      best = std::move(tried);
    }
    return best;
  }

  std::optional<Candidate> best_in_level(int64_t bytes) const {
    std::optional<Candidate> best;
    double lowest = any_work;
    for (Candidate& candidate : candidates_in_level()) {
      if (candidate.part.results.empty()) return std::move(candidate);
      candidate.work = work_of(candidate.part, bytes).value_or(any_work);
      if (candidate.work == any_work || overhead_of(candidate) > allowance_for_length * lowest) continue;
      lowest = std::min(lowest, overhead_of(candidate));
      best = std::move(candidate);
    }
    return best;
  }

  bool offer(const Part& part, double work) {
    if (!part.results.empty() && !take_(part, allowance_for_error * work)) return false;
    for (const ValueId result : part.results) is_stored_[result] = true;
    return true;
  }

  bool offer(const std::optional<Candidate>& candidate) {
    if (!candidate || !offer(candidate->part, candidate->work)) return false;
    done_ = candidate->end;
    return true;
  }

  /// Stores a node's outputs. If need be, it first stores the inputs that were left to be computed again.
  bool offer_alone(int index) {
    for (std::vector<int> pending = {index}; !pending.empty();) {
      const Node& node = model_.node(pending.back());
      const auto is_missing = [&](ValueId value) { return model_.is_data(value) && !is_stored_[value]; };
      std::vector<ValueId> results;
      std::ranges::copy_if(node.outputs, std::back_inserter(results), is_missing);
      const Part part = part_for(std::move(results));
      if (offer(part, part.nodes.size() > 1 ? work_of(part, Interval::highest).value_or(0) : any_work)) {
        pending.pop_back();
        continue;
      }
      const auto missing = std::ranges::find_if(node.inputs, is_missing);
      if (missing == node.inputs.end()) return false;
      pending.push_back(model_.values[*missing].producer);
    }
    return true;
  }

  const SizedModel& model_;
  const int64_t bytes_;
  const TakePart& take_;
  /// By value.
  std::vector<bool> is_stored_;
  int done_ = 0;
};

}  // namespace

bool cut_into_parts(const SizedModel& model, int64_t bytes, const TakePart& take) {
  return Cutter(model, bytes, take).cut();
}

}  // namespace anysize::tiling
