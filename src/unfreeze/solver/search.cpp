#include "unfreeze/solver/search.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "ops/conv.h"

namespace anysize::unfreezer {
namespace {

// How long a hopeless model may take to be refused, in nodes visited; and how far back from an obstacle to look.
constexpr int64_t most_visits = 1'500'000;
constexpr int64_t most_visits_for_pairs = 50'000;
constexpr int most_decisions_retried = 16;
constexpr int most_learning_rounds = 12;

/// Whether another reading of the node, listed or not, could give another shape. One of a number could not.
bool bears_on_shape(const Node& node, const Decision& decision) {
  return !decision.candidates[0].shape.empty() || node.type == "Conv" || node.type.ends_with("Pool") ||
         node.type == "Slice" || node.type == "Pad";
}

class Search {
 public:
  Search(const Problem& problem, const Walk* outer) : problem_(problem), outer_(outer) {}

  std::unique_ptr<Attempt> run() {
    std::unique_ptr<Attempt> best = attempt({});
    while (best->walk->obstacle) {
      std::unique_ptr<Attempt> better = get_past_obstacle(*best);
      if (!better) return best;
      best = std::move(better);
    }
    while (std::unique_ptr<Attempt> freer = lift_a_limit(*best)) best = std::move(freer);
    prove_by_elimination(*best);
    withdraw_proofs_that_rest_on_guesses(best->walk->decisions);
    return best;
  }

 private:
  /// Walks until no new constraint is learned.
  std::unique_ptr<Attempt> attempt(Hints hints) {
    auto result = std::make_unique<Attempt>(Attempt{std::move(hints)});
    for (int round = 1;; ++round) {
      const Walk& walk = result->walk.emplace(problem_, result->hints, outer_);
      visits_ += walk.node_index();
      std::map<OutputAxis, LearnedConstraint> constraints = walk.constraints;
      constraints.insert(result->hints.constraints.begin(), result->hints.constraints.end());
      if (constraints == result->hints.constraints || round == most_learning_rounds) return result;
      result->hints.constraints = std::move(constraints);
    }
  }

  /// A candidate that a node might take in place of its own.
  struct Alternative {
    int node;
    const Candidate* candidate;
  };

  std::unique_ptr<Attempt> attempt_with(Hints hints, std::initializer_list<Alternative> alternatives) {
    for (const Alternative& each : alternatives) {
      hints.candidates[each.node] = each.candidate->name;
      std::erase_if(hints.constraints, [&each](const auto& entry) { return entry.second.node >= each.node; });
    }
    return attempt(std::move(hints));
  }

  /// Those of the decisions that a node depends on, the latest first.
  std::vector<Alternative> alternatives_before(int node, const Walk& walk, Candidate::Likelihood least_likely) const {
    std::vector<Alternative> alternatives;
    int retried = 0;
    for (auto decision = walk.decisions.rbegin(); decision != walk.decisions.rend(); ++decision) {
      if (decision->inner != nullptr || decision->candidates.size() < 2 || !problem_.depends_on(node, decision->node))
        continue;
      if (++retried > most_decisions_retried) break;
      for (const Candidate& candidate : decision->candidates) {
        if (&candidate != &decision->candidates[decision->taken] && candidate.likelihood <= least_likely)
          alternatives.push_back({decision->node, &candidate});
      }
    }
    return alternatives;
  }

  /// Tries one alternative at a time, and then two: the parts of a side may add up only if both follow it.
  std::unique_ptr<Attempt> get_past_obstacle(const Attempt& stuck) {
    const std::vector<Alternative> alternatives =
        alternatives_before(stuck.walk->obstacle->node, *stuck.walk, Candidate::Likelihood::fallback);
    const auto gets_further = [&stuck](const Attempt& other) {
      return !other.walk->obstacle || other.walk->obstacle->node > stuck.walk->obstacle->node;
    };
    for (std::size_t i = 0; i < alternatives.size() && visits_ < most_visits; ++i) {
      if (auto other = attempt_with(stuck.hints, {alternatives[i]}); gets_further(*other)) return other;
    }
    return try_pairs(stuck.hints, alternatives, gets_further);
  }

  /// Of two crops that fit the exports, the program's is rather the one after which every size works.
  std::unique_ptr<Attempt> lift_a_limit(const Attempt& limited) {
    const Walk& walk = *limited.walk;
    if (walk.limiting_nodes.empty()) return nullptr;
    const int limiting = *walk.limiting_nodes.begin();
    std::vector<Alternative> alternatives = alternatives_before(limiting, walk, Candidate::Likelihood::unlikely);
    std::erase_if(alternatives, [this](const Alternative& each) {
      const std::string& type = problem_.graph().nodes[each.node].type;
      if (type == "ConvTranspose") return each.candidate->likelihood != Candidate::Likelihood::likely;
      return (type != "Slice" && type != "Pad") || each.candidate->name == "keep" || each.candidate->name == "fixed";
    });
    const auto is_freer = [limiting](const Attempt& other) {
      const std::set<int>& limits = other.walk->limiting_nodes;
      return !other.walk->obstacle && (limits.empty() || *limits.begin() > limiting);
    };
    for (std::size_t i = 0; i < alternatives.size() && visits_ < most_visits_for_pairs; ++i) {
      if (auto other = attempt_with(limited.hints, {alternatives[i]}); is_freer(*other)) return other;
    }
    return visits_ < most_visits_for_pairs ? try_pairs(limited.hints, alternatives, is_freer) : nullptr;
  }

