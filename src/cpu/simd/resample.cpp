// The two passes of a separable Resize: along a row, and between rows.
#include <hwy/cache_control.h>

#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace anysize::cpu::HWY_NAMESPACE {
namespace {

/// Taps is 0 where their number is known only at run time.
template <int Taps>
void blend(const float* const* rows, const float* weights, int64_t taps, Target to, int64_t pieces, int64_t length) {
  const float* first = rows[0];
  const float* second = rows[1];
  const Vec first_weight = splat(weights[0]);
  const Vec second_weight = splat(weights[1]);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    for_each_vector(length, [=](int64_t i, int64_t count) HWY_ATTR {
      const int64_t at = piece * length + i;
      Vec sum = hn::MulAdd(load_some(second + at, count), second_weight, load_some(first + at, count) * first_weight);
      for (int64_t tap = 2; Taps == 0 && tap < taps; ++tap)
        sum = hn::MulAdd(load_some(rows[tap] + at, count), splat(weights[tap]), sum);
      store_some(sum, to[piece] + i, count);
    });
  }
}

/// Only whole cache lines can bypass the cache.
void stream_blend(const float* const* rows, const float* weights, float* to, int64_t length) {
  constexpr int64_t line = 64 / sizeof(float);
  const int64_t head = std::min<int64_t>(-reinterpret_cast<std::uintptr_t>(to) / sizeof(float) % line, length);
  const int64_t tail = length - (length - head) % line;
  __builtin_prefetch(to + tail, 1);
  const auto blend_part = [&](int64_t begin, int64_t end) HWY_ATTR {
    const float* parts[] = {rows[0] + begin, rows[1] + begin};
    blend<2>(parts, weights, 2, {to + begin}, 1, end - begin);
  };
  blend_part(0, head);
  const float* first = rows[0];
  const float* second = rows[1];
  const Vec first_weight = splat(weights[0]);
  const Vec second_weight = splat(weights[1]);
  for (int64_t i = head; i < tail; i += lanes)
    hn::Stream(hn::MulAdd(load(second + i), second_weight, load(first + i) * first_weight), floats, to + i);
  blend_part(tail, length);
}

void blend_rows(const float* const* rows, const float* weights, int64_t taps, Target to, int64_t pieces,
                int64_t length) {
  if (taps < 2) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      for_each_vector(length, [=](int64_t i, int64_t count) HWY_ATTR {
        store_some(taps == 1 ? load_some(rows[0] + piece * length + i, count) * splat(weights[0]) : splat(0),
                   to[piece] + i, count);
      });
    }
    return;
  }
  (taps == 2 ? blend<2> : blend<0>)(rows, weights, taps, to, pieces, length);
}

/// from[indices[lane]], for indices that never decrease. A gather is slow, so near ones are picked from registers.
HWY_INLINE Vec pick(const float* from, int64_t length, const std::int32_t* indices) {
  const hn::RebindToSigned<Floats> ints;
  const auto wanted = hn::LoadU(ints, indices);
  const std::int32_t first = indices[0];
  const std::int32_t span = indices[lanes - 1] - first;
  if (span >= 4 * lanes) return hn::GatherIndex(floats, from, wanted);
  const auto within = hn::Sub(wanted, hn::Set(ints, first));
  const auto lane = hn::IndicesFromVec(floats, hn::And(within, hn::Set(ints, lanes - 1)));
  Vec picked = hn::TableLookupLanes(load_some(from + first, length - first), lane);
  for (std::int32_t next = lanes; next <= span; next += lanes) {
    const Vec further = hn::TableLookupLanes(load_some(from + first + next, length - first - next), lane);
    picked = hn::IfThenElse(hn::RebindMask(floats, hn::Lt(within, hn::Set(ints, next))), picked, further);
  }
  return picked;
}

void resample_plane(const RowSampling& given, const float* from, float* to) {
  const RowSampling sampling = given;
  for (int64_t x = 0; x < sampling.length; x += lanes) {
    Vec sum = pick(from, sampling.input_length, sampling.indices + x);
    if (sampling.weights != nullptr) sum *= load(sampling.weights + x);
    for (int64_t at = x + sampling.pitch; at < sampling.taps * sampling.pitch; at += sampling.pitch) {
      sum = hn::MulAdd(pick(from, sampling.input_length, sampling.indices + at), load(sampling.weights + at), sum);
    }
    store_some(sum, to + x, sampling.length - x);
  }
}

void resample_pixels(const RowSampling& given, Source from, Target to, int64_t channels) {
  const RowSampling sampling = given;
  for (int64_t x = 0; x < sampling.length; ++x) {
    const float* first = from[sampling.indices[x]];
    for_each_vector(channels, [=](int64_t c, int64_t count) HWY_ATTR {
      Vec sum = load_some(first + c, count);
      if (sampling.weights != nullptr) sum *= splat(sampling.weights[x]);
      for (int64_t at = x + sampling.pitch; at < sampling.taps * sampling.pitch; at += sampling.pitch) {
        sum = hn::MulAdd(load_some(from[sampling.indices[at]] + c, count), splat(sampling.weights[at]), sum);
      }
      store_some(sum, to[x] + c, count);
    });
  }
}

}  // namespace

void add_resample(Kernels& table) {
  table.blend_rows = blend_rows;
  table.stream_blend = stream_blend;
  table.flush_streams = hwy::FlushStream;
  table.resample_plane = resample_plane;
  table.resample_pixels = resample_pixels;
}

}  // namespace anysize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
