// Convolution as a GEMM whose rows are pointers to pixels: one for each tap, or to zeros in the padding.
// The pointers are made for a block of pixels at a time, so nothing is tabulated for a size.
#pragma once

#include "cpu/conv/convolution_layer.h"
#include "cpu/conv/sparse_gemm.h"

namespace anysize::cpu {

/// Where a tap reads, from its window's corner.
struct Tap {
  int64_t y = 0;
  int64_t x = 0;
};

/// Taps and their weights, as [group][panel][tap][depth][panel's width].
struct PackedTaps {
  std::vector<Tap> taps;
  Tensor weights;
};

/// A lattice of outputs, each with the corner of its window in the input.
struct Lattice {
  struct Axis {
    int64_t count = 0;
    int64_t first_output = 0;
    int64_t output_step = 1;
    int64_t first_input = 0;
    int64_t input_step = 1;
  };
  Axis y;
  Axis x;

  int64_t size() const { return y.count * x.count; }
};

/// Multiplies a lattice's pixels, counted over images, rows and columns, by a filter.
class IndirectGemm : public ConvolutionLayer {
 public:
  /// A tap reads `depth` adjacent floats.
  IndirectGemm(const Machine& machine, const ConvSpec& spec, int64_t depth, bool skips_zeros);

  int64_t row_scratch_bytes(const LayerCall& call) const override;

 protected:
  /// `positions` are those of the taps in the model's kernel; several may make up the depth of one of `taps`.
  PackedTaps pack(const ConvSpec& spec, std::vector<Tap> taps, const std::vector<int64_t>& positions) const;
  /// As `Layer::scale_weights`.
  void scale_filter(const PackedTaps& filter, const Image& scales, Target to) const;

  bool skips_zeros() const { return skips_zeros_; }
  Traits traits_for(int64_t weight_bytes) const;

  /// The panels of all groups.
  int64_t strips() const { return groups_ * panels_.count(); }
  Range channels_of(Range strips) const;
  Range strips_of(const LayerCall& call) const;
  /// With groups, a strip may end within a vector.
  int64_t most_slabs() const { return groups_ == 1 ? strips() : 1; }

  void convolve(const LayerCall& call, const PackedTaps& filter, const Lattice& lattice, Range pixels, Range strips,
                std::byte* scratch) const;
  /// The whole lattice, on all threads.
  void convolve_all(const LayerCall& call, const PackedTaps& filter, const Lattice& lattice, std::byte* scratch) const;
  /// The whole lattice of each call, on this thread.
  void convolve_together(std::span<const LayerCall> calls, const PackedTaps& filter, std::span<const Lattice> lattices,
                         std::byte* scratch) const;

 private:
  /// Worked out once, since on a small map the divisions would show.
  struct Strip {
    int64_t first_input;
    int64_t first_output;
    /// Where it starts among columns that are padded group by group.
    int64_t padded_column;
    int64_t columns;
  };

  struct Pointers {
    const float** inputs;
    float** outputs;
    const float** residuals;

    Pointers from(int64_t row) const { return {inputs + row, outputs + row, residuals + row}; }
  };

  struct Workspace {
    Pointers pointers;
    std::optional<SparseGemm> sparse;
  };

  /// Calls that share their weights, each with its lattice.
  struct Job {
    std::span<const LayerCall> calls;
    std::span<const Lattice> lattices;
    std::span<const Tap> taps;
    const float* weights;
  };

  Workspace allocate(ScratchAllocator& allocator) const;
  int64_t most_strip_parts() const;
  /// `pixels` count through the calls.
  void run_job(const Job& job, Range pixels, Range strips, std::byte* scratch) const;
  void point_at(const LayerCall& call, std::span<const Tap> taps, const Lattice& lattice, Range pixels,
                Pointers pointers) const;
  /// `rows` count from the job's first, and `next` is the strip that comes after these.
  void multiply_strips(const Job& job, const Workspace& space, Range rows, Range strips, int64_t next) const;

  int64_t groups_;
  int64_t depth_;
  Panels panels_;
  std::vector<Strip> strips_;
  Tensor zeros_;
  int64_t most_taps_;
  bool skips_zeros_;
  /// Pixels at a time.
  int64_t block_;
};

}  // namespace anysize::cpu
