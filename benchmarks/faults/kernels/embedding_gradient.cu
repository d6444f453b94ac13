// table[indices[token], :] += gradient[token, :], but for the padding index. A word's first token adds for all of them.
#include "sums.h"

enum Variant {
  summed_then_added,       // right
  backwards,               // right
  added_one_by_one,        // right in float32
  duplicates_lost,         // fault
  overwrites,              // fault
  padding_not_skipped,     // fault
  skipped_up_to_padding,   // fault
  last_row_out_of_reach,   // fault
  last_token_dropped,      // fault
  staged_as_half,          // fault in float32
};
// added_one_by_one: as atomic adds do.
// duplicates_lost: as a plain += does where tokens of one word race.

KERNEL void embedding_gradient(T* table, const T* gradient, const int* indices, int tokens, int words, int dim,
                               int padding, int variant) {
  if (variant == last_token_dropped) --tokens;
  EACH_TEAM(token, tokens) {
    int word = indices[token], first = 0;
    while (indices[first] != word) ++first;
    bool is_padding = variant == skipped_up_to_padding ? word <= padding : word == padding;
    if (first < token || (is_padding && variant != padding_not_skipped)) continue;
    if (word >= words - (variant == last_row_out_of_reach)) continue;
    int count = variant == duplicates_lost ? 1 : tokens - token;
    EACH_LANE(d, dim) {
      auto term = [&](int i) {
        float value = indices[token + i] == word ? float(gradient[(token + i) * dim + d]) : 0.f;
        return variant == staged_as_half ? rounded<float16>(value) : value;
      };
      float sum = variant == overwrites ? 0.f : float(table[word * dim + d]);
      switch (variant) {
        case backwards: sum += sequential_sum(count, [&](int i) { return term(count - 1 - i); }); break;
        case added_one_by_one:
          for (int i = 0; i < count; ++i) sum += term(i);
          break;
        default: sum += sequential_sum(count, term);
      }
      table[word * dim + d] = T(sum);
    }
  }
}
