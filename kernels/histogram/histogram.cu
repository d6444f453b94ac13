// A histogram for each channel of an image whose channels are interleaved. BINS even bins cover the
// whole range of the sample type. The names in capitals come from spec.yaml.
using uint8 = unsigned char;
using uint16 = unsigned short;
using Sample = DTYPE;

enum Pattern { blocked, striped };
enum Modifier { ca, cg, cs, nc };  // As PTX names them: cache in L1, only in L2, evict first, read-only.
enum Memory { shared, global };

constexpr int sample_bits = 8 * sizeof(Sample);
constexpr unsigned levels = 1 << sample_bits;
constexpr int counter_count = CHANNELS * BINS;
constexpr int vector_samples = VECTOR_BYTES / sizeof(Sample);
constexpr int thread_vectors = ITEMS * CHANNELS / vector_samples;
constexpr int tile_samples = THREADS * ITEMS * CHANNELS;

template <int Bytes> struct Words { using type = unsigned; };
template <> struct Words<8> { using type = uint2; };
template <> struct Words<16> { using type = uint4; };
using Vector = Words<VECTOR_BYTES>::type;

__device__ Vector load(const Vector* from) {
  if (MODIFIER == ca) return __ldca(from);
  if (MODIFIER == cg) return __ldcg(from);
  if (MODIFIER == cs) return __ldcs(from);
  return __ldg(from);
}

__device__ unsigned sample_of(const Vector& vector, int index) {
  unsigned word = reinterpret_cast<const unsigned*>(&vector)[index * sample_bits / 32];
  int byte = index * sizeof(Sample) % 4;
  return __byte_perm(word, 0, sizeof(Sample) == 1 ? 0x4440 + byte : 0x4410 + 0x11 * byte);
}

// One thread's view of one channel's bins. With RLE it holds back a run of equal bins, and adds it at once.
struct Counter {
  unsigned* bins;
  unsigned run_bin = 0, run_length = 0;

  __device__ void count(unsigned sample) {
    unsigned bin = levels % BINS ? sample * BINS / levels : sample / (levels / BINS);
    if (!RLE) {
      atomicAdd(bins + bin * COPIES, 1);
      return;
    }
    if (bin != run_bin) flush();
    run_bin = bin;
    ++run_length;
  }

  __device__ void flush() {
    if (run_length) atomicAdd(bins + run_bin * COPIES, run_length);
    run_length = 0;
  }
};

// From sm_90 on, the histogram starts while `clear` still runs, and waits only when it needs the zeros.
__device__ void wait_for_clear() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A block's first tile is its own number. It takes later ones in turn, or from a queue that all share.
__device__ unsigned next_tile(unsigned tile, unsigned* queue) {
  if (!STEALING) return tile + gridDim.x;
  __shared__ unsigned taken;
  __syncthreads();
  if (threadIdx.x == 0) {
    wait_for_clear();
    taken = gridDim.x + atomicAdd(queue, 1);
  }
  __syncthreads();
  return taken;
}

extern "C" __global__ void clear(unsigned* counts, unsigned* queue) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < counter_count) counts[index] = 0;
  if (index == 0) *queue = 0;
}

extern "C" __global__ void __launch_bounds__(THREADS)
histogram(unsigned* counts, unsigned* queue, const Sample* __restrict__ samples, long long pixels) {
  // The copies of a bin lie side by side and a lane keeps to one, so with 32 no two lanes share a bank.
  extern __shared__ unsigned block_counts[];
  if (BINS_IN == shared) {
    for (int i = threadIdx.x; i < counter_count * COPIES; i += THREADS) block_counts[i] = 0;
    __syncthreads();
  } else {
    wait_for_clear();
  }
  unsigned* own_counts = BINS_IN == shared ? block_counts + threadIdx.x % COPIES : counts;

  // A thread's vectors are neighbours (blocked), or those of neighbouring threads are (striped).
  constexpr int stride = PATTERN == blocked ? 1 : THREADS;
  int first = PATTERN == blocked ? threadIdx.x * thread_vectors : threadIdx.x;

  // The counters start at the channel of the thread's first sample, so the loop indexes them by constants.
  Counter counters[CHANNELS];
#pragma unroll
  for (int i = 0; i < CHANNELS; ++i)
    counters[i].bins = own_counts + (first * vector_samples + i) % CHANNELS * BINS * COPIES;

  long long sample_count = pixels * CHANNELS, whole_tiles = sample_count / tile_samples;
  for (unsigned tile = blockIdx.x; tile < whole_tiles; tile = next_tile(tile, queue)) {
    const Vector* source = reinterpret_cast<const Vector*>(samples + size_t(tile) * tile_samples) + first;
    Vector vectors[thread_vectors];
#pragma unroll
    for (int v = 0; v < thread_vectors; ++v) vectors[v] = load(source + v * stride);
#pragma unroll
    for (int v = 0; v < thread_vectors; ++v)
#pragma unroll
      for (int i = 0; i < vector_samples; ++i)
        counters[(v * stride * vector_samples + i) % CHANNELS].count(sample_of(vectors[v], i));
  }
#pragma unroll
  for (Counter& counter : counters) counter.flush();

  // What fills no tile goes to the last blocks, which had the fewest tiles.
  const Sample* rest = samples + whole_tiles * tile_samples;
  int from_end = (gridDim.x - 1 - blockIdx.x) * THREADS + threadIdx.x;
  for (int i = from_end; i < sample_count % tile_samples; i += gridDim.x * THREADS) {
    Counter counter{own_counts + i % CHANNELS * BINS * COPIES};
    counter.count(rest[i]);
    counter.flush();
  }

  if (BINS_IN == shared) {
    __syncthreads();
    wait_for_clear();
    for (int i = threadIdx.x; i < counter_count; i += THREADS) {
      unsigned sum = 0;
      // Each lane starts at another copy, and so in another bank.
      for (int copy = 0; copy < COPIES; ++copy) sum += block_counts[i * COPIES + (i + copy) % COPIES];
      if (sum) atomicAdd(counts + i, sum);
    }
  }
}
