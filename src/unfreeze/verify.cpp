#include "unfreeze/verify.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/os.h"
#include "base/text.h"
#include "cpu/backend.h"
#include "runtime/compiled_model.h"
#include "shape/working_sizes.h"
#include "unfreeze/traced_size.h"

namespace anysize::unfreezer {
namespace {

/// Noise for pictures; ones for what may be a size or an index. A larger batch begins with the smaller one.
std::vector<Tensor> make_inputs(const Graph& graph, const std::vector<Shape>& shapes) {
  std::vector<Tensor> inputs;
  for (const Fact& fact : facts_at(graph, shapes)) {
    std::mt19937 random(inputs.size());
    const Shape& shape = shapes[inputs.size()];
    std::vector<float> values(element_count(shape), 1);
    if (is_float(fact.dtype) || size_of(fact.dtype) == 1) {
      for (float& value : values)
        value = static_cast<float>(random() >> 8) * 0x1p-24F * (is_float(fact.dtype) ? 1.0F : 127.0F);
    }
    inputs.push_back(make_tensor(fact.dtype, shape, values));
  }
  return inputs;
}

class Verifier {
 public:
  Verifier(const Walk& walk, const Graph& repaired)
      : walk_(walk),
        problem_(walk.problem),
        graph_(repaired),
        backend_(cpu::make_backend({os::cpu_count()})),
        model_(repaired, backend_) {}

  Verification run() {
    // A file whose sides are free already names no size at which a stated resize must agree with it.
    if (problem_.has_export_size() || problem_.options.resize.empty()) reproduce(problem_.original, "the original");
    for (const Export& other : problem_.others) reproduce(other, "the other export");
    const Shape other = find_other_size();
    const std::string size = describe_shapes(problem_.shapes_at(other));
    std::vector<Tensor> results;
    try {
      results = run_at(other);
    } catch (const Error& error) {
      if (error.cause() == Cause::internal) throw;
      fail(
          "this model cannot be made exact at other sizes\n  at {}, {}\n  instead: export the model again with dynamic "
          "axes",
          size, error.what());
    }
    verification_.checks.push_back("runs at " + size);
    try_larger_batch(other, results);
    return verification_;
  }

 private:
  bool has_any(std::initializer_list<std::string_view> types) const {
    return std::any_of(graph_.nodes.begin(), graph_.nodes.end(), [&](const Node& node) {
      return std::find(types.begin(), types.end(), node.type) != types.end();
    });
  }

  /// Why the first elements of `got` are not those of `want`; or nothing.
  std::string difference(const Tensor& got, const Tensor& want) const {
    std::vector<double> a = read_as<double>(got);
    std::vector<double> b = read_as<double>(want);
    a.resize(b.size());
    // The last bit of a score decides the order of detections, and that of a quantized value a whole step.
    const bool is_ranked = has_any({"TopK", "NonMaxSuppression"});
    const bool is_coarse = has_any({"QuantizeLinear", "DynamicQuantizeLinear"}) || want.dtype() != DType::float32;
    if (is_ranked) {
      for (std::vector<double>* values : {&a, &b}) {
        std::replace_if(
            values->begin(), values->end(), [](double value) { return std::isnan(value); }, 0);
        std::sort(values->begin(), values->end());
      }
    }
    double error = 0;
    double norm = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      error += (a[i] - b[i]) * (a[i] - b[i]);
    }
    for (const double value : b) norm += std::isfinite(value) ? value * value : 0;
    const double allowed = (is_ranked || is_coarse ? 1e-2 : 1e-4) * std::sqrt(norm) + 1e-6 * std::sqrt(a.size());
    return std::sqrt(error) <= allowed ? "" : fmt::format("differs by {:.2g}%", 100 * std::sqrt(error / norm));
  }

  void reproduce(const Export& reference, std::string_view what) {
    const std::vector<Tensor> inputs = make_inputs(graph_, reference.shapes);
    const std::string size = describe_shapes(reference.shapes);
    const std::vector<Tensor> want = Execution(CompiledModel(reference.subject->graph, backend_)).run(inputs);
    const auto refuse = [&](const std::string& why) {
      fail("no repair was found that reproduces {} at {}: {}\n  instead: {}", what, size, why,
           &reference == &problem_.original ? "export the model again with dynamic axes"
                                            : "make sure that the exports are of one model with the same weights; if "
                                              "so, export it again with dynamic axes");
    };
    std::vector<Tensor> got;
    try {
      got = Execution(model_).run(inputs);
    } catch (const Error& error) {
      if (error.cause() == Cause::internal) throw;
      refuse(error.what());
    }
    for (std::size_t i = 0; i < got.size(); ++i) {
      const std::string why =
          got[i].shape() != want[i].shape()
              ? fmt::format("is {}, not {}", describe_shape(got[i].shape()), describe_shape(want[i].shape()))
              : difference(got[i], want[i]);
      if (!why.empty()) refuse(fmt::format("output '{}' {}", model_.outputs()[i].name, why));
    }
    verification_.checks.push_back(fmt::format("matches {} at {}", what, size));
  }

