# A histogram for each channel of an image of 8- or 16-bit samples.
kernel: {source: histogram.cu, name: histogram, language: cuda}

space: space.conf
limits:
  THREADS: {min: 32, max: 1024}
  ITEMS: {min: 1, max: 256}
  VECTOR_BYTES: [4, 8, 16]
  PATTERN: [blocked, striped]
  MODIFIER: [ca, cg, cs, nc]
  RLE: [false, true]
  BINS_IN: [shared, global]
  COPIES: [1, 2, 4, 8, 16, 32]
  STEALING: [false, true]
  BLOCKS_PER_SM: {min: 1, max: 32}
constraints:
  - DTYPE in ('uint8', 'uint16') and 1 <= BINS <= 65536 and CHANNELS >= 1 and PIXELS < 2**32
  - ITEMS * CHANNELS * sizeof(DTYPE) % VECTOR_BYTES == 0
  - COPIES == 1 if BINS_IN == 'global' else 4 * CHANNELS * BINS * COPIES < device.max_shared_bytes
default:
  THREADS: 1024
  ITEMS: 16
  VECTOR_BYTES: 16
  PATTERN: striped
  MODIFIER: nc
  RLE: false
  BINS_IN: shared
  COPIES: 16
  STEALING: false
  BLOCKS_PER_SM: 2

workloads:
  - PIXELS: 24000000
    DTYPE: [uint8, uint16]
    CHANNELS: [1, 2, 3, 4]
    DATA: [uniform, skewed, constant]
    BINS: 256
shape_order: [PIXELS]
defines: [DTYPE, CHANNELS, BINS]

arguments:
  - {name: counts, dtype: uint32, shape: [CHANNELS, BINS], role: output}
  - {name: queue, dtype: uint32, shape: [1], role: scratch}
  - {name: samples, dtype: DTYPE, shape: [PIXELS, CHANNELS], init: "reference.py:make_samples"}
  - {name: pixels, dtype: int64, value: PIXELS}
launch:
  - {kernel: clear, arguments: [counts, queue], grid: "ceil_div(CHANNELS * BINS, 256)", block: 256}
  - grid: device.sm_count * BLOCKS_PER_SM
    block: THREADS
    shared_bytes: 4 * CHANNELS * BINS * COPIES if BINS_IN == 'shared' else 0
    overlap: device.arch >= 90

reference: reference.py:histogram
baseline: baseline.py:CUB
bytes: PIXELS * CHANNELS * sizeof(DTYPE)