  template <class IsBetter>
  std::unique_ptr<Attempt> try_pairs(const Hints& hints, const std::vector<Alternative>& alternatives,
                                     IsBetter is_better) {
    const int64_t last_visit = std::min(visits_ + most_visits_for_pairs, most_visits);
    for (std::size_t i = 0; i < alternatives.size(); ++i) {
      for (std::size_t j = 0; j < i && alternatives[j].node != alternatives[i].node && visits_ < last_visit; ++j) {
        if (auto other = attempt_with(hints, {alternatives[i], alternatives[j]}); is_better(*other)) return other;
      }
    }
    return nullptr;
  }

  void prove_by_elimination(Attempt& found) {
    for (Decision& decision : found.walk->decisions) {
      if (!decision.by_elimination || decision.certainty() != Edit::Certainty::guess) continue;
      std::optional<int> forcing;
      for (std::size_t i = 0; i < decision.candidates.size(); ++i) {
        if (i == decision.taken) continue;
        const auto other =
            visits_ < most_visits ? attempt_with(found.hints, {{decision.node, &decision.candidates[i]}}) : nullptr;
        forcing.reset();
        if (!other || !other->walk->obstacle) break;
        forcing = other->walk->obstacle->node;
      }
      if (!forcing) continue;
      decision.proof =
          Proof::others_fail_at_other_sizes(describe(problem_.graph().nodes[*forcing]) + " allows no other reading");
    }
  }

  /// A join forces a length only as firmly as its other input's is known. A guess before both branches moves them
  /// alike.
  void withdraw_proofs_that_rest_on_guesses(std::vector<Decision>& decisions) const {
    for (Decision& decision : decisions) {
      if (!decision.proof || decision.proof->join() < 0 || decision.keeps()) continue;
      const auto guess = std::ranges::find_if(decisions, [&](const Decision& other) {
        return other.is_reported() && other.certainty() == Edit::Certainty::guess &&
               bears_on_shape(problem_.graph().nodes[other.node], other) &&
               problem_.depends_on(decision.proof->join(), other.node) &&
               !problem_.depends_on(decision.node, other.node) && !problem_.depends_on(other.node, decision.node);
      });
      if (guess == decisions.end()) continue;
      decision.reason = fmt::format("{}, which rests on the guess at {}", decision.proof->reason(),
                                    describe(problem_.graph().nodes[guess->node]));
      decision.proof.reset();
    }
  }

  const Problem& problem_;
  const Walk* outer_;
  int64_t visits_ = 0;
};

/// The last convolution before the obstacle whose kernel covers its whole map.
const Node* whole_map_convolution(const Walk& walk) {
  const Problem& problem = walk.problem;
  for (int place = walk.obstacle->node; place >= 0; --place) {
    const Node& node = problem.graph().nodes[place];
    if (node.type.find("Conv") == std::string::npos || !problem.depends_on(walk.obstacle->node, place)) continue;
    const Operands traced = problem.original.trace.operands(node);
    const Dims& kernel = traced.shape(node.type == "QLinearConv" ? 3 : 1);
    const auto map = spatial(traced.shape(0));
    const Dims& output = problem.original.trace.facts[node.outputs[0]].shape;
    if (product(map) != 1) {
      return std::equal(map.begin(), map.end(), spatial(kernel).begin()) && product(spatial(output)) == 1 ? &node
                                                                                                          : nullptr;
    }
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Attempt> search(const Problem& problem, const Walk* outer) { return Search(problem, outer).run(); }

Refusal refusal_of(const Walk& walk) {
  const Obstacle& obstacle = *walk.obstacle;
  const Node* node = &walk.problem.graph().nodes[obstacle.node];
  std::string complaint = obstacle.complaint;
  std::string advice = obstacle.advice;
  const auto is_weight = [&walk](ValueId value) { return value != absent && walk.fact_of(value).constant; };
  const bool is_dense = node->type.find("Gemm") != std::string::npos || node->type.find("MatMul") != std::string::npos;
  if (obstacle.only_batch) {
    advice = "leave the batch size as it is, with --axes height,width";
  } else if (is_dense && std::any_of(node->inputs.begin(), node->inputs.end(), is_weight)) {
    complaint = "has learned weights for each position of the feature map, so it " + complaint;
    if (const Node* convolution = whole_map_convolution(walk)) {
      complaint = fmt::format(
          "has a learned kernel as large as its whole feature map, and {} takes just its one result", describe(*node));
      node = convolution;
    }
  }
  if (advice.empty()) {
    advice = fmt::format("resize the pictures to the export size ({}), or change that layer and export the model again",
                         describe_shape(walk.problem.original.shapes.at(0)));
  }
  return {node, complaint, advice};
}

}  // namespace anysize::unfreezer
