// Convolutions of side 3 or 4 and stride 1 by Winograd's minimal filtering (Lavin and Gray 2016), in a quarter of the
// multiplications. Kernel and image are read as polynomials and multiplied at six points, down and across: 0, ±NEAR,
// ±FAR and infinity. So 6 x 6 pixels give a tile of 4 x 4 outputs, or 3 x 3.
#pragma once

#include <array>
#include <vector>

#include "windows.h"

namespace elevon {
namespace {

constexpr int POINTS = 6;
constexpr float NEAR = 0.70710678f, FAR = 1.41421356f;  // reciprocal, so that the transforms' factors stay near 1

bool has_tiles(const Layer& layer) {
    const Window& window = layer.window;
    return layer.kind == Kind::conv && window.stride == 1 && (window.side == 3 || window.side == 4) &&
           smaller(window.rows(), window.columns()) >= POINTS;
}

int64_t tile_side(const Layer& layer) { return POINTS + 1 - layer.window.side; }

// A transform works on up to six arrays at once, and on each of their vectors alike.
using Lines = std::array<float*, POINTS>;

INLINE Lines lines_at(float* first, int64_t stride) {
    return {first, first + stride, first + 2 * stride, first + 3 * stride, first + 4 * stride, first + 5 * stride};
}

INLINE Lines operator+(Lines lines, int64_t offset) {
    UNROLL for (float*& line : lines) line += offset;
    return lines;
}

template <int FROM, int TO, typename Map>
INLINE void transform(const Lines from, const Lines to, int64_t size, Map map) {
    for (int64_t at = 0; at < size; at += LANES) {
        Vector in[POINTS] = {}, out[POINTS];
        UNROLL for (int i = 0; i < FROM; ++i) in[i] = load(from[i] + at);
        map(in, out, at);
        UNROLL for (int i = 0; i < TO; ++i) store(to[i] + at, out[i]);
    }
}

// From a polynomial's 3 or 4 coefficients to its values at the points.
void evaluate(int64_t terms, const Lines& from, const Lines& to, int64_t size) {
    auto of_four = [](const Vector* c, Vector* v, int64_t) {
        const Vector even_near = c[0] + 0.5f * c[2], odd_near = c[1] + 0.5f * c[3];
        const Vector even_far = c[0] + 2 * c[2], odd_far = c[1] + 2 * c[3];
        v[0] = c[0], v[5] = c[3];
        v[1] = even_near + NEAR * odd_near, v[2] = even_near - NEAR * odd_near;
        v[3] = even_far + FAR * odd_far, v[4] = even_far - FAR * odd_far;
    };
    auto of_three = [=](const Vector* c, Vector* v, int64_t at) { of_four(c, v, at), v[5] = c[2]; };
    terms == 4 ? transform<4, POINTS>(from, to, size, of_four) : transform<3, POINTS>(from, to, size, of_three);
}

// The transpose of `evaluate`. `offset(at)` is added to each result.
template <typename Offset>
INLINE void gather(int64_t terms, const Lines& from, const Lines& to, int64_t size, Offset offset) {
    auto of_four = [=](const Vector* v, Vector* c, int64_t at) {
        const Vector even_near = v[1] + v[2], odd_near = v[1] - v[2], even_far = v[3] + v[4], odd_far = v[3] - v[4];
        const float base = offset(at);
        c[0] = base + v[0] + even_near + even_far;
        c[1] = base + NEAR * odd_near + FAR * odd_far;
        c[2] = base + 0.5f * even_near + 2 * even_far;
        c[3] = base + v[5] + NEAR / 2 * odd_near + 2 * FAR * odd_far;
    };
    auto of_three = [=](const Vector* v, Vector* c, int64_t at) { of_four(v, c, at), c[2] += v[5]; };
    terms == 4 ? transform<POINTS, 4>(from, to, size, of_four) : transform<POINTS, 3>(from, to, size, of_three);
}

void gather(int64_t terms, const Lines& from, const Lines& to, int64_t size) {
    gather(terms, from, to, size, [](int64_t) { return -0.f; });  // adding this zero costs nothing
}

// From six pixels to the points: the transpose of Lagrange's interpolation.
void spread(const Lines& from, const Lines& to, int64_t size) {
    transform<POINTS, POINTS>(from, to, size, [](const Vector* x, Vector* v, int64_t) {
        const Vector even_near = (2 * x[2] - x[4]) * (2 / 3.f), odd_near = 2 * x[1] - x[3];
        const Vector even_far = (x[4] - 0.5f * x[2]) * (1 / 6.f), odd_far = x[3] - 0.5f * x[1];
        v[0] = x[0] + x[4] - 2.5f * x[2], v[5] = x[1] + x[5] - 2.5f * x[3];
        v[1] = even_near + NEAR * 2 / 3 * odd_near, v[2] = even_near - NEAR * 2 / 3 * odd_near;
        v[3] = even_far + FAR / 6 * odd_far, v[4] = even_far - FAR / 6 * odd_far;
    });
}

// One panel's images.
struct Image {
    float* values;
    int64_t height, width, channels;

