#include "unfreeze/edit_report.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "unfreeze/suspects.h"

namespace anysize::unfreezer {
namespace {

enum Rank { stated_edit, proved_edit, strongly_doubted, guessed_edit, slightly_doubted };

// So many edits of a kind are each shown in full.
constexpr std::size_t most_shown_apart = 2;
constexpr std::string_view margin = "          ";

Rank rank_of(const Decision& decision) {
  if (decision.certainty() != Edit::Certainty::guess) return decision.is_stated ? stated_edit : proved_edit;
  if (decision.doubt == Doubt::strong) return strongly_doubted;
  return decision.keeps() ? slightly_doubted : guessed_edit;
}

}  // namespace

EditReport::EditReport(const std::vector<Edit>& stated) {
  for (const Edit& edit : stated) add(edit, {.rank = stated_edit, .likeness = edit.change, .names = {edit.node}});
}

void EditReport::add(Edit edit, Entry entry) {
  entry.edit = edits_.size();
  edits_.push_back(std::move(edit));
  entries_.push_back(std::move(entry));
}

void EditReport::add_decisions(const Walk& walk, const Settlement& settlement) {
  exports_wanted_ = settlement.exports;
  for (std::size_t place = 0; place < walk.decisions.size(); ++place) {
    const Decision& decision = walk.decisions[place];
    if (!decision.is_reported()) continue;
    const Candidate& taken = decision.candidates[decision.taken];
    const Node& node = walk.node_of(decision);
    Edit edit{describe(node), node.source, decision.certainty(), taken.meaning,
              decision.proof ? decision.proof->reason() : decision.reason};
    Entry entry{.rank = rank_of(decision), .likeness = node.type + ' ' + taken.name, .names = {node.name}};
    if (edit.certainty == Edit::Certainty::guess) {
      if (edit.reason.empty()) edit.reason = "the graph does not force it";
      for (const Candidate& other : decision.candidates) {
        if (&other != &taken) edit.other_readings.emplace(other.name, other.meaning);
      }
      // Names such as "formula" say nothing of what is done.
      if (taken.name.starts_with("formula") || taken.values_at) entry.likeness += ' ' + taken.meaning;
      if (const auto needs = settlement.needs.find(place); needs != settlement.needs.end()) {
        for (const std::size_t wanted : needs->second) edit.settled_by.push_back(settlement.exports[wanted]);
      }
      entry.may_follow_the_size = is_resize(node) && decision.keeps();
    }
    add(std::move(edit), std::move(entry));
  }
}

void EditReport::add_suspects(const Graph& repaired) {
  SizePool pool;
  for (const auto& [node, form] : find_suspects(repaired, analyze(repaired, input_facts(repaired, pool), pool), pool)) {
    if (std::ranges::count(edits_, describe(*node), &Edit::node) != 0) continue;
    add({describe(*node), node->source, Edit::Certainty::guess, "still " + form,
         "to mend it, give the size of the trace with --exported-at"},
        {.rank = strongly_doubted, .likeness = form, .names = {node->name}});
  }
}

std::string EditReport::describe_entry(const Entry& entry) const {
  constexpr std::array<const char*, 3> words = {"proved", "guess", "stated"};
  const Edit& edit = edits_[entry.edit];
  std::string text = fmt::format("{:<8}{} {}: {}\n", words.at(static_cast<int>(edit.certainty)),
                                 with_source(edit.node, edit.source), edit.change, edit.reason);
  for (const auto& [name, meaning] : edit.other_readings)
    text += fmt::format("{}or it {}: --choose {}={}\n", margin, meaning, entry.names[0], name);
  if (entry.may_follow_the_size)
    text += fmt::format("{}or its scale follows the size, as in: --resize {}=longest:1024\n", margin, entry.names[0]);
  if (entry.names.size() == 1) return text;
  if (edit.certainty != Edit::Certainty::guess)
    return text + fmt::format("{}and {} more like it\n", margin, entry.names.size() - 1);
  std::vector<std::string> others;
  for (const std::string& name : std::span(entry.names).subspan(1)) others.push_back("'" + name + "'");
  return text + fmt::format("{}and likewise {}\n", margin, join_in_words(others));
}

std::string EditReport::text() const {
  std::map<std::pair<int, std::string>, std::vector<std::string>> names;
  for (const Entry& entry : entries_) names[{entry.rank, entry.likeness}].push_back(entry.names[0]);
  std::vector<Entry> ranked = entries_;
  std::ranges::stable_sort(ranked, {}, &Entry::rank);
  std::string text = edits_.empty() ? "no node needed an edit\n" : "";
  for (Entry& entry : ranked) {
    std::vector<std::string>& alike = names[{entry.rank, entry.likeness}];
    if (alike.empty()) continue;
    if (alike.size() > most_shown_apart) entry.names = std::exchange(alike, {});
    text += describe_entry(entry);
  }
  return text;
}

std::string EditReport::advice() const {
  const auto guesses = std::ranges::count(edits_, Edit::Certainty::guess, &Edit::certainty);
  if (guesses == 0) return "";
  std::string text = fmt::format("\n{} {} right at the export size, and may be wrong at others", guesses,
                                 guesses == 1 ? "guess is" : "guesses are");
  if (exports_wanted_.empty()) return text + '\n';
  const auto settled = std::ranges::count_if(edits_, [](const Edit& edit) { return !edit.settled_by.empty(); });
  const std::string which = settled < guesses ? fmt::format("{} of them", settled) : guesses == 1 ? "it" : "them";
  text += fmt::format(". To settle {}, also give an export at {}", which, describe_shapes(exports_wanted_[0]));
  for (const std::vector<Shape>& shapes : std::span(exports_wanted_).subspan(1))
    text += " and one at " + describe_shapes(shapes);
  return text + '\n';
}

}  // namespace anysize::unfreezer
