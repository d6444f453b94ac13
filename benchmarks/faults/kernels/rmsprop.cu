// One step of RMSprop with momentum, in place:
// squares = alpha * squares + (1 - alpha) * gradient²
// velocity = momentum * velocity + gradient / (sqrt(squares) + eps)
// weights -= rate * velocity
#include "portable.h"

enum Variant {
  plain,                   // right
  interpolated_with_fma,   // right
  fast_division,           // right
  epsilon_missing,         // fault
  epsilon_inside_root,     // fault
  former_squares_used,     // fault
  squares_not_stored,      // fault
  vector_tail_dropped,     // fault
  squares_kept_as_half,    // fault
};
// epsilon_missing, epsilon_inside_root: wrong where the gradient and its mean square are both tiny or zero.

KERNEL void rmsprop(float* weights, float* squares, float* velocity, const float* gradient, int n, float rate,
                    float alpha, float momentum, float eps, int variant) {
  EACH_THREAD(i, variant == vector_tail_dropped ? n / 4 * 4 : n) {
    float g = gradient[i], former = squares[i], square = alpha * former + (1 - alpha) * g * g, step;
    if (variant == interpolated_with_fma) square = fmaf(1 - alpha, fmaf(g, g, -former), former);
    if (variant == squares_kept_as_half) square = rounded<float16>(square);
    switch (variant) {
      case fast_division: step = fast_divide(g, sqrtf(square) + eps); break;
      case epsilon_missing: step = g / sqrtf(square); break;
      case epsilon_inside_root: step = g / sqrtf(square + eps); break;
      case former_squares_used: step = g / (sqrtf(former) + eps); break;
      default: step = g / (sqrtf(square) + eps);
    }
    if (variant != squares_not_stored) squares[i] = square;
    velocity[i] = momentum * velocity[i] + step;
    weights[i] -= rate * velocity[i];
  }
}
