// Brings one result back from the GPU in the way that its argument names.
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <string>

const int FAULT = 0;  // 1 changes one value, 2 writes far out of bounds, 3 cannot launch.
const int N = 1024;

__device__ float symbol[N];

__global__ void fill(float* values) {
  int i = threadIdx.x;
  if (FAULT == 2) values += 1ll << 40;
  symbol[i] = values[i] = 1 + i / 3.0f + (FAULT == 1 && i == N - 1);
}

int main(int, char** words) {
  std::string way = words[1];
  if (way == "child" && fork()) return wait(nullptr) < 0;
  static float pageable[2 * N];
  float *values, *pinned;
  cudaMalloc(&values, N * sizeof(float));
  cudaMallocHost(&pinned, 2 * N * sizeof(float));
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  if (way == "graph") cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  fill<<<1, FAULT == 3 ? 2 * N : N, 0, stream>>>(values);
  if (way == "plain" || way == "child" || way == "reset") cudaMemcpy(pageable, values, N * 4, cudaMemcpyDeviceToHost);
  if (way == "unified") cudaMemcpy(pageable, values, N * 4, cudaMemcpyDefault);
  if (way == "async" || way == "graph") cudaMemcpyAsync(pinned, values, N * 4, cudaMemcpyDeviceToHost, stream);
  if (way == "2d") cudaMemcpy2DAsync(pinned, 256, values, 128, 128, 32, cudaMemcpyDeviceToHost, stream);
  if (way == "symbol") cudaMemcpyFromSymbol(pageable, symbol, N * 4);
  if (way == "graph") {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    if (cudaStreamEndCapture(stream, &graph)) return 0;
    cudaGraphInstantiate(&executable, graph);
    cudaGraphLaunch(executable, stream);
  }
  if (way == "slow") cudaMemcpy(pageable, values, N * 4, cudaMemcpyDeviceToHost), sleep(1);
  if (way == "reset") cudaDeviceReset();
  if (way == "child") _exit(0);
}
