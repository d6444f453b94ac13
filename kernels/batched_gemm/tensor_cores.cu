// C[i] = A[i] * B[i] in double precision, on tensor cores. A block takes MATRICES matrices through shared memory.
// A warp computes STRIPS strips of 8 rows of one of them.
#include "mma.cuh"
#include "values.cuh"

// A thread's two neighbouring values of an 8 x 8 tile.
struct Sums {
  double re[2], im[2];
};

__device__ inline void add_product(Sums& sums, double a, double b) { mma_8x8x4(sums.re, a, b); }

__device__ inline void add_product(Sums& sums, complex128 a, complex128 b) {
  mma_8x8x4(sums.re, a.re, b.re);
  mma_8x8x4(sums.im, a.re, b.im);
  mma_8x8x4(sums.re, -a.im, b.im);
  mma_8x8x4(sums.im, a.im, b.re);
}

__device__ inline void take(double& to, const Sums& sums, int i) { to = sums.re[i]; }
__device__ inline void take(complex128& to, const Sums& sums, int i) { to = {sums.re[i], sums.im[i]}; }

constexpr bool is_complex = sizeof(Value) == 16;
constexpr int tiles = (N + 7) / 8, warps_in_matrix = (tiles + STRIPS - 1) / STRIPS;
constexpr int threads = 32 * warps_in_matrix * MATRICES, copy_width = is_complex || N % 2 ? 1 : 2;
// The sum over k takes any order. With rows `pitch` apart, and the four k of a product `k_stride` apart, the
// threads that read together meet in no bank.
constexpr int pitch = copy_width == 1 ? N | 1 : (N + 3) / 8 * 8 + 4, k_stride = is_complex ? 2 : N % 2 ? 4 : 1;

// It passes no register, and where it can it passes L1 by.
__device__ inline void start_copy(Value* to_shared, const Value* from_global) {
  unsigned address = __cvta_generic_to_shared(to_shared);
  if (sizeof(Pack<copy_width>) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from_global) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(address), "l"(from_global) : "memory");
}

// Replaces this warp's rows of A, which no other warp reads, by those of the product.
__device__ __forceinline__ void multiply_strips(Value* a, const Value* b, int top) {
  int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4, first_row = top + group;
  Sums sums[STRIPS][tiles] = {};
#pragma unroll
  for (int first_k = 0; first_k < N; ++first_k) {
    if (first_k % (4 * k_stride) >= k_stride) continue;
    int k = first_k + k_stride * member;
    Value from_a[STRIPS];
#pragma unroll
    for (int i = 0; i < STRIPS; ++i) from_a[i] = first_row + 8 * i < N && k < N ? a[(first_row + 8 * i) * pitch + k] : Value{};
#pragma unroll
    for (int j = 0; j < tiles; ++j) {
      Value from_b = k < N && 8 * j + group < N ? b[k * pitch + 8 * j + group] : Value{};
#pragma unroll
      for (int i = 0; i < STRIPS; ++i) add_product(sums[i][j], from_a[i], from_b);
    }
  }
  __syncwarp();
#pragma unroll
  for (int i = 0; i < STRIPS; ++i)
#pragma unroll
    for (int j = 0; j < 2 * tiles; ++j)
      if (int row = first_row + 8 * i, column = j / 2 * 8 + 2 * member + j % 2; row < N && column < N)
        take(a[row * pitch + column], sums[i][j / 2], j % 2);
}

extern "C" __global__ void __launch_bounds__(threads)
tensor_cores(Value* __restrict__ c, const Value* __restrict__ a, const Value* __restrict__ b, int batch) {
  extern __shared__ Pack<16 / sizeof(Value)> shared[];
  Value *all_a = shared->at, *all_b = all_a + MATRICES * N * pitch;
  size_t start = size_t(blockIdx.x) * MATRICES * N * N;
  unsigned values = min(MATRICES, int(batch - blockIdx.x * MATRICES)) * N * N;
  a += start, b += start, c += start;
  auto for_own_packs = [&](auto copy) {
#pragma unroll
    for (unsigned first = 0; first < MATRICES * N * N; first += threads * copy_width)
      if (unsigned i = first + threadIdx.x * copy_width; i < values) copy(i + i / N * (pitch - N), i);
  };

  for_own_packs([&](unsigned in_shared, unsigned in_global) {
    start_copy(all_a + in_shared, a + in_global), start_copy(all_b + in_shared, b + in_global);
  });
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
  int warp = threadIdx.x / 32, own = warp / warps_in_matrix * N * pitch;
  multiply_strips(all_a + own, all_b + own, warp % warps_in_matrix * STRIPS * 8);
  __syncthreads();
  for_own_packs([&](unsigned in_shared, unsigned in_global) {
    pack_at<copy_width>(c + in_global) = pack_at<copy_width>(all_a + in_shared);
  });
}
