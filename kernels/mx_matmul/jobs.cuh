// Which part of C a block computes.
#pragma once
#include "weights.cuh"

// A job is RESIDENT tiles of C side by side. The first `whole_jobs` get a block each. The rest would leave
// SMs idle, so each is split along k over a cluster of SPLITS blocks.
struct Job {
  bool is_split;
  int part, first_step, steps, top, left;

  __device__ Job(int m, int n, int k, int whole_jobs) {
    int beyond = blockIdx.x - whole_jobs;
    is_split = SPLITS > 1 && beyond >= 0;
    int job = is_split ? whole_jobs + beyond / SPLITS : blockIdx.x;
    part = is_split ? beyond % SPLITS : 0;
    int all_steps = (k + TILE_K - 1) / TILE_K;
    first_step = all_steps * part / SPLITS;
    steps = is_split ? all_steps * (part + 1) / SPLITS - first_step : all_steps;

    // Jobs walk down GROUP_M rows of tiles before they move right, so that concurrent ones share W in L2.
    int jobs_in_group = GROUP_M * ((n + RESIDENT * TILE_N - 1) / (RESIDENT * TILE_N));
    int group_top = job / jobs_in_group * GROUP_M;
    int group_rows = GROUP_M == 1 ? 1 : min((m + TILE_M - 1) / TILE_M - group_top, GROUP_M);
    top = (group_top + job % jobs_in_group % group_rows) * TILE_M;
    left = job % jobs_in_group / group_rows * RESIDENT * TILE_N;
  }
};

using Output = unsigned short;  // BF16.
