// Adaptive average pools as PyTorch's newer exporter spells them where the cells do not divide the map: a GatherND
// picks each cell's pixels from a table, and a mean follows, or else a mask, a sum term by term and a division.
#include <algorithm>
#include <array>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "ops/transpose.h"
#include "unfreeze/edit/pools.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

/// Whether `table` lists, for each cell, its pixels from the first on, and repeats the map's last where it ends.
bool lists_cells(const Tensor& table, const Shape& map) {
  const Shape& shape = table.shape();
  if (shape.size() != 5 || shape[4] != 2) return false;
  const Shape places = read_as<int64_t>(table);
  bool fits = true;
  for_each_index(shape, [&](const Shape& index, int64_t position) {
    const int64_t side = index[4];
    const int64_t start = index[2 * side] * map[2 + side] / shape[2 * side];
    fits = fits && places[position] == std::min(start + index[2 * side + 1], map[2 + side] - 1);
  });
  return fits;
}

std::optional<GatheredPool> find_pool(const Problem& problem, int place) {
  const std::vector<Node>& nodes = problem.graph().nodes;
  const std::vector<Fact>& facts = problem.original.trace.facts;
  const Node& gather = nodes[place];
  const int producer = gather.type == "GatherND" ? problem.uses.producer(gather.inputs[0]) : -1;
  const auto* transpose = producer >= 0 ? dynamic_cast<const Transpose*>(nodes[producer].op.get()) : nullptr;
  if (transpose == nullptr || !facts[gather.inputs[1]].constant) return std::nullopt;
  GatheredPool pool{.source = nodes[producer].inputs[0]};
  const Shape map = to_shape(facts[pool.source].shape).value_or(Shape());
  const Tensor& table = facts[gather.inputs[1]].constant;
  if (map.size() != 4 || transpose->permutation(4) != Shape{2, 3, 0, 1} || !lists_cells(table, map))
    return std::nullopt;

  pool.cells = {table.shape()[0], table.shape()[2]};
  const Dims pooled = {map[0], map[1], pool.cells[0], pool.cells[1]};
  for (int later = place; later < ssize(nodes); ++later) {
    if (!problem.depends_on(later, place)) continue;
    const Node& node = nodes[later];
    if ((node.type == "ReduceMean" || node.type == "Div") && facts[node.outputs[0]].shape == pooled) {
      pool.last = later;
      return pool;
    }
    const std::array steps = {"GatherND", "Transpose", "Where", "Gather", "Add"};
    if (std::find(steps.begin(), steps.end(), node.type) == steps.end()) break;
    pool.steps.push_back(later);
  }
  return std::nullopt;
}

}  // namespace

std::vector<GatheredPool> find_gathered_pools(const Problem& problem) {
  std::vector<GatheredPool> pools;
  for (int place = 0; place < ssize(problem.graph().nodes) && problem.is_frozen; ++place) {
    if (auto pool = find_pool(problem, place)) pools.push_back(std::move(*pool));
  }
  return pools;
}

void repair_gathered_pool(Walk& walk, const GatheredPool& pool) {
  Axes axes = walk.axes_of(pool.source);
  axes[2] = {pool.cells[0]};
  axes[3] = {pool.cells[1]};
  walk.record_guess(fmt::format("pools to {}x{} cells at every size", pool.cells[0], pool.cells[1]),
                    "it ends the steps that PyTorch writes for an adaptive pool");
  const Fact& source = walk.fact_of(pool.source);
  write_adaptive_pool(walk.editor, {walk.problem.graph().values[pool.source].name, source.dtype, source.shape, true},
                      lengths_of(axes));
  walk.set_output(0, std::move(axes));
}

}  // namespace anysize::unfreezer
