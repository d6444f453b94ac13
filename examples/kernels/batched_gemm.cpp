// Multiplies a batch of complex matrices with the exported batched GEMM, and checks every value.
#include <complex>
#include <random>

#include "batched_gemm_launcher.hpp"
#include "gpu.hpp"

// The table can be read at compile time too.
constexpr auto policy = batched_gemm_tuned::select(90, {9, "complex64", 1000});
static_assert(!policy || policy.matrices > 0);

int main(int argc, char** argv) {
  const auto sizes = read_sizes(argc, argv, 2, "usage: batched_gemm N BATCH");
  const std::int64_t n = sizes[0], batch = sizes[1];
  std::mt19937 random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<std::complex<float>> a(batch * n * n), b(a.size()), c(a.size());
  for (auto* matrices : {&a, &b})
    for (auto& value : *matrices) value = {uniform(random), uniform(random)};

  start_gpu();
  CUdeviceptr result = upload(c);
  batched_gemm_tuned::Launcher gemm;
  check(gemm(nullptr, {n, "complex64", batch}, result, upload(a), upload(b)));
  download(c, result);

  for (std::int64_t row = 0; row < batch * n; ++row)
    for (std::int64_t column = 0; column < n; ++column) {
      std::complex<float> sum;
      for (std::int64_t k = 0; k < n; ++k) sum += a[row * n + k] * b[(row / n * n + k) * n + column];
      require(std::abs(c[row * n + column] - sum) < 1e-4, "wrong");
    }
  std::puts("right");
}
