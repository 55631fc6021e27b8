// A repair's edits, for a program and for a person. In the text, edits that are alike share an entry, and the guesses
// come last, the most doubtful of them first.
#pragma once

#include "unfreeze/settlement.h"

namespace anysize::unfreezer {

class EditReport {
 public:
  explicit EditReport(const std::vector<Edit>& stated);

  void add_decisions(const Walk& walk, const Settlement& settlement);
  /// For a file whose export size is unknown: a guess for each constant of the result that looks frozen.
  void add_suspects(const Graph& repaired);

  /// In the order of their nodes.
  const std::vector<Edit>& edits() const { return edits_; }
  std::string text() const;
  /// How to settle the guesses; nothing if there is none.
  std::string advice() const;

 private:
  /// One edit, and the nodes that got one like it.
  struct Entry {
    std::size_t edit = 0;
    int rank = 0;
    /// What they have in common.
    std::string likeness;
    /// For `--choose`.
    std::vector<std::string> names;
    bool may_follow_the_size = false;
  };

  void add(Edit edit, Entry entry);
  std::string describe_entry(const Entry& entry) const;

  std::vector<Edit> edits_;
  std::vector<Entry> entries_;
  std::vector<std::vector<Shape>> exports_wanted_;
};

}  // namespace anysize::unfreezer
