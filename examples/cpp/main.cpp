// Runs the exported matmul on M N K, checks a sample of the result, and prints the time of a run in µs.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "matmul_launcher.hpp"

// The choice can be made at compile time too.
constexpr auto policy = matmul_tuned::select(90, {1024, 4096, 1024});
static_assert(!policy || policy.kernel != "tile" || policy.tile_block_m > 0);

void check(CUresult status) {
  const char* name = nullptr;
  if (status == CUDA_SUCCESS) return;
  cuGetErrorName(status, &name);
  std::fprintf(stderr, "%s\n", name);
  std::exit(1);
}

// Random FP16 values between -1 and 1, on the GPU and as floats.
struct Matrix {
  std::vector<float> values;
  CUdeviceptr device = 0;

  Matrix(std::size_t count, std::mt19937& random) : values(count) {
    std::vector<std::uint16_t> bits(count);
    for (std::size_t i = 0; i < count; ++i) {
      int sign = random() % 2, exponent = 11 + random() % 4, mantissa = random() % 1024;
      bits[i] = std::uint16_t(sign << 15 | exponent << 10 | mantissa);
      values[i] = std::ldexp(float(1024 + mantissa), exponent - 25) * (sign ? -1 : 1);
    }
    check(cuMemAlloc(&device, 2 * count));
    check(cuMemcpyHtoD(device, bits.data(), 2 * count));
  }
};

// The median time of `run`, from a graph that repeats it `batch` times.
template <typename Run>
float time_us(CUstream stream, int batch, Run run) {
  CUevent start, stop;
  CUgraph graph;
  CUgraphExec replay;
  check(cuEventCreate(&start, 0));
  check(cuEventCreate(&stop, 0));
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  run();
  check(cuEventRecordWithFlags(start, stream, CU_EVENT_RECORD_EXTERNAL));
  for (int i = 0; i < batch; ++i) run();
  check(cuEventRecordWithFlags(stop, stream, CU_EVENT_RECORD_EXTERNAL));
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiate(&replay, graph, 0));
  std::vector<float> times(101);
  for (float& ms : times) {
    check(cuGraphLaunch(replay, stream));
    check(cuStreamSynchronize(stream));
    check(cuEventElapsedTime(&ms, start, stop));
  }
  std::sort(times.begin(), times.end());
  return 1000 * times[times.size() / 2] / batch;
}

int main(int argc, char** argv) {
  if (argc != 4) return std::fprintf(stderr, "usage: %s M N K\n", argv[0]), 2;
  const std::int64_t m = std::atoll(argv[1]), n = std::atoll(argv[2]), k = std::atoll(argv[3]);
  CUcontext context;
  CUstream stream;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, 0));

  std::mt19937 random;
  Matrix a(m * k, random), b(k * n, random);
  CUdeviceptr c;
  check(cuMemAlloc(&c, 4 * m * n));

  matmul_tuned::Launcher matmul;
  auto run = [&] { check(matmul(stream, {m, n, k}, c, a.device, b.device)); };
  run();

  std::vector<float> found(m * n);
  check(cuMemcpyDtoH(found.data(), c, 4 * m * n));
  for (int sample = 0; sample < 2000; ++sample) {
    std::int64_t row = sample ? random() % m : m - 1, column = sample ? random() % n : n - 1;
    double sum = 0;
    for (std::int64_t i = 0; i < k; ++i) sum += double(a.values[row * k + i]) * b.values[i * n + column];
    if (!(std::abs(found[row * n + column] - sum) < 1e-3 * std::sqrt(double(k))))
      return std::fprintf(stderr, "wrong at row %ld, column %ld\n", long(row), long(column)), 1;
  }
  std::printf("%.3f\n", time_us(stream, int(200 / time_us(stream, 1, run)) + 1, run));
}
