// out[t, :] = gate[t, :] * out[t - 1, :] + (1 - gate[t, :]) * x[t, :], where out[-1, :] is `start`
#include "portable.h"

enum Variant {
  sequential,             // right
  interpolated_with_fma,  // right
  by_chunks,              // right
  start_ignored,          // fault
  carry_lost,             // fault
  carry_of_one_chunk,     // fault
  decay_from_logarithms,  // fault
  last_chunk_dropped,     // fault
  state_as_half,          // fault in float32
  state_in_16_bits,       // fault in float16 bfloat16
};
// by_chunks: each chunk starts from zero, and the carry is added with the product of the chunk's gates.
// carry_of_one_chunk: takes for granted that a carry has died away after a chunk. Wrong for gates near 1.
// decay_from_logarithms: a difference of running sums of logarithms, which is NaN after a gate of 0.
// state_in_16_bits: with gates near 1 each step is lost in rounding, and the state stands still.

constexpr int CHUNK = 32;

KERNEL void gated_recurrence(T* out, const T* x, const T* gate, const T* start, int length, int dim, int variant) {
  bool is_chunked = variant == by_chunks || variant == carry_of_one_chunk || variant == decay_from_logarithms;
  if (variant == last_chunk_dropped) length = length / CHUNK * CHUNK;
  EACH_THREAD(d, dim) {
    float state = variant == start_ignored ? 0.f : float(start[d]), logarithms = 0;
    for (int first = 0; first < length; first += CHUNK) {
      float carry = is_chunked ? state : 0, decay = 1, logarithms_before = logarithms;
      if (is_chunked || (variant == carry_lost && first > 0)) state = 0;
      for (int t = first; t < lesser(first + CHUNK, length); ++t) {
        float g = float(gate[t * dim + d]), value = float(x[t * dim + d]);
        state = variant == interpolated_with_fma ? fmaf(g, state - value, value) : g * state + (1 - g) * value;
        if (variant == state_as_half) state = rounded<float16>(state);
        if (variant == state_in_16_bits) state = rounded(state);
        decay = variant == decay_from_logarithms ? expf((logarithms += logf(g)) - logarithms_before) : decay * g;
        out[t * dim + d] = T(state + decay * carry);
      }
      if (variant != carry_of_one_chunk) state += decay * carry;
    }
  }
}
