__global__ void total_kernel(float* total, const float* values, int count) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += values[i];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

void add_up(float* total, const float* values, int count) {
  const int blocks = 128, threads = 128;
  total_kernel<<<blocks, threads>>>(total, values, count);
}
