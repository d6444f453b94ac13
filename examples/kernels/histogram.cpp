// Counts the colours of a random RGB image with the exported histogram, and checks every bin.
#include <random>

#include "gpu.hpp"
#include "histogram_launcher.hpp"

int main(int argc, char** argv) {
  const std::int64_t pixels = read_sizes(argc, argv, 1, "usage: histogram PIXELS")[0];
  constexpr int channels = 3, bins = 256;
  std::mt19937 random;
  std::vector<std::uint8_t> samples(pixels * channels);
  std::vector<unsigned> expected(channels * bins), counts(channels * bins), queue(1);
  for (std::size_t i = 0; i < samples.size(); ++i) ++expected[i % channels * bins + (samples[i] = random())];

  start_gpu();
  CUdeviceptr result = upload(counts);
  histogram_tuned::Launcher histogram;
  // "uniform" only chooses the configuration: each is right for any data.
  const histogram_tuned::Workload workload{pixels, "uint8", channels, "uniform", bins};
  check(histogram(nullptr, workload, result, upload(queue), upload(samples)));
  download(counts, result);
  require(counts == expected, "wrong");
  std::puts("right");
}
