#include "cuda/backend.h"

#include "anysize/error.h"
#include "cuda/machine.h"
#include "lower/recipes/recipes.h"
#include "ops/conv.h"
#include "ops/fused_attention.h"
#include "ops/matmul.h"
#include "passes/passes.h"
#include "passes/quantization.h"

namespace anysize::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Gpu& gpu, Precision precision, const Switches& switches, std::shared_ptr<const Backend> host)
      : machine_(gpu, precision, switches), host_(std::move(host)) {}

  std::vector<Pass> passes() const override {
    // The GPU has no int8 kernels, so quantized nodes are shaped for the host's.
    const TakesQuantized takes = [this](const Node& node, const Module& module) {
      return host_->takes_quantized(node, module);
    };
    return {{"expand_composites", expand_composites},
            {"widen_half_floats", widen_half_floats},
            {"expand_quantized", [takes](Module& module) { expand_quantized(module, takes); }},
            {"hoist_quantization", hoist_quantization},
            {"fuse_quantized", [takes](Module& module) { fuse_quantized(module, takes); }},
            {"merge_duplicates", merge_duplicates},
            {"recognize_activations", recognize_activations},
            {"recognize_layer_norms", recognize_layer_norms},
            {"fuse_attention", fuse_supported_attention},
            {"fuse_pads", fuse_pads},
            {"fuse_epilogues", [](Module& module) { fuse_epilogues(module, is_fusable_function); }},
            {"convolve_before_enlarging", convolve_before_enlarging},
            {"merge_linear_layers", merge_linear_layers}};
  }

  std::vector<Pass> last_passes() const override {
    return {{"flatten_volumes", flatten_volumes}, {"split_resize_lengths", split_resize_lengths}};
  }

  bool lower(const Node& node, Lowering& lowering) const override {
    if (lower_cast(node, lowering)) return true;
    for (LowerFunction* lower : {lower_exact, lower_generator, lower_indexing, lower_ranking}) {
      if (lower(node, lowering, machine_)) return true;
    }
    if (!is_plain_float(node, lowering)) return false;
    for (LowerFunction* lower : {lower_attention, lower_grid_sample, lower_pool}) {
      if (lower(node, lowering, machine_)) return true;
    }
    return lower_by_recipe(node, lowering, machine_);
  }

  std::optional<Step> fuse(const Step& producer, const Step& consumer, const TypicalSizes& /*typical*/) const override {
    return fuse_elementwise(producer, consumer, machine_);
  }

  std::shared_ptr<const Kernel> copy_kernel() const override { return machine_.copy(); }
  const Device* device() const override { return &machine_.memory; }
  const Backend& host() const override { return *host_; }

  bool narrows(const Node& node) const override {
    return machine_.precision == Precision::fp16 &&
           (op_as<Convolution>(node) != nullptr || op_as<MatMul>(node) != nullptr || op_as<Gemm>(node) != nullptr ||
            op_as<FusedAttention>(node) != nullptr);
  }

 private:
  Machine machine_;
  std::shared_ptr<const Backend> host_;
};

}  // namespace

Machine::Machine(const Gpu& opened, Precision asked, const Switches& switches)
    : gpu(opened),
      card{gpu.card().capability, switches.multiprocessors > 0 ? switches.multiprocessors : gpu.card().multiprocessors},
      memory(gpu, switches),
      precision(precision_on(card, asked)),
      variants(variants_for(card, asked, switches)) {
  // If even the common kernels cannot be loaded, that is the error to give, and not a failure of each variant.
  gpu.entry("finish_gemm");
  keep_working_variants(*this);
}

std::shared_ptr<const Backend> make_backend(int gpu, Precision precision, std::shared_ptr<const Backend> host,
                                            const Switches& switches) {
  return std::make_shared<CudaBackend>(Gpu::open(gpu), precision, switches, std::move(host));
}

int usable_gpus() {
  try {
    // The kernels first, since starting the driver takes the GPU away from this process's forked children.
    toolkit_version();
    return Gpu::count();
  } catch (const Error&) {
    return 0;
  }
}

void order_streams(int gpu, void* stream, void* waiter) { Gpu::open(gpu).order_streams(stream, waiter); }

}  // namespace anysize::cuda
