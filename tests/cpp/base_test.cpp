#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/convert.h"
#include "base/dtype.h"
#include "base/indexing.h"
#include "base/text.h"
#include "expectations.h"
#include "property.h"

namespace anysize::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Format {
  float (*widen)(std::uint16_t);
  std::uint16_t (*narrow)(double);
  std::uint16_t infinity_bits;
};

class SixteenBitFloat : public testing::TestWithParam<Format> {};
INSTANTIATE_TEST_SUITE_P(Both, SixteenBitFloat,
                         testing::Values(Format{float16_to_float, float16_from, 0x7c00},
                                         Format{bfloat16_to_float, bfloat16_from, 0x7f80}),
                         [](const auto& info) { return info.index == 0 ? "float16" : "bfloat16"; });

TEST_P(SixteenBitFloat, EveryValueSurvivesWidening) {
  const auto [widen, narrow, infinity_bits] = GetParam();
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const float value = widen(bits);
    ASSERT_EQ(std::isnan(value), (bits & 0x7fff) > infinity_bits) << bits;
    ASSERT_TRUE(std::isnan(value) ? std::isnan(widen(narrow(value))) : narrow(value) == bits) << bits;
  }
}

TEST_P(SixteenBitFloat, RoundsToNearestWithTiesToEven) {
  const auto [widen, narrow, infinity_bits] = GetParam();
  for (int bits = 0; bits < infinity_bits; ++bits) {
    const double low = widen(bits);
    const double gap = bits + 1 < infinity_bits ? widen(bits + 1) - low : low - widen(bits - 1);
    const double tie = low + gap / 2;
    // One step of a double off the tie is lost by rounding through float32.
    ASSERT_EQ(narrow(std::nextafter(tie, 0.0)), bits);
    ASSERT_EQ(narrow(std::nextafter(tie, infinity)), bits + 1);
    ASSERT_EQ(narrow(tie), bits + bits % 2);
    ASSERT_EQ(narrow(-tie), 0x8000 + bits + bits % 2);
  }
  EXPECT_EQ(narrow(1e300), infinity_bits);
  EXPECT_EQ(narrow(1e-300), 0);
}

TEST(Float16, HasTheStandardValues) {
  EXPECT_EQ(float16_to_float(0x3c00), 1);
  EXPECT_EQ(float16_to_float(0x7bff), 65504);
  EXPECT_EQ(float16_to_float(0x0001), 0x1p-24);
  EXPECT_EQ(bfloat16_to_float(0xc049), -3.140625);
}

template <class Wide>
std::vector<Wide> cast(DType from, DType to, const std::vector<Wide>& values) {
  return read_as<Wide>(converted(make_tensor(from, {ssize(values)}, values), to));
}

TEST(Convert, FollowsOnnxCast) {
  using Floats = std::vector<double>;
  using Ints = std::vector<int64_t>;
  EXPECT_EQ(cast(DType::int32, DType::uint8, Ints{-1, 256, 300}), (Ints{255, 0, 44}));
  EXPECT_EQ(cast(DType::int64, DType::boolean, Ints{0, 256, -1}), (Ints{0, 1, 1}));
  EXPECT_EQ(cast(DType::float32, DType::int32, Floats{2.9, -2.9, std::nan("")}), (Floats{2, -2, 0}));
  EXPECT_EQ(cast(DType::float32, DType::boolean, Floats{0.25, -0.0, std::nan("")}), (Floats{1, 0, 1}));
  EXPECT_EQ(cast(DType::float64, DType::int8, Floats{infinity, -infinity}), (Floats{127, -128}));
  EXPECT_EQ(cast(DType::float64, DType::uint64, Floats{0x1.8p63}), Floats{0x1.8p63});
  EXPECT_EQ(cast(DType::int64, DType::uint64, Ints{INT64_MAX - 1}), Ints{INT64_MAX - 1});
}

TEST(Arithmetic, RoundsAsItsNamesSay) {
  for (int64_t a = -20; a <= 20; ++a) {
    for (const int64_t b : {-7, -2, -1, 1, 2, 7}) {
      const double exact = static_cast<double>(a) / static_cast<double>(b);
      ASSERT_EQ(floor_div(a, b), std::floor(exact));
      ASSERT_EQ(ceil_div(a, b), std::ceil(exact));
      ASSERT_EQ(floor_mod(a, b), a - b * floor_div(a, b));
    }
  }
}

TEST(Arithmetic, RefusesToOverflow) {
  EXPECT_THROW(checked_add(INT64_MAX, 1), Error);
  EXPECT_THROW(checked_multiply(INT64_MIN, -1), Error);
  EXPECT_THROW(Tensor(DType::float32, {0, INT64_MAX, 2}), Error);
  EXPECT_EQ(error_of([] { Tensor(DType::uint8, {2, -1}); }), "the shape [2, -1] has a negative length");
}

TEST(CopyBox, ReadsUnderAnyStrides) {
  for_all(500, [] {
    Shape shape(draw(0, 4));
    for (int64_t& length : shape) length = draw(0, 3);
    Shape strides = dense_strides(shape);
    for (int64_t& stride : strides) stride = one_of<int64_t>({stride, stride, -stride, 0, 2 * stride, 1});
    const DType dtype = one_of({DType::uint8, DType::int16, DType::int32, DType::int64});
    constexpr int64_t middle = 200;
    std::vector<int64_t> numbers(2 * middle);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Tensor from = make_tensor(dtype, {ssize(numbers)}, numbers);
    Tensor to(dtype, shape);
    copy_box(shape, size_of(dtype), static_cast<const std::byte*>(from.data()) + middle * size_of(dtype), strides,
             to.data(), dense_strides(shape));
    const std::vector<int64_t> source = read_as<int64_t>(from);
    const std::vector<int64_t> got = read_as<int64_t>(to);
    for_each_index(shape, [&](const Shape& index, int64_t position) {
      if (got[position] == source[middle + offset_of(index, strides)]) return;
      falsified("{} of {} under {}", describe_list(index), describe_list(shape), describe_list(strides));
    });
  });
}

}  // namespace
}  // namespace anysize::test
