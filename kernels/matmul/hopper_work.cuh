// How the Hopper kernel divides its work among blocks.
#pragma once
#define ON_DEVICE __device__
#include "hopper_layout.cuh"
#include "order.h"

// What a block multiplies in one go: some steps along k of the tile whose first element is `corner`.
struct Job {
  Place corner;
  u32 first_step, steps;
  bool is_share;
};

// This block's part of the work. Its team's jobs are numbered from `first`, `stride` apart.
struct Work {
  u32 down, across, share;  // Its place in the cluster.
  u32 used_width, tile_m, tile_n;
  u32 rows, columns, all_steps, first, stride;
  u32 whole_tiles, jobs;  // The tiles after the whole ones are split along k.
  u32 begin, end;         // With STREAM_K, its team's run among all the steps of those tiles.
  Place last;             // No tile's corner lies beyond it.

  __device__ Work(u32 m, u32 n, u32 k, u32 given_width) {
    u32 rank = blockIdx.x % (team * SPLIT_K);
    down = rank % CLUSTER_M, across = rank / CLUSTER_M % CLUSTER_N, share = rank / team;
    used_width = narrows ? given_width : width;
    tile_m = SWAP ? used_width : height, tile_n = SWAP ? height : used_width;
    rows = (m - 1) / (tile_m * CLUSTER_M) + 1, columns = (n - 1) / (tile_n * CLUSTER_N) + 1;
    all_steps = (k - 1) / depth + 1, first = blockIdx.x / team, stride = gridDim.x / team;
    u32 tiles = rows * columns, split = SPLIT_K == 1 ? 0 : TAIL_SPLIT ? tiles % stride : tiles;
    if (TAIL_SPLIT && split * SPLIT_K > stride) split = 0;
    whole_tiles = tiles - split, jobs = whole_tiles + split * SPLIT_K;
    if (STREAM_K && tiles > stride && tiles % stride) share_last_waves(stride + tiles % stride);
    // The copy engine is slow past a matrix's edge, so a tile that would stick out moves in, over its neighbour.
    // Both then store the same values there, provided that they add up in the same order.
    bool moves = TMA_LOAD && !ATOMIC_SPLIT && (!whole_tiles || !split);
    last = {int(moves && m >= tile_m ? m - tile_m : m), int(moves && n >= tile_n ? n - tile_n : n)};
  }

  // Each team gets an equal run of these tiles' steps, at least a tile long, and takes its tiles from last to first.
  // So it begins a tile for the next team well before that team needs it, and no tile has more than two parts.
  __device__ void share_last_waves(u32 tiles) {
    whole_tiles -= tiles;
    u32 each = tiles * all_steps / stride, spare = tiles * all_steps % stride;
    begin = first * each + min(first, spare);
    end = begin + each + (first < spare);
    jobs = whole_tiles + ((end - 1) / all_steps - begin / all_steps + 1) * stride;
  }

  __device__ int rank_of(int down, int across, int share) const { return down + across * CLUSTER_M + share * team; }

  __device__ Place corner_of(u32 tile) const {
    Place place = place_of(tile, rows, columns);
    int row = (place.row * CLUSTER_M + down) * tile_m, column = (place.column * CLUSTER_N + across) * tile_n;
    return {min(row, last.row), min(column, last.column)};
  }

  __device__ Job job(u32 number) const {
    if (STREAM_K && number >= whole_tiles) {
      u32 tile = (end - 1) / all_steps - (number - whole_tiles) / stride, before = tile * all_steps;
      u32 first_step = max(begin, before) - before;
      return {corner_of(whole_tiles + tile), first_step, min(end - before, all_steps) - first_step, false};
    }
    bool is_share = SPLIT_K > 1 && (!TAIL_SPLIT || number >= whole_tiles);
    u32 tile = is_share ? whole_tiles + (number - whole_tiles) / SPLIT_K : number;
    u32 shares = grid_shares_k ? gridDim.y : is_share ? SPLIT_K : 1, own = grid_shares_k ? blockIdx.y : is_share ? share : 0;
    u32 first_step = all_steps * own / shares;
    return {corner_of(tile), first_step, all_steps * (own + 1) / shares - first_step, is_share};
  }
};
