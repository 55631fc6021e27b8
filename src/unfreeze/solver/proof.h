// What it takes to call a candidate proved. A reason why it is likely is not a proof, and cannot be made into one.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace anysize::unfreezer {

/// Why every other candidate is impossible. There are no other grounds than these.
class Proof {
 public:
  static Proof others_contradict_an_export() { return Proof(std::string(by_exports)); }
  static Proof others_fail_at_other_sizes(std::string why) { return Proof(std::move(why)); }
  /// The same, where they fail at node `join`. That holds only if the length that they meet there is itself certain.
  static Proof others_fail_at_join(int join, std::string why) { return Proof(std::move(why), join); }
  /// The others would run, but mix the pixels of different rows, maps or pictures.
  static Proof others_mix_pixels(std::string why) { return Proof(std::move(why)); }

  const std::string& reason() const { return reason_; }
  /// Or -1.
  int join() const { return join_; }
  /// Such a proof covers only the candidates that were compared with the exports.
  bool rests_on_exports() const { return reason_ == by_exports; }

 private:
  static constexpr std::string_view by_exports = "the other exports rule out every other reading";

  explicit Proof(std::string reason, int join = -1) : reason_(std::move(reason)), join_(join) {}

  std::string reason_;
  int join_;
};

}  // namespace anysize::unfreezer
