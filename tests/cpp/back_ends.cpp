#include "back_ends.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include "anysize/error.h"
#include "base/convert.h"
#include "base/text.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "cuda/gpu.h"
#include "property.h"
#include "runtime/compiled_model.h"
#include "runtime/lane.h"

namespace anysize::test {
namespace {

/// As shares of the largest element.
constexpr double float32_tolerance = 3e-5;
constexpr double eleven_bit_tolerance = 1e-2;

/// No pass, plan or view has a part in this.
std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> values;
  for (const Value& value : graph.values) values.push_back(value.constant);
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    for (const ValueId input : node.inputs) operands.push_back(input == absent ? Tensor() : values[input]);
    const std::vector<Tensor> results = evaluate(node, operands);
    for (std::size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
  std::vector<Tensor> outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(values[output]);
  return outputs;
}

/// Element by element, since one wrong pixel at an edge would hide in a norm.
void compare(const Tensor& got, const Tensor& want, double tolerance, const std::string& context) {
  const std::vector<double> values = read_as<double>(got);
  const std::vector<double> expected = read_as<double>(want);
  double largest = 0;
  for (const double value : expected) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const bool same = values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]));
    if (same || std::abs(values[i] - expected[i]) <= tolerance * largest + 2e-6) continue;
    falsified("{}: element {} of {} is {}, not {}", context, i, describe_shape(want.shape()), values[i], expected[i]);
  }
}

/// Memory for an output, between sentinels.
class GuardedOutput {
 public:
  explicit GuardedOutput(const Tensor& like) : memory_(like.bytes() + 2 * margin, sentinel) {
    tensor = Tensor::borrow(like.dtype(), like.shape(), memory_.data() + margin);
  }

  bool is_intact() const {
    return std::count(memory_.begin(), memory_.begin() + margin, sentinel) == margin &&
           std::count(memory_.end() - margin, memory_.end(), sentinel) == margin;
  }

  Tensor tensor;

 private:
  static constexpr int64_t margin = 256;
  static constexpr unsigned char sentinel = 0x7b;
  std::vector<unsigned char> memory_;
};

struct Case {
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

/// Leaves NaN all over the arena, where it shows in the next run if a kernel reads what nothing wrote.
void poison(Execution& execution, const Case& example) {
  std::vector<Tensor> inputs;
  for (const Tensor& input : example.inputs) {
    inputs.push_back(make_tensor(input.dtype(), input.shape(), std::vector<float>(input.size(), std::nanf(""))));
  }
  execution.run(inputs);
}

std::vector<Tensor> run_checked(Execution& execution, const Case& example, const std::string& context,
                                std::set<std::string>& kernels, double tolerance = float32_tolerance,
                                std::vector<GemmGeometry>* gemms = nullptr) {
  poison(execution, example);
  std::vector<GuardedOutput> guarded;
  guarded.reserve(example.expected.size());
  std::vector<OutputRequest> requests;
  for (const Tensor& expected : example.expected)
    requests.push_back({true, guarded.emplace_back(expected).tensor, "output"});
  std::string ran;
  execution.run(example.inputs, requests, [&](const Step& step, const Launch& launch, double) {
    ran += "; " + *kernels.insert(step.kernel->name()).first;
    const GemmGeometry gemm = step.kernel->geometry(launch);
    if (gemm.tile.empty()) return;
    ran += fmt::format(" as {} on a grid of {}", gemm.tile, describe_shape(gemm.grid));
    if (gemms != nullptr) gemms->push_back(gemm);
  });
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < guarded.size(); ++i) {
    if (!guarded[i].is_intact()) falsified("{}{}: a kernel wrote outside output {}", context, ran, i);
    compare(guarded[i].tensor, example.expected[i], tolerance, context + ran);
    outputs.push_back(clone(guarded[i].tensor));
  }
  return outputs;
}

void expect_same_bits(const std::vector<Tensor>& got, const std::vector<Tensor>& alone, const std::string& context) {
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::memcmp(got[i].data(), alone[i].data(), got[i].bytes()) != 0)
      falsified("{}: the bits differ from those of a run alone on one thread", context);
  }
}

/// Each case twice, so that there is a group even of one case.
void check_together(const CompiledModel& model, const std::vector<Case>& cases,
                    const std::vector<std::vector<Tensor>>& alone, const std::string& set) {
  std::vector<std::vector<Tensor>> items;
  for (std::size_t i = 0; i < 2 * cases.size(); ++i) items.push_back(cases[i % cases.size()].inputs);
  const auto results = Lane(model, 0).run(items, {}, {});
  for (std::size_t i = 0; i < items.size(); ++i)
    expect_same_bits(results[i], alone[i % cases.size()], fmt::format("{}, item {} of a group", set, i));
}

std::vector<Case> cases_for(const Graph& graph, const std::vector<Run>& runs) {
  std::vector<Case> cases;
  for (const Run& run : runs) {
    Case example;
    for (const Shape& shape : run) example.inputs.push_back(random_tensor(shape, ssize(example.inputs) + 1));
    try {
      example.expected = interpret(graph, example.inputs);
      cases.push_back(std::move(example));
    } catch (const ModelError&) {
      continue;  // such as a window larger than the picture
    }
  }
  return cases;
}

bool has_node(const Graph& graph, std::initializer_list<std::string_view> types) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [&](const Node& node) { return std::find(types.begin(), types.end(), node.type) != types.end(); });
}

struct GpuRecord {
  std::set<std::string> kernels;
  std::vector<GemmGeometry> gemms;
  std::vector<std::string> fallbacks;
};

