// Which kernel computes a GEMM, and in how many splits of its depth. It is arithmetic on the sizes, with no trial.
#pragma once

#include <span>
#include <vector>

#include "cuda/backend.h"
#include "cuda/gpu.h"
#include "cuda/switches.h"

namespace anysize::cuda {

struct Variant {
  const char* name;
  Family family;
  Precision precision;
  Tile tile;
  /// Multiplications in each cycle of one multiprocessor, at best.
  int rate;
  /// Once it is loaded.
  Entry entry = {};

  int element_bytes() const { return precision == Precision::fp16 ? 2 : 4; }
  /// As many as still let two blocks share a multiprocessor, where any number does.
  int stages_on(const Card& card) const;
  int shared_bytes(const Card& card) const;
  /// How many blocks a multiprocessor runs at once, by their registers and shared memory.
  int occupancy(const Card& card) const;
};

/// `asked`, or fp32 on a card that lacks the tensor cores for it.
Precision precision_on(const Card& card, Precision asked);

/// Whose warps multiply float16 on this card.
inline Family half_family_of(const Card& card) { return card.capability >= 80 ? Family::ampere : Family::turing; }

std::span<const Variant> all_variants();

/// Those that the card runs and the switches allow. Throws an Error if the switches leave none.
std::vector<Variant> variants_for(const Card& card, Precision precision, const Switches& switches = {});

struct GemmSize {
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t steps = 0;
};

struct Tiling {
  std::size_t variant = 0;
  int64_t splits = 1;
  /// In each split but the last, which may have fewer. None is empty.
  int64_t split_steps = 1;
};

/// `forced_splits` is as `Switches::splits`.
Tiling choose_tiling(const GemmSize& size, std::span<const Variant> variants, const Card& card,
                     int64_t forced_splits = 0);

}  // namespace anysize::cuda
