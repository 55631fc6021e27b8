#include "shape/effort.h"

#include <utility>

#include "base/fail.h"

namespace anysize {
namespace {

thread_local std::int64_t* effort_left = nullptr;

}  // namespace

EffortLimit::EffortLimit(std::int64_t units) : left_(units), outer_(std::exchange(effort_left, &left_)) {}

EffortLimit::~EffortLimit() { effort_left = outer_; }

void spend_effort(std::int64_t units) {
  if (effort_left == nullptr || (*effort_left -= units) >= 0) return;
  fail("deriving the shapes takes too much work for a model of this size: its size formulas or nested loops explode");
}

}  // namespace anysize
