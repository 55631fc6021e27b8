// ONNX Runtime's interface. The plugin links with no library of its: the host hands over a table of functions.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>

#include "anysize/error.h"
#include "anysize/printable.h"

namespace anysize::provider {

/// The oldest release that the plugin serves. Built with newer headers, it still asks for no more.
inline constexpr uint32_t api_version = 24;
static_assert(ORT_API_VERSION >= api_version, "the plugin needs the headers of ONNX Runtime 1.24 or later");

/// 32 for ONNX Runtime 1.32. It is set when the library is registered.
inline int host_release = api_version;

inline constexpr const char* provider_name = "AnysizeExecutionProvider";

inline OrtStatus* make_status(OrtErrorCode code, const std::exception& error) {
  return Ort::GetApi().CreateStatus(code, printable_lines(error.what()).c_str());
}

/// No exception may reach the host. The code is never ORT_EP_FAIL, on which Python drops the provider for good.
template <class Work>
OrtStatus* status_of(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const ShapeError& error) {
    return make_status(ORT_INVALID_ARGUMENT, error);
  } catch (const std::exception& error) {
    return make_status(ORT_FAIL, error);
  }
}

}  // namespace anysize::provider
