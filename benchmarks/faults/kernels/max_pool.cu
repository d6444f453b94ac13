// The largest of each 3 × 3 window, with stride 2 and padding 1, and its first index in the channel's plane
#include "portable.h"

enum Variant {
  by_rows,                  // right
  backwards,                // right
  clamped_at_border,        // right
  last_of_ties,             // fault
  by_columns,               // fault
  padded_with_zeros,        // fault
  starts_at_zero,           // fault
  last_column_dropped,      // fault
  compared_as_half,         // fault in float32
};
// by_columns: of equal values it finds the leftmost, and not the first.

KERNEL void max_pool(T* out, int* indices, const T* image, int channels, int height, int width, int variant) {
  int rows = (height + 1) / 2, cols = (width + 1) / 2;
  auto key = [&](float value) { return variant == compared_as_half ? rounded<float16>(value) : value; };
  EACH_THREAD(at, channels * rows * cols) {
    const T* plane = image + at / (rows * cols) * height * width;
    int middle_y = at / cols % rows * 2, middle_x = at % cols * 2, best = middle_y * width + middle_x;
    float most = variant == starts_at_zero ? 0 : LOWEST;
    for (int step = 0; step < 9; ++step) {
      int tap = variant == backwards ? 8 - step : variant == by_columns ? step % 3 * 3 + step / 3 : step;
      int y = middle_y + tap / 3 - 1, x = middle_x + tap % 3 - 1;
      bool is_inside = y >= 0 && y < height && x >= 0 && x < width - (variant == last_column_dropped);
      if (!is_inside && variant != clamped_at_border && variant != padded_with_zeros) continue;
      int index = lesser(y < 0 ? 0 : y, height - 1) * width + lesser(x < 0 ? 0 : x, width - 1);
      float value = !is_inside && variant == padded_with_zeros ? 0.f : float(plane[index]);
      if (variant == backwards || variant == last_of_ties ? value >= most : key(value) > key(most)) {
        most = value;
        best = index;
      }
    }
    out[at] = T(most);
    indices[at] = best;
  }
}
