#pragma once

#include "anysize/options.h"
#include "ort.h"

namespace anysize::provider {

/// The options that a session gives this provider. One that is unknown, wrong or of no use here is an Error.
///
/// ONNX Runtime does not say how many threads a session has, so loops run on those threads themselves. Given the option
/// "threads", they run on anysize's own, which sleep when idle and so lose less on a busy machine.
Options read_provider_options(const OrtSessionOptions& session);

}  // namespace anysize::provider
