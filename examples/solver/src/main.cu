// Lets heat spread over a square plate, and checks that none is lost: ./solver SIDE
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "sizes.h"

int main(int count, char** words) {
  const int side = count > 1 ? std::atoi(words[1]) : 4096;
  const int cells = side * side;
  std::vector<float> plate(cells);
  double heat = 0;
  for (int i = 0; i < cells; i++) heat += plate[i] = (i * 2654435761u >> 22) / 1024.0f;

  float *now, *next, *total;
  cudaMalloc(&now, cells * sizeof(float));
  cudaMalloc(&next, cells * sizeof(float));
  cudaMalloc(&total, sizeof(float));
  cudaMemcpy(now, plate.data(), cells * sizeof(float), cudaMemcpyHostToDevice);

  float found = 0;
  for (int step = 1; step <= 20; step++) {
    relax(next, now, side);
    std::swap(now, next);
    if (step % 5 == 0) {
      cudaMemset(total, 0, sizeof(float));
      add_up(total, now, cells);
      cudaMemcpy(&found, total, sizeof(float), cudaMemcpyDeviceToHost);
    }
  }
  cudaMemcpy(plate.data(), now, cells * sizeof(float), cudaMemcpyDeviceToHost);
  std::printf("The heat is %g, and was %g. The first cell has %g.\n", found, heat, plate[0]);
  return std::abs(found / heat - 1) < 1e-3 ? 0 : 1;
}
