#pragma once

#include "passes/module.h"

namespace anysize {

/// What a back end's attention kernel can hold.
struct AttentionLimits {
  /// Of a query and of a value, at any size.
  int64_t longest_head = Interval::highest;
  int64_t highest_rank = Interval::highest;
};

/// As `fuse_attention`, but attention beyond the limits stays as it is spelled.
void fuse_attention_within(Module& module, const AttentionLimits& limits);

}  // namespace anysize
