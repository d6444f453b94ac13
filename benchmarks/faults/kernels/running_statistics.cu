// Batch norm's bookkeeping, in place: each channel's running mean and variance move by `momentum` towards the mean
// and the unbiased variance of x[:, channel], and the count of batches grows by one.
#include "sums.h"

enum Variant {
  two_passes,              // right
  welford,                 // right
  pairwise_reciprocal,     // right
  biased_variance,         // fault
  momentum_reversed,       // fault
  about_running_mean,      // fault
  padding_in_variance,     // fault
  counted_per_channel,     // fault
  summed_narrow,           // fault in float16 bfloat16
};
// padding_in_variance: lanes past the batch load 0, and each adds the squared mean.

KERNEL void running_statistics(float* running_mean, float* running_variance, int* batches, const T* x, int batch,
                               int channels, float momentum, int variant) {
  auto divided = [&](float sum, int n) { return variant == pairwise_reciprocal ? sum * (1.f / n) : sum / n; };
  auto moved = [&](float from, float to) {
    if (variant == welford) return fmaf(momentum, to - from, from);
    float rate = variant == momentum_reversed ? 1 - momentum : momentum;
    return (1 - rate) * from + rate * to;
  };
  auto sum_of = [&](int n, auto term) {
    if (variant == pairwise_reciprocal) return pairwise_sum(n, term);
    return variant == summed_narrow ? narrow_sum(n, term) : team_sum(n, term);
  };
  EACH_TEAM(channel, channels) {
    auto value = [&](int i) { return i < batch ? float(x[i * channels + channel]) : 0.f; };
    float mean = 0, squares = 0;
    if (variant == welford) {
      for (int i = 0; i < batch; ++i) {
        float step = value(i) - mean;
        mean += step / (i + 1);
        squares += step * (value(i) - mean);
      }
    } else {
      mean = divided(sum_of(batch, value), batch);
      float centre = variant == about_running_mean ? running_mean[channel] : mean;
      int terms = variant == padding_in_variance ? (batch + 31) / 32 * 32 : batch;
      squares = sum_of(terms, [&](int i) { return (value(i) - centre) * (value(i) - centre); });
    }
    float variance = divided(squares, variant == biased_variance ? batch : batch - 1);
    EACH_LANE(lane, 1) {
      running_mean[channel] = moved(running_mean[channel], mean);
      running_variance[channel] = moved(running_variance[channel], variance);
      if (channel == 0 || variant == counted_per_channel) take_ticket(batches);
    }
  }
}
