// Which steps join a chain.
#include "cpu/conv/chain.h"
#include "cpu/lower.h"

namespace anysize::cpu {
namespace {

/// The product of the layers' row multiples; binding tries that many bands.
constexpr int64_t longest_period = 16;

// These two suit a level 2 cache of 512 KiB to 2 MiB.
/// The most that a chain's weights and rings should take up.
constexpr int64_t chain_bytes = 768 << 10;
/// A tensor larger than this goes to memory, so even rings that spill into the next cache are a gain.
constexpr int64_t uncached_bytes = 8 << 20;

/// Whether the links of `consumer`, from `joint_link` on, should carry on the chain that `producer` runs.
bool chaining_pays(const std::vector<Link>& links, int64_t joint_link, const Step& producer, const Step& consumer,
                   const TypicalSizes& sizes) {
  const auto typical = [&](Expr length) { return static_cast<double>(sizes(length)); };
  double bytes = 0;
  int64_t period = 1;
  int64_t repeated_rows = 0;
  for (int64_t i = 0; i < ssize(links); ++i) {
    const Layer::Traits& traits = links[i].traits;
    bytes += static_cast<double>(traits.weight_bytes);
    period = std::min(period * traits.rows.multiple, longest_period + 1);
    if (i == 0 || i > joint_link) continue;
    const auto ring = std::span(producer.parameters).subspan((i - 1) * parameters_per_link);
    bytes += 4 * typical(ring[0]) * typical(ring[2]) *
             static_cast<double>(traits.rows.window.extent() + traits.rows.multiple);
    repeated_rows += std::max<int64_t>(traits.rows.window.extent() - traits.rows.window.stride, 0);
  }
  const Dims& joint = consumer.inputs[0].shape;
  const double joint_bytes = 4 * typical(joint[1]) * typical(joint[2]) * typical(joint[3]);
  // A narrow tensor that is about to be widened is the cheapest place to start afresh.
  const auto next_output = std::span(consumer.parameters).first(3);
  const bool widens = 4 * typical(product(next_output)) > 2 * joint_bytes;
  if (widens && 4 * joint_bytes < uncached_bytes) return false;
  if (period > longest_period || joint_bytes < cached_bytes) return false;
  if (runs_in_slabs(links)) return true;
  if (static_cast<double>(repeated_rows) > typical(joint[2]) / 8) return false;
  // A first layer without weights only prepares the second's input, and takes no cache from the second's weights.
  const bool is_only_prepared = links.size() == 2 && links[0].traits.weight_bytes == 0;
  return is_only_prepared || bytes < chain_bytes || joint_bytes > uncached_bytes;
}

}  // namespace

Step step_of_layers(const std::vector<LayerStep>& steps, const Machine& machine) {
  Step chain{nullptr, {steps[0].input}, {steps.back().output}};
  std::vector<Link> links;
  for (const LayerStep& step : steps) {
    links.push_back({step.layer, step.layer->traits()});
    chain.inputs.push_back(step.side);
    chain.parameters.insert(chain.parameters.end(), step.output.shape.begin() + 1, step.output.shape.end());
    chain.parameters.insert(chain.parameters.end(), step.pads.begin(), step.pads.end());
  }
  chain.kernel = make_chain(machine, std::move(links));
  return chain;
}

std::optional<Step> chain_layers(const Step& producer, const Step& consumer, const TypicalSizes& typical,
                                 const Machine& machine) {
  const auto* first = links_of(producer);
  const auto* second = links_of(consumer);
  if (first == nullptr || second == nullptr || consumer.inputs[0] != producer.outputs[0]) return std::nullopt;
  const auto sides = std::span(consumer.inputs).subspan(1);
  const auto reads_the_joint = [&](const View& side) { return side.buffer == producer.outputs[0].buffer; };
  if (std::any_of(sides.begin(), sides.end(), reads_the_joint)) return std::nullopt;

  std::vector<Link> links = *first;
  if (const Tensor slopes = second->front().layer->slopes(); slopes && second->size() == 1) {
    if (auto joined = links.back().layer->with_slopes(slopes)) {
      links.back().layer = std::move(joined);
      return Step{make_chain(machine, std::move(links)), producer.inputs, consumer.outputs, producer.parameters};
    }
  }
  for (const Link& link : *second) {
    const bool skips_rows = link.traits.rows.window.extent() < link.traits.rows.window.stride;
    if (!link.traits.can_follow || skips_rows) return std::nullopt;
    links.push_back(link);
  }
  if (ssize(links) > most_links || !chaining_pays(links, ssize(*first), producer, consumer, typical))
    return std::nullopt;

  Step chain{make_chain(machine, std::move(links)), producer.inputs, consumer.outputs, producer.parameters};
  chain.inputs.insert(chain.inputs.end(), sides.begin(), sides.end());
  chain.parameters.insert(chain.parameters.end(), consumer.parameters.begin(), consumer.parameters.end());
  return chain;
}

std::optional<Step> add_channel_totals(const Step& writer, const Step& reader, const Machine& machine) {
  const auto* links = links_of(writer);
  const std::optional<bool> averages = sum_averages(reader);
  // A layer on its own runs in no bands, so it has no rows in cache to offer.
  if (links == nullptr || links->size() == 1 || !averages) return std::nullopt;
  const View& picture = writer.outputs[0];
  const Dims& shape = picture.shape;
  const View& summed = reader.inputs[0];
  const auto pixels = picture.permuted({0, 2, 3, 1}).reshaped({shape[0], shape[2] * shape[3], shape[1]});
  if (pixels != summed) return std::nullopt;
  return Step{make_chain(machine, *links, ChannelTotals(machine, *averages)),
              writer.inputs,
              {picture, reader.outputs[0]},
              writer.parameters};
}

}  // namespace anysize::cpu
