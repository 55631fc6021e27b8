// Element by element on 8-bit tensors: sums, pools, resampling, and the way in from floats.
#include "cpu/simd/bytes.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// `Terms` is their number where it is worth knowing, and else 0.
template <Mix::Kind Kind, int Terms = 0>
HWY_NOINLINE void mix_lines(const Mix& given) {
  // Copies, which the compiler need not read again after each store of bytes.
  const Mix mix = given;
  const Mix::Term known[] = {mix.terms[0], mix.terms[Terms == 2 ? 1 : 0]};
  const Mix::Term* terms = Terms > 0 ? known : mix.terms;
  const int64_t term_count = Terms > 0 ? Terms : mix.term_count;
  const Encoder encoder(mix.encoding);
  const IntVec flip = hn::Set(ints, mix.flip);
  const Vec weight = splat(terms[0].weight);

  for (int64_t line = 0; line < mix.lines; ++line) {
    std::byte* to = mix.output + line * mix.output_stride * mix.encoding.element_bytes();
    for_each_vector(
        mix.length, [&](int64_t start, int64_t count) HWY_ATTR __attribute__((always_inline)) {
          const auto read = [&](const Mix::Term& term) HWY_ATTR {
            const uint8_t* from = term.data + line * term.stride;
            const IntVec bytes = term.repeats ? hn::Set(ints, *from) : load_some_bytes(from + start, count);
            return hn::Xor(bytes, flip) - hn::Set(ints, term.zero_point);
          };
          IntVec exact = read(terms[0]);
          Vec result = splat(0);
          if constexpr (Kind == Mix::Kind::weighted) {
            result = hn::MulAdd(hn::ConvertTo(floats, exact), weight, splat(mix.shift));
            for (int64_t t = 1; t < term_count; ++t) {
              result = hn::MulAdd(hn::ConvertTo(floats, read(terms[t])), splat(terms[t].weight), result);
            }
          } else if constexpr (Kind == Mix::Kind::product) {
            result = hn::ConvertTo(floats, exact * read(terms[1])) * weight;
          } else if constexpr (Kind == Mix::Kind::max) {
            for (int64_t t = 1; t < term_count; ++t) exact = hn::Max(exact, read(terms[t]));
            result = hn::ConvertTo(floats, exact) * weight;
          } else {
            // Any more bytes than this could overflow.
            constexpr int64_t batch = 1 << 23;
            for (int64_t first = 1; first <= term_count; first += batch, exact = hn::Zero(ints)) {
              for (int64_t t = first; t < std::min(first + batch, term_count); ++t) exact += read(terms[t]);
              result += hn::ConvertTo(floats, exact);
            }
            result = result * weight / splat(mix.divisor);
          }
          encoder.write(result, to, start, count);
        });
  }
}

void mix(const Mix& mix) {
  using Kind = Mix::Kind;
  if (mix.kind == Kind::product) return mix_lines<Kind::product, 2>(mix);
  if (mix.kind == Kind::mean) return mix_lines<Kind::mean>(mix);
  if (mix.kind == Kind::max) return mix_lines<Kind::max>(mix);
  if (mix.term_count == 1) return mix_lines<Kind::weighted, 1>(mix);
  if (mix.term_count == 2) return mix_lines<Kind::weighted, 2>(mix);
  mix_lines<Kind::weighted>(mix);
}

void quantize(const float* from, float scale, const Encoding& encoding, std::byte* to, int64_t length) {
  const Encoder encoder(encoding);
  for_each_vector(length, [&](int64_t start, int64_t count) HWY_ATTR {
    encoder.write(load_some(from + start, count) / splat(scale), to, start, count);
  });
}

/// The zeros after a short last vector do no harm: a quantized range always holds zero.
void widen_range(const float* from, int64_t length, float& lowest, float& highest) {
  Vec low = splat(lowest);
  Vec high = splat(highest);
  for_each_vector(length, [&](int64_t start, int64_t count) HWY_ATTR {
    const Vec value = load_some(from + start, count);
    low = hn::Min(value, low);
    high = hn::Max(value, high);
  });
  lowest = hn::GetLane(hn::MinOfLanes(floats, low));
  highest = hn::GetLane(hn::MaxOfLanes(floats, high));
}

}  // namespace

void add_byte_lines(Kernels& table) {
  table.bytes.mix = mix;
  table.bytes.quantize = quantize;
  table.bytes.widen_range = widen_range;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
