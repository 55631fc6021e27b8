// A printed formula must mean what the formula does, to someone who reads it by the usual rules of precedence.
#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string_view>

#include "brute_force.h"
#include "property.h"

namespace anysize::test {
namespace {

/// Evaluates the text as ordinary mathematics, in which "/" does not round.
class Reader {
 public:
  Reader(std::string_view text, const Domain::Point& point) : rest_(text), point_(point) {}

  double whole() {
    const double value = disjunction();
    if (!rest_.empty()) falsified("cannot read '{}'", rest_);
    return value;
  }

 private:
  static double truth(bool holds) { return holds ? 1 : 0; }

  bool skip(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  double disjunction() {
    double value = conjunction();
    while (skip(" or ")) value = truth((conjunction() != 0) || value != 0);
    return value;
  }

  double conjunction() {
    double value = comparison();
    while (skip(" and ")) value = truth((comparison() != 0) && value != 0);
    return value;
  }

  double comparison() {
    if (skip("not ")) return truth(comparison() == 0);
    const double left = sum();
    if (skip(" = ")) return truth(left == sum());
    if (skip(" != ")) return truth(left != sum());
    if (skip(" >= ")) return truth(left >= sum());
    if (skip(" <= ")) return truth(left <= sum());
    return left;
  }

  double sum() {
    double value = term();
    for (bool adds = false; (adds = skip(" + ")) || skip(" - ");) value += adds ? term() : -term();
    return value;
  }

  double term() {
    double value = atom();
    for (bool times = false; (times = skip("*")) || skip("/");) value = times ? value * atom() : value / atom();
    return value;
  }

  std::vector<double> arguments() {
    std::vector<double> values = {disjunction()};
    while (skip(", ")) values.push_back(disjunction());
    if (!skip(")")) falsified("no closing bracket before '{}'", rest_);
    return values;
  }

  double atom() {
    if (skip("-")) return -atom();
    if (skip("(")) return arguments().at(0);
    if (skip("floor(")) return std::floor(arguments().at(0));
    if (skip("ceil(")) return std::ceil(arguments().at(0));
    if (const bool least = skip("min("); least || skip("max(")) {
      const std::vector<double> values = arguments();
      return least ? std::min(values.at(0), values.at(1)) : std::max(values.at(0), values.at(1));
    }
    if (skip("if(")) {
      const std::vector<double> values = arguments();
      return values.at(values.at(0) != 0 ? 1 : 2);
    }
    for (std::size_t symbol = 0; symbol < point_.size(); ++symbol) {
      if (skip(std::string_view("ABC").substr(symbol, 1))) return static_cast<double>(point_.at(symbol));
    }
    std::size_t digits = 0;
    const double number = std::stod(std::string(rest_), &digits);
    rest_.remove_prefix(digits);
    return number;
  }

  std::string_view rest_;
  Domain::Point point_;
};

TEST(BruteForce, PrintedFormulasReadAsTheirValue) {
  for_all(2000, [] {
    Domain domain;
    const SampledExpr sampled = domain.integer(3);
    const std::string text = to_string(sampled.formula);
    if (text.find("...") != std::string::npos) return;
    for (std::size_t i = 0; i < sampled.values.size(); i += 7) {
      if (!sampled.values[i]) continue;
      const double read = Reader(text, domain.points()[i]).whole();
      if (read != static_cast<double>(*sampled.values[i])) {
        falsified("{} is {}, but '{}' reads as {}", sampled.recipe, *sampled.values[i], text, read);
      }
    }
  });
}

}  // namespace
}  // namespace anysize::test
