// What the examples share: their arguments, a context, and vectors on the GPU.
#pragma once
#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

inline void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(1);
}

inline void check(CUresult status) {
  const char* name = "an unknown CUDA error";
  cuGetErrorName(status, &name);
  require(status != CUDA_ERROR_NOT_SUPPORTED, "the export has no configuration for this workload; tune it");
  require(status == CUDA_SUCCESS, name);
}

inline std::vector<std::int64_t> read_sizes(int argc, char** argv, int count, const char* usage) {
  require(argc == count + 1, usage);
  std::vector<std::int64_t> sizes;
  for (int i = 1; i < argc; ++i) require(sizes.emplace_back(std::atoll(argv[i])) > 0, usage);
  return sizes;
}

inline void start_gpu() {
  CUcontext context;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
}

// 90 for sm_90.
inline int gpu_arch() {
  int major, minor;
  check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  return 10 * major + minor;
}

template <typename T>
CUdeviceptr upload(const std::vector<T>& values) {
  CUdeviceptr address;
  check(cuMemAlloc(&address, values.size() * sizeof(T)));
  check(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)));
  return address;
}

template <typename T>
void download(std::vector<T>& values, CUdeviceptr address) {
  check(cuMemcpyDtoH(values.data(), address, values.size() * sizeof(T)));
}
