#include "cuda/tiling.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/text.h"

namespace anysize::cuda {
namespace {

constexpr std::array variant_table = {
    Variant{"fp32_128x64", Family::common, Precision::fp32, plain_128x64, 90},
    Variant{"fp32_64x32", Family::common, Precision::fp32, plain_64x32, 64},
    Variant{"tf32_128x128", Family::ampere, Precision::tf32, ampere_128x128, 512},
    Variant{"tf32_64x64", Family::ampere, Precision::tf32, ampere_64x64, 512},
    Variant{"fp16_128x128", Family::ampere, Precision::fp16, ampere_128x128, 1024},
    Variant{"fp16_128x64", Family::ampere, Precision::fp16, ampere_128x64, 1024},
    Variant{"fp16_128x32", Family::ampere, Precision::fp16, ampere_128x32, 1024},
    Variant{"fp16_64x64", Family::ampere, Precision::fp16, ampere_64x64, 1024},
    Variant{"turing_fp16_128x128", Family::turing, Precision::fp16, turing_128x128, 512},
    // Reading its fragments from shared memory takes half as long again as multiplying them.
    Variant{"turing_fp16_64x64", Family::turing, Precision::fp16, turing_64x64, 340},
    Variant{"hopper_fp16_128x256", Family::hopper, Precision::fp16, hopper_128x256, 2048},
    Variant{"hopper_fp16_128x128", Family::hopper, Precision::fp16, hopper_128x128, 2048},
};

// Costs are in cycles. They are estimates from the cards' data sheets, and only their ratios matter.
constexpr double fetched_bytes_per_cycle = 48;
constexpr double sums_written_per_cycle = 8;
constexpr double cycles_to_start_a_block = 1000;
constexpr double cycles_to_launch = 5000;
/// At a barrier and for its first fragments, in each step. Only other blocks can use that time.
constexpr double idle_cycles_in_a_step = 150;
constexpr double cycles_to_fetch = 600;
constexpr int64_t most_splits = 32;

int shared_bytes_with(const Variant& variant, int stages) {
  const Tile& tile = variant.tile;
  const int line_bytes = variant.family == Family::common ? step_bytes + chunk_bytes : step_bytes;
  return std::max(stages * (tile.rows + tile.columns) * line_bytes,
                  tile.rows / tile.slabs * (tile.columns + sums_padding) * static_cast<int>(sizeof(float)));
}

/// A card that is not known is taken to have as little shared memory as an RTX card.
int blocks_that_fit(int shared_bytes, const Card& card) {
  const int capability = card.capability;
  const int kib = capability == 75                       ? 64
                  : capability < 80                      ? 96
                  : capability == 80 || capability == 87 ? 164
                  : capability >= 90 && capability < 120 ? 228
                                                         : 100;
  const int reserved = capability >= 80 ? 1 << 10 : 0;
  return (kib << 10) / (shared_bytes + reserved);
}

double cycles_for(const GemmSize& size, const Variant& variant, const Tiling& tiling, const Card& card) {
  const Tile& tile = variant.tile;
  const double area = tile.rows * tile.columns;
  const double step = std::max(area * step_bytes / variant.element_bytes() / variant.rate,
                               (tile.rows + tile.columns) * step_bytes / fetched_bytes_per_cycle);
  // Hopper's instructions run on through a barrier.
  const double step_alone = std::max(step + (variant.family == Family::hopper ? 0 : idle_cycles_in_a_step),
                                     cycles_to_fetch / std::max(variant.stages_on(card) - 1, 1));
  // Blocks that run at once share the multiprocessor's units, and hide each other's waiting.
  const auto wave = [&](int64_t blocks) {
    const auto count = static_cast<double>(blocks);
    return cycles_to_start_a_block + std::max(count * step, step_alone) * static_cast<double>(tiling.split_steps) +
           count * area / sums_written_per_cycle;
  };
  const int64_t tiles = size.batches * ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns);
  const int64_t blocks = ceil_div(tiles * tiling.splits, card.multiprocessors);
  const int64_t at_once = variant.occupancy(card);
  const int64_t full_waves = blocks / at_once;
  const double gemm =
      static_cast<double>(full_waves) * wave(at_once) + (blocks % at_once > 0 ? wave(blocks % at_once) : 0);
  if (tiling.splits == 1) return gemm;
  const auto partial_sums = static_cast<double>(tiling.splits * size.batches * size.rows * size.columns);
  return gemm + cycles_to_launch + partial_sums / sums_written_per_cycle / card.multiprocessors;
}

}  // namespace

int Variant::stages_on(const Card& card) const {
  for (int stages = tile.stages; family == Family::ampere && stages >= 2; --stages) {
    if (blocks_that_fit(shared_bytes_with(*this, stages), card) >= 2) return stages;
  }
  return tile.stages;
}

int Variant::shared_bytes(const Card& card) const { return shared_bytes_with(*this, stages_on(card)); }

int Variant::occupancy(const Card& card) const {
  return std::clamp(blocks_that_fit(shared_bytes(card), card), 1, tile.blocks);
}

Precision precision_on(const Card& card, Precision asked) {
  return card.capability >= (asked == Precision::fp16 ? 75 : 80) ? asked : Precision::fp32;
}

std::span<const Variant> all_variants() { return variant_table; }

std::vector<Variant> variants_for(const Card& card, Precision precision, const Switches& switches) {
  std::vector<Variant> variants;
  std::vector<std::string> offered;
  for (const Variant& variant : variant_table) {
    const bool runs = variant.family == Family::common || variant.family == half_family_of(card) ||
                      (variant.family == Family::hopper && card.capability == 90);
    if (!runs || variant.precision != precision_on(card, precision)) continue;
    offered.emplace_back(variant.name);
    const auto is_in = [&](const std::vector<std::string>& names) {
      return std::find(names.begin(), names.end(), variant.name) != names.end();
    };
    if ((switches.only_variants.empty() || is_in(switches.only_variants)) && !is_in(switches.excluded_variants))
      variants.push_back(variant);
  }
  if (variants.empty()) {
    fail<Error>("ANYSIZE_CUDA_VARIANTS leaves none of this card's variants for this precision, which are {}",
                join_in_words(offered));
  }
  return variants;
}

Tiling choose_tiling(const GemmSize& size, std::span<const Variant> variants, const Card& card, int64_t forced_splits) {
  const int64_t steps = std::max<int64_t>(size.steps, 1);
  Tiling best;
  double fewest = std::numeric_limits<double>::infinity();
  for (std::size_t variant = 0; variant < variants.size(); ++variant) {
    const Tile& tile = variants[variant].tile;
    // Splitting is for GEMMs too small to occupy the card, which also keeps the partial sums small.
    const int64_t tiles = size.batches * ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns);
    const int64_t limit = forced_splits > 0              ? forced_splits
                          : tiles < card.multiprocessors ? std::min(most_splits, steps)
                                                         : 1;
    for (int64_t splits = std::max<int64_t>(forced_splits, 1); splits <= limit; splits += ceil_div(splits, 2)) {
      const int64_t split_steps = ceil_div(steps, splits);
      const Tiling tiling = {variant, ceil_div(steps, split_steps), split_steps};
      const double cycles = cycles_for(size, variants[variant], tiling, card);
      if (cycles < fewest) best = tiling;
      fewest = std::min(fewest, cycles);
    }
  }
  return best;
}

}  // namespace anysize::cuda
