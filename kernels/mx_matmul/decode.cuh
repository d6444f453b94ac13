// From the codes of OCP Microscaling to BF16. It needs Pair, permute and multiply of ptx.cuh.
//
// A code's sign goes to BF16's sign, and its other bits to either side of BF16's binary point. That is the
// right value, subnormals included, but for the exponent's bias, which a power of two puts right.
#pragma once

// Both halves hold the power of two with this biased exponent.
__device__ inline Pair power_of_two(unsigned exponent) { return exponent * 0x00800080; }

// E2M1, two codes a byte, the first in the low four bits.
template <bool Tiled>
struct mxfp4 {
  static constexpr int bits = 4, bias = 1;

  __device__ static Pair spread(unsigned word, int pair) {
    if (Tiled) {
      // Here decoding, not memory, sets the pace, so `tile` of reference.py has moved the bits: three pairs
      // are a shift away from their places, and one product puts the bits of the fourth in theirs.
      if (pair < 3) return word << 3 * pair & 0x81C081C0;
      return (word >> 8 & 0x006C006C) * (1 << 12 | 1 << 6 | 1 << 1) & 0x81C081C0;
    }
    // One code a half. The product holds it twice: at the sign, and at the binary point.
    unsigned codes = permute(word & 0x0F0F0F0F, word >> 4 & 0x0F0F0F0F, 0x8480 + 0x0101 * pair);
    return codes * (1 << 12 | 1 << 6) & 0x81C081C0;
  }
  __device__ static unsigned nan_marks(unsigned) { return 0; }
  __device__ static Pair with_nans(Pair spread) { return spread; }
};

// `spread` of mxfp4<true>, in the same instructions for every pair, for lanes that each want another.
__device__ inline Pair spread_any_pair(unsigned word, unsigned pair) {
  unsigned bits = word >> (pair < 3 ? 0 : 8) & (pair < 3 ? ~0u : 0x006C006C);
  return bits * (pair < 3 ? 1 << 3 * pair : 1 << 12 | 1 << 6 | 1 << 1) & 0x81C081C0;
}

// E4M3, which has no infinity. Its NaN has every bit set but the sign.
template <bool Tiled>
struct mxfp8 {
  static constexpr int bits = 8, bias = 7;

  // Pairs 2 and 3 are those of the `next` word.
  __device__ static Pair spread(unsigned word, int pair, unsigned next = 0) {
    return permute(word, next, 0x9180 + 0x2222 * pair) << 4 & 0x87F087F0;  // One code a half, its sign extended.
  }
  // Sets the top bit of each byte that is NaN.
  __device__ static unsigned nan_marks(unsigned word) { return (word & 0x7F7F7F7F) + 0x01010101; }
  __device__ static Pair with_nans(Pair spread) {
    return spread | ((spread & 0x07F007F0) + 0x00100010 & 0x08000800) * 15;
  }
};

// Takes E8M0 scales and nan_marks, joined by `|`. The usual case is a scale of at most 1 and no NaN.
__device__ inline bool is_usual(unsigned marks) { return !(marks & 0x80808080); }

// A pair that `spread` has made, times its E8M0 scale.
template <typename Format, bool Usual>
__device__ inline Pair scaled(Pair spread, unsigned scale) {
  constexpr unsigned missing_bias = 127 - Format::bias;
  if (Usual) return multiply(spread, power_of_two(scale + missing_bias));
  // A larger scale and the bias do not fit one BF16 factor. Scale 0 is a subnormal, and 255 is NaN.
  Pair factor = power_of_two(scale) | (scale == 0 || scale == 255 ? 0x00400040 : 0);
  return multiply(multiply(Format::with_nans(spread), power_of_two(127 + missing_bias)), factor);
}

// One pair of a word's codes, times their scale.
template <typename Format, bool Usual>
__device__ inline Pair decode(unsigned word, int pair, unsigned scale) {
  return scaled<Format, Usual>(Format::spread(word, pair), scale);
}
