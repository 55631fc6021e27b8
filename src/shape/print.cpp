// Formulas as a person would write them.
#include <algorithm>
#include <bit>
#include <random>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "shape/polynomial.h"
#include "shape/program.h"

namespace anysize {
namespace {

/// How tightly a piece of text holds together, loosest first.
enum class Binding { disjunction, conjunction, comparison, sum, product, atom };

struct Text {
  std::string text;
  Binding binding = Binding::atom;

  std::string within(Binding context) const { return binding < context ? "(" + text + ")" : text; }
};

bool is_condition(const ExprNode* node) {
  if (node == nullptr) return false;
  const auto& operands = node->operands;
  switch (node->kind) {
    case ExprKind::is_zero:
    case ExprKind::is_nonnegative:
    case ExprKind::real_less:
    case ExprKind::real_equal: return true;
    case ExprKind::min:
    case ExprKind::max: {
      const Interval first = operands[0].expr().interval();
      return first.min >= 0 && first.max <= 1 && is_condition(operands[1].node);
    }
    case ExprKind::sum:
      return node->constant == 1 && operands.size() == 1 && operands[0].value == -1 && is_condition(operands[0].node);
    default: return false;
  }
}

/// A Resize takes a scale, not a size. So where PyTorch's size matters, a model nudges the scale's last bit until it
/// gives that size, and the formula runs to pages. This finds the size inside: one that agrees at 1,024 seeded sizes.
const ExprNode& size_aimed_at(const ExprNode& node) {
  SizeProgram program;
  const SizeProgram::Slot whole = program.add(Expr::of(&node));
  std::map<int, std::pair<const ExprNode*, SizeProgram::Slot>> candidates;
  std::set<const ExprNode*> seen;
  for (std::vector<ExprOperand> pending = node.operands; !pending.empty();) {
    const ExprNode* part = pending.back().node;
    pending.pop_back();
    if (part == nullptr || !seen.insert(part).second) continue;
    if (part->kind == ExprKind::truncate) candidates[part->id] = {part, program.add(Expr::of(part))};
    pending.insert(pending.end(), part->operands.begin(), part->operands.end());
  }
  constexpr std::size_t most_readable_parts = 16;
  if (seen.size() <= most_readable_parts) return node;
  std::minstd_rand random;  // NOLINT(cert-msc51-cpp): a formula must print alike every time
  std::vector<int64_t> results;
  for (int trial = 0; trial < 1024 && !candidates.empty(); ++trial) {
    Shape symbols;
    for (const Symbol& symbol : node.pool->symbols())
      symbols.push_back(std::clamp<int64_t>(16 + random() % 4096, symbol.range.min, symbol.range.max));
    program.run(symbols, results);
    std::erase_if(candidates, [&](const auto& entry) { return results[entry.second.second] != results[whole]; });
  }
  return candidates.empty() ? node : *candidates.begin()->second.first;
}

class Printer {
 public:
  Text print(Expr expr) { return expr.node() != nullptr ? print(*expr.node()) : print(Polynomial(expr)); }

  Text print(const Real& real) {
    if (real.node() != nullptr) return print(*real.node());
    const double value = *real.constant();
    const auto narrowed = static_cast<float>(value);
    return {narrowed == value ? fmt::format("{}", narrowed) : fmt::format("{}", value)};
  }

 private:
  Text print(const Polynomial& polynomial) {
    // What is added comes before what is taken away.
    std::vector<std::pair<bool, std::string>> parts;
    const auto magnitude = [](int64_t value) { return fmt::format("{}", value).substr(value < 0 ? 1 : 0); };
    for (const auto& [node, coefficient] : polynomial.terms) {
      const std::string factor = std::abs(coefficient) == 1 ? "" : magnitude(coefficient) + "*";
      parts.emplace_back(coefficient < 0, factor + print(*node).within(Binding::product));
    }
    if (polynomial.constant != 0 || parts.empty())
      parts.emplace_back(polynomial.constant < 0, magnitude(polynomial.constant));
    if (parts[0].first) std::stable_partition(parts.begin(), parts.end(), [](const auto& part) { return !part.first; });

    std::string text = (parts[0].first ? "-" : "") + parts[0].second;
    for (const auto& [negative, part] : std::span(parts).subspan(1)) text += (negative ? " - " : " + ") + part;
    if (parts.size() > 1) return {text, Binding::sum};
    const bool plain = polynomial.terms.empty() ||
                       (polynomial.terms[0].value == 1 && polynomial.terms[0].node->kind != ExprKind::product);
    return {text, plain ? Binding::atom : Binding::product};
  }

  Text division(const ExprNode& node) {
    Polynomial dividend(node.operands[0].expr());
    const Expr divisor = node.operands[1].expr();
    const bool rounds_up = divisor.is_constant() && dividend.constant == *divisor.constant() - 1;
    if (rounds_up) dividend.constant = 0;
    return {fmt::format("{}({}/{})", rounds_up ? "ceil" : "floor", print(dividend).within(Binding::product),
                        print(divisor).within(Binding::atom))};
  }

