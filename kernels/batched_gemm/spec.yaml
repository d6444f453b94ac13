# C[i] = A[i] * B[i] for many small square matrices. Real or complex, in single or double precision.
kernel: {source: batched_gemm.cu, name: batched_gemm, language: cuda}

space: space.conf
groups:
  work: [ROWS, COLUMNS]
limits:
  ROWS: {min: 1, max: 16}
  COLUMNS: [1, 2, 4, 8]
  MATRICES: {min: 1, max: 256}
constraints:
  - DTYPE in ('float32', 'float64', 'complex64', 'complex128')
  - MATRICES * ceil_div(N, ROWS) * ceil_div(N, COLUMNS) <= 256
  - MATRICES * 2 * N * 16 * (ceil_div(N * sizeof(DTYPE), 16) | 1) <= device.max_shared_bytes
default: {ROWS: 2, COLUMNS: 2, MATRICES: 1}

shape_order: [N]
defines: [N, DTYPE]

arguments:
  - {name: c, dtype: DTYPE, shape: [BATCH, N, N], role: output}
  - {name: a, dtype: DTYPE, shape: [BATCH, N, N]}
  - {name: b, dtype: DTYPE, shape: [BATCH, N, N]}
  - {name: batch, dtype: int32, value: BATCH}
launch:
  grid: ceil_div(BATCH, MATRICES)
  block: ["ceil_div(N, ROWS) * ceil_div(N, COLUMNS)", MATRICES]
  shared_bytes: MATRICES * 2 * N * 16 * (ceil_div(N * sizeof(DTYPE), 16) | 1)

reference: reference.py:batched_gemm
baseline: baseline.py:cuBLAS
flops: (8 if DTYPE in ('complex64', 'complex128') else 2) * BATCH * N**3
bytes: 3 * BATCH * N * N * sizeof(DTYPE)

workloads: [
  {N: 1, DTYPE: float32, BATCH: 4096}, {N: 2, DTYPE: float32}, {N: 3, DTYPE: float32}, {N: 4, DTYPE: float32},
  {N: 5, DTYPE: float32}, {N: 6, DTYPE: float32}, {N: 7, DTYPE: float32}, {N: 8, DTYPE: float32},
  {N: 9, DTYPE: float32}, {N: 10, DTYPE: float32}, {N: 11, DTYPE: float32}, {N: 12, DTYPE: float32},
  {N: 13, DTYPE: float32}, {N: 14, DTYPE: float32}, {N: 15, DTYPE: float32}, {N: 16, DTYPE: float32},
  {N: 17, DTYPE: float32}, {N: 18, DTYPE: float32}, {N: 19, DTYPE: float32}, {N: 20, DTYPE: float32},
  {N: 21, DTYPE: float32}, {N: 22, DTYPE: float32}, {N: 23, DTYPE: float32}, {N: 24, DTYPE: float32},
  {N: 25, DTYPE: float32}, {N: 26, DTYPE: float32}, {N: 27, DTYPE: float32}, {N: 28, DTYPE: float32},
  {N: 29, DTYPE: float32}, {N: 30, DTYPE: float32}, {N: 31, DTYPE: float32}, {N: 32, DTYPE: float32},
  {N: 1, DTYPE: float64}, {N: 2, DTYPE: float64}, {N: 3, DTYPE: float64}, {N: 4, DTYPE: float64},
  {N: 5, DTYPE: float64}, {N: 6, DTYPE: float64}, {N: 7, DTYPE: float64}, {N: 8, DTYPE: float64},
  {N: 9, DTYPE: float64}, {N: 10, DTYPE: float64}, {N: 11, DTYPE: float64}, {N: 12, DTYPE: float64},
  {N: 13, DTYPE: float64}, {N: 14, DTYPE: float64}, {N: 15, DTYPE: float64}, {N: 16, DTYPE: float64},
  {N: 17, DTYPE: float64}, {N: 18, DTYPE: float64}, {N: 19, DTYPE: float64}, {N: 20, DTYPE: float64},
  {N: 21, DTYPE: float64}, {N: 22, DTYPE: float64}, {N: 23, DTYPE: float64}, {N: 24, DTYPE: float64},
  {N: 25, DTYPE: float64}, {N: 26, DTYPE: float64}, {N: 27, DTYPE: float64}, {N: 28, DTYPE: float64},
  {N: 29, DTYPE: float64}, {N: 30, DTYPE: float64}, {N: 31, DTYPE: float64}, {N: 32, DTYPE: float64},
  {N: 1, DTYPE: complex64}, {N: 2, DTYPE: complex64}, {N: 3, DTYPE: complex64}, {N: 4, DTYPE: complex64},
  {N: 5, DTYPE: complex64}, {N: 6, DTYPE: complex64}, {N: 7, DTYPE: complex64}, {N: 8, DTYPE: complex64},
  {N: 9, DTYPE: complex64}, {N: 10, DTYPE: complex64}, {N: 11, DTYPE: complex64}, {N: 12, DTYPE: complex64},
  {N: 13, DTYPE: complex64}, {N: 14, DTYPE: complex64}, {N: 15, DTYPE: complex64}, {N: 16, DTYPE: complex64},
  {N: 17, DTYPE: complex64}, {N: 18, DTYPE: complex64}, {N: 19, DTYPE: complex64}, {N: 20, DTYPE: complex64},
  {N: 21, DTYPE: complex64}, {N: 22, DTYPE: complex64}, {N: 23, DTYPE: complex64}, {N: 24, DTYPE: complex64},
  {N: 25, DTYPE: complex64}, {N: 26, DTYPE: complex64}, {N: 27, DTYPE: complex64}, {N: 28, DTYPE: complex64},
  {N: 29, DTYPE: complex64}, {N: 30, DTYPE: complex64}, {N: 31, DTYPE: complex64}, {N: 32, DTYPE: complex64},
  {N: 1, DTYPE: complex128}, {N: 2, DTYPE: complex128}, {N: 3, DTYPE: complex128}, {N: 4, DTYPE: complex128},
  {N: 5, DTYPE: complex128}, {N: 6, DTYPE: complex128}, {N: 7, DTYPE: complex128}, {N: 8, DTYPE: complex128},
  {N: 9, DTYPE: complex128},{N: 10, DTYPE: complex128},{N: 11, DTYPE: complex128},{N: 12, DTYPE: complex128},
  {N: 13, DTYPE: complex128},{N: 14, DTYPE: complex128},{N: 15, DTYPE: complex128},{N: 16, DTYPE: complex128},
  {N: 17, DTYPE: complex128},{N: 18, DTYPE: complex128},{N: 19, DTYPE: complex128},{N: 20, DTYPE: complex128},
  {N: 21, DTYPE: complex128},{N: 22, DTYPE: complex128},{N: 23, DTYPE: complex128},{N: 24, DTYPE: complex128},
  {N: 25, DTYPE: complex128},{N: 26, DTYPE: complex128},{N: 27, DTYPE: complex128},{N: 28, DTYPE: complex128},
  {N: 29, DTYPE: complex128},{N: 30, DTYPE: complex128},{N: 31, DTYPE: complex128},{N: 32, DTYPE: complex128},
]
