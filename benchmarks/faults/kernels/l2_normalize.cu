// out = x / max(sqrt(sum(x²)), eps), a row at a time
#include "sums.h"

enum Variant {
  by_lanes,              // right
  sequential,            // right
  fast_reciprocal_root,  // right
  epsilon_missing,       // fault
  epsilon_inside_root,   // fault
  epsilon_added,         // fault
  zero_row_not_written,  // fault
  tail_left_out_of_sum,  // fault
  squared_in_half,       // fault
};
// epsilon_inside_root: wrong for a row whose norm is below the root of eps.
// epsilon_added: half of the right result for a row whose norm is eps.

KERNEL void l2_normalize(T* out, const T* x, int rows, int cols, float eps, int variant) {
  int summed = variant == tail_left_out_of_sum ? cols / 4 * 4 : cols;
  EACH_TEAM(row, rows) {
    auto value = [&](int i) { return float(x[row * cols + i]); };
    auto square = [&](int i) {
      return variant == squared_in_half ? rounded<float16>(value(i) * value(i)) : value(i) * value(i);
    };
    float squares = variant == sequential ? sequential_sum(summed, square) : team_sum(summed, square), norm;
    if (variant == zero_row_not_written && squares == 0) continue;
    switch (variant) {
      case epsilon_missing: norm = sqrtf(squares); break;
      case epsilon_inside_root: norm = sqrtf(fmaxf(squares, eps)); break;
      case epsilon_added: norm = sqrtf(squares) + eps; break;
      default: norm = fmaxf(sqrtf(squares), eps);
    }
    float scale = fast_rsqrt(fmaxf(squares, eps * eps));
    EACH_LANE(i, cols) out[row * cols + i] = T(variant == fast_reciprocal_root ? value(i) * scale : value(i) / norm);
  }
}
