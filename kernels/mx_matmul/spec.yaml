# C = A * W' with block-scaled weights, MXFP8 or MXFP4. W is N x K. C is BF16, and so is A by default.
kernel: {source: mx_matmul.cu, name: mx_matmul, language: cuda}

space: space.conf
groups:
  columns: [TILE_N, WARP_N]
limits:
  WGMMA: [false, true]
  TILE_M: {min: 8, max: 256}
  TILE_N: {min: 16, max: 512}
  WARP_N: {min: 16, max: 128}
  TILE_K: [128, 256, 512, 1024]
  STAGES: {min: 2, max: 16}
  GROUP_M: {min: 1, max: 1024}
  SPLITS: {min: 1, max: 8}
  RESIDENT: {min: 1, max: 64}
  PRETILED: [false, true]
formulas:
  BLOCK_BYTES: 33 if FORMAT == 'mxfp8' else 17  # 32 codes and their scale.
  A_BLOCK_BYTES: 33 if A_FORMAT == 'mxfp8' else 17 if A_FORMAT == 'mxfp4' else 64
  SCALED_A: A_FORMAT != 'bfloat16'
  THREADS: TILE_N // WARP_N * TILE_K // 4
  A_STAGE_BYTES: 0 if RESIDENT > 1 else 2 * TILE_M * TILE_K
  W_STAGE_BYTES: TILE_N * TILE_K // 32 * BLOCK_BYTES
  BARRIER_BYTES: 16 * STAGES + THREADS // 4 if WGMMA else 0
  # With wgmma a stage of W is free once it is decoded, so W makes do with fewer stages where A leaves no room.
  W_ROOM: (device.max_shared_bytes - BARRIER_BYTES - STAGES * A_STAGE_BYTES) // W_STAGE_BYTES
  W_DEPTH: min(max(W_ROOM, 2), STAGES) if WGMMA else STAGES
  INBOX_BYTES: 512 * (SPLITS - 1) * ceil_div(WARP_N * TILE_M // 128, SPLITS)
  SUMS_BYTES: THREADS // 32 * INBOX_BYTES if WGMMA else TILE_K // 32 * TILE_M * (TILE_N + 4)
  RESIDENT_BYTES: 2 * TILE_M * round_up(K, TILE_K) if RESIDENT > 1 else 0
  SHARED_BYTES: max(STAGES * A_STAGE_BYTES + W_DEPTH * W_STAGE_BYTES, SUMS_BYTES) + RESIDENT_BYTES + BARRIER_BYTES
  JOBS: ceil_div(M, TILE_M) * ceil_div(N, RESIDENT * TILE_N)
  TAIL_JOBS: JOBS % (device.sm_count // SPLITS * SPLITS)  # Those that fill no wave.
  # For the estimate, in ns, as fitted on an H200. A step is 128 along K.
  STEP_NS: >
    max(TILE_N * TILE_M / 28, 300 + TILE_N * (0.9 + TILE_M / 40)) if WGMMA else TILE_M + TILE_N * (1.2 + TILE_M / 14)
  JOB_NS: RESIDENT * K / 128 * STEP_NS
  SPLIT_NS: (SPLITS - 1) / SPLITS * TILE_M * TILE_N / 8 + 300 * SPLITS
  TAIL_WAVES: ceil_div(TAIL_JOBS * SPLITS, max(device.sm_count * (10 if SPLITS <= 2 else 9) // 10, 1))
  WORK_NS: (JOBS - TAIL_JOBS) / device.sm_count * JOB_NS + TAIL_WAVES * (JOB_NS / SPLITS + SPLIT_NS)
estimate: (3500 + WORK_NS) * (1 if PRETILED else 1.05) * (M > 16)  # Up to 16 rows there is none.
constraints:
  - FORMAT in ('mxfp8', 'mxfp4') and K % 32 == 0 and K <= 2**21
  - TILE_M % 8 == 0 and WARP_N % 16 == 0 and TILE_N % WARP_N == 0
  - THREADS <= device.max_threads
  - SPLITS == 1 or device.arch >= 90  # It needs clusters.
  - WGMMA or TILE_M in (8, 16, 32, 64, 128)
  - not WGMMA or (device.arch == 90 and TILE_K == 128 and RESIDENT == 1 and SPLITS <= ceil_div(K, 128))
  - not WGMMA or (THREADS % 128 == 0 and WARP_N <= 32 and WARP_N * TILE_M <= 4096)
  - SHARED_BYTES <= device.max_shared_bytes
default: {WGMMA: false, TILE_M: 16, TILE_N: 64, WARP_N: 32, TILE_K: 256, STAGES: 4, GROUP_M: 1, SPLITS: 1,
          RESIDENT: 1, PRETILED: false}

workloads:  # The two layers of a large model's feed-forward block.
  - {M: [16, 1, 2048], N: 14336, K: 4096, FORMAT: [mxfp4, mxfp8]}
  - {M: [16, 1], N: 4096, K: 14336, FORMAT: [mxfp4, mxfp8]}
workload_options:
  A_FORMAT: [bfloat16, mxfp8, mxfp4]
shape_order: [M, N, K]
defines:
  FORMAT: FORMAT
  DECODED_FORMAT: A_FORMAT if SCALED_A else FORMAT  # So that decode_a.cu compiles where it is not used, too.
  K_MULTIPLE: 128 if K % 128 == 0 else 32
  W_STAGES: W_DEPTH
reuse: ["K % K_MULTIPLE == 0"]

# A configuration reads either `codes` and `scales`, or `tiled`, which holds the same weights in patches.
# A workload has either `a`, or the last three arrays; the others then hold next to nothing.
arguments:
  - {name: c, dtype: bfloat16, shape: [M, N], role: output, tolerance: {rtol: 0.01}}
  - {name: a, dtype: bfloat16, shape: [1 if SCALED_A else M, 1 if SCALED_A else K], optional: true}
  - name: codes
    dtype: uint8
    shape: [N, "K if FORMAT == 'mxfp8' else ceil_div(K, 2)"]
    init: reference.py:make_codes
  - {name: scales, dtype: uint8, shape: [N, "ceil_div(K, 32)"], range: [117, 123]}
  - name: tiled
    dtype: uint8
    shape: ["ceil_div(N, 16)", "ceil_div(K, 128)", 64 * BLOCK_BYTES]
    init: reference.py:tile
  - {name: m, dtype: int32, value: M}
  - {name: n, dtype: int32, value: N}
  - {name: k, dtype: int32, value: K}
  - {name: whole_jobs, dtype: int32, value: JOBS - TAIL_JOBS}
  - name: a_codes
    dtype: uint8
    shape: [M if SCALED_A else 1, "(K if A_FORMAT == 'mxfp8' else ceil_div(K, 2)) if SCALED_A else 16"]
    init: reference.py:make_codes_of_a
    optional: true
  - name: a_scales
    dtype: uint8
    shape: [M if SCALED_A else 1, "ceil_div(K, 32) if SCALED_A else 1"]
    range: [117, 123]
    optional: true
  - {name: decoded, dtype: bfloat16, shape: [M if SCALED_A else 1, K if SCALED_A else 1], role: scratch, optional: true}
tensor_maps:
  a_map: {array: a, box: [TILE_M, 64], swizzle_bytes: 128}
  decoded_map: {array: decoded, box: [TILE_M, 64], swizzle_bytes: 128}
rotate: [codes, scales, tiled]

launch:
  - &decoding
    when: SCALED_A
    source: decode_a.cu
    kernel: decode_a
    arguments: [decoded, a_codes, a_scales, m, k]
    grid: ceil_div(M * K, 8 * 256)
    block: 256
  - &product
    when: not SCALED_A
    arguments: [c, a, codes, scales, tiled, m, n, k, whole_jobs]
    grid: JOBS + TAIL_JOBS * (SPLITS - 1)
    cluster: SPLITS
    block: THREADS
    shared_bytes: SHARED_BYTES
  - {<<: *product, when: SCALED_A, arguments: [c, decoded, codes, scales, tiled, m, n, k, whole_jobs]}
alternatives:
  - when: WGMMA
    source: hopper.cu
    name: hopper
    include: [../matmul]
    flags: [-arch=sm_90a]
    launch:
      - *decoding
      - {<<: *product, overlap: true, arguments: [c, a_map, codes, scales, tiled, m, n, k, whole_jobs]}
      - {<<: *product, overlap: true, when: SCALED_A, arguments: [c, decoded_map, codes, scales, tiled, m, n, k, whole_jobs]}

reference: reference.py:mx_matmul
baseline: baseline.py:cuBLAS
flops: 2 * M * N * K
bytes: N * K // 32 * BLOCK_BYTES + M * K // 32 * A_BLOCK_BYTES + 2 * M * N
