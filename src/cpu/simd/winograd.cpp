// Winograd's transforms, across channels. F(4x4, 3x3) uses the points 0, ±1/√2, ±√2 and infinity, which halves the
// rounding error of the usual 0, ±1, ±2. F(2x2, 3x3) uses 0, ±1 and infinity. The weights' side is in
// ../conv/winograd.cpp.
#include <numbers>

#include "cpu/simd/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

constexpr float root2 = std::numbers::sqrt2_v<float>;

HWY_INLINE void transform_input(const Vec (&d)[4], Vec (&to)[4]) {
  to[0] = d[2] - d[0];
  to[1] = d[2] + d[1];
  to[2] = d[2] - d[1];
  to[3] = d[3] - d[1];
}

HWY_INLINE void transform_input(const Vec (&d)[6], Vec (&to)[6]) {
  const Vec even_near = hn::NegMulAdd(splat(2), d[2], d[4]);
  const Vec odd_near = hn::NegMulAdd(splat(2), d[1], d[3]);
  const Vec even_far = hn::NegMulAdd(splat(0.5F), d[2], d[4]);
  const Vec odd_far = hn::NegMulAdd(splat(0.5F), d[1], d[3]);
  to[0] = hn::NegMulAdd(splat(2.5F), d[2], d[0] + d[4]);
  to[1] = hn::MulAdd(splat(root2 / 2), odd_near, even_near);
  to[2] = hn::NegMulAdd(splat(root2 / 2), odd_near, even_near);
  to[3] = hn::MulAdd(splat(root2), odd_far, even_far);
  to[4] = hn::NegMulAdd(splat(root2), odd_far, even_far);
  to[5] = hn::NegMulAdd(splat(2.5F), d[3], d[1] + d[5]);
}

HWY_INLINE void transform_output(const Vec (&m)[4], Vec (&to)[2]) {
  to[0] = m[0] + m[1] + m[2];
  to[1] = m[1] - m[2] + m[3];
}

HWY_INLINE void transform_output(const Vec (&m)[6], Vec (&to)[4]) {
  const Vec even_near = m[1] + m[2];
  const Vec odd_near = m[1] - m[2];
  const Vec even_far = m[3] + m[4];
  const Vec odd_far = m[3] - m[4];
  to[0] = m[0] + even_near + even_far;
  to[1] = hn::MulAdd(splat(root2 / 2), odd_near, splat(root2) * odd_far);
  to[2] = hn::MulAdd(splat(0.5F), even_near, even_far + even_far);
  to[3] = hn::MulAdd(splat(root2 / 4), odd_near, hn::MulAdd(splat(2 * root2), odd_far, m[5]));
}

template <int Side>
void input_tile(const WinogradInput& tile) {
  const auto [pixels, channels, target, stride, ahead] = tile;
  for (int64_t channel = 0; channel < channels; channel += lanes) {
    const int64_t count = channels - channel;
    Vec across[Side][Side];
    ANYSIZE_UNROLL
    for (int y = 0; y < Side; ++y) {
      Vec row[Side];
      ANYSIZE_UNROLL
      for (int x = 0; x < Side; ++x) row[x] = load_some(pixels[y * Side + x] + channel, count);
      ANYSIZE_UNROLL
      for (int x = 2; x < Side; ++x) __builtin_prefetch(pixels[y * Side + x] + channel + ahead, 0, 2);
      transform_input(row, across[y]);
    }
    float* to = target + channel;
    ANYSIZE_UNROLL
    for (int x = 0; x < Side; ++x) {
      Vec column[Side];
      Vec result[Side];
      ANYSIZE_UNROLL
      for (int y = 0; y < Side; ++y) column[y] = across[y][x];
      transform_input(column, result);
      ANYSIZE_UNROLL
      for (int y = 0; y < Side; ++y, to += stride) store(result[y], to);
    }
  }
}

template <int Side>
void output_tile(const WinogradOutput& tile) {
  constexpr int outputs = Side - 2;
  const WinogradOutput copy = tile;
  const auto& [source, stride, first_channel, channels, biases, pixels, residuals, epilogue] = copy;
  for (int64_t done = 0; done < channels; done += lanes) {
    const int64_t channel = first_channel + done;
    const int64_t count = channels - done;
    const float* from = source + done;
    Vec down[Side][outputs];
    ANYSIZE_UNROLL
    for (int x = 0; x < Side; ++x) {
      Vec column[Side];
      ANYSIZE_UNROLL
      for (int y = 0; y < Side; ++y, from += stride) column[y] = load(from);
      transform_output(column, down[x]);
    }
    const Vec bias = load(biases + channel);
    Vec result[outputs * outputs];
    ANYSIZE_UNROLL
    for (int y = 0; y < outputs; ++y) {
      Vec row[Side];
      Vec sums[outputs];
      ANYSIZE_UNROLL
      for (int x = 0; x < Side; ++x) row[x] = down[x][y];
      transform_output(row, sums);
      ANYSIZE_UNROLL
      for (int x = 0; x < outputs; ++x) result[y * outputs + x] = sums[x] + bias;
    }
    finish<1>(epilogue, copy.bias + channel, result, [&]() ANYSIZE_INLINE_LAMBDA {
      if (copy.residuals == nullptr) return;
      ANYSIZE_UNROLL
      for (int i = 0; i < outputs * outputs; ++i) {
        if (copy.pixels[i] != nullptr) result[i] += load_some(copy.residuals[i] + channel, count);
      }
    });
    // A tile that has its last pixel has them all.
    if (HWY_LIKELY(count >= lanes && pixels[outputs * outputs - 1] != nullptr)) {
      ANYSIZE_UNROLL
      for (int i = 0; i < outputs * outputs; ++i) store(result[i], pixels[i] + channel);
      continue;
    }
    ANYSIZE_UNROLL
    for (int i = 0; i < outputs * outputs; ++i) {
      if (pixels[i] != nullptr) store_some(result[i], pixels[i] + channel, count);
    }
  }
}

}  // namespace

void add_winograd(Kernels& table) {
  table.winograd_input[0] = input_tile<4>;
  table.winograd_input[1] = input_tile<6>;
  table.winograd_output[0] = output_tile<4>;
  table.winograd_output[1] = output_tile<6>;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
