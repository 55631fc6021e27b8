#include "claims.h"

#include <fmt/core.h>

#include <algorithm>

#include "objections.h"

namespace anysize::provider {
namespace {

/// Each costs a pass over a group's weights. After this many, a group that fails is declined whole.
constexpr int most_failures = 64;

class Negotiation {
 public:
  Negotiation(const Graph& graph, const Options& options) : graph_(graph), options_(options) {
    for (const Node& node : graph.nodes) claims_.reasons.push_back(objection_to(node));
  }

  /// Declining a node changes the groups, so this starts again until all of them compile.
  Claims settle() && {
    std::vector<Group> groups;
    do {
      std::vector<bool> is_declined;
      for (const std::string& reason : claims_.reasons) is_declined.push_back(!reason.empty());
      groups = partition(graph_, is_declined);
      std::erase_if(claims_.subgraphs, [&](const auto& claim) { return std::ranges::count(groups, claim.first) == 0; });
    } while (!std::ranges::all_of(groups, [&](const Group& group) { return is_unopposed(group); }) ||
             !std::ranges::all_of(groups, [&](const Group& group) { return compiles(group); }));
    return std::move(claims_);
  }

 private:
  bool is_unopposed(const Group& group) {
    bool is_fine = true;
    for (const std::size_t place : group) {
      claims_.reasons[place] = objection_to(graph_.nodes[place], graph_, group);
      is_fine = is_fine && claims_.reasons[place].empty();
    }
    return is_fine;
  }

  bool compiles(const Group& group) {
    try {
      if (!claims_.subgraphs.contains(group))
        claims_.subgraphs.emplace(group, std::make_shared<Subgraph>(graph_, group, options_));
      return true;
    } catch (const Error& error) {
      decline_for(error, group);
      return false;
    }
  }

  void decline_for(const Error& error, const Group& group) {
    // An error about attributes names its nodes only in its message.
    const std::string_view subject = error.node().empty() ? error.what() : error.node();
    const auto culprit = std::ranges::find_if(group, [&](std::size_t place) {
      return subject.find(describe(graph_.nodes[place])) != std::string_view::npos;
    });
    if (culprit != group.end() && ++failures_ <= most_failures) {
      claims_.reasons[*culprit] = error.reason();
      return;
    }
    for (const std::size_t place : group) claims_.reasons[place] = error.what();
  }

  const Graph& graph_;
  const Options& options_;
  Claims claims_;
  int failures_ = 0;
};

}  // namespace

Claims claim_nodes(const Graph& graph, const Options& options) { return Negotiation(graph, options).settle(); }

std::string describe_declined(const Graph& graph, const Claims& claims) {
  std::map<std::string_view, Group> by_reason;
  for (std::size_t place = 0; place < graph.nodes.size(); ++place) {
    if (!claims.reasons[place].empty()) by_reason[claims.reasons[place]].push_back(place);
  }
  std::string lines;
  for (const auto& [reason, places] : by_reason) {
    const std::string others = places.size() > 1 ? fmt::format(" and {} more", places.size() - 1) : "";
    lines += fmt::format("\n  {}{}: {}", describe(graph.nodes[places[0]]), others, reason);
  }
  return lines;
}

}  // namespace anysize::provider