GpuRecord check_cases(const Graph& graph, const std::vector<Case>& cases, int gpu, cuda::Precision precision,
                      const cuda::Switches& switches) {
  const CompiledModel model(graph, cuda::make_backend(gpu, precision, cpu::make_backend({}), switches));
  Execution execution(model);
  GpuRecord record = {.fallbacks = model.lowered().fallbacks};
  for (const Case& example : cases) {
    const std::string context = fmt::format("cuda:{} in precision {} at {}", gpu, static_cast<int>(precision),
                                            describe_shape(example.inputs[0].shape()));
    run_checked(execution, example, context, record.kernels,
                precision == cuda::Precision::fp32 ? float32_tolerance : eleven_bit_tolerance, &record.gemms);
  }
  return record;
}

/// One card and precision for each graph, so that a property's cases spread over them all.
void check_on_a_gpu(const Graph& graph, const std::vector<Case>& cases) {
  const int64_t choice = ssize(graph.values) + cases[0].inputs[0].size() / 3 + cases.back().expected[0].size() / 5;
  const auto gpu = static_cast<int>(choice / 3 % cuda::usable_gpus());
  // Fewer bits would move a quantized value by a whole step.
  const bool may_narrow = has_node(graph, {"Conv", "ConvTranspose", "MatMul", "Gemm"}) &&
                          !has_node(graph, {"QuantizeLinear", "DynamicQuantizeLinear"});
  const auto precision = may_narrow ? static_cast<cuda::Precision>(choice % 3) : cuda::Precision::fp32;
  check_cases(graph, cases, gpu, precision, cuda::switches_from_environment());
}

}  // namespace

bool tests_gpus() {
  const char* device = std::getenv("ANYSIZE_TEST_DEVICE");
  if (device == nullptr || std::string_view(device) != "cuda") return false;
  // Unlike `usable_gpus`, this throws an Error that says what is missing.
  if (cuda::Gpu::count() == 0) falsified("ANYSIZE_TEST_DEVICE is cuda, but no GPU can be used");
  return true;
}

Tensor random_tensor(Shape shape, int64_t seed, double scale) {
  Tensor tensor(DType::float32, std::move(shape));
  std::minstd_rand generator(seed * 7919 + tensor.size() + 1);
  for (float& value : tensor.values<float>())
    value = static_cast<float>(scale * (static_cast<double>(generator()) * 0x1p-30 - 1));
  return tensor;
}

ValueId float_input(GraphBuilder& graph, const Shape& shape) {
  std::vector<std::string> axes;
  for (const int64_t length : shape) axes.push_back(length < 0 ? "?" : std::to_string(length));
  return graph.input(DType::float32, axes);
}

ValueId channels_last_input(GraphBuilder& graph, const Shape& shape) {
  return graph.add("Transpose", {float_input(graph, shape)}, {{"perm", Shape{0, 3, 1, 2}}});
}

std::set<std::string> check_back_ends(const Graph& graph, const std::vector<Run>& runs) {
  const std::vector<Case> cases = cases_for(graph, runs);
  std::vector<std::string> sets = cpu::instruction_sets();
  sets.insert(sets.end(), "reference");
  if (tests_gpus() && !cases.empty()) {
    check_on_a_gpu(graph, cases);
    sets.resize(1);
  }
  std::map<std::string, std::set<std::string>> kernels;
  for (const std::string& set : cases.empty() ? std::vector<std::string>() : sets) {
    std::vector<std::vector<Tensor>> on_one_thread;
    // All instruction sets split their work by the same code.
    const int most = set == "reference" ? 1 : set == sets[0] ? 64 : 2;
    for (const int threads : {1, 2, 3, 7, 16, 64}) {
      if (threads > most) break;
      const double grain = threads > 2 ? 1e-3 : 1;
      const CompiledModel model(graph, cpu::make_backend({.threads = threads, .instruction_set = set, .grain = grain}));
      Execution execution(model);
      for (std::size_t i = 0; i < cases.size(); ++i) {
        const std::string context =
            fmt::format("{} on {} threads at {}", set, threads, describe_shape(cases[i].inputs[0].shape()));
        const std::vector<Tensor> outputs = run_checked(execution, cases[i], context, kernels[set]);
        if (threads == 1) on_one_thread.push_back(outputs);
        expect_same_bits(outputs, on_one_thread[i], context);
      }
      if (threads == 1 && set == sets[0]) check_together(model, cases, on_one_thread, set);
    }
  }
  return kernels[sets[0]];
}

std::vector<GemmGeometry> check_on_gpu(const Graph& graph, const std::vector<Run>& runs, int gpu,
                                       cuda::Precision precision, const cuda::Switches& switches) {
  return check_cases(graph, cases_for(graph, runs), gpu, precision, switches).gemms;
}

std::set<std::string> check_gpu_kernels(const Graph& graph, const std::vector<Run>& runs, int gpu,
                                        cuda::Precision precision) {
  const std::vector<Case> cases = cases_for(graph, runs);
  if (cases.size() != runs.size()) falsified("the reference kernels refuse a run");
  // With no arena, an access outside a buffer is a fault to compute-sanitizer and to the emulator.
  const GpuRecord record = check_cases(graph, cases, gpu, precision, {.arena = false});
  if (!record.fallbacks.empty()) falsified("{} fell back", record.fallbacks[0]);
  return record.kernels;
}

std::set<std::string> check_fast_kernels(const Graph& graph, const std::vector<Run>& runs) {
  std::set<std::string> kernels = check_back_ends(graph, runs);
  if (!cpu::instruction_sets().empty() && kernels.contains("reference"))
    falsified("a node fell back to its reference kernel");
  return kernels;
}

}  // namespace anysize::test
