// Stands in for CUPTI and the driver, with NVIDIA's own types. Its kernels take the time that they are told to.
#include <cupti.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <vector>

namespace {
CUpti_CallbackFunc on_call;
CUpti_BuffersCallbackRequestFunc give;
CUpti_BuffersCallbackCompleteFunc take;
std::vector<CUpti_ActivityKernel9> records;
std::vector<CUDA_MEMCPY3D> graph;
uint64_t now_ns = 1000;

void called(const char* function, const void* arguments, CUresult status = CUDA_SUCCESS) {
  CUpti_CallbackData call{};
  call.callbackSite = CUPTI_API_EXIT;
  call.functionName = function;
  call.functionParams = arguments;
  call.functionReturnValue = &status;
  if (on_call) on_call(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, 0, &call);
}

void start() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (path && !on_call) reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
}
}  // namespace

extern "C" {
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
  on_call = callback;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiEnableDomain(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain domain) {
  bool is_api = domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  return is_api ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc giving, CUpti_BuffersCallbackCompleteFunc taking) {
  give = giving;
  take = taking;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof records[0] : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
CUptiResult cuptiActivityFlushAll(uint32_t) {
  uint8_t* buffer;
  size_t size, most, used = records.size() * sizeof records[0];
  give(&buffer, &size, &most);
  std::memcpy(buffer, records.data(), used);
  take(nullptr, 0, buffer, size, used);
  records.clear();
  return CUPTI_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus*) { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuGraphGetNodes(CUgraph, CUgraphNode* nodes, size_t* count) {
  *count = graph.size();
  for (size_t i = 0; nodes && i < *count; i++) nodes[i] = reinterpret_cast<CUgraphNode>(&graph[i]);
  return CUDA_SUCCESS;
}
CUresult cuGraphNodeGetType(CUgraphNode, CUgraphNodeType* type) {
  *type = CU_GRAPH_NODE_TYPE_MEMCPY;
  return CUDA_SUCCESS;
}
CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* copy) {
  *copy = *reinterpret_cast<CUDA_MEMCPY3D*>(node);
  return CUDA_SUCCESS;
}

// What the tests' programs call.

void launch(const char* name, int time_us, int error) {
  start();
  called("cuLaunchKernel", nullptr, static_cast<CUresult>(error));
  CUpti_ActivityKernel9 record{};
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.name = name;
  record.start = now_ns;
  record.end = now_ns += 1000 * time_us;
  if (!error) records.push_back(record);
}

void copy_back(void* values, size_t bytes) {
  start();
  cuMemcpyDtoHAsync_v2_params arguments{values, 0, bytes, nullptr};
  called("cuMemcpyDtoHAsync_v2", &arguments);
}

// Both copy the second byte of each of the rows 1 and 2, of four bytes each.
void copy_back_2d(void* values) {
  start();
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST;
  copy.dstHost = values;
  copy.dstXInBytes = copy.dstY = copy.WidthInBytes = 1;
  copy.dstPitch = 4;
  copy.Height = 2;
  cuMemcpy2D_v2_params arguments{&copy};
  called("cuMemcpy2D_v2", &arguments);
}

void copy_back_in_a_graph(void* values) {
  start();
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST;
  copy.dstHost = values;
  copy.dstXInBytes = copy.dstZ = copy.WidthInBytes = copy.Height = copy.dstHeight = 1;
  copy.dstPitch = 4;
  copy.Depth = 2;
  graph = {copy};
  CUgraphExec executable = reinterpret_cast<CUgraphExec>(8);
  cuGraphInstantiateWithFlags_params made{&executable, nullptr, 0};
  called("cuGraphInstantiateWithFlags", &made);
  cuGraphLaunch_params launched{executable, nullptr};
  called("cuGraphLaunch", &launched);
}
}
