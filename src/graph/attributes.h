// A node's attributes, as the file gives them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "anysize/tensor.h"

namespace anysize {

struct Graph;

using Attribute = std::variant<std::int64_t, float, std::string, Tensor, std::shared_ptr<const Graph>,
                               std::vector<std::int64_t>, std::vector<float>, std::vector<std::string>>;

/// `T` is one of Attribute's alternatives. An attribute of another type than the one asked for is a ModelError.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  void set(std::string name, Attribute value);
  void erase(std::string_view name);
  bool contains(std::string_view name) const;
  const std::vector<Entry>& entries() const { return entries_; }

  template <class T>
  std::optional<T> find(std::string_view name) const;

  /// A missing attribute is a ModelError.
  template <class T>
  T get(std::string_view name) const;

  template <class T>
  T get(std::string_view name, T fallback) const {
    return find<T>(name).value_or(std::move(fallback));
  }

  bool flag(std::string_view name, bool fallback = false) const {
    return get<std::int64_t>(name, fallback ? 1 : 0) != 0;
  }

  /// A string attribute as the enumerator at its place in `choices`. The first choice is the default.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
    return static_cast<Enum>(index_of_choice(name, choices));
  }

 private:
  int index_of_choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  std::vector<Entry> entries_;
};

}  // namespace anysize
