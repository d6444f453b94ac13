// A matrix's values, and packs of them.
#pragma once

#include "../factorisation/numbers.cuh"

// Neighbouring values that move in one instruction.
template <int Count>
struct alignas(Count * sizeof(Value)) Pack {
  Value at[Count];
};

template <int Count>
__device__ Pack<Count>& pack_at(Value* values) {
  return *reinterpret_cast<Pack<Count>*>(values);
}