    int64_t pixel() const { return channels * PANEL; }
    float* at(int64_t row, int64_t column) const { return values + (row * width + column) * pixel(); }

    // Six rows from this pixel down, with `outside` in place of those that the image lacks.
    Lines rows(int64_t top, int64_t column, float* outside) const {
        Lines lines;
        for (int i = 0; i < POINTS; ++i) lines[i] = top + i >= 0 && top + i < height ? at(top + i, column) : outside;
        return lines;
    }
};

// The memory in which a run of tiles is worked. Each pass over it reads and writes a few plain streams.
struct TileRun {
    const int64_t side, tile, width;  // the last in outputs
    Lines x_rows, y_rows, x_points, y_points;

    TileRun(const Layer& layer, int64_t x_pixel, int64_t y_pixel)
        : side(layer.window.side), tile(tile_side(layer)), width(tile * parts(1024, larger(x_pixel, y_pixel))) {
        // One more line spreads each six over the cache's sets.
        const int64_t sizes[] = {(width + side) * x_pixel + 16, width * y_pixel + 16, x_pixel + 16, y_pixel + 16};
        float* free = panel_scratch.at_least(POINTS * (sizes[0] + sizes[1] + sizes[2] + sizes[3]));
        const int64_t* size = sizes;
        for (Lines* lines : {&x_rows, &y_rows, &x_points, &y_points})
            *lines = lines_at(free, *size), free += POINTS * *size++;
    }

    // Fills `x_rows` for `tiles` tiles, whose first input is at (top, left). What lies outside the image is zero.
    void read(const Image& x, int64_t top, int64_t left, int64_t tiles) const {
        thread_local Scratch zeros;
        const int64_t count = tiles * tile + side - 1, pixel = x.pixel();
        // Padding is narrower than the kernel, so some columns always lie inside.
        const int64_t first = larger(0, -left), end = smaller(count, x.width - left);
        for (float* row : x_rows) {
            std::memset(row, 0, first * pixel * sizeof(float));
            std::memset(row + end * pixel, 0, (count - end) * pixel * sizeof(float));
        }
        spread(x.rows(top, left + first, zeros.at_least(count * pixel)), x_rows + first * pixel, (end - first) * pixel);
    }
};

// A layer's kernel at the points. The backward pass is a convolution too, with the kernel turned about.
class TiledKernel {
    const Layer& layer;
    const int64_t pad, point_size;
    const float* const bias;
    std::vector<float> values;  // [down][across][input][output]

public:
    TiledKernel(const Layer& given, bool is_backward)
        : layer(given),
          pad(is_backward ? layer.window.side - 1 - layer.window.pad : layer.window.pad),
          point_size(parts(layer.inputs * layer.outputs, LANES) * LANES),
          bias(is_backward ? nullptr : layer.bias),
          values(POINTS * POINTS * point_size) {
        const int64_t side = layer.window.side, tap_size = layer.inputs * layer.outputs;
        const Lines rows = lines_at(values.data(), POINTS * point_size);
        for (int64_t tap = 0; tap < side * side; ++tap) {
            float* const to = rows[tap / side] + tap % side * point_size;
            const float* from = layer.weight + (is_backward ? side * side - 1 - tap : tap) * tap_size;
            if (is_backward) {
                transpose(from, layer.outputs, to, layer.inputs, layer.inputs, layer.outputs);
            } else {
                std::memcpy(to, from, tap_size * sizeof(float));
            }
        }
        evaluate(side, rows, rows, side * point_size);
        for (float* row : rows) evaluate(side, lines_at(row, point_size), lines_at(row, point_size), point_size);
    }

