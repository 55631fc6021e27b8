// The part of lowering that decides between a device and the host, and moves values from one to the other.
#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "base/indexing.h"
#include "lower/lowering.h"

namespace anysize {
namespace {

/// Work on the host's values that is no larger than this is done sooner than a launch.
constexpr int64_t few_elements = 4096;

/// Between two dense arrays of one layout.
class Transfer final : public Kernel {
 public:
  Transfer(Place source, Place target) : source_(source), target_(target) {}

  std::string name() const override { return target_ == Place::device ? "upload" : "download"; }

  void run(const Launch& launch) const override {
    const Array& to = launch.outputs[0];
    launch.queue->transfer(launch.inputs[0].data, source_, to.data, target_,
                           element_count(to.shape) * size_of(to.dtype));
  }

 private:
  Place source_;
  Place target_;
};

}  // namespace

Place Lowering::place_for_input(const Fact& input) const {
  // Other inputs are mostly sizes, thresholds and counters, which the host reads.
  const bool is_data = input.rank() >= 2 && (is_float(input.dtype) || input.dtype == DType::uint8);
  return backend_.device() != nullptr && is_data ? Place::device : Place::host;
}

bool Lowering::lies_on_device(ValueId value) const {
  if (value == absent || !is_defined(value) || fact(value).is_known()) return false;
  return lowered_.buffers[views_[value].front().buffer].place == Place::device;
}

bool Lowering::lower_on_device(const Node& node) {
  const auto on_device = [&](ValueId value) { return lies_on_device(value); };
  const auto may_be_large = [&](ValueId value) {
    return value != absent && product(fact(value).shape).interval().max > few_elements;
  };
  const bool reads_device = std::any_of(node.inputs.begin(), node.inputs.end(), on_device);
  const bool reads_much = std::any_of(node.inputs.begin(), node.inputs.end(), may_be_large);
  const bool writes_much = std::any_of(node.outputs.begin(), node.outputs.end(), may_be_large);
  if (!reads_device && !reads_much && !writes_much) return false;
  // A constant that is expanded or sliced to the picture's size is uploaded once, and not its result in every run.
  const auto is_cheap_to_send = [&](ValueId value) { return !may_be_large(value) || fact(value).is_known(); };
  const bool rearranges_there =
      reads_device || (writes_much && std::all_of(node.inputs.begin(), node.inputs.end(), is_cheap_to_send));
  place_ = Place::device;
  if (backend_.lower(node, *this) || (rearranges_there && lower_rearrangement(node, *this))) return true;
  if (reads_device || (reads_much && !node.op->moves_input(0))) lowered_.fallbacks.push_back(describe(node));
  return false;
}

DType Lowering::stored_type(ValueId value) const {
  const DType own = fact(value).dtype;
  if (place_ == Place::host || own != DType::float32 || node_ == nullptr || uses_.is_output(value)) return own;
  const auto is_narrowed = [&](ValueId input) {
    return lies_on_device(input) && views_[input].front().dtype != fact(input).dtype;
  };
  const bool narrows = backend_.narrows(*node_) || std::any_of(node_->inputs.begin(), node_->inputs.end(), is_narrowed);
  return narrows ? DType::float16 : own;
}

View Lowering::exact(ValueId value, const Order& order) {
  const View source = view(value);
  if (source.dtype == fact(value).dtype) return dense(value, order);
  View wide = temporary(fact(value).dtype, source.shape, order);
  copy(source, wide);
  return wide;
}

void Lowering::fetch(ValueId value) {
  const Place there = place_ == Place::host ? Place::device : Place::host;
  const Place here = std::exchange(place_, there);
  const Order order = order_of(view(value));
  const View source = exact(value, order);
  place_ = here;
  define(value, temporary(source.dtype, source.shape, order));
  emit_move(std::make_shared<Transfer>(there, here), source, views_[value].back());
}

View Lowering::on_host(ValueId value) {
  const Place here = std::exchange(place_, Place::host);
  View result = dense(value);
  place_ = here;
  return result;
}

}  // namespace anysize
