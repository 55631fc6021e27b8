#include "anysize/match.h"

#include "base/fail.h"

namespace anysize {

std::string_view name_of(Match match) {
  if (match == Match::onnxruntime) return "onnxruntime";
  return match == Match::onnx ? "onnx" : "pytorch";
}

Match parse_match(std::string_view name) {
  for (const Match match : {Match::onnxruntime, Match::onnx, Match::pytorch}) {
    if (name == name_of(match)) return match;
  }
  fail<Error>("match is '{}'; it must be onnxruntime, onnx or pytorch", name);
}

}  // namespace anysize
