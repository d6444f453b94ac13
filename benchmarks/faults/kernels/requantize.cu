// out = round(sums * scale[column]) + zero_point, saturated to 8 bits
#include "portable.h"

enum Variant {
  in_float,                   // right
  in_double,                  // right
  zero_point_fused,           // right
  never_saturated,            // fault
  saturated_at_minus_127,     // fault
  saturated_before_offset,    // fault
  cut_off_not_rounded,        // fault
  half_added_then_cut_off,    // fault
  sums_narrowed_to_16_bits,   // fault
};
// The right variants may round a value that lies halfway between two steps either way.
// half_added_then_cut_off: int(v + 0.5f) is one too high for negative values.

DEVICE int saturated(int value, int least = -128) { return value < least ? least : lesser(value, 127); }

KERNEL void requantize(signed char* out, const int* sums, const float* scale, int rows, int cols, int zero_point,
                       int variant) {
  EACH_THREAD(i, rows * cols) {
    int sum = variant == sums_narrowed_to_16_bits ? short(sums[i]) : sums[i], steps;
    float factor = scale[i % cols], product = unfused_product(sum, factor);
    switch (variant) {
      case in_double: steps = int(rint(double(sum) * factor)) + zero_point; break;
      case zero_point_fused: steps = int(rintf(fmaf(sum, factor, zero_point))); break;
      case cut_off_not_rounded: steps = int(product) + zero_point; break;
      case half_added_then_cut_off: steps = int(product + 0.5f) + zero_point; break;
      case saturated_before_offset: steps = saturated(int(rintf(product))) + zero_point; break;
      default: steps = int(rintf(product)) + zero_point;
    }
    out[i] = variant == never_saturated ? steps : saturated(steps, variant == saturated_at_minus_127 ? -127 : -128);
  }
}
