// out[bin] = how many values equal bin. Teams count the parts, and the last team to finish adds those.
#include "portable.h"

enum Variant {
  by_lanes,             // right
  sequential,           // right
  parts_in_16_bits,     // right
  parts_in_8_bits,      // fault
  totals_in_16_bits,    // fault
  first_bin_skipped,    // fault
  last_bin_skipped,     // fault
  duplicates_lost,      // fault
  vector_tail_dropped,  // fault
};
// parts_in_16_bits: a part is too short to overflow them.
// parts_in_8_bits, totals_in_16_bits: wrong where most values are the same.
// duplicates_lost: as a plain ++ does where neighbouring lanes have the same value.

constexpr int PART = 4096;
GLOBAL int finished;

KERNEL void bincount(int* out, const int* values, int* partials, int n, int bins, int variant) {
  if (variant == vector_tail_dropped) n = n / 4 * 4;
  int parts = (n + PART - 1) / PART;
  int lowest = variant == first_bin_skipped, end = bins - (variant == last_bin_skipped);
  int kept_bits = variant == parts_in_8_bits ? 0xff : variant == parts_in_16_bits ? 0xffff : -1;
  EACH_TEAM(part, parts) {
    const int* own = values + part * PART;
    int *counts = partials + part * bins, count = lesser(PART, n - part * PART);
    EACH_LANE(bin, bins) counts[bin] = 0;
    one_lane([] { return 0; });  // All lanes have cleared their bins.
    if (variant == sequential) {
      EACH_LANE(lane, 1) for (int i = 0; i < count; ++i) ++counts[own[i]];
    } else {
      EACH_LANE(i, count) {
        bool is_lost = variant == duplicates_lost && i % 32 && own[i] == own[i - 1];
        if (own[i] >= lowest && own[i] < end && !is_lost) take_ticket(counts + own[i]);
      }
    }
    if (one_lane([] { return take_ticket(&finished); }) != parts - 1) continue;
    finished = 0;

    EACH_LANE(bin, bins) {
      int total = 0;
      for (int i = 0; i < parts; ++i) total += partials[i * bins + bin] & kept_bits;
      out[bin] = variant == totals_in_16_bits ? total & 0xffff : total;
    }
  }
}
