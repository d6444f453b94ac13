# C = A * B with FP32 sums, row-major. docs/matmul.md describes the kernels and their parameters.
kernel: {source: matmul.cu, name: matmul, language: tile}

space: autotuner_search_space.conf
groups:
  tile: [TILE_BLOCK_M, TILE_BLOCK_N, TILE_BLOCK_K]
  hopper_tile: [HOPPER_M, HOPPER_N]
  cluster: [CLUSTER_M, CLUSTER_N]
only_for:
  KERNEL == "tile": [tile, LOAD_LATENCY, STORE_LATENCY, OCCUPANCY, WORKER_WARPS, SCHEDULE, TMA_STORE, TILE_CLUSTER]
  KERNEL == "hopper":
    [hopper_tile, SWAP, CONSUMERS, STAGES, cluster, STORE_BUFFERS, REUSE_RING, TAIL_SPLIT, ATOMIC_SPLIT, WORKSPACE_SPLIT,
     STREAM_K, FIT_WIDTH, TMA_LOAD, PREFETCH]
  KERNEL == "gemv": [GEMV_THREADS, GEMV_LANES, GEMV_UNROLL]
  KERNEL != "gemv": [GROUP_M, SPLIT_K]
  KERNEL != "tile": [STREAM_B, OVERLAP]
limits:
  KERNEL: [tile, hopper, gemv]
  TILE_BLOCK_M: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
  TILE_BLOCK_N: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
  TILE_BLOCK_K: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
  LOAD_LATENCY: {min: 1, max: 10}
  STORE_LATENCY: {min: 1, max: 10}
  OCCUPANCY: {min: 1, max: 32}
  WORKER_WARPS: [4, 8]
  GROUP_M: {min: 1, max: 1024}
  SCHEDULE: [plain, persistent, resident]
  SPLIT_K: {min: 1, max: 64}
  TMA_STORE: [false, true]
  TILE_CLUSTER: [1, 2, 4]
  HOPPER_M: {min: 8, max: 256}
  HOPPER_N: {min: 8, max: 256}
  SWAP: [false, true]
  CONSUMERS: [single, cooperative, pingpong]
  STAGES: {min: 2, max: 32}
  CLUSTER_M: [1, 2, 4]
  CLUSTER_N: [1, 2, 4]
  STORE_BUFFERS: {min: 0, max: 8}
  REUSE_RING: [false, true]
  TAIL_SPLIT: [false, true]
  ATOMIC_SPLIT: [false, true]
  WORKSPACE_SPLIT: [false, true]
  STREAM_K: [false, true]
  FIT_WIDTH: [false, true]
  PREFETCH: {min: 0, max: 32}
  TMA_LOAD: [false, true]
  GEMV_THREADS: [32, 64, 128, 256, 512, 1024]
  GEMV_LANES: [1, 2, 4, 8, 16, 32]
  GEMV_UNROLL: {min: 1, max: 32}
  STREAM_B: [false, true]
  OVERLAP: [false, true]
default:
  KERNEL: tile
  tile: [128, 128, 32]
  LOAD_LATENCY: 5
  STORE_LATENCY: 5
  OCCUPANCY: 1
  WORKER_WARPS: 4
  GROUP_M: 1
  SCHEDULE: plain
  SPLIT_K: 1
  TMA_STORE: true
  TILE_CLUSTER: 1
  hopper_tile: [128, 128]
  SWAP: false
  CONSUMERS: cooperative
  STAGES: 4
  cluster: [1, 1]
  STORE_BUFFERS: 0
  REUSE_RING: false
  TAIL_SPLIT: false
  ATOMIC_SPLIT: false
  TMA_LOAD: true
  WORKSPACE_SPLIT: false
  STREAM_K: false
  FIT_WIDTH: false
  PREFETCH: 0
  GEMV_THREADS: 256
  GEMV_LANES: 4
  GEMV_UNROLL: 8
  STREAM_B: false
  OVERLAP: false

