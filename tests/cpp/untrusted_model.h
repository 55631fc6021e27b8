// Doing all that a user might with a file that may hold anything.
#pragma once

#include <string_view>

namespace anysize::test {

enum class Reached { refusal, engine, results };

/// Loads the ONNX file or engine file, binds it at extreme sizes, and runs it at small ones on the fast kernels and on
/// the reference ones. A free axis whose name is a number runs at that length.
///
/// Any error that is written for the user is fine. It throws for any other, and where the results contradict each
/// other.
Reached try_model(std::string_view content);

/// The same promise, for `check` and `unfreeze`.
void try_diagnosing(std::string_view content);

}  // namespace anysize::test
