#pragma once

#include "anysize/options.h"
#include "ort.h"

namespace anysize::provider {

/// The options that a session gives this provider. One that is unknown, wrong or of no use here is an Error.
Options read_provider_options(const OrtSessionOptions& session);

}  // namespace anysize::provider
