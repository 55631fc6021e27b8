#include "cpu/backend.h"

#include <cstdlib>

#include "base/fail.h"
#include "base/text.h"
#include "base/warnings.h"
#include "cpu/conv/layer.h"
#include "cpu/lower.h"
#include "cpu/primitives.h"
#include "lower/recipes/recipes.h"
#include "passes/passes.h"
#include "passes/quantization.h"

namespace anysize::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Kernels& kernels, const Kernels& narrow, const Settings& settings)
      : machine_(kernels, narrow, ThreadPool(settings.threads, settings.executor), settings.winograd, settings.grain) {}

  std::vector<Pass> passes() const override {
    const TakesQuantized takes = has_quantized_kernel;
    return {{"expand_composites", expand_composites},
            {"widen_half_floats", widen_half_floats},
            {"expand_quantized", [takes](Module& module) { expand_quantized(module, takes); }},
            {"hoist_quantization", hoist_quantization},
            {"fuse_quantized", [takes](Module& module) { fuse_quantized(module, takes); }},
            {"merge_duplicates", merge_duplicates},
            {"recognize_activations", recognize_activations},
            {"recognize_layer_norms", recognize_layer_norms},
            {"fuse_attention", fuse_attention},
            {"fuse_pads", fuse_pads},
            {"fuse_epilogues", [](Module& module) { fuse_epilogues(module, is_fusable_function); }},
            {"convolve_before_enlarging", convolve_before_enlarging},
            {"merge_linear_layers", merge_linear_layers},
            {"join_projections", join_projections}};
  }

  std::vector<Pass> last_passes() const override {
    return {{"flatten_volumes", flatten_volumes}, {"split_resize_lengths", split_resize_lengths}};
  }

  bool takes_quantized(const Node& node, const Module& module) const override {
    return has_quantized_kernel(node, module);
  }

  bool lower(const Node& node, Lowering& lowering) const override {
    for (LowerFunction* lower : {lower_quantized, lower_cast, lower_mask, lower_arg_extreme, lower_top_k,
                                 lower_indexed_elements, lower_indexed_slices, lower_recurrent}) {
      if (lower(node, lowering, machine_)) return true;
    }
    if (!is_plain_float(node, lowering)) return false;
    for (LowerFunction* lower : {lower_pool, lower_channel_layer, lower_attention, lower_grid_sample, lower_roi_align,
                                 lower_deform_conv, lower_dft, lower_cumulative_sum}) {
      if (lower(node, lowering, machine_)) return true;
    }
    return lower_by_recipe(node, lowering, VectorPrimitives(machine_)) ||
           lower_library_function(node, lowering, machine_) || lower_resize_of_any_axes(node, lowering, machine_);
  }

  std::optional<Step> fuse(const Step& producer, const Step& consumer, const TypicalSizes& typical) const override {
    if (auto chain = chain_layers(producer, consumer, typical, machine_)) return chain;
    if (auto resize = fuse_resize_and_sum(producer, consumer)) return resize;
    return fuse_elementwise(producer, consumer, VectorPrimitives(machine_));
  }

  std::optional<Step> take_along(const Step& writer, const Step& reader) const override {
    return add_channel_totals(writer, reader, machine_);
  }

  std::shared_ptr<const Kernel> copy_kernel() const override { return make_copy_kernel(machine_); }

 private:
  Machine machine_;
};

}  // namespace

std::shared_ptr<const Backend> make_backend(const Settings& settings) {
  std::vector<std::string> choices = instruction_sets();
  choices.emplace_back("reference");
  std::string name = settings.instruction_set;
  if (const char* variable = std::getenv("ANYSIZE_ISA"); name.empty() && variable != nullptr) name = variable;
  if (name.empty()) {
    name = choices.front();
    if (name == "reference") {
      warn(
          "this processor has neither SSE4.2 nor 64-bit Arm's NEON, so the model runs on the reference kernels, which "
          "are many times slower. In a virtual machine, choose a newer CPU model, such as the host's own. "
          "ANYSIZE_ISA=reference silences this");
    }
  }

  if (name == "reference") return std::make_shared<Backend>();
  if (const auto kernels = kernels_for(name)) {
    const auto narrow = name == "avx512" ? kernels_for("avx2") : std::nullopt;
    return std::make_shared<CpuBackend>(*kernels, narrow.value_or(*kernels), settings);
  }
  fail<Error>("ANYSIZE_ISA is '{}'; on this processor it can be {}", name, join_in_words(choices, "or"));
}

}  // namespace anysize::cpu
