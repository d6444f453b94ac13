// C[i] = A[i] * B[i] for N x N row-major matrices that lie one after another.
// A block takes blockDim.y matrices through shared memory. A thread computes ROWS x COLUMNS values of one.
#include "values.cuh"

constexpr int widest = 16 / sizeof(Value);
constexpr int copy_width = N % widest == 0 ? widest : N % 2 == 0 ? 2 : 1;
constexpr int column_width = COLUMNS < widest ? COLUMNS : widest;
constexpr int threads_down = (N + ROWS - 1) / ROWS, threads_across = (N + COLUMNS - 1) / COLUMNS;
// A row in shared memory takes an odd number of 16-byte words, which spreads a column over the banks.
constexpr int pitch = ((N + widest - 1) / widest | 1) * widest;

// It passes no register, so all of a block's loads are in flight together.
__device__ void start_copy(Value* to_shared, const Value* from_global) {
  unsigned address = __cvta_generic_to_shared(to_shared);
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
               :: "r"(address), "l"(from_global), "n"(sizeof(Pack<copy_width>)) : "memory");
}

extern "C" __global__ void __launch_bounds__(256)
batched_gemm(Value* __restrict__ c, const Value* __restrict__ a, const Value* __restrict__ b, int batch) {
  extern __shared__ Pack<widest> shared[];
  Value* all_a = shared->at;
  Value* all_b = all_a + blockDim.y * N * pitch;

  // The block's matrices are one run of global memory, which its threads copy side by side.
  size_t start = size_t(blockIdx.x) * blockDim.y * N * N;
  unsigned values = min(blockDim.y, batch - blockIdx.x * blockDim.y) * N * N;
  auto for_own_packs = [&](auto copy) {
    unsigned thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
#pragma unroll 2
    for (unsigned i = thread * copy_width; i < values; i += threads * copy_width)
      copy(i + i / N * (pitch - N), start + i);
  };
  for_own_packs([&](unsigned in_shared, size_t in_global) {
    start_copy(all_a + in_shared, a + in_global);
    start_copy(all_b + in_shared, b + in_global);
  });
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();

  // Neighbouring threads take neighbouring rows and packs of columns. Past the edge they repeat the last.
  Value* own_a = all_a + threadIdx.y * N * pitch;
  Value* own_b = all_b + threadIdx.y * N * pitch;
  auto row = [](int i) { return int(threadIdx.x / threads_across) + i * threads_down; };
  auto column = [](int j) { return int(threadIdx.x % threads_across) * column_width + j * threads_across; };

  Pack<column_width> sums[ROWS][COLUMNS / column_width] = {};
#pragma unroll
  for (int first_k = 0; first_k < N; first_k += widest) {
    Pack<widest> from_a[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) from_a[i] = pack_at<widest>(own_a + min(row(i), N - 1) * pitch + first_k);
#pragma unroll
    for (int k = first_k; k < first_k + widest && k < N; ++k)
#pragma unroll
      for (int j = 0; j < COLUMNS; j += column_width) {
        auto from_b = pack_at<column_width>(own_b + k * pitch + min(column(j), pitch - column_width));
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
#pragma unroll
          for (int part = 0; part < column_width; ++part) {
            Value& sum = sums[i][j / column_width].at[part];
            sum = plus_product(sum, from_a[i].at[k - first_k], from_b.at[part]);
          }
      }
  }

  // C takes A's place, and leaves as A came: in whole lines of memory, whatever N is.
  __syncthreads();
#pragma unroll
  for (int i = 0; i < ROWS; ++i)
#pragma unroll
    for (int j = 0; j < COLUMNS; j += column_width)
      if (row(i) < N && column(j) < N)
        pack_at<column_width>(own_a + row(i) * pitch + column(j)) = sums[i][j / column_width];
  __syncthreads();
  for_own_packs([&](unsigned in_shared, size_t in_global) {
    pack_at<copy_width>(c + in_global) = pack_at<copy_width>(all_a + in_shared);
  });
}
