#include "passes/module.h"

namespace anysize {

ValueId Module::add_value(std::string name, Fact fact) {
  const ValueId value = graph.add_value({.name = std::move(name), .constant = fact.constant});
  analysis.facts.push_back(std::move(fact));
  return value;
}

void Module::release_constant(ValueId value) {
  graph.values[value].constant = {};
  analysis.facts[value].constant = {};
}

}  // namespace anysize