  /// Moves a group of symbols, in proportion, to lengths near `aim` that work and clearly differ from their own.
  static bool move_away(const WorkingSizes& sizes, const SymbolGroup& moving, int64_t aim, Shape& symbols) {
    const int64_t own = symbols[moving[0]];
    const auto moved_to = [&](int64_t length) {
      Shape moved = symbols;
      for (const int symbol : moving) moved[symbol] = length * symbols[symbol] / own;
      return moved;
    };
    const Interval bounds = {ceil_div(own, 4), aim + 2 * own + 1024};
    const Shape found = lengths_near(aim, Prefer::nearest, bounds, 1, [&](int64_t length) {
      const Shape moved = moved_to(length);
      return 16 * std::abs(length - own) > own && std::ranges::min(moved) > 0 && sizes.works(moved);
    });
    if (!found.empty()) symbols = moved_to(found[0]);
    return !found.empty();
  }

  std::vector<Tensor> run_at(const Shape& symbols) const {
    return Execution(model_).run(make_inputs(graph_, problem_.shapes_at(symbols)));
  }

  Shape find_other_size() {
    // In a pool of its own, with the problem's symbols, because this analysis takes its rules for granted.
    SizePool pool;
    Dims symbols;
    for (std::size_t i = 0; i < problem_.roles.size(); ++i)
      symbols.push_back(pool.add_symbol(problem_.pool.symbols()[i]));
    std::vector<Fact> inputs = problem_.inputs;
    for (Fact& input : inputs) {
      for (Expr& length : input.shape) length = length.is_constant() ? length : symbols[symbols_in(length)[0]];
    }
    const WorkingSizes sizes(analyze(graph_, inputs, pool).rules, pool, symbols.size());
    if (const Rule* rule = problem_.has_export_size() ? nullptr : rule_that_ties_batch_to_sides(sizes, pool)) {
      fail(
          "this model is frozen inside, at a size that it does not show\n  {} takes some sizes only in a larger "
          "batch\n  "
          "instead: give the size of the trace with --exported-at",
          with_source(rule->node, rule->source));
    }
    verification_.settlement = find_settlement(walk_, [&sizes](const Shape& at) { return sizes.works(at); });
    std::map<AxisRole, SymbolGroup> groups;
    for (int symbol = 0; symbol < ssize(symbols); ++symbol) {
      if (problem_.roles[symbol] == AxisRole::batch) continue;
      groups[problem_.roles[symbol]].push_back(symbol);
      if (const AxisSizes& axis = sizes.axes()[symbol]; axis.period != 1 || axis.last)
        verification_.limits.push_back(fmt::format("{}: {}", pool.symbols()[symbol].name, in_words(axis)));
    }
    Shape other = problem_.original.symbols;
    for (const auto& [role, moving] : groups) {
      // Smaller, so that it runs sooner; odd, and unlike the other side, so that it tests more.
      const int64_t aim = (other[moving[0]] * (role == AxisRole::width ? 4 : 5) / 8) | 1;
      if (move_away(sizes, moving, aim, other) || !problem_.frozen[moving[0]]) continue;
      Shape doubled = problem_.original.symbols;
      for (const int symbol : moving) doubled[symbol] *= 2;
      const Rule* rule = sizes.broken(doubled);
      fail("this model cannot be made exact at other sizes\n  {}\n  instead: export the model again with dynamic axes",
           rule != nullptr ? explain(*rule, doubled) : "it takes no size near its own");
    }
    return other;
  }

  /// The first picture of a larger batch must give what it gave alone.
  void try_larger_batch(const Shape& size, const std::vector<Tensor>& alone) {
    Shape symbols = size;
    for (std::size_t symbol = 0; symbol < symbols.size(); ++symbol) {
      if (problem_.roles[symbol] == AxisRole::batch && problem_.frozen[symbol]) ++symbols[symbol];
    }
    if (symbols == size) return;
    const std::vector<Shape> shapes = problem_.shapes_at(symbols);
    std::vector<Tensor> together;
    try {
      together = run_at(symbols);
    } catch (const Error& error) {
      if (error.cause() == Cause::internal) throw;
      verification_.batch_fault = error.what();
      return;
    }
    // Dynamic quantization takes one scale for the whole batch, in the original too.
    for (std::size_t i = 0; i < alone.size() && !has_any({"DynamicQuantizeLinear"}); ++i) {
      const Shape& one = alone[i].shape();
      const Shape& many = together[i].shape();
      const bool grows_inside = one != many && one[0] == many[0];
      const bool follows_data = !problem_.original.trace.facts[problem_.graph().outputs[i]].shape.empty() &&
                                !to_shape(problem_.original.trace.facts[problem_.graph().outputs[i]].shape);
      if (grows_inside || follows_data || difference(together[i], alone[i]).empty()) continue;
      verification_.batch_fault =
          fmt::format("in a larger batch, output '{}' of one picture depends on the others", model_.outputs()[i].name);
      return;
    }
    verification_.checks.push_back(fmt::format("runs at {}, with each picture on its own", describe_shapes(shapes)));
  }

  const Walk& walk_;
  const Problem& problem_;
  const Graph& graph_;
  std::shared_ptr<const Backend> backend_;
  CompiledModel model_;
  Verification verification_;
};

}  // namespace

Verification verify_repair(const Walk& walk, const Graph& repaired) { return Verifier(walk, repaired).run(); }

}  // namespace anysize::unfreezer
