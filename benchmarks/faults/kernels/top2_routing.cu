// Each token goes to the two experts with the highest logits, the lower index first among equals.
// Its weights are the softmax of those two logits, and load[expert] counts the tokens that an expert gets.
#include "portable.h"

enum Variant {
  one_pass,                // right
  two_passes,              // right
  fast_sigmoid,            // right
  ties_to_higher_index,    // fault
  winner_masked_by_value,  // fault
  winner_not_demoted,      // fault
  starts_at_zero,          // fault
  tail_dropped,            // fault
  load_of_winners_only,    // fault
};
// ties_to_higher_index, winner_masked_by_value: wrong where the highest logits are equal.
// starts_at_zero: wrong for a token with fewer than two positive logits.

struct Choice {
  int expert;
  float logit;
};

KERNEL void top2_routing(int* chosen, float* weights, int* load, const T* logits, int tokens, int experts,
                         int variant) {
  EACH_THREAD(token, tokens) {
    auto logit = [&](int expert) { return float(logits[token * experts + expert]); };
    auto beats = [&](float a, float b) { return variant == ties_to_higher_index ? a >= b : a > b; };
    int seen = variant == tail_dropped ? experts / 8 * 8 : experts;
    Choice first = {0, variant == starts_at_zero ? 0 : LOWEST}, second = first;
    if (variant == two_passes || variant == winner_masked_by_value) {
      for (int e = 0; e < seen; ++e)
        if (beats(logit(e), first.logit)) first = {e, logit(e)};
      for (int e = 0; e < seen; ++e) {
        bool taken = variant == winner_masked_by_value ? logit(e) == first.logit : e == first.expert;
        if (!taken && beats(logit(e), second.logit)) second = {e, logit(e)};
      }
    } else {
      for (int e = 0; e < seen; ++e) {
        if (beats(logit(e), first.logit)) {
          if (variant != winner_not_demoted) second = first;
          first = {e, logit(e)};
        } else if (beats(logit(e), second.logit)) {
          second = {e, logit(e)};
        }
      }
    }
    float gap = second.logit - first.logit;
    float odds = variant == fast_sigmoid ? fast_exp(gap) : expf(gap);
    float share = variant == fast_sigmoid ? fast_divide(1, 1 + odds) : 1 / (1 + odds);
    weights[2 * token] = share;
    weights[2 * token + 1] = variant == fast_sigmoid ? odds * share : odds / (1 + odds);
    chosen[2 * token] = first.expert;
    chosen[2 * token + 1] = second.expert;
    take_ticket(&load[first.expert]);
    if (variant != load_of_winners_only) take_ticket(&load[second.expert]);
  }
}
