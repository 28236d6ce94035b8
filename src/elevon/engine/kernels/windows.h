// Convolution and pooling on one row of one panel of images: [row][column][channel][sample]. A row of a patch is
// contiguous there, so the product reads it in place.
#pragma once

#include <vector>

#include "panels.h"

namespace elevon {
namespace {

constexpr int64_t SEGMENT = 256 / PANEL;  // pixels whose gradient stays in the first cache

// The taps of a window, from `first` up to `end`, that fall inside an image. Tap 0 is at `origin`.
struct Taps {
    int64_t origin, first, end;

    Taps(const Window& window, int64_t output, int64_t length)
        : origin(output * window.stride - window.pad),
          first(larger(0, -origin)),
          end(smaller(window.side, length - origin)) {}
};

// `band` begins with the first row of the input that this row of the output reads.
void conv_forward(const Layer& layer, const float* band, int64_t row, float* y) {
    const Window& window = layer.window;
    const int64_t channels = layer.inputs, filters = layer.outputs, columns = window.columns();
    const float* bias = layer.bias;
    const Taps down(window, row, window.height);
    for (int64_t column = 0; column < columns; ++column, y += filters * PANEL) {
        const Taps across(window, column, window.width);
        const int64_t tap = down.first * window.side + across.first;
        const int64_t pixel = across.origin + across.first;
        multiply(
            {layer.weight + tap * channels * filters, 1, filters, band + pixel * channels * PANEL,
             (across.end - across.first) * channels, down.end - down.first, window.side * channels * filters,
             window.width * channels * PANEL},
            filters, [=](int64_t filter, int) { return splat(bias[filter]); },
            [=](int64_t filter, int lane, Vector sum) { store(y + filter * PANEL + lane, sum); });
    }
}

// The outputs, from `first` on, whose windows hold one input. `tap` meets it in the first, and falls by the stride.
struct Readers {
    int64_t first, count, tap;

    Readers(const Window& window, int64_t input, int64_t outputs) {
        const int64_t padded = input + window.pad;
        first = parts(larger(0, padded - window.side + 1), window.stride);
        count = larger(0, smaller(outputs - 1, padded / window.stride) - first + 1);
        tap = padded - first * window.stride;
    }
};

// The kernel as the backward pass reads it: [row][slot][filter][channel], where the taps that meet one input have
// neighbouring slots.
class FlippedKernel {
    std::vector<int64_t> slots;
    std::vector<float> values;
    int64_t tap_size = 0;

public:
    FlippedKernel() = default;

    explicit FlippedKernel(const Layer& layer) : slots(layer.window.side), tap_size(layer.inputs * layer.outputs) {
        const int64_t side = layer.window.side, stride = layer.window.stride;
        int64_t slot = 0;
        for (int64_t last = side - 1; last >= larger(0, side - stride); --last) {
            for (int64_t tap = last; tap >= 0; tap -= stride) slots[tap] = slot++;
        }
        values.resize(side * side * tap_size);
        for (int64_t tap = 0; tap < side * side; ++tap) {
            float* to = &values[(tap / side * side + slots[tap % side]) * tap_size];
            transpose(layer.weight + tap * tap_size, layer.outputs, to, layer.inputs, layer.inputs, layer.outputs);
        }
    }

