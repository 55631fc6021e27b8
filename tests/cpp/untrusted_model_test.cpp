// A short, seeded round of what tests/fuzz does at length.
#include "untrusted_model.h"

#include <gtest/gtest.h>

#include "mutate.h"

namespace anysize::test {
namespace {

TEST(UntrustedModels, RunOrAreRefused) {
  // Only the edits that still run are kept, so the models grow.
  std::vector<onnx::ModelProto> running = {plain_model()};
  int refused = 0;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    onnx::ModelProto model = running[seed * 7919 % running.size()];
    mutate(model, seed);
    Reached reached = Reached::refusal;
    ASSERT_NO_THROW(reached = try_model(onnx::serialize(model))) << "seed " << seed;
    if (reached == Reached::results) running.push_back(std::move(model));
    if (reached == Reached::refusal) ++refused;
  }
  EXPECT_GT(running.size(), 500U);
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace anysize::test
