// In place, and once for each token among history[row, :lengths[row]]: a positive logit is divided by the penalty,
// and a negative one is multiplied by it.
#include "portable.h"

enum Variant {
  by_vocabulary,           // right
  by_first_occurrence,     // right
  by_reciprocal,           // right
  once_per_occurrence,     // fault
  negatives_divided,       // fault
  token_zero_is_padding,   // fault
  empty_history_read,      // fault
  reads_one_past_length,   // fault
  last_token_dropped,      // fault
};
// once_per_occurrence: wrong for a history that repeats a token.
// empty_history_read: a do-while loop, which is wrong for a length of 0.

KERNEL void repetition_penalty(T* logits, const int* history, const int* lengths, int rows, int vocabulary,
                               int capacity, float penalty, int variant) {
  auto penalise = [&](int row, int token) {
    float logit = float(logits[row * vocabulary + token]);
    if (logit < 0 && variant != negatives_divided) logit *= penalty;
    else logit = variant == by_reciprocal ? logit * (1 / penalty) : logit / penalty;
    logits[row * vocabulary + token] = T(logit);
  };
  auto occurrences = [&](int row, int token, int length) {
    int found = 0;
    for (int i = 0; i < length; ++i) found += history[row * capacity + i] == token;
    return found;
  };
  auto length_of = [&](int row) {
    switch (variant) {
      case empty_history_read: return lengths[row] ? lengths[row] : 1;
      case reads_one_past_length: return lesser(lengths[row] + 1, capacity);
      case last_token_dropped: return lengths[row] - 1;
      default: return lengths[row];
    }
  };
  if (variant == by_vocabulary || variant == once_per_occurrence) {
    EACH_THREAD(i, rows * vocabulary) {
      int row = i / vocabulary, token = i % vocabulary, times = occurrences(row, token, length_of(row));
      if (variant != once_per_occurrence) times = lesser(times, 1);
      while (times--) penalise(row, token);
    }
  } else {
    EACH_THREAD(i, rows * capacity) {
      int row = i / capacity, position = i % capacity, token = history[i];
      if (position >= length_of(row) || (variant == token_zero_is_padding && token == 0)) continue;
      if (!occurrences(row, token, position)) penalise(row, token);
    }
  }
}
