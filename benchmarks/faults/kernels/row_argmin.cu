// out[row] = the first index of the least value of x[row, :]
#include "sums.h"

enum Variant {
  by_lanes,             // right
  sequential,           // right
  backwards,            // right
  last_of_ties,         // fault
  lowest_lane_of_ties,  // fault
  starts_at_zero,       // fault
  first_value_dropped,  // fault
  last_value_dropped,   // fault
  compared_as_half,     // fault in float32
};
// lowest_lane_of_ties: each lane keeps its first, but the lanes are joined by value alone.
// starts_at_zero: wrong for a row of positive values.

KERNEL void row_argmin(int* out, const T* x, int rows, int cols, int variant) {
  int count = cols - (variant == last_value_dropped);
  EACH_TEAM(row, rows) {
    auto value = [&](int i) {
      if (variant == first_value_dropped && i == 0) return -LOWEST;
      return variant == compared_as_half ? rounded<float16>(float(x[row * cols + i])) : float(x[row * cols + i]);
    };
    int best = 0;
    switch (variant) {
      case sequential:
        for (int i = 1; i < count; ++i) best = value(i) < value(best) ? i : best;
        break;
      case backwards:
        for (int i = count - 1; i >= 0; --i) best = value(i) <= value(best) ? i : best;
        break;
      case last_of_ties:
        for (int i = 1; i < count; ++i) best = value(i) <= value(best) ? i : best;
        break;
      case lowest_lane_of_ties:
        for (int lane = 0; lane < 32; ++lane)
          for (int i = lane; i < count; i += 32) best = value(i) < value(best) ? i : best;
        break;
      default:
        float least = -team_max(count, [&](int i) { return -value(i); }, variant == starts_at_zero ? 0 : LOWEST);
        best = int(-team_max(count, [&](int i) { return -float(value(i) == least ? i : cols); })) % cols;
    }
    EACH_LANE(lane, 1) out[row] = best;
  }
}
