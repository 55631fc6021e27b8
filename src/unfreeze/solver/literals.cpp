#include "unfreeze/solver/literals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace anysize::unfreezer {
namespace {

constexpr int most_literal_digits = 5;

/// `value` is positive, and has this many significant digits.
int cost_of_digits(double value, int digits) {
  constexpr std::array familiar = {0.99, 0.999, 127.5, 180.0, 224.0, 255.0, 360.0, 65535.0};
  const bool is_whole = value == std::floor(value);
  if (int exponent = 0; std::frexp(value, &exponent) == 0.5) {
    const int doublings = std::abs(exponent - 1);
    return doublings <= 10 ? std::min(doublings, 4) : 6;
  }
  if (value == 3) return 2;
  if (rounds_to(std::pow(10, std::round(std::log10(value))), value)) return 3;
  if (std::ranges::count(familiar, value) != 0) return 4;
  const int by_digits = 3 * digits + (is_whole ? 1 : 2);
  // As the sides of pictures and the widths of layers are.
  return value <= 2048 && std::fmod(value, 16) == 0 ? std::min(by_digits, 6) : by_digits;
}

Literal by_its_digits(double number) {
  const double leading = std::floor(std::log10(number));
  for (int digits = 1; digits <= most_literal_digits; ++digits) {
    const double places = digits - 1 - leading;
    const double unit = std::pow(10, std::abs(places));
    const double value = places >= 0 ? std::round(number * unit) / unit : std::round(number / unit) * unit;
    if (rounds_to(value, number)) return {value, cost_of_digits(value, digits)};
  }
  return {number, unwritable};
}

}  // namespace

bool rounds_to(double exact, double written) { return exact == written || std::abs(exact / written - 1) < 3e-7; }

Literal as_literal(double number) {
  if (number == 0) return {};
  if (!std::isfinite(number)) return {number, 0};
  // The number is `unit` times a plain literal to the power `power`.
  struct Spelling {
    double power;
    double unit;
    int cost;
  };
  constexpr std::array<Spelling, 9> spellings = {{{1, 1, 0},
                                                  {-1, 1, 1},
                                                  {2, 1, 2},
                                                  {-2, 1, 2},
                                                  {0.5, 1, 3},
                                                  {-0.5, 1, 3},
                                                  {1, std::numbers::pi, 3},
                                                  {1, std::numbers::ln2, 4},
                                                  {1, std::numbers::log2e, 4}}};
  Literal cheapest{number, unwritable};
  for (const auto& [power, unit, cost] : spellings) {
    if (cost >= cheapest.cost) break;
    const Literal plain = by_its_digits(std::pow(std::abs(number) / unit, 1 / power));
    const double value = std::copysign(unit * std::pow(plain.value, power), number);
    if (plain.cost + cost < cheapest.cost && rounds_to(value, number)) cheapest = {value, plain.cost + cost};
  }
  return cheapest;
}

}  // namespace anysize::unfreezer
