#include "sizes.h"

constexpr int ROWS_A_THREAD = 1;

// Each cell becomes the mean of its four neighbours. The plate wraps round, so its heat stays the same.
__global__ void relax_kernel(float* next, const float* now, int side) {
  int x = blockIdx.x * TILE_X + threadIdx.x;
  int first_y = (blockIdx.y * TILE_Y + threadIdx.y) * ROWS_A_THREAD;
  if (x >= side) return;
  int left = x < REACH ? x - REACH + side : x - REACH;
  int right = x + REACH >= side ? x + REACH - side : x + REACH;
#pragma unroll
  for (int row = 0; row < ROWS_A_THREAD; row++) {
    int y = first_y + row;
    if (y >= side) return;
    int up = y < REACH ? y - REACH + side : y - REACH;
    int down = y + REACH >= side ? y + REACH - side : y + REACH;
    next[y * side + x] = 0.25f * (now[y * side + left] + now[y * side + right] + now[up * side + x] + now[down * side + x]);
  }
}

void relax(float* next, const float* now, int side) {
  dim3 block(TILE_X, TILE_Y);
  dim3 grid((side + TILE_X - 1) / TILE_X, (side + TILE_Y * ROWS_A_THREAD - 1) / (TILE_Y * ROWS_A_THREAD));
  relax_kernel<<<grid, block>>>(next, now, side);
}
