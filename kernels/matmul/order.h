// The order in which the tiles of C are taken.
#pragma once

struct Place {
  int row, column;
};

// Walks down GROUP_M rows of tiles before it moves right, so that the blocks that run together share
// their A and B in L2. With GROUP_M = 1 this is plain row-major order.
ON_DEVICE inline Place place_of(unsigned tile, unsigned rows, unsigned columns) {
  unsigned tiles_in_group = GROUP_M * columns;
  unsigned first_row = tile / tiles_in_group * GROUP_M;
  unsigned rows_in_group = rows - first_row < GROUP_M ? rows - first_row : GROUP_M;
  unsigned within = tile % tiles_in_group;
  return {int(first_row + within % rows_in_group), int(within / rows_in_group)};
}
