// Loading and storing elements of any type as floats, a pack at a time.
#pragma once

#include <cuda_fp16.h>

#include "cuda/kernels/arguments.h"

#define ANYSIZE_INLINE __device__ __forceinline__
#define ANYSIZE_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

// This lets a kernel index its arguments where they lie, and not in each thread's copy.
#if __CUDA_ARCH__ >= 700
#define ANYSIZE_ARGUMENTS const __grid_constant__
#else
#define ANYSIZE_ARGUMENTS const
#endif

namespace anysize::cuda {

constexpr int warp_threads = 32;
constexpr uint32_t whole_warp = 0xffffffff;

struct Pack {
  float at[pack_length];
};

/// Unrolled, so that what `body` indexes stays in registers.
template <int Count, class Body>
ANYSIZE_INLINE void unrolled(Body body) {
#pragma unroll
  for (int i = 0; i < Count; ++i) body(i);
}

template <class Value>
ANYSIZE_INLINE Pack make_pack(Value value) {
  Pack pack;
  unrolled<pack_length>([&](int i) { pack.at[i] = value(i); });
  return pack;
}

ANYSIZE_INLINE Pack pack_of(float value) {
  return make_pack([=](int) { return value; });
}

ANYSIZE_INLINE uint32_t item_of_thread() { return blockIdx.x * block_threads + threadIdx.x; }

/// Divides `number` in place, and returns the remainder.
ANYSIZE_INLINE int split_off(uint32_t& number, const Divisor& divisor) {
  const uint32_t quotient = (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
  const uint32_t remainder = number - quotient * divisor.value;
  number = quotient;
  return static_cast<int>(remainder);
}

ANYSIZE_INLINE bool is_aligned(const void* address) { return reinterpret_cast<uintptr_t>(address) % 16 == 0; }

ANYSIZE_INLINE float load(const Pointer& from, int64_t offset) {
  if (from.type == Element::f16) return __half2float(static_cast<const __half*>(from.data)[offset]);
  if (from.type == Element::f32) return static_cast<const float*>(from.data)[offset];
  return static_cast<const uint8_t*>(from.data)[offset];
}

ANYSIZE_INLINE void store(const Pointer& to, int64_t offset, float value) {
  if (to.type == Element::f16) {
    static_cast<__half*>(to.data)[offset] = __float2half_rn(value);
  } else if (to.type == Element::f32) {
    static_cast<float*>(to.data)[offset] = value;
  } else {
    static_cast<uint8_t*>(to.data)[offset] = static_cast<uint8_t>(static_cast<int>(value));
  }
}

/// Calls `use` with a pointer of the floats' own type, so that a loop in it need not ask for each element.
template <class Use>
ANYSIZE_INLINE auto with_floats(const Pointer& floats, Use use) {
  if (floats.type == Element::f16) return use(static_cast<const __half*>(floats.data));
  return use(static_cast<const float*>(floats.data));
}

ANYSIZE_INLINE Pack load_aligned(const float* from) {
  const float4 low = reinterpret_cast<const float4*>(from)[0];
  const float4 high = reinterpret_cast<const float4*>(from)[1];
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

ANYSIZE_INLINE void store_aligned(float* to, const Pack& pack) {
  reinterpret_cast<float4*>(to)[0] = make_float4(pack.at[0], pack.at[1], pack.at[2], pack.at[3]);
  reinterpret_cast<float4*>(to)[1] = make_float4(pack.at[4], pack.at[5], pack.at[6], pack.at[7]);
}

union HalfPack {
  uint4 bits;
  __half2_raw pairs[pack_length / 2];
};

/// A pack as it lies in aligned memory. Loading it apart from its use lets several loads be under way at once.
template <class T>
struct Stored;

template <>
struct Stored<float> {
  static ANYSIZE_INLINE Stored at(const float* from) { return {load_aligned(from)}; }
  ANYSIZE_INLINE Pack widened() const { return pack; }

  Pack pack;
};

template <>
struct Stored<__half> {
  static ANYSIZE_INLINE Stored at(const __half* from) { return {*reinterpret_cast<const uint4*>(from)}; }
  ANYSIZE_INLINE Pack widened() const {
    const HalfPack loaded = {bits};
    return make_pack([&](int i) {
      const __half2 pair = loaded.pairs[i / 2];
      return i % 2 == 0 ? __low2float(pair) : __high2float(pair);
    });
  }

  uint4 bits;
};

ANYSIZE_INLINE void store_aligned(__half* to, const Pack& pack) {
  HalfPack narrow;
  unrolled<pack_length / 2>([&](int i) { narrow.pairs[i] = __floats2half2_rn(pack.at[2 * i], pack.at[2 * i + 1]); });
  *reinterpret_cast<uint4*>(to) = narrow.bits;
}

/// The first `bytes` of an aligned chunk, and zeros after them. With none, it reads nothing.
template <class T>
ANYSIZE_INLINE uint4 load_chunk(const T* from, int bytes) {
  const uint4 chunk = bytes > 0 ? __ldg(reinterpret_cast<const uint4*>(from)) : uint4{};
  const auto kept = [&](uint32_t word, int first) {
    return bytes >= first + 4 ? word : sizeof(T) == 2 && bytes > first ? word & 0xffff : 0;
  };
  return {sizeof(T) == 2 ? kept(chunk.x, 0) : chunk.x, kept(chunk.y, 4), kept(chunk.z, 8), kept(chunk.w, 12)};
}

template <class T>
ANYSIZE_INLINE uint4 load_chunk(const T* from, bool exists) {
  return exists ? __ldg(reinterpret_cast<const uint4*>(from)) : uint4{};
}

/// Moves each to the place before it. A loop that is not unrolled can then take them from the front, in registers.
template <class T, int Count>
ANYSIZE_INLINE void shift_forward(T (&values)[Count]) {
  unrolled<Count - 1>([&](int i) { values[i] = values[i + 1]; });
}

/// The first `count` elements, from 1 to a whole pack. The others are unspecified.
ANYSIZE_INLINE Pack load(const Pointer& from, int64_t offset, int64_t stride, int count) {
  if (count == pack_length && stride == 1) {
    const __half* halves = static_cast<const __half*>(from.data) + offset;
    if (from.type == Element::f16 && is_aligned(halves)) return Stored<__half>::at(halves).widened();
    const float* floats = static_cast<const float*>(from.data) + offset;
    if (from.type == Element::f32 && is_aligned(floats)) return load_aligned(floats);
  }
  Pack pack = pack_of(load(from, offset));
  if (stride == 0) return pack;
  unrolled<pack_length - 1>([&](int i) {
    if (i + 1 < count) pack.at[i + 1] = load(from, offset + (i + 1) * stride);
  });
  return pack;
}

ANYSIZE_INLINE void store(const Pointer& to, int64_t offset, int64_t stride, int count, const Pack& pack) {
  if (count == pack_length && stride == 1) {
    __half* halves = static_cast<__half*>(to.data) + offset;
    if (to.type == Element::f16 && is_aligned(halves)) return store_aligned(halves, pack);
    float* floats = static_cast<float*>(to.data) + offset;
    if (to.type == Element::f32 && is_aligned(floats)) return store_aligned(floats, pack);
  }
  unrolled<pack_length>([&](int i) {
    if (i < count) store(to, offset + i * stride, pack.at[i]);
  });
}

/// Up to a pack of one pixel's channels.
struct Piece {
  int image;
  int y;
  int x;
  int channel;
  int count;
};

ANYSIZE_INLINE int64_t offset_of(const Picture& picture, const Piece& piece) {
  return piece.image * picture.image_stride + piece.y * picture.row_stride + piece.x * picture.pixel_stride +
         piece.channel * picture.channel_stride;
}

ANYSIZE_INLINE Pack load(const Picture& picture, const Piece& piece) {
  return load(picture.start, offset_of(picture, piece), picture.channel_stride, piece.count);
}

ANYSIZE_INLINE void store(const Picture& picture, const Piece& piece, const Pack& pack, int64_t batch_offset = 0) {
  store(picture.start, batch_offset + offset_of(picture, piece), picture.channel_stride, piece.count, pack);
}

ANYSIZE_INLINE bool is_inside(const Picture& picture, int y, int x) {
  return static_cast<uint32_t>(y) < picture.height && static_cast<uint32_t>(x) < picture.width;
}

/// Hopper's matrix instructions read shared memory in patterns that repeat at this alignment.
extern __shared__ __align__(1024) unsigned char shared_memory[];

}  // namespace anysize::cuda
