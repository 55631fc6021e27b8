#include "api/devices.h"

#include "anysize/engine.h"
#include "base/fail.h"
#include "cpu/backend.h"

namespace anysize {

std::shared_ptr<const Backend> make_backend(const Options& options) {
  if (options.device != "cpu")
    fail<Error>("device is '{}', but this build of anysize runs only on 'cpu'", options.device);
  if (options.precision != "fp32")
    fail<Error>("precision is '{}', but the CPU computes only in 'fp32'", options.precision);
  return cpu::make_backend({options.threads, *options.winograd});
}

int usable_gpus() { return 0; }

void order_streams(int gpu, void* /*stream*/, void* /*waiter*/) { fail<Error>("there is no cuda:{}", gpu); }

}  // namespace anysize
