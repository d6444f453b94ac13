#pragma once

#define TILE_X 8
#define TILE_Y 8
#define REACH 1  // How far the stencil looks.

void relax(float* next, const float* now, int side);
void add_up(float* total, const float* values, int count);
