# C[i] = A[i] * B[i] for many small square matrices. Real or complex, in single or double precision.
kernel: {source: batched_gemm.cu, name: batched_gemm, language: cuda}

space: space.conf
groups:
  work: [ROWS, COLUMNS]
only_for:
  not TENSOR_CORES: [work]
  TENSOR_CORES: [STRIPS]
limits:
  TENSOR_CORES: [false, true]
  STRIPS: {min: 1, max: 4}
  ROWS: {min: 1, max: 16}
  COLUMNS: [1, 2, 4, 8]
  MATRICES: {min: 1, max: 256}
formulas:
  MATRIX_THREADS: ceil_div(N, ROWS) * ceil_div(N, COLUMNS)
  TENSOR_PITCH: N | 1 if DTYPE == 'complex128' or N % 2 == 1 else (N + 3) // 8 * 8 + 4
  ROW_BYTES: TENSOR_PITCH * sizeof(DTYPE) if TENSOR_CORES else 16 * (ceil_div(N * sizeof(DTYPE), 16) | 1)
  SHARED_BYTES: MATRICES * 2 * N * ROW_BYTES
  MATRIX_WARPS: ceil_div(N, 8 * STRIPS)
constraints:
  - DTYPE in ('float32', 'float64', 'complex64', 'complex128')
  - MATRICES * MATRIX_THREADS <= 256
  - SHARED_BYTES <= device.max_shared_bytes
  - not TENSOR_CORES or DTYPE in ('float64', 'complex128')
  - MATRICES * MATRIX_WARPS <= 8
default: {ROWS: 2, COLUMNS: 2, MATRICES: 1, TENSOR_CORES: false, STRIPS: 1}

workloads:
  - N: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
        17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32]
    DTYPE: [float32, float64, complex64, complex128]
    BATCH: 4096
shape_order: [N]
defines: [N, DTYPE]

arguments:
  - {name: c, dtype: DTYPE, shape: [BATCH, N, N], role: output}
  - {name: a, dtype: DTYPE, shape: [BATCH, N, N]}
  - {name: b, dtype: DTYPE, shape: [BATCH, N, N]}
  - {name: batch, dtype: int32, value: BATCH}
launch:
  grid: ceil_div(BATCH, MATRICES)
  block: [MATRIX_THREADS, MATRICES]
  shared_bytes: SHARED_BYTES
alternatives:
  - when: TENSOR_CORES
    source: tensor_cores.cu
    name: tensor_cores
    launch: {grid: "ceil_div(BATCH, MATRICES)", block: 32 * MATRICES * MATRIX_WARPS, shared_bytes: SHARED_BYTES}

reference: reference.py:batched_gemm
baseline: baseline.py:cuBLAS
flops: (8 if DTYPE in ('complex64', 'complex128') else 2) * BATCH * N**3
bytes: 3 * BATCH * N * N * sizeof(DTYPE)
