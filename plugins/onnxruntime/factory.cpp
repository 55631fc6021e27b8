// The library's two entry points, and the factory through which ONNX Runtime makes a provider for each session.
#include <fmt/core.h>

#include <cstdio>
#include <span>

#include "anysize/engine.h"
#include "ort.h"
#include "provider.h"
#include "provider_options.h"

namespace anysize::provider {
namespace {

OrtStatus* offer_the_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, size_t device_count,
                         OrtEpDevice** offers, size_t most_offers, size_t* offer_count) noexcept {
  *offer_count = 0;
  for (const OrtHardwareDevice* device : std::span(devices, device_count)) {
    if (most_offers == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus* status = Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, offers);
    if (status == nullptr) *offer_count = 1;
    return status;
  }
  return nullptr;
}

struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{} {
    ort_version_supported = api_version;
    GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "anysize"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return version().data(); };
    GetSupportedDevices = offer_the_cpu;
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** made) noexcept {
      return status_of([&] { *made = new Provider(read_provider_options(*session), Ort::Logger(logger)); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* made) noexcept { delete static_cast<Provider*>(made); };

    // Tensors are in the host's own memory, so there is nothing to allocate, transfer or wait for.
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*, OrtAllocator** made) noexcept {
      return status_of([&] { *made = nullptr; });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** made) noexcept {
      return status_of([&] { *made = nullptr; });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* host, const OrtLogger* /*logger*/,
                             OrtEpFactory** factories, size_t most_factories, size_t* factory_count) {
  *factory_count = 0;
  const OrtApi* api = host->GetApi(api_version);
  if (api == nullptr) {
    const std::string message =
        fmt::format("anysize needs ONNX Runtime 1.{} or later, and this is {}", api_version, host->GetVersionString());
    return host->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  std::sscanf(host->GetVersionString(), "1.%d", &host_release);
  return status_of([&] {
    if (most_factories == 0) return;
    factories[0] = new Factory();
    *factory_count = 1;
  });
}

OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::provider