    const float* at(int64_t row, int64_t column) const {
        return &values[(row * slots.size() + slots[column]) * tap_size];
    }
};

void conv_backward(const Layer& layer, const FlippedKernel& kernel, const float* gradient, int64_t row,
                   float* x_gradient) {
    const Window& window = layer.window;
    const int64_t channels = layer.inputs, filters = layer.outputs, columns = window.columns();
    const Readers down(window, row, window.rows());
    for (int64_t column = 0; column < window.width; ++column, x_gradient += channels * PANEL) {
        const Readers across(window, column, columns);
        if (!down.count || !across.count) {
            std::memset(x_gradient, 0, channels * PANEL * sizeof(float));
            continue;
        }
        multiply({kernel.at(down.tap, across.tap), 1, channels,
                  gradient + (down.first * columns + across.first) * filters * PANEL, across.count * filters,
                  down.count, -window.stride * window.side * filters * channels, columns * filters * PANEL},
                 channels, from_zero,
                 [=](int64_t channel, int lane, Vector sum) { store(x_gradient + channel * PANEL + lane, sum); });
    }
}

// A row's part of the weights' gradients is [strip][line][filter]. The lines are the kernel's rows, and then the bias.
int64_t part_lines(const Layer& layer) { return layer.window.side * layer.window.side * layer.inputs + 1; }
int64_t part_size(const Layer& layer) { return parts(layer.outputs, PANEL) * part_lines(layer) * PANEL; }

// Adds the sums over `pixels` pixels of a strip to `lines` lines of a part.
void add_to_part(const float* x, int64_t x_stride, const float* strip, int64_t pixels, int64_t lines, int64_t width,
                 float* part) {
    const Product product{x, PANEL, 1, strip, PANEL, pixels, x_stride, PANEL * PANEL};
    auto start = [=](int64_t line, int lane) { return load(part + line * PANEL + lane); };
    auto finish = [=](int64_t line, int lane, Vector sum) { store(part + line * PANEL + lane, sum); };
    width <= PANEL / 2 ? multiply<VECTORS / 2>(product, lines, start, finish) : multiply(product, lines, start, finish);
}

void add_to_bias(const Strips& gradient, int64_t lines, float* part) {
    for (int64_t strip = 0; strip < gradient.count(); ++strip) {
        Vector total[VECTORS];
        float* const bias = part + ((strip + 1) * lines - 1) * PANEL;
        feature_sum(gradient.samples, total, [from = gradient[strip]](int, int64_t at) { return load(from + at); });
        each_vector(1, [&](int64_t, int v, int64_t at) { store(bias + at, load(bias + at) + total[v]); });
    }
}

// `gradient` is that of one row of the output.
void conv_weight_part(const Layer& layer, const float* band, const float* gradient, int64_t row, float* part) {
    const Window& window = layer.window;
    const int64_t channels = layer.inputs, filters = layer.outputs, columns = window.columns(),
                  lines = part_lines(layer);
    const int64_t together = window.pad ? 1 : window.side;  // taps that the same pixels have inside the image
    const Taps down(window, row, window.height);
    float* const memory = panel_scratch.at_least(parts(filters, PANEL) * SEGMENT * PANEL * PANEL);
    std::memset(part, 0, part_size(layer) * sizeof(float));
    for (int64_t begin = 0; begin < columns; begin += SEGMENT) {
        const int64_t end = smaller(columns, begin + SEGMENT);
        const Strips strips{memory, (end - begin) * PANEL, filters};
        for (int64_t column = begin; column < end; ++column)
            strips.write(column - begin, gradient + column * filters * PANEL);
        for (int64_t strip = 0; strip < strips.count(); ++strip) {
            float* const sums = part + strip * lines * PANEL;
            for (int64_t top = down.first; top < down.end; ++top) {
                for (int64_t left = 0; left < window.side; left += together) {
                    const int64_t first = larger(begin, parts(larger(0, window.pad - left), window.stride));
                    const int64_t last =
                        smaller(end, parts(larger(0, window.width + window.pad - left), window.stride));
                    if (first >= last) continue;
                    const int64_t pixel = (top - down.first) * window.width + first * window.stride - window.pad + left;
                    add_to_part(band + pixel * channels * PANEL, window.stride * channels * PANEL,
                                strips[strip] + (first - begin) * PANEL * PANEL, last - first, together * channels,
                                strips.width(strip), sums + (top * window.side + left) * channels * PANEL);
                }
            }
        }
        add_to_bias(strips, lines, part);
    }
}

INLINE Vector maximum(Vector a, Vector b) { return (a > b) | (a != a) ? a : b; }

// Calls `visit(offsets, at)` for each vector of a pooled row, with those of its square in the image's two rows.
template <typename Visit>
INLINE void each_square(const Layer& layer, Visit visit) {
    const int64_t pixel = layer.inputs * PANEL, row = layer.window.width * pixel;
    for (int64_t column = 0; column < layer.window.width / 2; ++column) {
        for (int64_t at = 0; at < pixel; at += LANES) {
            const int64_t corner = 2 * column * pixel + at;
            const int64_t square[] = {corner, corner + pixel, corner + row, corner + row + pixel};
            visit(square, column * pixel + at);
        }
    }
}

void pool_forward(const Layer& layer, const float* x, float* y) {
    each_square(layer, [=](const int64_t (&square)[4], int64_t at) {
        store(y + at, maximum(maximum(load(x + square[0]), load(x + square[1])),
                              maximum(load(x + square[2]), load(x + square[3]))));
    });
}

// Equal maxima share the gradient, as in JAX.
void pool_backward(const Layer& layer, const float* x, const float* gradient, float* x_gradient) {
    each_square(layer, [=](const int64_t (&square)[4], int64_t at) {
        Vector values[4], count = {};
        UNROLL for (int i = 0; i < 4; ++i) values[i] = load(x + square[i]);
        const Vector top = maximum(maximum(values[0], values[1]), maximum(values[2], values[3]));
        UNROLL for (Vector& value : values) count += value = value == top ? splat(1) : Vector{};
        const Vector share = load(gradient + at) / count;
        UNROLL for (int i = 0; i < 4; ++i) store(x_gradient + square[i], values[i] * share);
    });
}

}  // namespace
}  // namespace elevon
