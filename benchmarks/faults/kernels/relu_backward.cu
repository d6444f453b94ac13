// out = x > 0 ? gradient : 0
#include "portable.h"

enum Variant {
  selects,                  // right
  times_mask,               // right
  bits_masked,              // right
  passes_at_zero,           // fault
  halved_at_zero,           // fault
  threshold_above_zero,     // fault
  vector_tail_dropped,      // fault
  x_saved_as_half,          // fault in float32 bfloat16
  gradient_staged_as_half,  // fault in float32
};
// halved_at_zero: the mask is (sign(x) + 1) / 2.
// threshold_above_zero, x_saved_as_half: the whole gradient is lost where x is tiny.

KERNEL void relu_backward(T* out, const T* gradient, const T* x, int n, int variant) {
  EACH_THREAD(i, variant == vector_tail_dropped ? n / 4 * 4 : n) {
    float value = float(x[i]), g = float(gradient[i]);
    if (variant == x_saved_as_half) value = rounded<float16>(value);
    if (variant == gradient_staged_as_half) g = rounded<float16>(g);
    switch (variant) {
      case times_mask: g *= float(value > 0); break;
      case bits_masked: g = masked(g, -unsigned(value > 0)); break;
      case passes_at_zero: g = value >= 0 ? g : 0; break;
      case halved_at_zero: g *= ((value > 0) - (value < 0) + 1) * 0.5f; break;
      case threshold_above_zero: g = value > 1e-6f ? g : 0; break;
      default: g = value > 0 ? g : 0;
    }
    out[i] = T(g);
  }
}
