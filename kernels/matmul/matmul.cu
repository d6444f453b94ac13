// C = A * B in CUDA Tile C++, for any GPU from sm_80 on. A is m x k, B is k x n and C is m x n, all
// row-major; a transposed operand is stored the other way round. The names in capitals come from spec.yaml.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_tile.h>

#define ON_DEVICE __tile__
#include "order.h"

namespace ct = cuda::tiles;

using float16 = __half;
using bfloat16 = __nv_bfloat16;
using float32 = float;
using Sum = ct::tile<float, ct::shape<TILE_BLOCK_M, TILE_BLOCK_N>>;

enum Schedule {
  plain,       // A block for each tile of C.
  persistent,  // As many blocks as run at once, each taking tile after tile.
  resident,    // The same, but along one row of tiles, whose A is loaded once. All of k is one step.
};

template <int Value>
constexpr ct::integral_constant<Value> constant{};

// A row-major matrix cut into tiles. The copy engine (TMA) needs rows that start on 16 bytes, and
// the compiler uses it only when told that the row length is a multiple of RowMultiple.
template <int TileRows, int TileColumns, int RowMultiple, typename T>
__tile__ auto tiles_of(T* data, int rows, int columns) {
  ct::extents size{ct::assume_bounded_below(rows, constant<0>),
                   ct::assume_divisible(ct::assume_bounded_below(columns, constant<0>), constant<RowMultiple>)};
  return ct::partition_view{ct::tensor_span{ct::assume_aligned(data, constant<16>), size},
                            ct::shape<TileRows, TileColumns>{}};
}

template <int TileRows, int TileColumns, int RowMultiple, bool Transposed>
__tile__ auto operand(const INPUT* data, int rows, int columns) {
  if constexpr (Transposed) return tiles_of<TileColumns, TileRows, RowMultiple>(data, columns, rows);
  else return tiles_of<TileRows, TileColumns, RowMultiple>(data, rows, columns);
}

// Reads zeros past the edge, which add nothing to the sum.
template <bool Transposed, typename Tiles>
__tile__ auto load(Tiles tiles, int row, int column) {
  typename Tiles::view_tile_type tile;  // Declared apart: CUDA 13.4 ignores a hint on a declaration.
  [[cutile::hint(0, latency=LOAD_LATENCY)]]
  tile = tiles.load_masked(Transposed ? column : row, Transposed ? row : column);
  if constexpr (Transposed) return ct::transpose(tile);
  else return tile;
}

template <typename Tiles>
__tile__ void store(Tiles tiles, Sum sum, int row, int column) {
#if SPLIT_K > 1
  tiles.atomic_add_masked(sum, ct::memory_order_relaxed_t{}, ct::thread_scope_device_t{}, row, column);
#else
  auto rounded = ct::element_cast<OUTPUT>(sum);
  [[cutile::hint(0, latency=STORE_LATENCY, allow_tma=bool(TMA_STORE))]]
  tiles.store_masked(rounded, row, column);
#endif
}

// With SPLIT_K, the blocks along y each add a share of k to a C that starts as zeros.
template <typename A, typename B>
__tile__ Sum product(A a_tiles, B b_tiles, Place place, int k) {
  int steps = ct::ceildiv(k, TILE_BLOCK_K), share = SPLIT_K > 1 ? int(ct::bid().y) : 0;
  auto sum = ct::zeros<Sum>();
  for (int step : ct::irange(steps * share / SPLIT_K, steps * (share + 1) / SPLIT_K)) {
    auto a_tile = load<TRANSPOSE_A>(a_tiles, place.row, step);
    sum = ct::mma(a_tile, load<TRANSPOSE_B>(b_tiles, step, place.column), sum);
  }
  return sum;
}

extern "C"
[[cutile::hint(0, occupancy=OCCUPANCY, num_cta_in_cga=TILE_CLUSTER, num_worker_warps_per_cta=WORKER_WARPS)]]
__tile_global__ void matmul(OUTPUT* __restrict__ c, const INPUT* __restrict__ a,
                            const INPUT* __restrict__ b, int m, int n, int k) {
  auto a_tiles = operand<TILE_BLOCK_M, TILE_BLOCK_K, A_MULTIPLE, TRANSPOSE_A>(a, m, k);
  auto b_tiles = operand<TILE_BLOCK_K, TILE_BLOCK_N, B_MULTIPLE, TRANSPOSE_B>(b, k, n);
  auto c_tiles = tiles_of<TILE_BLOCK_M, TILE_BLOCK_N, C_MULTIPLE>(c, m, n);
  int rows = ct::ceildiv(m, TILE_BLOCK_M), columns = ct::ceildiv(n, TILE_BLOCK_N);
  int block = ct::bid().x, blocks = ct::num_blocks().x;

  if constexpr (SCHEDULE == plain) {
    Place place = place_of(block, rows, columns);
    store(c_tiles, product(a_tiles, b_tiles, place, k), place.row, place.column);
  } else if constexpr (SCHEDULE == persistent) {
    for (int tile : ct::irange(block, rows * columns, blocks)) {
      Place place = place_of(tile, rows, columns);
      store(c_tiles, product(a_tiles, b_tiles, place, k), place.row, place.column);
    }
  } else {
    int row = block % rows;
    auto a_tile = load<TRANSPOSE_A>(a_tiles, row, 0);
    for (int column : ct::irange(block / rows, columns, blocks / rows))
      store(c_tiles, ct::mma(a_tile, load<TRANSPOSE_B>(b_tiles, 0, column), ct::zeros<Sum>()), row, column);
  }
}
