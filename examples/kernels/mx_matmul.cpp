// Multiplies by random MXFP4 weights with the exported kernel, and checks a sample of the result.
#include <cmath>
#include <cstring>
#include <random>

#include "gpu.hpp"
#include "mx_matmul_launcher.hpp"

using Bytes = std::vector<std::uint8_t>;

float from_bfloat16(std::uint32_t bits) {
  float value;
  bits <<= 16;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

float from_e2m1(int code) {
  constexpr float magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  return code & 8 ? -magnitudes[code & 7] : magnitudes[code & 7];
}

// The bits of eight codes, in the order that the kernel decodes fastest.
void shuffle(std::uint8_t* to, const std::uint8_t* from) {
  constexpr int places[4][4] = {{6, 7, 8, 15}, {3, 4, 5, 12}, {0, 1, 2, 9}, {13, 14, 10, 11}};
  std::uint32_t word = 0;
  for (int byte = 0; byte < 4; ++byte)
    for (int bit = 0; bit < 8; ++bit)
      word |= (from[byte] >> bit & 1u) << (places[byte][bit % 4] + bit / 4 * 16);
  std::memcpy(to, &word, sizeof word);
}

// Done once, when the weights are loaded. A patch holds the codes of 16 rows by 4 blocks, then their scales.
Bytes tile(const Bytes& codes, const Bytes& scales, std::int64_t n, std::int64_t blocks) {
  constexpr int block_bytes = 16, code_bytes = 64 * block_bytes, patch_bytes = code_bytes + 64;
  const std::int64_t across = (blocks + 3) / 4;
  Bytes tiled((n + 15) / 16 * across * patch_bytes);
  for (std::int64_t row = 0; row < n; ++row)
    for (std::int64_t block = 0; block < blocks; ++block) {
      std::uint8_t* patch = &tiled[(row / 16 * across + block / 4) * patch_bytes];
      const int place = row % 16 * 4 + block % 4;
      for (int i = 0; i < block_bytes; i += 4)
        shuffle(patch + place * block_bytes + i, &codes[(row * blocks + block) * block_bytes + i]);
      patch[code_bytes + place] = scales[row * blocks + block];
    }
  return tiled;
}

int main(int argc, char** argv) {
  const auto sizes = read_sizes(argc, argv, 3, "usage: mx_matmul M N K");
  const std::int64_t m = sizes[0], n = sizes[1], k = sizes[2];
  require(k % 32 == 0, "K must be a multiple of 32");
  std::mt19937 random;
  std::vector<std::uint16_t> a(m * k), c(m * n);
  Bytes codes(n * k / 2), scales(n * k / 32);
  for (auto& value : a) value = 0x3E00 + random() % 0x180 + (random() & 0x8000);  // Sizes from 1/8 to 1.
  for (auto& pair : codes) pair = random();
  for (auto& scale : scales) scale = 120 + random() % 4;

  start_gpu();
  // The policy says which form of the weights it reads. The other may be null.
  const mx_matmul_tuned::Workload workload{m, n, k, "mxfp4"};
  const bool pretiled = mx_matmul_tuned::select(gpu_arch(), workload).pretiled;
  CUdeviceptr result = upload(c), none = 0;
  mx_matmul_tuned::Launcher matmul;
  if (pretiled)
    check(matmul(nullptr, workload, result, upload(a), none, none, upload(tile(codes, scales, n, k / 32))));
  else
    check(matmul(nullptr, workload, result, upload(a), upload(codes), upload(scales), none));
  download(c, result);

  for (int sample = 0; sample < 1000; ++sample) {
    const std::int64_t row = sample ? random() % m : m - 1, column = sample ? random() % n : n - 1;
    double sum = 0;
    for (std::int64_t i = 0, at = column * k; i < k; ++i, ++at) {
      float weight = std::ldexp(from_e2m1(codes[at / 2] >> at % 2 * 4), scales[at / 32] - 127);
      sum += double(from_bfloat16(a[row * k + i])) * weight;
    }
    require(std::abs(from_bfloat16(c[row * n + column]) - sum) <= 0.01 * std::abs(sum) + 1e-3, "wrong");
  }
  std::puts("right");
}
