// The functions that Triton looks for in a back end. All instances of a model share its one engine.
#include "batch.h"
#include "model.h"
#include "status.h"

namespace anysize::triton {
namespace {

Model* model_of(ModelHandle* handle) {
  void* state = nullptr;
  expect_success(TRITONBACKEND_ModelState(handle, &state));
  return static_cast<Model*>(state);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Status* TRITONBACKEND_ModelInitialize(ModelHandle* handle) {
  return status_of([&] { expect_success(TRITONBACKEND_ModelSetState(handle, new Model(load_model(handle)))); });
}

Status* TRITONBACKEND_ModelFinalize(ModelHandle* handle) {
  return status_of([&] { delete model_of(handle); });
}

Status* TRITONBACKEND_ModelInstanceExecute(Instance* instance, Request** requests, uint32_t count) {
  return status_of([&] {
    ModelHandle* handle = nullptr;
    expect_success(TRITONBACKEND_ModelInstanceModel(instance, &handle));
    run_batch(*model_of(handle), instance, {requests, count});
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::triton
