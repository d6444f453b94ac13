// cub::DeviceHistogram behind a C function. baseline.py builds it for one SAMPLE, LEVEL and CHANNELS.
#include <cub/device/device_histogram.cuh>

extern "C" int cub_histogram(void* scratch, size_t* scratch_bytes, unsigned* counts, const SAMPLE* samples,
                             long long pixels, int bins, cudaStream_t stream) {
  cuda::std::array<unsigned*, CHANNELS> histograms;
  cuda::std::array<int, CHANNELS> levels;
  cuda::std::array<LEVEL, CHANNELS> lowest, highest;
  for (int channel = 0; channel < CHANNELS; ++channel) {
    histograms[channel] = counts + channel * bins;
    levels[channel] = bins + 1;
    lowest[channel] = 0;
    highest[channel] = 1 << 8 * sizeof(SAMPLE);
  }
  return cub::DeviceHistogram::MultiHistogramEven<CHANNELS, CHANNELS>(
      scratch, *scratch_bytes, samples, histograms, levels, lowest, highest, pixels, stream);
}
