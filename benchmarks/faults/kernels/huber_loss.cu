// loss[row] = mean(huber(prediction[row, :] - target[row, :])), and its gradient by the prediction.
// huber(e) = e * e / 2 while |e| <= delta, and delta * (|e| - delta / 2) beyond.
#include "sums.h"

enum Variant {
  by_lanes,                // right
  sequential,              // right
  branchless_reciprocal,   // right
  branch_on_signed_error,  // fault
  switches_at_one,         // fault
  clipped_only_above,      // fault
  sign_by_division,        // fault
  tail_dropped,            // fault
  summed_narrow,           // fault in float16 bfloat16
};
// switches_at_one: the loss leaves its parabola at the default delta, 1, not at the one given.
// sign_by_division: e / |e| is NaN where a prediction equals its target.

KERNEL void huber_loss(float* loss, T* gradient, const T* prediction, const T* target, int rows, int cols, float delta,
                       int variant) {
  auto mean = [&](float sum) { return variant == branchless_reciprocal ? sum * (1.f / cols) : sum / cols; };
  EACH_TEAM(row, rows) {
    auto error = [&](int i) { return float(prediction[row * cols + i]) - float(target[row * cols + i]); };
    auto term = [&](int i) {
      float e = error(i), size = fabsf(e), inner = fminf(size, delta);
      if (variant == branchless_reciprocal) return inner * fmaf(-0.5f, inner, size);
      bool is_near = (variant == branch_on_signed_error ? e : size) <= (variant == switches_at_one ? 1 : delta);
      return is_near ? 0.5f * e * e : delta * (size - 0.5f * delta);
    };
    auto slope = [&](float e) {
      switch (variant) {
        case branchless_reciprocal: return copysignf(fminf(fabsf(e), delta), e);
        case clipped_only_above: return fminf(e, delta);
        case sign_by_division: return e / fabsf(e) * fminf(fabsf(e), delta);
        default: return fmaxf(-delta, fminf(e, delta));
      }
    };
    float sum;
    switch (variant) {
      case sequential: sum = sequential_sum(cols, term); break;
      case tail_dropped: sum = team_sum(cols / 4 * 4, term); break;
      case summed_narrow: sum = narrow_sum(cols, term); break;
      default: sum = team_sum(cols, term);
    }
    EACH_LANE(lane, 1) loss[row] = mean(sum);
    EACH_LANE(i, cols) gradient[row * cols + i] = T(mean(slope(error(i))));
  }
}
