// Checks a configuration's buffers where they lie, which is far quicker than copying them to the CPU.
// `finding` gets the bits of Finding, and `sums` the fields of Errors; records/buffers.py has both.
using size = unsigned long long;

__device__ size first_index() { return size(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ size stride() { return size(gridDim.x) * blockDim.x; }

// The guard bands of `count` bytes each, which must still hold `guard`.
extern "C" __global__ void check_guards(const unsigned char* before, const unsigned char* after, size count,
                                        size guard, unsigned* finding) {
  for (size i = first_index(); i < count; i += stride())
    if (unsigned found = (before[i] != guard ? 1 : 0) | (after[i] != guard ? 4 : 0)) atomicOr(finding, found);
}

// Both arrays start on 16 bytes.
extern "C" __global__ void compare_bytes(const uint4* found, const uint4* expected, size bytes, size bit,
                                         unsigned* finding) {
  bool same = true;
  for (size word = first_index(); word < bytes / 16; word += stride()) {
    uint4 a = found[word], b = expected[word];
    same &= a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w;
  }
  for (size byte = bytes / 16 * 16 + first_index(); byte < bytes; byte += stride())
    same &= ((const char*)found)[byte] == ((const char*)expected)[byte];
  if (!same) atomicOr(finding, unsigned(bit));
}

// No two words come out alike, so a change of any one word changes a sum of these.
__device__ size scrambled(size word, size position) {
  word += position * 0x9E3779B97F4A7C15;
  for (int round = 0; round < 2; ++round) word = (word ^ word >> 32) * 0xD6E8FEB86659FD93;
  return word ^ word >> 32;
}

extern "C" __global__ void digest(const size* words, size bytes, size* sum) {
  size own = 0;
  for (size word = first_index(); word < bytes / 8; word += stride()) own += scrambled(words[word], word + 1);
  for (size byte = bytes / 8 * 8 + first_index(); byte < bytes; byte += stride())
    own += scrambled(((const unsigned char*)words)[byte], byte + 1);
  for (int lane = 16; lane; lane /= 2) own += __shfl_xor_sync(~0u, own, lane);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, own);
}

enum { LARGEST, WRONG, FINITE, SQUARES, EXPECTED_SQUARES, SHARE_SQUARES, WEIGHTED_SHARES, WEIGHT_SQUARES,
       TOO_LARGE, SUMS };

__device__ double joined(int field, double a, double b) { return field == LARGEST ? fmax(a, b) : a + b; }

// Floats of 1 or 2 bytes are read through a table of their values, so any such format works.
__device__ double value_at(const void* array, size item_bytes, const float* table, size i) {
  if (item_bytes == 8) return ((const double*)array)[i];
  if (item_bytes == 4) return ((const float*)array)[i];
  return table[item_bytes == 2 ? ((const unsigned short*)array)[i] : ((const unsigned char*)array)[i]];
}

// As errors_of in checking/comparison.py. A block has 256 threads.
extern "C" __global__ void compare_floats(const void* found, const void* expected, const float* table,
                                          size item_bytes, size expected_bytes, size count, const double* rows,
                                          const double* columns, size width, double rtol, double atol,
                                          double* sums) {
  double own[SUMS] = {};
  size row = first_index() / width, column = first_index() % width;
  const size row_step = stride() / width, column_step = stride() % width;
  for (size i = first_index(); i < count; i += stride()) {
    double got = value_at(found, item_bytes, table, i);
    double wanted = value_at(expected, expected_bytes, table, i);
    double error = got - wanted, allowed = fmax(atol + rtol * fabs(wanted), rows[row] * columns[column]);
    row += row_step, column += column_step;
    if (column >= width) column -= width, ++row;
    if (!isfinite(error)) {
      own[WRONG] += !(got == wanted || (isnan(got) && isnan(wanted)));
      continue;
    }
    double inverse = 1 / fmax(allowed, 1e-300), share = error * inverse, weight = wanted * rtol * inverse;
    own[LARGEST] = fmax(own[LARGEST], fabs(error));
    own[WRONG] += fabs(error) > allowed;
    own[FINITE] += 1;
    own[SQUARES] += error * error;
    own[EXPECTED_SQUARES] += wanted * wanted;
    own[SHARE_SQUARES] += share * share;
    own[WEIGHTED_SHARES] += share * weight;
    own[WEIGHT_SQUARES] += weight * weight;
    own[TOO_LARGE] += fabs(got) > fabs(wanted);
  }

  __shared__ double of_warp[8][SUMS];
#pragma unroll
  for (int field = 0; field < SUMS; ++field) {
    for (int lane = 16; lane; lane /= 2) own[field] = joined(field, own[field], __shfl_xor_sync(~0u, own[field], lane));
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32][field] = own[field];
  }
  __syncthreads();
  if (int field = threadIdx.x; field < SUMS) {
    double total = 0;
    for (int warp = 0; warp < 8; ++warp) total = joined(field, total, of_warp[warp][field]);
    // Doubles that are not negative are in the order of their bits.
    if (field == LARGEST) atomicMax((size*)sums, size(__double_as_longlong(total)));
    else if (total) atomicAdd(sums + field, total);
  }
}