workloads: [{M: 1024, N: 4096, K: 1024}]
workload_options:
  INPUT: [float16, bfloat16]
  OUTPUT: [float32, float16, bfloat16]
  TRANSPOSE_A: [false, true]
  TRANSPOSE_B: [false, true]
shape_order: [M, N, K]

formulas:
  A_ROW: M if TRANSPOSE_A else K
  B_ROW: K if TRANSPOSE_B else N
  OUTPUT_BYTES: 4 if OUTPUT == "float32" else 2
  ALIGNED: A_ROW % 8 == 0 and B_ROW % 8 == 0  # The copy engine needs rows that start on 16 bytes.
  TILE_ROWS: ceil_div(M, TILE_BLOCK_M)
  TILE_COLUMNS: ceil_div(N, TILE_BLOCK_N)
  TILE_SLOTS: device.sm_count * OCCUPANCY // TILE_CLUSTER
  # The Hopper kernel's geometry, as hopper_layout.cuh has it.
  HEIGHT: HOPPER_N if SWAP else HOPPER_M
  WIDTH: HOPPER_M if SWAP else HOPPER_N
  SHARERS: 1 if CONSUMERS != "cooperative" else 3 if 128 < HEIGHT <= 192 else 2
  WARPGROUPS: 2 if CONSUMERS == "pingpong" else SHARERS
  BANDS: ceil_div(HEIGHT, 64 * SHARERS)
  MULTIPLIED_HEIGHT: 64 * BANDS * SHARERS
  FRAGMENTS: BANDS * WIDTH // 8
  CLUSTER_BLOCKS: CLUSTER_M * CLUSTER_N * SPLIT_K
  CLUSTER_TILES: ceil_div(M, HOPPER_M * CLUSTER_M) * ceil_div(N, HOPPER_N * CLUSTER_N)
  # A cluster lies within a part of the chip of some 16 SMs, so those of more than two blocks leave SMs unused.
  USED_PERCENT: 100 if CLUSTER_BLOCKS <= 2 else 91 if CLUSTER_BLOCKS in (4, 8, 16) else 89 if CLUSTER_BLOCKS == 3 else 72
  RESIDENT_CLUSTERS: max(device.sm_count * USED_PERCENT // 100 // CLUSTER_BLOCKS, 1)
  # As many shares of K as fill the SMs, each of one step or more.
  GRID_SHARES: max(min(RESIDENT_CLUSTERS // CLUSTER_TILES, K // 64), 1) if ATOMIC_SPLIT or WORKSPACE_SPLIT else 1
  WORKSPACE_BLOCKS: >
    CLUSTER_BLOCKS * (RESIDENT_CLUSTERS if STREAM_K else CLUSTER_TILES * GRID_SHARES * (WORKSPACE_SPLIT and GRID_SHARES > 1))
  NARROWS: >
    FIT_WIDTH and TMA_LOAD and WIDTH > 64 and WIDTH % 16 == 0 and (not TRANSPOSE_A if SWAP else TRANSPOSE_B)
    and not (TAIL_SPLIT or ATOMIC_SPLIT or WORKSPACE_SPLIT)
  STAGE_BYTES: 128 * (HOPPER_M + HOPPER_N)
  PANEL_BYTES: gcd(2 * HOPPER_N, 128)
  STORES_BY_MAP: STORE_BUFFERS > 0 or (REUSE_RING and SPLIT_K == 1)
  # A piece of C has rows that the copy engine can swizzle. Where those would be short, it is as wide as the tile.
  SWIZZLED_BYTES: gcd(WIDTH * OUTPUT_BYTES, 128)
  PIECE_BYTES: SWIZZLED_BYTES if SWIZZLED_BYTES >= (32 if STORE_BUFFERS > 0 or NARROWS else 64) else WIDTH * OUTPUT_BYTES
  PIECE_ROW_BYTES: 16 * OUTPUT_BYTES if SWAP else PIECE_BYTES
  PIECE_COLUMNS: PIECE_BYTES // OUTPUT_BYTES
  # A launch narrows its tiles, by up to a third, so that they fill the waves that full ones would take.
  CLUSTERS_HIGH: ceil_div(N, HOPPER_N * CLUSTER_N) if SWAP else ceil_div(M, HOPPER_M * CLUSTER_M)
  SPAN: ceil_div(M, CLUSTER_M) if SWAP else ceil_div(N, CLUSTER_N)
  MOST_WIDE: round_up(CLUSTER_TILES, 1 if STREAM_K else RESIDENT_CLUSTERS) // CLUSTERS_HIGH
  NARROWEST: max(round_up(WIDTH * 2 // 3, 8), 64) if NARROWS else WIDTH
  USED_WIDTH: max(round_up(ceil_div(SPAN, MOST_WIDE), 8), NARROWEST)
  USED_TILES: CLUSTERS_HIGH * ceil_div(SPAN, USED_WIDTH)
  INBOXES: min(HEIGHT // 16, 4 * SHARERS) if SPLIT_K > 1 else 0
  INBOX_BYTES: 512 * round_up(FRAGMENTS, SPLIT_K)
  LEAVING_BYTES: INBOXES * INBOX_BYTES if SPLIT_K > 1 else MULTIPLIED_HEIGHT * WIDTH * OUTPUT_BYTES
  HOPPER_SHARED_BYTES: >
    (max(STAGES * STAGE_BYTES, LEAVING_BYTES) if REUSE_RING else STAGES * STAGE_BYTES + INBOXES * INBOX_BYTES)
    + (WARPGROUPS * STORE_BUFFERS * 64 * PIECE_BYTES if STORE_BUFFERS else 0) + 1024
  # For the estimate, in ns, as fitted on an H200. A step of 64 along K waits for the slowest of five things.
  TENSOR_NS: MULTIPLIED_HEIGHT * WIDTH / 59
  SHARED_MEMORY_NS: (MULTIPLIED_HEIGHT * (1 + WIDTH / 64) + STAGE_BYTES / 128) / 3
  COPIED_ROWS: HOPPER_M + HOPPER_N * (1 if TRANSPOSE_B else 128 / PANEL_BYTES) + 8 * max(HOPPER_M - M, 0)
  COPY_NS: 0.57 * COPIED_ROWS if TMA_LOAD else 5 * (HOPPER_M + HOPPER_N)
  FETCHED_ROWS: HOPPER_M / CLUSTER_N + HOPPER_N / CLUSTER_M
  L2_NS: FETCHED_ROWS * (0.22 if A_ROW % 64 == 0 else 1.1)
  LATENCY_NS: 620 / (STAGES - 1.5)
  # A long kernel meets the card's power limit, where traffic costs clocks. This constant is a guess.
  POWER_NS: 0.1 * FETCHED_ROWS * min(M * N * K / 50e9, 1)
  STEP_NS: (TENSOR_NS**4 + SHARED_MEMORY_NS**4 + COPY_NS**4 + L2_NS**4 + LATENCY_NS**4) ** 0.25 + POWER_NS
  # Two blocks with a small ring fit one SM.
  CLUSTERS_AT_ONCE: >
    max(device.sm_count // CLUSTER_BLOCKS, 1) if SPLIT_K > 1 and STAGES * STAGE_BYTES < 100000 else RESIDENT_CLUSTERS
  # Blocks that hand over run out of step along K, and so lose what they would share in L2.
  LAST_WAVE: CLUSTER_TILES / RESIDENT_CLUSTERS % 1 * (1 + min(K * (M + N) / 40e6, 1.3))
  WAVES: >
    CLUSTER_TILES // RESIDENT_CLUSTERS + LAST_WAVE if STREAM_K and CLUSTER_TILES > RESIDENT_CLUSTERS else
    ceil_div(CLUSTER_TILES, CLUSTERS_AT_ONCE) + 0.1 * STREAM_K
  EARLIER_STORE_NS: >
    HOPPER_M * HOPPER_N * (OUTPUT_BYTES / 30 if STORE_BUFFERS else 1 / 4.6) * (0.3 if CONSUMERS == "pingpong" else 1)
  FULL_LOOP_NS: WAVES * (ceil_div(K, 64 * SPLIT_K * GRID_SHARES) * STEP_NS + EARLIER_STORE_NS) - EARLIER_STORE_NS
  LOOP_NS: FULL_LOOP_NS * (USED_WIDTH / WIDTH) ** 0.85
  LAST_STORE_NS: >
    HOPPER_M * HOPPER_N /
    (6 if WORKSPACE_SPLIT or SPLIT_K > 1 else 38 / OUTPUT_BYTES if STORES_BY_MAP else 3 if ATOMIC_SPLIT else 8.4)
  SET_UP_NS: >
    560 * (CLUSTER_BLOCKS > 1) + 120 * (SPLIT_K > 1) + 2200 * ATOMIC_SPLIT + 1700 * WORKSPACE_SPLIT + 350 * REUSE_RING
    + STAGES * STAGE_BYTES / 670 + STREAM_K * (2000 + HOPPER_M * HOPPER_N / 10)
  MEMORY_NS: (M + N) * K / 2400
  CACHING_NS: 0 if STREAM_B else 0.1 * MEMORY_NS
  # The other two kernels' constants are guesses.
  TILE_STEP_NS: max(max(TILE_BLOCK_M, 64) * TILE_BLOCK_N / 45, (TILE_BLOCK_M + TILE_BLOCK_N) * (2 if ALIGNED else 16))
  TILE_JOB_NS: ceil_div(K, 64 * SPLIT_K) * TILE_STEP_NS + TILE_BLOCK_M * TILE_BLOCK_N * OUTPUT_BYTES / 30
  TILE_LOOP_NS: ceil_div(TILE_ROWS * TILE_COLUMNS * SPLIT_K, device.sm_count) * TILE_JOB_NS
  GEMV_BLOCKS: ceil_div(N, GEMV_THREADS // GEMV_LANES if TRANSPOSE_B else 8 * GEMV_LANES)

estimate:
  - 2000 + SET_UP_NS + (LOOP_NS**4 + MEMORY_NS**4) ** 0.25 + LAST_STORE_NS + CACHING_NS
  - 3500 + 2000 * (SPLIT_K > 1) + (TILE_LOOP_NS**4 + MEMORY_NS**4) ** 0.25 + 0.1 * MEMORY_NS
  - 2500 + MEMORY_NS * (0.9 + 0.1 * M) * max(0.9 * device.sm_count / GEMV_BLOCKS, 1) + CACHING_NS

# Only what a kernel needs in order to be right. What is merely slow is left to the conf files.
constraints:
  # Tile: the shares of a split k are added atomically, and a resident A is one step deep.
  - KERNEL != "tile" or SPLIT_K == 1 or OUTPUT == "float32"
  - SCHEDULE != "resident" or (K <= TILE_BLOCK_K and SPLIT_K == 1)
  - TILE_CLUSTER == 1 or device.arch >= 90
  # Hopper. A producer that loads by threads cannot give its registers away, or load for a cluster.
  - KERNEL != "hopper" or device.arch == 90
  - HEIGHT % 16 == 0 and WIDTH % 8 == 0
  - HEIGHT == MULTIPLIED_HEIGHT or (BANDS == 1 and not SWAP and HOPPER_M + HOPPER_N >= MULTIPLIED_HEIGHT)
  - (TRANSPOSE_B or HOPPER_N % 16 == 0) and (not TRANSPOSE_A or HOPPER_M % 64 == 0)
  - BANDS <= 2 and FRAGMENTS <= (25 if SHARERS == 3 else 52)
  - HEIGHT > 64 or CONSUMERS != "cooperative"
  - ALIGNED or not TMA_LOAD
  - TMA_LOAD or (CLUSTER_M * CLUSTER_N == 1 and HOPPER_M % 16 == 0 and HOPPER_N % 16 == 0)
  - TMA_LOAD or (FRAGMENTS <= 32 and SHARERS < 3 and not (STORES_BY_MAP or ATOMIC_SPLIT))
  - N * OUTPUT_BYTES % 16 == 0 or not (STORES_BY_MAP or ATOMIC_SPLIT)
  - CLUSTER_BLOCKS <= 16
  - SPLIT_K == 1 or (CONSUMERS != "pingpong" and SPLIT_K <= ceil_div(K, 64))
  - SPLIT_K > 1 or not TAIL_SPLIT
  - SPLIT_K == 1 or TAIL_SPLIT or STORE_BUFFERS == 0
  - not ATOMIC_SPLIT or (OUTPUT == "float32" and SPLIT_K == 1 and (STORE_BUFFERS > 0 or not SWAP))
  - not WORKSPACE_SPLIT or (TMA_LOAD and SPLIT_K == 1 and CONSUMERS != "pingpong" and not (STORES_BY_MAP or ATOMIC_SPLIT))
  - not STREAM_K or (TMA_LOAD and SPLIT_K == 1 and CONSUMERS != "pingpong" and not (ATOMIC_SPLIT or WORKSPACE_SPLIT))
  - HOPPER_SHARED_BYTES <= device.max_shared_bytes
  - not REUSE_RING or CONSUMERS != "pingpong"
  # GEMV.
  - KERNEL != "gemv" or (M <= 4 and B_ROW % 8 == 0 and (M == 1 or not TRANSPOSE_A))
  - TRANSPOSE_B or GEMV_THREADS * GEMV_LANES * M <= 48 * 1024
  - not OVERLAP or device.arch >= 90

# Of the shape, only the alignment of the rows is compiled in, so one cubin serves every shape that has it.
defines:
  INPUT: INPUT
  OUTPUT: OUTPUT
  TRANSPOSE_A: TRANSPOSE_A
  TRANSPOSE_B: TRANSPOSE_B
  A_MULTIPLE: gcd(A_ROW, 8) if KERNEL == "tile" else 1
  B_MULTIPLE: gcd(B_ROW, 8) if KERNEL == "tile" else 1
  C_MULTIPLE: gcd(N, 8 if KERNEL == "tile" else 2 if KERNEL == "hopper" else 1)
  PIECE_WIDTH: PIECE_COLUMNS
  LEAST_WIDTH: NARROWEST
  ROWS: M if KERNEL == "gemv" else 0
reuse: ["A_ROW % A_MULTIPLE == 0", "B_ROW % B_MULTIPLE == 0", "N % C_MULTIPLE == 0"]
rotate: [b]  # The weights.

arguments:
  - {name: c, dtype: OUTPUT, shape: [M, N], role: output}
  - {name: a, dtype: INPUT, shape: [K if TRANSPOSE_A else M, M if TRANSPOSE_A else K], role: input}
  - {name: b, dtype: INPUT, shape: [N if TRANSPOSE_B else K, K if TRANSPOSE_B else N], role: input}
  - {name: m, dtype: int32, value: M}
  - {name: n, dtype: int32, value: N}
  - {name: k, dtype: int32, value: K}
  - {name: used_width, dtype: int32, value: USED_WIDTH}
  - {name: shares, dtype: int32, value: GRID_SHARES}
  - name: partial
    dtype: float32
    # A tile for each block, and with STREAM_K its warps' flags.
    shape: ["max(WORKSPACE_BLOCKS * (MULTIPLIED_HEIGHT * WIDTH + 24 * STREAM_K), 1)"]
    role: workspace
    optional: true
tensor_maps:
  a_map:
    array: a
    box: [(64 if TRANSPOSE_A else USED_WIDTH if SWAP else HOPPER_M) // CLUSTER_N, 64]
    swizzle_bytes: 128
  b_map:
    array: b
    box: [(64 if not TRANSPOSE_B else HOPPER_N if SWAP else USED_WIDTH) // CLUSTER_M, 64 if TRANSPOSE_B else PANEL_BYTES // 2]
    swizzle_bytes: 128 if TRANSPOSE_B else PANEL_BYTES
  c_map:
    array: c
    box: [PIECE_COLUMNS if SWAP else 16, PIECE_ROW_BYTES // OUTPUT_BYTES]
    swizzle_bytes: PIECE_ROW_BYTES if PIECE_ROW_BYTES in (32, 64, 128) else 0

launch:
  - when: SPLIT_K > 1
    zero: c
  - arguments: [c, a, b, m, n, k]
    grid:
      - >
        TILE_ROWS * TILE_COLUMNS if SCHEDULE == "plain" else
        min(TILE_ROWS * TILE_COLUMNS, max(TILE_SLOTS // SPLIT_K, 1)) if SCHEDULE == "persistent" else
        TILE_ROWS * min(TILE_COLUMNS, max(TILE_SLOTS // TILE_ROWS, 1))
      - SPLIT_K
alternatives:
  - when: KERNEL == "hopper"
    source: hopper.cu
    name: hopper
    flags: [-arch=sm_90a]
    launch:
      - when: ATOMIC_SPLIT
        kernel: clear
        arguments: [c, m, n]
        grid: min(ceil_div(M * N, 1024), device.sm_count)
        block: 128
        overlap: OVERLAP
      - &hopper
        when: STORES_BY_MAP and not STREAM_K
        arguments: [a_map, b_map, c_map, c, m, n, k, used_width]
        grid:
          - CLUSTER_BLOCKS * (USED_TILES if SPLIT_K > 1 and not TAIL_SPLIT else min(USED_TILES, RESIDENT_CLUSTERS))
          - GRID_SHARES
        block: 128 * (WARPGROUPS + 1)
        cluster: CLUSTER_BLOCKS
        shared_bytes: HOPPER_SHARED_BYTES
        overlap: OVERLAP or ATOMIC_SPLIT
      - {<<: *hopper, when: STORES_BY_MAP and STREAM_K, arguments: [a_map, b_map, c_map, c, m, n, k, used_width, partial]}
      # The third argument is not used in these, and C may be one that no tensor map can describe.
      - <<: *hopper
        when: TMA_LOAD and not (STORES_BY_MAP or WORKSPACE_SPLIT or STREAM_K)
        arguments: [a_map, b_map, b_map, c, m, n, k, used_width]
      - <<: *hopper
        when: WORKSPACE_SPLIT or (STREAM_K and not STORES_BY_MAP)
        arguments: [a_map, b_map, b_map, c, m, n, k, used_width, partial]
      - {<<: *hopper, when: not TMA_LOAD, arguments: [a, b, b, c, m, n, k, used_width]}
      - when: WORKSPACE_SPLIT
        kernel: finish
        arguments: [c, partial, m, n, shares]
        grid: [CLUSTER_TILES * CLUSTER_BLOCKS if GRID_SHARES > 1 else 1, FRAGMENTS]
        block: 128 * SHARERS
        overlap: true
  - when: KERNEL == "gemv"
    source: gemv.cu
    name: gemv
    launch:
      arguments: [c, a, b, n, k]
      grid: GEMV_BLOCKS
      block: GEMV_THREADS
      overlap: OVERLAP

reference: reference.py:matmul
baseline: baseline.py:cuBLAS
flops: 2 * M * N * K
bytes: 2 * (M * K + K * N) + OUTPUT_BYTES * M * N
