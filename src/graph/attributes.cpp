#include "graph/attributes.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"

namespace anysize {
namespace {

const char* describe_type(const Attribute& attribute) {
  constexpr std::array names = {"an integer",         "a float",          "a string",         "a tensor", "a graph",
                                "a list of integers", "a list of floats", "a list of strings"};
  return names.at(attribute.index());
}

}  // namespace

void Attributes::set(std::string name, Attribute value) {
  erase(name);
  entries_.emplace_back(std::move(name), std::move(value));
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [name](const Entry& entry) { return entry.first == name; });
}

bool Attributes::contains(std::string_view name) const {
  return std::any_of(entries_.begin(), entries_.end(), [name](const Entry& entry) { return entry.first == name; });
}

template <class T>
std::optional<T> Attributes::find(std::string_view name) const {
  for (const auto& [key, attribute] : entries_) {
    if (key != name) continue;
    if (const T* value = std::get_if<T>(&attribute)) return *value;
    fail("attribute '{}' is {}; it must be {}", name, describe_type(attribute), describe_type(T{}));
  }
  return std::nullopt;
}

template <class T>
T Attributes::get(std::string_view name) const {
  if (auto value = find<T>(name)) return std::move(*value);
  fail("attribute '{}' is missing", name);
}

int Attributes::index_of_choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto value = find<std::string>(name);
  if (!value) return 0;
  const auto* found = std::find(choices.begin(), choices.end(), *value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  const std::vector<std::string> known(choices.begin(), choices.end());
  fail("attribute '{}' is '{}'; it must be {}", name, *value, join_in_words(known, "or"));
}

#define ANYSIZE_ATTRIBUTE_TYPE(T)                                     \
  template std::optional<T> Attributes::find(std::string_view) const; \
  template T Attributes::get(std::string_view) const  // NOLINT(bugprone-macro-parentheses)
ANYSIZE_ATTRIBUTE_TYPE(std::int64_t);
ANYSIZE_ATTRIBUTE_TYPE(float);
ANYSIZE_ATTRIBUTE_TYPE(std::string);
ANYSIZE_ATTRIBUTE_TYPE(Tensor);
ANYSIZE_ATTRIBUTE_TYPE(std::shared_ptr<const Graph>);
ANYSIZE_ATTRIBUTE_TYPE(std::vector<std::int64_t>);
ANYSIZE_ATTRIBUTE_TYPE(std::vector<float>);
ANYSIZE_ATTRIBUTE_TYPE(std::vector<std::string>);

}  // namespace anysize
