// Each row becomes bytes, where x is about (q - zero_point) * scale. The range includes 0; a zero row has scale 1.
#include "sums.h"

enum Variant {
  divides,                 // right
  times_reciprocal,        // right
  inverse_from_range,      // right
  zero_left_out_of_range,  // fault
  zero_row_unguarded,      // fault
  never_clamped,           // fault
  cut_off_not_rounded,     // fault
  range_over_256,          // fault
  tail_left_out_of_range,  // fault
};
// The right variants may round a value that lies halfway between two steps either way.
// zero_left_out_of_range: wrong for a row of one sign.
// never_clamped: where a row's range is symmetric, both halves round up to 128, and its largest value wraps to 0.

DEVICE float clamped(float steps) { return fminf(fmaxf(steps, 0), 255); }

KERNEL void quantize_rows(unsigned char* q, float* scale, unsigned char* zero_point, const T* x, int rows, int cols,
                          int variant) {
  int seen = variant == tail_left_out_of_range ? cols / 32 * 32 : cols;
  float start = variant == zero_left_out_of_range ? LOWEST : 0;
  EACH_TEAM(row, rows) {
    auto value = [&](int i) { return float(x[row * cols + i]); };
    float high = team_max(seen, value, start), low = -team_max(seen, [&](int i) { return -value(i); }, start);
    float range = high > low || variant == zero_row_unguarded ? high - low : 255;
    float step = range / (variant == range_over_256 ? 256 : 255);
    auto in_steps = [&](float v) {
      switch (variant) {
        case times_reciprocal: return rintf(fast_divide(v, step));
        case inverse_from_range: return rintf(v * (255 / range));
        case cut_off_not_rounded: return truncf(v / step);
        default: return rintf(v / step);
      }
    };
    float zero = clamped(in_steps(-low));
    EACH_LANE(i, cols) {
      float steps = in_steps(value(i)) + zero;
      q[row * cols + i] = int(variant == never_clamped ? steps : clamped(steps));
    }
    EACH_LANE(lane, 1) {
      scale[row] = step;
      zero_point[row] = int(zero);
    }
  }
}
