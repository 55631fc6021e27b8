// What a repair starts from: the file, the size that it was exported at, and the axes to set free.
#pragma once

#include <map>
#include <memory>

#include "unfreeze/subject.h"

namespace anysize::unfreezer {

/// One file at the size that it was made for.
struct Export {
  std::shared_ptr<const Subject> subject;
  std::vector<Shape> shapes;
  /// Every value's shape there, and its elements where they are constant.
  Analysis trace;
  /// The problem's symbols at this size.
  Shape symbols;
  /// For each node of the model under repair, its counterpart in this export; or null.
  std::vector<const Node*> counterparts;

  /// Whether this is a Pad of the model under repair that is missing here, as one of zeros may be.
  bool has_dropped(const Node& node) const;
};

/// Null for a body that cannot run at the export's size.
const Analysis* trace_of_body(const Export& file, const Node& node, std::size_t body);

/// The sides and sequence axes that the file leaves free, as "INPUT:AXIS". None if a constant holds one of them.
std::vector<std::string> sides_that_work(const Graph& graph);

class Problem {
 public:
  /// With `keep_batch`, a batch size that the file fixes stays so.
  Problem(std::shared_ptr<const Subject> subject, const std::vector<std::shared_ptr<const Subject>>& others,
          const UnfreezeOptions& options, bool keep_batch);
  /// Of one of the bodies of a node of `outer`, which `trace_of_body` must know.
  Problem(const Problem& outer, int node, std::size_t body, std::vector<Fact> body_inputs);

  const Subject& subject() const { return *original.subject; }
  const Graph& graph() const { return original.subject->graph; }

  /// At the export size.
  int64_t value_of(Expr length) const { return evaluate(length, original.symbols); }
  std::vector<Shape> shapes_at(const Shape& symbols) const;
  /// Whether `length` depends on an axis, other than the batch, that was frozen in the file and is now free.
  bool is_freed(Expr length) const;
  /// Whether two lengths are also equal in a larger batch, and at some larger size.
  bool grow_alike(Expr a, Expr b) const;
  /// Sizes at which formulas that are not the same differ: odd and even, tall and wide.
  const std::vector<Shape>& spread_of_sizes() const { return spread_; }
  bool differ_somewhere(Expr a, Expr b) const;
  /// Whether the file is frozen along more than the batch. If not, the sizes of `original` are just an example.
  bool has_export_size() const;
  /// The first input's symbol with this role.
  std::optional<Expr> side(AxisRole role) const;

  /// Whether a rule holds only at the export size. If so, `only_batch` tells whether other sides would still work.
  bool freezes(const Rule& rule, bool& only_batch) const;

  /// Whether a rule fails at some of the larger sizes.
  bool limits(const Rule& rule) const;

  /// Whether node `later` needs a result of node `earlier`, or is that node.
  bool depends_on(int later, int earlier) const;

 private:
  /// Null in a body, which shares the pool of the main graph.
  std::unique_ptr<SizePool> own_pool_;

 public:
  const UnfreezeOptions& options;
  SizePool& pool;
  Export original;
  std::vector<Export> others;
  Uses uses;

  std::vector<Fact> inputs;
  /// By symbol. One that is not `frozen` was free in the file already, and worked.
  std::vector<AxisRole> roles;
  std::vector<bool> frozen;
  bool is_frozen = false;

 private:
  void free_axes(const std::vector<std::vector<bool>>& was_free, bool keep_batch);
  Export compare_with(std::shared_ptr<const Subject> subject);

  const Problem* outer_ = nullptr;
  std::vector<Shape> spread_;
  /// Larger sizes, of which a model that is not frozen takes at least one.
  std::vector<Shape> probes_;
  Shape batch_probe_;
  mutable std::map<int, std::vector<bool>> descendants_;
};

}  // namespace anysize::unfreezer
