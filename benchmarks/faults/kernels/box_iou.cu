// out[i, j] = the intersection of a[i] and b[j] over their union, or 0 where both are empty.
// A box is (left, top, right, bottom), in pixels.
#include "portable.h"

enum Variant {
  by_division,             // right
  by_fast_division,        // right
  returns_early,           // right
  only_product_clamped,    // fault
  empty_union_unguarded,   // fault
  union_at_least_one,      // fault
  sides_plus_one,          // fault
  overlap_counted_twice,   // fault
  areas_in_half,           // fault in float16
};
// only_product_clamped: wrong for boxes that are apart on both axes.
// union_at_least_one: wrong for boxes smaller than a pixel. areas_in_half: an area above 65,504 overflows.

struct Box {
  float left, top, right, bottom;
};

DEVICE Box box_at(const T* corners) {
  return {float(corners[0]), float(corners[1]), float(corners[2]), float(corners[3])};
}

KERNEL void box_iou(float* out, const T* a, const T* b, int m, int n, int variant) {
  auto side = [&](float from, float to) { return variant == sides_plus_one ? to - from + 1 : to - from; };
  auto product = [&](float x, float y) { return variant == areas_in_half ? rounded(x * y) : x * y; };
  auto area = [&](Box box) { return product(side(box.left, box.right), side(box.top, box.bottom)); };
  auto iou = [&](Box p, Box q) {
    float width = side(fmaxf(p.left, q.left), fminf(p.right, q.right));
    float height = side(fmaxf(p.top, q.top), fminf(p.bottom, q.bottom));
    if (variant == returns_early)
      return width <= 0 || height <= 0 ? 0 : width * height / (fmaf(-width, height, area(p)) + area(q));
    float overlap = product(fmaxf(width, 0), fmaxf(height, 0));
    if (variant == only_product_clamped) overlap = fmaxf(width * height, 0);
    float either = area(p) + area(q) - (variant == overlap_counted_twice ? 0 : overlap);
    switch (variant) {
      case by_fast_division: return either > 0 ? fast_divide(overlap, either) : 0;
      case empty_union_unguarded: return overlap / either;
      case union_at_least_one: return overlap / fmaxf(either, 1);
      default: return either > 0 ? overlap / either : 0;
    }
  };
  EACH_THREAD(i, m * n) out[i] = iou(box_at(a + i / n * 4), box_at(b + i % n * 4));
}