    // One row of tiles of `y`, from its row `top` down. The activation is a layer over one pixel.
    void convolve(const Image& x, const Image& y, int64_t top, const Layer& activation = {}) const {
        const TileRun run(layer, x.pixel(), y.pixel());
        for (int64_t left = 0; left < y.width; left += run.width) {
            const int64_t columns = smaller(run.width, y.width - left), tiles = parts(columns, run.tile);
            run.read(x, top - pad, left - pad, tiles);
            for (int down = 0; down < POINTS; ++down) multiply_row(run, down, tiles, x.channels, y.channels);
            const Lines rows = y.rows(top, left, run.y_rows[0]);
            if (!bias) gather(run.tile, run.y_rows, rows, columns * y.pixel());
            for (int64_t at = 0; bias && at < columns * y.pixel(); at += y.pixel()) {
                gather(run.tile, run.y_rows + at, rows + at, y.pixel(), [&](int64_t i) { return bias[i / PANEL]; });
                for (int64_t row = 0; row < run.tile; ++row) layer_forward(activation, rows[row] + at, rows[row] + at);
            }
        }
    }

private:
    void multiply_row(const TileRun& run, int down, int64_t tiles, int64_t inputs, int64_t outputs) const {
        const int64_t x_pixel = inputs * PANEL, y_pixel = outputs * PANEL;
        for (int64_t column = 0; column < tiles * run.tile; column += run.tile) {
            spread(lines_at(run.x_rows[down] + column * x_pixel, x_pixel), run.x_points, x_pixel);
            for (int across = 0; across < POINTS; ++across) {
                float* const to = run.y_points[across];
                multiply({&values[(down * POINTS + across) * point_size], 1, outputs, run.x_points[across], inputs},
                         outputs, from_zero,
                         [=](int64_t output, int lane, Vector sum) { store(to + output * PANEL + lane, sum); });
            }
            gather(run.tile, run.y_points, lines_at(run.y_rows[down] + column * y_pixel, y_pixel), y_pixel);
        }
    }
};

// What `conv_weight_part` gives, for one row of tiles.
void tiled_weight_part(const Layer& layer, const Image& x, const Image& gradient, int64_t top, float* part) {
    const Strips shape{nullptr, PANEL, layer.outputs};  // of one pixel of the gradient
    const int64_t x_pixel = x.pixel(), y_pixel = shape.size(), pad = layer.window.pad, lines = part_lines(layer);
    const int64_t strip_size = POINTS * POINTS * x_pixel;
    const TileRun run(layer, x_pixel, y_pixel);
    thread_local Scratch scratch;
    float* const sums = scratch.at_least(shape.count() * strip_size);  // [strip][down][across][input][filter]
    std::memset(sums, 0, shape.count() * strip_size * sizeof(float));
    std::memset(part, 0, part_size(layer) * sizeof(float));
    for (int64_t left = 0; left < gradient.width; left += run.width) {
        const int64_t tiles = parts(smaller(run.width, gradient.width - left), run.tile);
        for (int64_t column = 0; column < tiles * run.tile; ++column) {
            const Lines pixels = run.y_points;
            for (int64_t row = 0; row < run.tile; ++row) {
                if (top + row < gradient.height && left + column < gradient.width) {
                    const Strips strips{pixels[row], PANEL, layer.outputs};
                    strips.write(0, gradient.at(top + row, left + column));
                    add_to_bias(strips, lines, part);
                } else {
                    std::memset(pixels[row], 0, y_pixel * sizeof(float));
                }
            }
            evaluate(run.tile, pixels, run.y_rows + column * y_pixel, y_pixel);
        }
        run.read(x, top - pad, left - pad, tiles);
        for (int down = 0; down < POINTS; ++down) {
            for (int64_t column = 0; column < tiles * run.tile; column += run.tile) {
                spread(lines_at(run.x_rows[down] + column * x_pixel, x_pixel), run.x_points, x_pixel);
                evaluate(run.tile, lines_at(run.y_rows[down] + column * y_pixel, y_pixel), run.y_points, y_pixel);
                for (int across = 0; across < POINTS; ++across) {
                    for (int64_t strip = 0; strip < shape.count(); ++strip) {
                        add_to_part(run.x_points[across], 0, run.y_points[across] + strip * PANEL * PANEL, 1,
                                    layer.inputs, shape.width(strip),
                                    sums + strip * strip_size + (down * POINTS + across) * x_pixel);
                    }
                }
            }
        }
    }
    for (int64_t strip = 0; strip < shape.count(); ++strip) {
        const Lines rows = lines_at(sums + strip * strip_size, POINTS * x_pixel);
        gather(run.side, rows, rows, POINTS * x_pixel);
        for (int64_t row = 0; row < run.side; ++row) {
            float* const taps = part + strip * lines * PANEL + row * run.side * x_pixel;
            gather(run.side, lines_at(rows[row], x_pixel), lines_at(taps, x_pixel), x_pixel);
        }
    }
}

}  // namespace
}  // namespace elevon