__device__ size bits_at(const void* array, size item_bytes, size i) {
  if (item_bytes == 8) return ((const size*)array)[i];
  if (item_bytes == 4) return ((const unsigned*)array)[i];
  return item_bytes == 2 ? ((const unsigned short*)array)[i] : ((const unsigned char*)array)[i];
}

// An array, and another of its size to count the differences from. Without one, they are from its first element.
struct Pair { const void *array, *other; size item_bytes, count; };

// Each row of the grid takes one pair, and gives the array's digest and the number of differences.
extern "C" __global__ void survey(const Pair* pairs, size* sums) {
  const Pair pair = pairs[blockIdx.y];
  size own[2] = {};
  for (size i = first_index(); i < pair.count; i += stride()) {
    size bits = bits_at(pair.array, pair.item_bytes, i);
    own[0] += scrambled(bits, i + 1);
    own[1] += bits != (pair.other ? bits_at(pair.other, pair.item_bytes, i) : bits_at(pair.array, pair.item_bytes, 0));
  }
  for (int field = 0; field < 2; ++field) {
    for (int lane = 16; lane; lane /= 2) own[field] += __shfl_xor_sync(~0u, own[field], lane);
    if (threadIdx.x % 32 == 0 && own[field]) atomicAdd(sums + 2 * blockIdx.y + field, own[field]);
  }
}

// As energies_of in checking/tolerance.py, for the rows or for the columns: element j of a line is at
// `line * line_step + j * step`. It takes `values - less` if there is a `less`, and skips what equals `before`.
extern "C" __global__ void energies(const void* values, const void* less, const void* before, const float* table,
                                    size item_bytes, size count, size lines, size line_step, size length,
                                    size step, double* sums) {
  const size parts = stride() > lines ? stride() / lines : 1;
  for (size task = first_index(); task < lines * parts; task += stride()) {
    const size line = task % lines;
    double sum = 0;
    for (size j = task / lines; j < length; j += parts) {
      const size i = line * line_step + j * step;
      if (i >= count || bits_at(values, item_bytes, i) == bits_at(before, item_bytes, i)) continue;
      double value = value_at(values, item_bytes, table, i) - (less ? value_at(less, item_bytes, table, i) : 0);
      if (isfinite(value * value)) sum += value * value;
    }
    if (sum) atomicAdd(sums + line, sum);
  }
}

// As `nudge` in backends/function/memory.py: moves each float by `steps` of its last bit, up or down at random.
// `largest` is the bit pattern of the largest finite one. Zeros and what is near either end stay as they are.
extern "C" __global__ void nudge(void* values, size item_bytes, size count, size steps, size largest, size seed) {
  for (size i = first_index(); i < count; i += stride()) {
    size bits = bits_at(values, item_bytes, i);
    const size magnitude = bits & ~(size(1) << (8 * item_bytes - 1));
    if (magnitude <= steps || magnitude + steps > largest) continue;
    bits += scrambled(seed, i + 1) % 2 ? steps : -steps;
    if (item_bytes == 8) ((size*)values)[i] = bits;
    else if (item_bytes == 4) ((unsigned*)values)[i] = unsigned(bits);
    else ((unsigned short*)values)[i] = (unsigned short)bits;
  }
}

// Evicts L2 by reading zeros. Writing would leave dirty lines for the timed kernel to flush.
extern "C" __global__ void sweep(const uint4* zeros, size words, unsigned* never_written) {
  for (size word = first_index(); word < words; word += stride()) {
    uint4 value = zeros[word];
    if (value.x | value.y | value.z | value.w) *never_written = 1;
  }
}

// Stands between rotated launches, as a model's small kernels do, so that none overlaps the one before it.
extern "C" __global__ void neighbour(float* values) { values[first_index()] *= 2; }