  /// Compares `node`'s operand with zero, with each term on the side where it is positive.
  Text comparison(const ExprNode& node, std::string_view relation) {
    const Polynomial difference(node.operands[0].expr());
    Polynomial left;
    Polynomial right;
    for (const auto& [term, coefficient] : difference.terms) {
      (coefficient > 0 ? left : right).terms.push_back({term, std::abs(coefficient)});
    }
    if (left.terms.empty()) {
      return {fmt::format("{} <= {}", print(right).text, difference.constant), Binding::comparison};
    }
    right.constant = -difference.constant;
    return {fmt::format("{} {} {}", print(left).text, relation, print(right).text), Binding::comparison};
  }

  Text negation(const ExprNode& condition) {
    if (condition.kind == ExprKind::is_zero) return comparison(condition, "!=");
    return {"not " + print(condition).within(Binding::atom), Binding::comparison};
  }

  Text operand(const ExprNode& node, std::size_t index) {
    const ExprOperand operand = node.operands[index];
    const bool is_integer = node.kind < ExprKind::truncate || node.kind == ExprKind::real_scaled;
    if (operand.node != nullptr || is_integer) return print(operand.expr());
    return print(Real(std::bit_cast<double>(operand.value)));
  }

  Text call(const ExprNode& node, std::string_view name) {
    std::vector<std::string> arguments;
    for (std::size_t i = 0; i < node.operands.size(); ++i) arguments.push_back(operand(node, i).text);
    return {fmt::format("{}({})", name, join(arguments, ", "))};
  }

  /// Left-associative, as floats must be: the brackets show the order of rounding.
  Text infix(const ExprNode& node, std::string_view sign, Binding binding) {
    const auto tighter = static_cast<Binding>(static_cast<int>(binding) + 1);
    std::string text = operand(node, 0).within(binding);
    for (std::size_t i = 1; i < node.operands.size(); ++i) text += std::string(sign) + operand(node, i).within(tighter);
    return {text, binding};
  }

  Text print(const ExprNode& node) {
    // Shared parts make a formula's text exponentially longer than the formula.
    if (--nodes_left_ < 0) return {"..."};
    switch (node.kind) {
      case ExprKind::symbol: return {node.pool->symbols()[node.constant].name};
      case ExprKind::sum:
        return is_condition(&node) ? negation(*node.operands[0].node) : print(Polynomial(Expr::of(&node)));
      case ExprKind::product: return infix(node, "*", Binding::product);
      case ExprKind::floor_div: return division(node);
      case ExprKind::min: return is_condition(&node) ? infix(node, " and ", Binding::conjunction) : call(node, "min");
      case ExprKind::max: return is_condition(&node) ? infix(node, " or ", Binding::disjunction) : call(node, "max");
      case ExprKind::is_zero: return comparison(node, "=");
      case ExprKind::is_nonnegative: return comparison(node, ">=");
      case ExprKind::select:
      case ExprKind::real_select: return call(node, "if");
      case ExprKind::truncate: {
        const ExprNode& plain = size_aimed_at(node);
        return call(plain, plain.range.min >= 0 ? "floor" : "int");
      }
      case ExprKind::real_less: return infix(node, " < ", Binding::comparison);
      case ExprKind::real_equal: return infix(node, " = ", Binding::comparison);
      case ExprKind::real_scaled:
        if (node.constant == 0) return operand(node, 0);
        return {fmt::format("{}/{}", operand(node, 0).within(Binding::product), 1 << -node.constant), Binding::product};
      case ExprKind::real_add: return infix(node, " + ", Binding::sum);
      case ExprKind::real_subtract: return infix(node, " - ", Binding::sum);
      case ExprKind::real_multiply: return infix(node, "*", Binding::product);
      case ExprKind::real_divide: return infix(node, "/", Binding::product);
      case ExprKind::real_pow: return call(node, "pow");
      case ExprKind::real_min: return call(node, "min");
      case ExprKind::real_max: return call(node, "max");
      case ExprKind::real_narrow: return call(node, "float32");
      case ExprKind::real_floor: return call(node, "floor");
      case ExprKind::real_ceil: return call(node, "ceil");
      case ExprKind::real_round: return call(node, "round");
      case ExprKind::real_sqrt: return call(node, "sqrt");
    }
    fail<InternalError>("a formula has an unknown operation");
  }

  int nodes_left_ = 300;
};

}  // namespace

std::string to_string(Expr expr) { return Printer().print(expr).text; }
std::string to_string(const Real& real) { return Printer().print(real).text; }

std::string to_string(std::span<const Expr> dims) {
  std::vector<std::string> parts;
  for (const Expr length : dims) parts.push_back(to_string(length));
  return "[" + join(parts, ", ") + "]";
}

}  // namespace anysize
