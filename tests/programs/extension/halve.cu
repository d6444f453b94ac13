const int FAULT = 0;  // 1 leaves out the last value.
const int THREADS = 32;

__global__ void halve(float* values, int count) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < count - FAULT) values[i] /= 2;
}

void launch_halve(float* values, int count) { halve<<<(count + THREADS - 1) / THREADS, THREADS>>>(values, count); }
