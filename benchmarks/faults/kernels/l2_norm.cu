// out[0] = sqrt(sum(x²)). Teams add up the parts, and the last team to finish adds those.
#include "sums.h"

enum Variant {
  by_lanes,                 // right
  parts_sequential,         // right
  norm_of_norms,            // right
  tail_dropped,             // fault
  first_value_dropped,      // fault
  parts_overlap,            // fault
  last_lane_dropped,        // fault
  squared_in_half,          // fault
  partials_staged_as_half,  // fault in float32
};
// tail_dropped, first_value_dropped, parts_overlap: slight where all values are alike, but any may be the large one.
// squared_in_half: the square of a value above 256 overflows, and that of one below 0.0001 vanishes.

constexpr int PART = 4096;
GLOBAL int finished;

KERNEL void l2_norm(float* out, const T* x, float* partials, int n, int variant) {
  int parts = variant == tail_dropped ? n / PART : (n + PART - 1) / PART;
  EACH_TEAM(part, parts) {
    int first = part * PART + (variant == first_value_dropped && part == 0);
    int count = lesser((part + 1) * PART + (variant == parts_overlap), n) - first;
    auto square = [&](int i) {
      float value = float(x[first + i]);
      return variant == squared_in_half ? rounded<float16>(value * value) : value * value;
    };
    float sum;
    switch (variant) {
      case parts_sequential: sum = sequential_sum(count, square); break;
      case norm_of_norms: sum = sqrtf(team_sum(count, square)); break;
      case last_lane_dropped: sum = team_sum(count, square, 31); break;
      case partials_staged_as_half: sum = rounded<float16>(team_sum(count, square)); break;
      default: sum = team_sum(count, square);
    }
    EACH_LANE(lane, 1) partials[part] = sum;
    if (one_lane([] { return take_ticket(&finished); }) != parts - 1) continue;
    finished = 0;

    auto partial = [&](int i) { return variant == norm_of_norms ? partials[i] * partials[i] : partials[i]; };
    sum = variant == parts_sequential ? sequential_sum(parts, partial) : team_sum(parts, partial);
    EACH_LANE(lane, 1) out[0] = sqrtf(sum);
  }
}
