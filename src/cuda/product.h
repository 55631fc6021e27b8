// The host's side of the product kernels, which serve convolutions and matrix products alike.
#pragma once

#include "cuda/machine.h"
#include "cuda/operands.h"

namespace anysize::cuda {

class Product : public Kernel {
 public:
  explicit Product(const Machine& machine) : machine_(machine), finish_(machine.gpu.entry("finish_product")) {}

  std::size_t scratch_bytes(const Launch& launch) const final;
  void run(const Launch& launch) const final;

  /// As `run`, but for a tiling of the caller's choice.
  void run(const Launch& launch, const Tiling& tiling) const;

 protected:
  struct Problem {
    /// The operands, taps, epilogue and batch strides. The rest follows from those.
    ProductArguments arguments;
    int64_t images = 1;
    int64_t inner_batches = 1;
    int64_t outer_batches = 1;
  };

  virtual Problem problem_of(const Launch& launch) const = 0;

  const Machine& machine_;

 private:
  ProductSize size_of(const Problem& problem) const;
  void send(const Launch& launch, Problem problem, const Tiling& tiling) const;

  Entry finish_;
};

}  // namespace anysize::cuda
