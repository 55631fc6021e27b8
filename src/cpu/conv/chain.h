// Chains: layers that run together, a band of rows at a time. chain.cpp runs them, and chaining.cpp forms them.
#pragma once

#include <optional>
#include <vector>

#include "cpu/conv/channel_totals.h"
#include "cpu/conv/layer.h"

namespace anysize::cpu {

inline constexpr int64_t most_links = 8;
/// Channels, height and width of a link's output, then its four pads.
inline constexpr int64_t parameters_per_link = 7;
/// A tensor smaller than this, for each thread, stays in cache anyway.
inline constexpr int64_t cached_bytes = 192 << 10;

struct Link {
  std::shared_ptr<const Layer> layer;
  Layer::Traits traits;
};

/// Whether the layers can run on a slab of the first one's output channels.
bool runs_in_slabs(const std::vector<Link>& links);

/// Its inputs are the first link's, then each link's side input. Its outputs are the last link's, then any totals.
std::shared_ptr<const Kernel> make_chain(const Machine& machine, std::vector<Link> links,
                                         std::optional<ChannelTotals> totals = std::nullopt);

/// Null for a step that is no chain.
const std::vector<Link>* links_of(const Step& step);

}  // namespace anysize::cpu
