// The one matrix product, which serves the forward pass and both gradients.
#pragma once

#include "simd.h"

namespace elevon {
namespace {

constexpr int TILE_ROWS = LANES == 4 ? 5 : 6;  // as many as the registers hold

// Single values of the left operand times whole lines of PANEL values of the right one. The sum runs over `runs` runs
// of `steps` steps. The left operand may have any strides, so weights are never copied or transposed.
struct Product {
    const float* left;
    int64_t left_row, left_step;
    const float* right;
    int64_t steps;
    int64_t runs = 1, left_run = 0, right_run = 0;
};

template <int ROWS, int WIDTH, typename Start, typename Finish>
INLINE void multiply_tile(const Product& p, int64_t first_row, Start start, Finish finish) {
    Vector sums[ROWS][WIDTH];
    UNROLL for (int row = 0; row < ROWS; ++row) {
        UNROLL for (int v = 0; v < WIDTH; ++v) sums[row][v] = start(first_row + row, v * LANES);
    }
    for (int64_t run = 0; run < p.runs; ++run) {
        const float* left = p.left + first_row * p.left_row + run * p.left_run;
        const float* right = p.right + run * p.right_run;
        UNROLL_TWICE for (int64_t step = 0; step < p.steps; ++step, left += p.left_step, right += PANEL) {
            Vector line[WIDTH];
            UNROLL for (int v = 0; v < WIDTH; ++v) line[v] = load(right + v * LANES);
            UNROLL for (int row = 0; row < ROWS; ++row) {
                const Vector factor = splat(left[row * p.left_row]);
                UNROLL for (int v = 0; v < WIDTH; ++v) sums[row][v] += factor * line[v];
            }
        }
    }
    UNROLL for (int row = 0; row < ROWS; ++row) {
        UNROLL for (int v = 0; v < WIDTH; ++v) finish(first_row + row, v * LANES, sums[row][v]);
    }
}

// Each vector of the result begins as `start(row, lane)`, and ends in `finish(row, lane, sum)`.
template <int WIDTH = VECTORS, typename Start, typename Finish>
INLINE void multiply(const Product& p, int64_t rows, Start start, Finish finish) {
    int64_t row = 0;
    // A tile of fewer than four rows waits for its own sums, so eight rows go as four and four.
    for (; rows - row >= TILE_ROWS && rows - row != 8; row += TILE_ROWS)
        multiply_tile<TILE_ROWS, WIDTH>(p, row, start, finish);
    for (; rows - row >= 4; row += 4) multiply_tile<4, WIDTH>(p, row, start, finish);
    for (; row < rows; ++row) multiply_tile<1, WIDTH>(p, row, start, finish);
}

}  // namespace
}  // namespace elevon
