// anysize build: compiles a model, to prove that it runs, and writes it with its options as an engine file.
#include <filesystem>

#include "commands.h"
#include "errors.h"
#include "notation.h"

namespace anysize::cli {

int build(const BuildFlags& flags) {
  std::error_code absent;
  if (std::filesystem::equivalent(flags.model.path, flags.output, absent)) {
    fail<UsageError>("'{}' is the model itself; give the engine file another name", flags.output);
  }
  const Engine engine = load_engine(flags.model);
  engine.save(flags.output);

  for (const TensorInfo& input : engine.inputs()) fmt::print("input   {}: {}\n", input.name, describe(input));
  for (const TensorInfo& output : engine.outputs()) fmt::print("output  {}: {}\n", output.name, describe(output));
  fmt::print("wrote   {}\n", flags.output);
  return exit_fine;
}

}  // namespace anysize::cli
