#include "cpu/backend.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/fail.h"
#include "base/text.h"
#include "cpu/lower.h"
#include "passes/passes.h"

namespace anysize::cpu {
namespace {

constexpr std::array float_lowerings = {
    lower_convolution, lower_pool,      lower_channel_scale, lower_matmul,        lower_elementwise,
    lower_resize,      lower_reduction, lower_softmax,       lower_normalization,
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Kernels& kernels, const Kernels& narrow, const Settings& settings)
      : machine_(kernels, narrow, settings.threads, settings.winograd) {}

  void optimize(Module& module) const override {
    expand_composites(module);
    widen_half_floats(module);
    optimize_quantized(module);
    recognize_activations(module);
    recognize_layer_norms(module);
    fuse_pads(module);
    fuse_epilogues(module, [](Function function) { return has_unary_kernel(function); });
  }

  bool lower(const Node& node, Lowering& lowering) const override {
    for (LowerFunction* lower : {lower_quantized, lower_cast, lower_recurrent}) {
      if (lower(node, lowering, machine_)) return true;
    }
    const auto is_float32 = [&](ValueId value) {
      return value != absent && lowering.fact(value).dtype == DType::float32;
    };
    const bool has_one_output =
        std::all_of(node.outputs.begin() + 1, node.outputs.end(), [](ValueId v) { return v == absent; });
    if (!has_one_output || !is_float32(node.input(0)) || !is_float32(node.outputs[0])) return false;
    return std::any_of(float_lowerings.begin(), float_lowerings.end(),
                       [&](LowerFunction* lower) { return lower(node, lowering, machine_); });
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
  if (name.empty()) name = choices.front();

  if (name == "reference") return std::make_shared<Backend>();
  if (const auto kernels = kernels_for(name)) {
    const auto narrow = name == "avx512" ? kernels_for("avx2") : std::nullopt;
    return std::make_shared<CpuBackend>(*kernels, narrow.value_or(*kernels), settings);
  }
  fail<Error>("ANYSIZE_ISA is '{}'; on this processor it can be {}", name, join_in_words(choices, "or"));
}

}  // namespace anysize::cpu
