// The driver's calls, against the toolkit's own declarations. A stream does nothing until somebody waits for it, so
// work that is not ordered as it should be comes out wrong.
#include <cuda.h>

#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "warp.h"

using namespace emulator;
using Clock = std::chrono::steady_clock;

// The name that drivers before CUDA 12.8 have, and later ones keep.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);

struct CUctx_st {
  int capability;
  int multiprocessors;
  int shared_kib;
  std::size_t memory;
  std::size_t used = 0;
};

struct CUstream_st {
  std::deque<std::function<void()>> work;
  uint64_t done = 0;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;

  uint64_t given() const { return done + work.size(); }
  void work_until(uint64_t count) {
    while (done < count) {
      const auto task = std::move(work.front());
      work.pop_front();
      ++done;
      task();
    }
  }
};

struct CUevent_st {
  CUstream stream = nullptr;
  uint64_t count = 0;
  /// Null unless it is timed.
  std::shared_ptr<Clock::time_point> time;
};

struct CUgraphNode_st {
  const Kernel* kernel;
  Grid grid;
  std::vector<std::byte> arguments;
  std::size_t index = 0;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUmod_st : Program {};

namespace {

struct State {
  std::mutex mutex;
  /// An H100; then cards so small that small problems take the large tiles; then a T4 without room or memory pools.
  std::array<CUctx_st, 4> cards = {
      {{90, 132, 227, 4UL << 30}, {90, 1, 227, 4UL << 30}, {86, 2, 99, 4UL << 30}, {75, 4, 64, 64 << 20}}};
  GlobalMemory memory;
  /// The default stream first. None is ever freed, since events point to them.
  std::deque<CUstream_st> streams{1};
  std::set<CUstream> busy;
  std::deque<std::vector<char>> pinned;
  std::map<std::string, int64_t, std::less<>> counts;
};

State& state = *new State();
thread_local std::vector<CUcontext> contexts;

template <class Body>
CUresult serve(const char* name, const Body& body) {
  const std::lock_guard lock(state.mutex);
  ++state.counts[name];
  if (contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    std::fprintf(stderr, "emulated GPU: %s: %s\n", name, fault.what());
    for (CUstream_st& stream : state.streams) stream.done += std::exchange(stream.work, {}).size();
    return CUDA_ERROR_LAUNCH_FAILED;
  } catch (CUresult refusal) {  // NOLINT(misc-throw-by-value-catch-by-reference)
    return refusal;
  }
}

void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw otherwise;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

CUstream_st& resolve(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY ? state.streams[0] : *stream;
}

void give(CUstream stream, std::function<void()> task) {
  resolve(stream).work.push_back(std::move(task));
  state.busy.insert(&resolve(stream));
}

bool has_passed(const CUevent_st& event) { return resolve(event.stream).done >= event.count; }

bool is_pinned(const void* address) {
  return std::any_of(state.pinned.begin(), state.pinned.end(), [=](const std::vector<char>& block) {
    return address >= block.data() && address < block.data() + block.size();
  });
}

CUdeviceptr allocate(std::size_t bytes) {
  require(bytes > 0);
  require(bytes <= contexts.back()->memory - contexts.back()->used, CUDA_ERROR_OUT_OF_MEMORY);
  contexts.back()->used += bytes;
  return state.memory.allocate(bytes);
}

CUgraphNode_st node_of(const CUDA_KERNEL_NODE_PARAMS& given) {
  const auto* kernel = reinterpret_cast<const Kernel*>(given.func);
  require(given.gridDimX > 0 && given.gridDimY * given.gridDimZ * given.blockDimY * given.blockDimZ == 1);
  require(given.blockDimX <= kernel->most_threads && given.sharedMemBytes <= kernel->most_dynamic_bytes);
  require(given.extra == nullptr && given.kern == nullptr);
  const auto* arguments = static_cast<const std::byte*>(given.kernelParams[0]);
  return {
      kernel, {given.gridDimX, given.blockDimX, given.sharedMemBytes}, {arguments, arguments + kernel->argument_bytes}};
}

void launch(const CUgraphNode_st& node, CUstream stream) {
  ++state.counts[node.kernel->name];
  give(stream, [node] { run(*node.kernel, node.grid, node.arguments, state.memory); });
}

}  // namespace

/// For tests: how often a call was made or a kernel launched.
extern "C" int64_t emulator_count(const char* name) {
  const std::lock_guard lock(state.mutex);
  return state.counts[name];
}

CUresult cuInit(unsigned /*flags*/) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && visible[0] == '\0' ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  return *text = "the emulator refused", CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) {
  const char* pretended = std::getenv("EMULATED_DRIVER_VERSION");
  return *version = pretended != nullptr ? std::stoi(pretended) : CUDA_VERSION, CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) { return *count = state.cards.size(), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int index) { return *device = index, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return *context = &state.cards.at(device), CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) { return contexts.push_back(context), CUDA_SUCCESS; }

