// The part of Triton's C interface that the back end calls. Triton's headers are in no package, so it is declared here
// and left undefined: the server that loads the library supplies it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace anysize::triton {

// What the server owns and we only point to.
struct Status;
struct Message;
struct ModelHandle;
struct Instance;
struct Request;
struct RequestInput;
struct Response;
struct ResponseOutput;

enum class StatusCode : int { internal = 1, invalid_argument = 3, unavailable = 4 };
enum class LogLevel : int { warning = 1, error = 2 };
enum class Memory : int { host = 0, pinned = 1, gpu = 2 };
enum class DataType : int {
  boolean = 1,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  float16,
  float32,
  float64,
  bytes,
  bfloat16,
};

inline constexpr uint32_t final_response = 1;
inline constexpr uint32_t release_all = 1;

#pragma GCC visibility push(default)
extern "C" {

Status* TRITONSERVER_ErrorNew(StatusCode code, const char* message);
const char* TRITONSERVER_ErrorMessage(Status* status);
void TRITONSERVER_ErrorDelete(Status* status);
Status* TRITONSERVER_LogMessage(LogLevel level, const char* file, int line, const char* message);
Status* TRITONSERVER_MessageSerializeToJson(Message* message, const char** json, size_t* bytes);
Status* TRITONSERVER_MessageDelete(Message* message);

Status* TRITONBACKEND_ModelRepository(ModelHandle* model, int* kind, const char** folder);
Status* TRITONBACKEND_ModelVersion(ModelHandle* model, uint64_t* version);
Status* TRITONBACKEND_ModelConfig(ModelHandle* model, uint32_t format, Message** config);
Status* TRITONBACKEND_ModelState(ModelHandle* model, void** state);
Status* TRITONBACKEND_ModelSetState(ModelHandle* model, void* state);

Status* TRITONBACKEND_ModelInstanceModel(Instance* instance, ModelHandle** model);
Status* TRITONBACKEND_ModelInstanceReportStatistics(Instance* instance, Request* request, bool succeeded,
                                                    uint64_t start_ns, uint64_t compute_start_ns,
                                                    uint64_t compute_end_ns, uint64_t end_ns);
Status* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance* instance, uint64_t batch_size, uint64_t start_ns,
                                                         uint64_t compute_start_ns, uint64_t compute_end_ns,
                                                         uint64_t end_ns);

Status* TRITONBACKEND_RequestInputCount(Request* request, uint32_t* count);
Status* TRITONBACKEND_RequestInputByIndex(Request* request, uint32_t index, RequestInput** input);
Status* TRITONBACKEND_RequestOutputCount(Request* request, uint32_t* count);
Status* TRITONBACKEND_RequestOutputName(Request* request, uint32_t index, const char** name);
Status* TRITONBACKEND_RequestRelease(Request* request, uint32_t flags);
Status* TRITONBACKEND_InputProperties(RequestInput* input, const char** name, DataType* type, const int64_t** shape,
                                      uint32_t* rank, uint64_t* bytes, uint32_t* buffer_count);
Status* TRITONBACKEND_InputBuffer(RequestInput* input, uint32_t index, const void** data, uint64_t* bytes,
                                  Memory* memory, int64_t* device);

Status* TRITONBACKEND_ResponseNew(Response** response, Request* request);
Status* TRITONBACKEND_ResponseOutput(Response* response, ResponseOutput** output, const char* name, DataType type,
                                     const int64_t* shape, uint32_t rank);
Status* TRITONBACKEND_OutputBuffer(ResponseOutput* output, void** data, uint64_t bytes, Memory* memory,
                                   int64_t* device);
Status* TRITONBACKEND_ResponseSend(Response* response, uint32_t flags, Status* status);

}  // extern "C"
#pragma GCC visibility pop

}  // namespace anysize::triton
