// The host's side of the CUDA back end, which needs no GPU.
#include <gtest/gtest.h>

#include "anysize/error.h"
#include "cuda/operands.h"
#include "cuda/tiling.h"
#include "property.h"

namespace anysize::test {
namespace {

using cuda::Precision;

constexpr cuda::Card h100 = {90, 132};

std::string variant_for(const cuda::GemmSize& size, const cuda::Card& card, Precision precision = Precision::fp16) {
  const auto variants = cuda::variants_for(card, precision);
  return variants[cuda::choose_tiling(size, variants, card).variant].name;
}

TEST(CudaPlanning, DivisorsAreExactForEveryIndex) {
  for_all(2000, [] {
    const int64_t value = draw(1, int64_t{1} << draw(1, 30));
    const cuda::Divisor divisor = cuda::divisor_of(value);
    const int64_t last = (int64_t{1} << 31) - 1;
    const int64_t multiple = draw(1, last / value) * value;
    for (const int64_t number : {int64_t{0}, multiple - 1, multiple, last}) {
      const auto high = static_cast<std::uint32_t>(static_cast<std::uint64_t>(number) * divisor.multiplier >> 32);
      if ((high + static_cast<std::uint32_t>(number)) >> divisor.shift != number / value)
        falsified("{} / {}", number, value);
    }
  });
  EXPECT_THROW(cuda::divisor_of(int64_t{1} << 31), ShapeError);
}

TEST(CudaPlanning, SplitsCoverTheDepthAndNoneIsEmpty) {
  for_all(500, [] {
    const cuda::Card card = {one_of({61, 75, 80, 86, 90, 120}), one_of({1, 28, 132})};
    const cuda::GemmSize size = {draw(1, 4), draw(1, 1 << draw(1, 22)), draw(1, 2048), draw(1, 300)};
    const auto variants = cuda::variants_for(card, one_of({Precision::fp32, Precision::tf32, Precision::fp16}));
    const auto [variant, splits, steps] = cuda::choose_tiling(size, variants, card, one_of({0, 0, 1, 3, 1024}));
    if (splits * steps < size.steps || (splits - 1) * steps >= size.steps) falsified("{} splits of {}", splits, steps);
    const int room = card.capability == 90 ? 227 : card.capability >= 80 ? 99 : 48;
    if (variants[variant].shared_bytes(card) > room << 10) falsified("{} does not fit", variants[variant].name);
  });
}

TEST(CudaPlanning, EachCardGetsKernelsThatItHas) {
  const cuda::GemmSize large = {1, 200 * 200, 256, 36};
  EXPECT_TRUE(variant_for(large, h100).starts_with("hopper"));
  EXPECT_EQ(variant_for(large, {80, 108}), "fp16_128x128");
  EXPECT_TRUE(variant_for(large, {120, 170}).starts_with("fp16"));
  EXPECT_TRUE(variant_for(large, h100, Precision::tf32).starts_with("tf32"));
  EXPECT_EQ(variant_for(large, {75, 40}), "turing_fp16_128x128");
  EXPECT_TRUE(variant_for(large, {75, 40}, Precision::tf32).starts_with("fp32"));
  EXPECT_TRUE(variant_for(large, {70, 80}).starts_with("fp32"));
}

TEST(CudaPlanning, EachVariantFitsItsCards) {
  for (const auto& [capability, kib] : {std::pair(75, 64), {80, 163}, {86, 99}, {90, 227}}) {
    const cuda::Card card = {capability, 1};
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::fp16}) {
      for (const cuda::Variant& variant : cuda::variants_for(card, precision)) {
        EXPECT_LE(variant.occupancy(card) * variant.shared_bytes(card), kib << 10) << variant.name;
        // For scripts/kernel_report.py.
        RecordProperty(fmt::format("{}_on_{}", variant.name, capability),
                       fmt::format("{} of {} KiB", variant.occupancy(card), variant.shared_bytes(card) >> 10));
      }
    }
  }
}

TEST(CudaPlanning, AllButTheLargestTilesFitTwiceIntoAnRtxMultiprocessor) {
  constexpr cuda::Card rtx = {86, 68};
  for (const Precision precision : {Precision::tf32, Precision::fp16}) {
    for (const cuda::Variant& variant : cuda::variants_for(rtx, precision)) {
      EXPECT_EQ(variant.occupancy(rtx), variant.tile.columns < 128 ? 2 : 1) << variant.name;
      EXPECT_EQ(variant.stages_on(h100), variant.tile.stages) << variant.name;
    }
  }
  // In a shallow layer, a block that is alone on its multiprocessor mostly waits.
  EXPECT_EQ(variant_for({1, 200 * 200, 256, 2}, rtx), "fp16_128x64");
}

TEST(CudaPlanning, NarrowLayersGetNarrowTilesAndSmallMapsAreSplit) {
  EXPECT_EQ(variant_for({1, 400 * 400, 24, 2}, h100), "fp16_128x32");
  const auto variants = cuda::variants_for(h100, Precision::fp16);
  EXPECT_GT(cuda::choose_tiling({1, 7 * 7, 512, 72}, variants, h100).splits, 1);
  EXPECT_EQ(cuda::choose_tiling({1, 200 * 200, 512, 72}, variants, h100).splits, 1);
}

TEST(CudaPlanning, SwitchesForceOrExcludeAVariantAndForceASplit) {
  const cuda::GemmSize large = {1, 200 * 200, 512, 72};
  const auto only = cuda::variants_for(h100, Precision::fp16, {.only_variants = {"fp16_64x64", "tf32_64x64"}});
  ASSERT_EQ(only.size(), 1);
  EXPECT_STREQ(only[0].name, "fp16_64x64");
  EXPECT_EQ(cuda::choose_tiling(large, only, h100, 4).splits, 4);
  EXPECT_EQ(cuda::choose_tiling(large, only, h100, 1024).splits, 72);
  EXPECT_EQ(cuda::choose_tiling({1, 7 * 7, 512, 72}, only, h100, 1).splits, 1);

  const auto rest = cuda::variants_for(h100, Precision::fp32, {.excluded_variants = {"fp32_128x64"}});
  ASSERT_EQ(rest.size(), 1);
  EXPECT_STREQ(rest[0].name, "fp32_64x32");
  EXPECT_THROW(cuda::variants_for({86, 28}, Precision::fp16, {.only_variants = {"hopper_fp16_128x128"}}), Error);
}

}  // namespace
}  // namespace anysize::test
