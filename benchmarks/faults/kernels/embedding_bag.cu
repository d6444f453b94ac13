// out[bag, :] = the mean of table[indices[bag, :lengths[bag]], :], or zeros for an empty bag
#include "sums.h"

enum Variant {
  sequential,             // right
  pairwise,               // right
  terms_scaled,           // right
  empty_bag_unguarded,    // fault
  full_bag_cut_short,     // fault
  first_row_as_padding,   // fault
  last_row_out_of_reach,  // fault
  repeats_skipped,        // fault
  staged_as_half,         // fault in float32
};
// full_bag_cut_short, last_row_out_of_reach: a clamp that is off by one.
// repeats_skipped: a row is not loaded again for the same index twice in a row, and not added again either.

KERNEL void embedding_bag(T* out, const T* table, const int* indices, const int* lengths, int bags, int longest,
                          int words, int dim, int variant) {
  EACH_THREAD(at, bags * dim) {
    const int* own = indices + at / dim * longest;
    int length = lesser(lengths[at / dim], longest - (variant == full_bag_cut_short));
    float count = length || variant == empty_bag_unguarded ? length : 1;
    auto term = [&](int i) {
      int word = lesser(own[i], words - 1 - (variant == last_row_out_of_reach));
      if (variant == first_row_as_padding && word == 0) return 0.f;
      if (variant == repeats_skipped && i > 0 && word == own[i - 1]) return 0.f;
      float value = float(table[word * dim + at % dim]);
      return variant == staged_as_half ? rounded<float16>(value) : value;
    };
    float mean;
    switch (variant) {
      case pairwise: mean = pairwise_sum(length, term) / count; break;
      case terms_scaled: mean = sequential_sum(length, [&](int i) { return fast_divide(term(i), count); }); break;
      default: mean = sequential_sum(length, term) / count;
    }
    out[at] = T(mean);
  }
}
