// Reference kernels at their edges. Their ordinary results are compared with other runtimes from Python.
#include <cmath>

#include "base/convert.h"
#include "base/fail.h"
#include "base/indexing.h"
#include "base/text.h"
#include "expectations.h"
#include "graph_builder.h"
#include "ops/table.h"
#include "property.h"

namespace anysize::test {
namespace {

using Ints = std::vector<int64_t>;

Tensor ints(const Ints& values) { return make_tensor(DType::int64, {ssize(values)}, values); }

Ints result_of(const std::string& type, std::vector<Tensor> inputs, const Attributes& attributes = {}) {
  return read_as<int64_t>(evaluate(make_node(type, attributes), std::move(inputs))[0]);
}

TEST(ReferenceKernels, IntegersWrapAndStayExact) {
  EXPECT_EQ(result_of("Add", {ints({INT64_MAX}), ints({1})}), Ints{INT64_MIN});
  EXPECT_EQ(result_of("Div", {ints({INT64_MIN, -7}), ints({-1, 2})}), (Ints{INT64_MIN, -3}));
  EXPECT_EQ(result_of("Mod", {ints({INT64_MIN, -7}), ints({-1, 2})}), (Ints{0, 1}));
  EXPECT_EQ(result_of("Pow", {ints({3, 2, -1}), ints({39, -1, -3})}), (Ints{4052555153018976267, 0, -1}));
  EXPECT_EQ(result_of("ReduceMax", {ints({INT64_MAX - 1, INT64_MAX - 2})}), Ints{INT64_MAX - 1});
  EXPECT_EQ(result_of("BitShift", {ints({1, 1}), ints({62, 64})}, {{"direction", "LEFT"}}), (Ints{1LL << 62, 0}));
}

TEST(ReferenceKernels, BadDataIsAnError) {
  const Tensor data = ints({1, 2, 3});
  EXPECT_EQ(error_of([&] { result_of("Div", {data, ints({0})}); }), "an integer is divided by zero");
  EXPECT_EQ(error_of([&] { result_of("GatherND", {data, ints({-4})}); }), "index -4 is out of range for an axis of 3");
  EXPECT_EQ(error_of([&] { result_of("Expand", {data, ints({2})}); }), "joins lengths 3 and 2");
  EXPECT_EQ(error_of([&] { result_of("Range", {ints({0}), ints({3}), ints({0})}); }), "has a step of 0");
}

TEST(ReferenceKernels, TopKRanksNanHighestAndTiesByPlace) {
  const Tensor values = make_tensor<double>(DType::float32, {5}, {1, std::nan(""), 2, 1, 2});
  EXPECT_EQ(read_as<int64_t>(evaluate(make_node("TopK", {}, 2), {values, ints({4})})[1]), (Ints{1, 2, 4, 0}));
}

Tensor random_tensor(DType dtype, Shape shape) {
  const int64_t count = element_count(shape);
  const int64_t low = one_of<int64_t>({0, 1, -2});
  Ints values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i < 4 ? draw(low, 3) : values[i - 3];
  if (count > 0 && draw(0, 9) == 9) values[0] = one_of({INT64_MAX, INT64_MIN});
  return make_tensor(dtype, std::move(shape), values);
}

Attributes random_attributes() {
  Attributes attributes = {{"direction", "LEFT"}, {"to", draw(1, 13)}, {"blocksize", draw(1, 2)}};
  for (const char* name : {"axis", "k"}) attributes.set(name, draw(-1, 2));
  for (const char* name : {"keepdims", "reverse", "upper", "batch_dims", "sorted"}) attributes.set(name, draw(0, 1));
  if (draw(0, 1) == 1) attributes.set("mode", one_of({"reflect", "wrap", "edge", "circular", "CRD"}));
  if (draw(0, 3) == 3) attributes.set("reduction", one_of({"add", "mul", "max"}));
  return attributes;
}

/// Shapes and types that often suit one another, so that many cases get past the shape rule.
std::vector<Tensor> random_inputs() {
  Shape shape(draw(0, 4));
  for (int64_t& length : shape) length = one_of<int64_t>({1, 2, 2, 3, 4, 0});
  const DType dtype =
      one_of({DType::float32, DType::int64, DType::float32, DType::boolean, DType::int8, DType::float16});
  std::vector<Tensor> inputs = {random_tensor(dtype, shape)};
  for (int64_t more = one_of({0, 0, 1, 1, 1, 2, 2, 3, 4}); more > 0; --more) {
    const Shape other = one_of<Shape>({shape, shape, {}, {1}, {1}, {2}, {ssize(shape)}, {2 * ssize(shape)}, {0}});
    inputs.push_back(random_tensor(one_of({dtype, DType::int64}), other));
  }
  return inputs;
}

// Under the sanitizers, this also finds the kernel that relies on something its shape rule has not checked.
TEST(ReferenceKernels, AnyInputsGiveAResultOrAnError) {
  for_all(1500, [] {
    const std::vector<Tensor> inputs = random_inputs();
    const Attributes attributes = random_attributes();
    const int outputs = one_of({1, 1, 2});
    for (const OpEntry& entry : op_table()) {
      try {
        for (const Tensor& result : evaluate(make_node(std::string(entry.name), attributes, outputs), inputs)) {
          ensure(static_cast<bool>(result), "an output is missing");
        }
      } catch (const std::exception& error) {
        if (dynamic_cast<const Error*>(&error) != nullptr && dynamic_cast<const InternalError*>(&error) == nullptr)
          continue;
        std::vector<std::string> facts;
        for (const Tensor& input : inputs) facts.push_back(to_string(Fact::of(input)));
        falsified("{}({}): {}", entry.name, join(facts, "; "), error.what());
      }
    }
  });
}

}  // namespace
}  // namespace anysize::test
