// The tuner's check.cu, for a grid of one thread.
#include <algorithm>
#include <bit>
#include <cmath>

#define __device__
#define __global__
#define __shared__ static
using std::isfinite, std::isnan;

struct uint4 { unsigned x, y, z, w; };
struct { unsigned x, y; } threadIdx, blockIdx, blockDim{1}, gridDim{1};

void __syncthreads() {}
template <typename T> T __shfl_xor_sync(unsigned, T, int) { return 0; }
template <typename T> void atomicAdd(T* place, T value) { *place += value; }
template <typename T> void atomicMax(T* place, T value) { *place = std::max(*place, value); }
void atomicOr(unsigned* place, unsigned bits) { *place |= bits; }
long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }

extern "C" void be(unsigned row, unsigned thread) { blockIdx.y = row, threadIdx.x = thread; }

#include "check.cu"
