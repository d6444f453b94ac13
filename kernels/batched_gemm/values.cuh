// The types of a matrix's values.
#pragma once

template <typename Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real re, im;
};
using float32 = float;
using float64 = double;
using complex64 = Complex<float>;
using complex128 = Complex<double>;
using Value = DTYPE;

// Neighbouring values that move in one instruction.
template <int Count>
struct alignas(Count * sizeof(Value)) Pack {
  Value at[Count];
};

template <int Count>
__device__ Pack<Count>& pack_at(Value* values) {
  return *reinterpret_cast<Pack<Count>*>(values);
}
