// The back-end interface: which passes a device wants, which nodes it takes, which steps it fuses, and how it copies.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "lower/device.h"
#include "lower/lowered_graph.h"
#include "lower/packed_weights.h"
#include "passes/module.h"

namespace anysize {

class Lowering;

struct Pass {
  std::string_view name;
  std::function<void(Module&)> run;
};

/// This base class takes no node, so on its own it runs everything on the reference kernels.
class Backend {
 public:
  virtual ~Backend() = default;

  /// They run in this order, on a module that is already folded.
  virtual std::vector<Pass> passes() const { return {}; }
  /// These follow, and hide the graph's structure. A tiled run cuts the graph before them.
  virtual std::vector<Pass> last_passes() const { return {}; }
  /// Whether it has a kernel for a node whose operator is a Quantized.
  virtual bool takes_quantized(const Node& /*node*/, const Module& /*module*/) const { return false; }

  /// Emits the steps of `node` and defines its outputs. Returning false, with nothing emitted, leaves the node to the
  /// runtime: to a view if it only rearranges elements, and to its reference kernel otherwise.
  virtual bool lower(const Node& /*node*/, Lowering& /*lowering*/) const { return false; }

  /// One step that does the work of both, if there is one and it pays. Only `consumer` reads the one output of
  /// `producer`, but it may read that more than once, and through other views.
  virtual std::optional<Step> fuse(const Step& /*producer*/, const Step& /*consumer*/,
                                   const TypicalSizes& /*typical*/) const {
    return std::nullopt;
  }

  /// The same for a `reader` that comes right after the `writer` of a buffer which others read too. The step has the
  /// outputs of both.
  virtual std::optional<Step> take_along(const Step& /*writer*/, const Step& /*reader*/) const { return std::nullopt; }

  /// Copies its one input to its one output, which has the same shape and any strides.
  virtual std::shared_ptr<const Kernel> copy_kernel() const;

  /// Null if the kernels run on the host. A device's copy kernel also converts between float32 and float16.
  virtual const Device* device() const { return nullptr; }
  /// The back end for the nodes that a device does not take.
  virtual const Backend& host() const { return *this; }
  /// Whether the device keeps this node's float32 result as float16. What is computed from that follows suit.
  virtual bool narrows(const Node& /*node*/) const { return false; }

  PackedWeights& packed_weights() const { return packed_weights_; }

 private:
  mutable PackedWeights packed_weights_;
};

}  // namespace anysize
