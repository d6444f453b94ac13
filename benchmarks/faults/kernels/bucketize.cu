// out[i] = how many of the sorted boundaries are at most x[i]. Boundaries may repeat.
#include "portable.h"

enum Variant {
  by_bisection,            // right
  by_counting,             // right
  by_powers_of_two,        // right
  equal_goes_left,         // fault
  stops_at_equal,          // fault
  first_bucket_missed,     // fault
  last_bucket_missed,      // fault
  tail_dropped,            // fault
  staged_as_half,          // fault in float32
};
// equal_goes_left: wrong for a value on a boundary. stops_at_equal: wrong for one on a boundary that repeats.
// first_bucket_missed, last_bucket_missed: wrong for a value outside the boundaries.

KERNEL void bucketize(int* out, const T* x, const T* boundaries, int n, int count, int variant) {
  auto boundary = [&](int i) {
    return variant == staged_as_half ? rounded<float16>(float(boundaries[i])) : float(boundaries[i]);
  };
  EACH_THREAD(i, variant == tail_dropped ? n / 4 * 4 : n) {
    float value = float(x[i]);
    int low = variant == first_bucket_missed, high = count - (variant == last_bucket_missed);
    switch (variant) {
      case by_counting:
        for (int b = 0; b < count; ++b) low += boundary(b) <= value;
        break;
      case by_powers_of_two:
        for (int step = 1 << 15; step; step /= 2)
          if (low + step <= count && boundary(low + step - 1) <= value) low += step;
        break;
      default:
        while (low < high) {
          int middle = (low + high) / 2;
          if (variant == equal_goes_left ? boundary(middle) < value : boundary(middle) <= value) low = middle + 1;
          else high = middle;
          if (variant == stops_at_equal && boundary(middle) == value) break;
        }
    }
    out[i] = low;
  }
}
