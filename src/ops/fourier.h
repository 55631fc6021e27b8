// The fast Fourier transform, in O(n log n) whatever the length.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/resource_limits.h"

namespace anysize {

/// Unlike std::complex, it may hold vectors, with a lane for each of several lines.
template <class Number>
struct Complex {
  Number real = {};
  Number imaginary = {};

  Complex operator+(const Complex& other) const { return {real + other.real, imaginary + other.imaginary}; }
  Complex operator-(const Complex& other) const { return {real - other.real, imaginary - other.imaginary}; }
  Complex operator*(const Complex<double>& other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
  Complex scaled(double factor) const { return {real * factor, imaginary * factor}; }
  Complex conjugate() const { return {real, -imaginary}; }
};

/// The forward transform of one length. `Number` is a double, or a vector of them.
template <class Number>
class Fourier {
 public:
  explicit Fourier(int64_t length)
      : length_(length),
        padded_(is_power_of_two() ? length : static_cast<int64_t>(std::bit_ceil<std::uint64_t>(2 * length))),
        line_(checked_zeros<Complex<Number>>(padded_)),
        spare_(padded_) {
    for (int64_t i = 0; i < padded_ / 2; ++i) roots_.push_back(turn(i, padded_));
    if (is_power_of_two()) return;
    filter_.resize(padded_);
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), ++i) {
      chirp_.push_back(turn(square, 2 * length));
      filter_[i] = filter_[(padded_ - i) % padded_] = chirp_[i].conjugate().scaled(1 / static_cast<double>(padded_));
    }
    std::vector<Complex<double>> spare(padded_);
    transform_padded(filter_, spare);
  }

  /// Roughly, for one transform.
  int64_t operations() const { return 20 * padded_; }

  /// Where the next transform's input goes.
  std::span<Complex<Number>> line() { return std::span(line_).first(length_); }

  std::span<const Complex<Number>> transform() {
    if (is_power_of_two()) {
      transform_padded(line_, spare_);
      return line();
    }
    // Bluestein: j*k = (j² + k² - (k - j)²)/2 makes it a convolution, which may be padded to a power of two.
    for (int64_t i = 0; i < padded_; ++i) line_[i] = i < length_ ? line_[i] * chirp_[i] : Complex<Number>();
    transform_padded(line_, spare_);
    for (int64_t i = 0; i < padded_; ++i) line_[i] = (line_[i] * filter_[i]).conjugate();
    transform_padded(line_, spare_);
    for (int64_t i = 0; i < length_; ++i) line_[i] = line_[i].conjugate() * chirp_[i];
    return line();
  }

 private:
  static Complex<double> turn(int64_t part, int64_t whole) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole);
    return {std::cos(angle), std::sin(angle)};
  }

  bool is_power_of_two() const { return std::has_single_bit<std::uint64_t>(length_); }

  /// Stockham's order, which goes back and forth between two lines and needs no reversal of bits.
  template <class Line>
  void transform_padded(Line& line, Line& spare) const {
    const int64_t half = padded_ / 2;
    for (int64_t run = 1; run < padded_; run *= 2, line.swap(spare)) {
      const auto* from = line.data();
      auto* to = spare.data();
      for (int64_t start = 0; start < half; start += run) {
        const Complex<double> root = roots_[start];
        for (int64_t i = start; i < start + run; ++i) {
          const auto first = from[i];
          const auto second = from[i + half];
          to[i + start] = first + second;
          to[i + start + run] = (first - second) * root;
        }
      }
    }
  }

  int64_t length_;
  int64_t padded_;
  std::vector<Complex<Number>> line_;
  std::vector<Complex<Number>> spare_;
  std::vector<Complex<double>> roots_;
  std::vector<Complex<double>> chirp_;
  std::vector<Complex<double>> filter_;
};

}  // namespace anysize