CUresult cuCtxPopCurrent(CUcontext* context) {
  return serve(__func__, [&] {
    *context = contexts.back();
    contexts.pop_back();
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const CUctx_st& card = state.cards.at(device);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = card.multiprocessors, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = card.capability / 10, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = card.capability % 10, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return *value = card.capability >= 80, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuCtxSynchronize() {
  return serve(__func__, [] {
    for (CUstream stream : std::exchange(state.busy, {})) stream->work_until(stream->given());
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return serve(__func__, [&] {
    // A fat binary gives its length after eight bytes, and holds its PTX as a string.
    uint64_t length = 0;
    std::memcpy(&length, static_cast<const char*>(image) + 8, sizeof length);
    const std::string_view content(static_cast<const char*>(image), length);
    const auto keep = [](const std::vector<std::byte>& bytes) {
      const uint64_t address = state.memory.allocate(bytes.size());
      std::copy(bytes.begin(), bytes.end(), state.memory.find(address, bytes.size()));
      return address;
    };
    auto loaded = std::make_unique<CUmod_st>(CUmod_st{parse(&content.at(content.rfind("\n.version ")), keep)});
    const int needed = std::stoi(loaded->target.substr(3));
    const int capability = contexts.back()->capability;
    require(loaded->target.ends_with('a') ? capability == needed : capability >= needed, CUDA_ERROR_NO_BINARY_FOR_GPU);
    *module = loaded.release();
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return serve(__func__, [&] {
    require(module->kernels.contains(name), CUDA_ERROR_NOT_FOUND);
    *function = reinterpret_cast<CUfunction>(&module->kernels[name]);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return serve(__func__, [&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= contexts.back()->shared_kib << 10);
    reinterpret_cast<Kernel*>(function)->most_dynamic_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                        unsigned z, unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  return serve(__func__, [&] {
    launch(node_of({function, grid_x, grid_y, grid_z, x, y, z, shared_bytes, arguments, extra}), stream);
  });
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return serve(__func__, [&] {
    *total = contexts.back()->memory;
    *free = *total - contexts.back()->used;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return serve(__func__, [&] { *address = allocate(bytes); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return serve(__func__, [&] { contexts.back()->used -= state.memory.free(address); });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t bytes, CUstream /*stream*/) {
  return serve(__func__, [&] {
    require(contexts.back()->capability >= 80, CUDA_ERROR_NOT_SUPPORTED);
    *address = allocate(bytes);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return serve(__func__,
               [&] { give(stream, [=, card = contexts.back()] { card->used -= state.memory.free(address); }); });
}

CUresult cuMemHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  return serve(__func__, [&] { *address = state.pinned.emplace_back(bytes).data(); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return serve(__func__, [&] {
    if (is_pinned(from)) return give(stream, [=] { std::memcpy(state.memory.find(to, bytes), from, bytes); });
    const std::string staged(static_cast<const char*>(from), bytes);
    give(stream, [=] { std::memcpy(state.memory.find(to, bytes), staged.data(), bytes); });
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return serve(__func__, [&] { give(stream, [=] { std::memcpy(to, state.memory.find(from, bytes), bytes); }); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return serve(__func__, [&] {
    give(stream, [=] { std::memcpy(state.memory.find(to, bytes), state.memory.find(from, bytes), bytes); });
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return serve(__func__, [&] {
    require(flags == CU_STREAM_NON_BLOCKING);
    *stream = &state.streams.emplace_back();
  });
}

CUresult cuStreamDestroy(CUstream /*stream*/) {
  return serve(__func__, [] {});
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return serve(__func__, [&] { resolve(stream).capture = CU_STREAM_CAPTURE_STATUS_ACTIVE; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* /*graph*/) {
  return serve(__func__, [&] { resolve(stream).capture = CU_STREAM_CAPTURE_STATUS_NONE; });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return serve(__func__, [&] { *status = resolve(stream).capture; });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return serve(__func__, [&] { resolve(stream).work_until(resolve(stream).given()); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return serve(__func__,
               [&] { give(stream, [awaited = *event] { resolve(awaited.stream).work_until(awaited.count); }); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return serve(__func__, [&] {
    require(flags == CU_EVENT_DISABLE_TIMING || flags == CU_EVENT_DEFAULT);
    *event = new CUevent_st{.time = flags == CU_EVENT_DEFAULT ? std::make_shared<Clock::time_point>() : nullptr};
  });
}

CUresult cuEventDestroy(CUevent event) {
  return serve(__func__, [&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return serve(__func__, [&] {
    if (event->time) give(stream, [time = event->time] { *time = Clock::now(); });
    *event = {stream, resolve(stream).given(), event->time};
  });
}

CUresult cuEventQuery(CUevent event) {
  return serve(__func__, [&] { require(has_passed(*event), CUDA_ERROR_NOT_READY); });
}

CUresult cuEventSynchronize(CUevent event) {
  return serve(__func__, [&] { resolve(event->stream).work_until(event->count); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return serve(__func__, [&] {
    require(start->time && end->time, CUDA_ERROR_INVALID_HANDLE);
    require(has_passed(*start) && has_passed(*end), CUDA_ERROR_NOT_READY);
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return serve(__func__, [&] { give(stream, [=] { function(argument); }); });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return serve(__func__, [&] { *graph = new CUgraph_st(); });
}
CUresult cuGraphDestroy(CUgraph graph) {
  return serve(__func__, [&] { delete graph; });
}
CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return serve(__func__, [&] { delete instance; });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* earlier, std::size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* given) {
  return serve(__func__, [&] {
    // Nodes that are not in one chain could run at once.
    require(graph->nodes.empty() ? count == 0 : count == 1 && earlier[0] == &graph->nodes.back());
    *node = &graph->nodes.emplace_back(node_of(*given));
    (*node)->index = graph->nodes.size() - 1;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long /*flags*/) {
  return serve(__func__, [&] { *instance = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec instance, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* given) {
  return serve(__func__, [&] { instance->nodes.at(node->index) = node_of(*given); });
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  return serve(__func__, [&] {
    for (const CUgraphNode_st& node : instance->nodes) launch(node, stream);
  });
}
