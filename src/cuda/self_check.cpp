// Before a GEMM variant serves on a card, it must give the exact answers to small problems there.
#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "base/convert.h"
#include "base/fail.h"
#include "base/text.h"
#include "base/warnings.h"
#include "cuda/gemm.h"

namespace anysize::cuda {
namespace {

struct CheckedGemm {
  int rows;
  int columns;
  int chunks;
  /// Whether the depth ends inside its last chunk, and the result is kept in the operands' type.
  bool is_ragged;
};

/// The first overhangs each tile and fills every stage. The second takes the other way to fetch and to write.
constexpr std::array checked_gemms = {CheckedGemm{131, 259, 33, false}, CheckedGemm{21, 8, 2, true}};

/// Small whole numbers are exact in every precision.
class SelfCheck final : public GemmKernel {
 public:
  SelfCheck(const Machine& machine, const CheckedGemm& gemm)
      : GemmKernel(machine),
        rows_(gemm.rows),
        columns_(gemm.columns),
        pitch_(gemm.chunks * machine.chunk_length()),
        depth_(gemm.is_ragged ? pitch_ - machine.chunk_length() + 3 : pitch_),
        sums_type_(gemm.is_ragged ? machine.operand_type() : DType::float32),
        expected_(rows_ * columns_),
        queue_(machine.memory) {
    std::vector<float> lines((rows_ + columns_) * pitch_);
    for (int64_t i = 0; i < ssize(lines); ++i) lines[i] = element(i / pitch_, i % pitch_);
    for (int64_t i = 0; i < ssize(expected_); ++i) {
      for (int64_t k = 0; k < depth_; ++k)
        expected_[i] += lines[i / columns_ * pitch_ + k] * lines[(rows_ + i % columns_) * pitch_ + k];
    }
    operands_ = machine.memory.upload(make_tensor(machine.operand_type(), {ssize(lines)}, lines));
  }

  std::string name() const override { return "cuda-self-check"; }

  /// What is wrong with the variant, or nothing.
  std::string fault_of(std::size_t variant) {
    sums_ =
        machine_.memory.upload(make_tensor(sums_type_, {rows_, columns_}, std::vector(rows_ * columns_, unwritten)));
    Tensor got(sums_type_, {rows_, columns_});
    try {
      queue_.begin(std::nullopt);
      run({.queue = &queue_}, {variant, 1, depth_});
      queue_.transfer(sums_.data(), Place::device, got.data(), Place::host, sums_.bytes());
    } catch (const Error& error) {
      const char* name = machine_.variants[variant].name;
      if (!machine_.gpu.has_faulted()) return error.what();
      fail<Error>(
          "cuda:{} faulted in the self-check of the kernel {}, and this process cannot use it again: {}. "
          "ANYSIZE_CUDA_VARIANTS=-{} does without that kernel",
          machine_.gpu.index(), name, error.what(), name);
    }
    return read_as<float>(got) == expected_ ? "" : "its sums are wrong";
  }

 private:
  /// No sum is a fraction.
  static constexpr float unwritten = 0.5F;

  static float element(int64_t line, int64_t k) { return static_cast<float>((line * 7 + k * (k + line)) % 11 - 5); }

  Operands problem_of(const Launch& /*launch*/) const override {
    const auto matrix = [this](Tensor tensor, int64_t pitch, int64_t length) {
      return Picture{.start = pointer_to({tensor.data(), tensor.dtype()}),
                     .pixel_stride = pitch,
                     .channel_stride = 1,
                     .height = 1,
                     .width = narrowed(rows_),
                     .channels = narrowed(length)};
    };
    const auto* first = static_cast<const std::byte*>(operands_.data());
    return {{.input = matrix(operands_, pitch_, depth_),
             .output = matrix(sums_, columns_, columns_),
             .weights = first + rows_ * pitch_ * anysize::size_of(operands_.dtype()),
             .weight_stride = narrowed(pitch_)}};
  }

  int64_t rows_;
  int64_t columns_;
  int64_t pitch_;
  int64_t depth_;
  DType sums_type_;
  std::vector<float> expected_;
  Tensor operands_;
  Tensor sums_;
  /// Last, so that it has finished before the tensors are freed.
  StreamQueue queue_;
};

/// For each variant, why it cannot serve, or nothing. It loads those that it can.
std::vector<std::string> find_faults(Machine& machine) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, std::string> checked;
  const std::lock_guard lock(mutex);
  std::array<std::optional<SelfCheck>, checked_gemms.size()> checks;
  const auto fault_of = [&](std::size_t variant) {
    std::string fault;
    for (std::size_t i = 0; i < checks.size() && fault.empty(); ++i)
      fault = (checks[i] ? *checks[i] : checks[i].emplace(machine, checked_gemms[i])).fault_of(variant);
    return fault;
  };
  std::vector<std::string> faults;
  for (std::size_t i = 0; i < machine.variants.size(); ++i) {
    Variant& variant = machine.variants[i];
    try {
      variant.entry =
          machine.gpu.entry(variant.name, variant.family, variant.tile.threads, variant.shared_bytes(machine.card));
    } catch (const Error& error) {
      faults.emplace_back(error.what());
      continue;
    }
    const std::pair<int, std::string> key(machine.gpu.index(), variant.name);
    if (!checked.contains(key)) checked.emplace(key, fault_of(i));
    faults.push_back(checked[key]);
  }
  return faults;
}

}  // namespace

void keep_working_variants(Machine& machine) {
  const std::vector<std::string> faults = find_faults(machine);
  std::vector<Variant> working;
  std::vector<std::string> reasons;
  for (std::size_t i = 0; i < faults.size(); ++i) {
    if (faults[i].empty()) {
      working.push_back(machine.variants[i]);
    } else {
      reasons.push_back(fmt::format("the kernel {} fails its self-check on cuda:{} ({})", machine.variants[i].name,
                                    machine.gpu.index(), faults[i]));
    }
  }
  if (working.empty()) fail<Error>("no GEMM kernel of this precision works: {}", join(reasons, "; "));
  for (const std::string& reason : reasons) warn("{}; other kernels take its place, perhaps more slowly", reason);
  machine.variants = std::move(working);
}

}  // namespace anysize::cuda
