// A stack of convolutions and pools. A few panels at a time go through all of it, and threads share the images' rows.
// Each row gives its part of the weights' gradients, and the parts are added in order, whichever thread made them.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "bytes.h"
#include "pool.h"
#include "windows.h"
#include "winograd.h"

namespace elevon {
namespace {

constexpr int64_t GROUP_FLOATS =
    2 << 20;                              // in one layer's images for a group of panels, so that they stay in the cache
constexpr int64_t PART_FLOATS = 4 << 20;  // in the parts that wait to be added
constexpr int64_t SUM_LINES = 64;

class ImageStack {
    // The images between two stages.
    struct Value {
        int64_t height, width, channels, start = 0;
        bool is_packed = false;  // then it is one row of words

        int64_t row_features() const { return width * channels; }
        int64_t features() const { return height * row_features(); }
        int64_t row_size() const { return row_features() * PANEL; }
    };

    // A group's images in memory.
    struct Images {
        float* values;
        Value shape;

        float* row(int64_t panel, int64_t row) const {
            return values + (panel * shape.height + row) * shape.row_size();
        }
        Image operator[](int64_t panel) const { return {row(panel, 0), shape.height, shape.width, shape.channels}; }
    };

    struct Stage {
        const Layer& layer;
        Layer activation;  // over a whole row. It has no outputs if there is none
        int64_t step;      // the rows of one item: a tile's, or 1

        Layer on_pixel() const { return {activation.kind, 0, smaller(activation.outputs, layer.outputs)}; }
    };

    const Stack& stack;
    const Twin& twin;
    const Layer& front;
    const int64_t panels;
    BytePanels bytes;
    std::vector<Stage> stages;
    std::vector<Value> values;  // value i is stage i's input
    int64_t largest = 0, group = 1;
    int64_t first = 0, count = 0;  // the panels of the group at hand

public:
    int64_t tape_size = 0;

    explicit ImageStack(const Stack& given)
        : stack(given),
          twin(given.twins[0]),
          front(twin.layers[0]),
          panels(parts(given.rows, PANEL)),
          bytes(given, front.window.height * front.window.width * front.inputs) {
        const Value floats{front.window.height, front.window.width, front.inputs}, packed{1, 1, bytes.words, 0, true};
        values.push_back(stack.bytes.axes.empty() ? floats : packed);
        for (const Layer& layer : twin.layers) {
            if (layer.kind < Kind::conv) {
                stages.back().activation = {layer.kind, 0, values.back().row_features()};
                continue;
            }
            stages.push_back(
                {layer, {Kind::relu, 0, 0}, has_tiles(layer) && !values.back().is_packed ? tile_side(layer) : 1});
            values.push_back({layer.window.rows(), layer.window.columns(), layer.outputs});
        }
        for (Value& value : values) {
            value.start = std::exchange(tape_size, tape_size + panels * value.features() * PANEL);
            largest = larger(largest, value.features() * PANEL);
        }
        while (group < panels && 2 * group * largest <= GROUP_FLOATS) group *= 2;
    }

    void forward() {
        if (values[0].is_packed) bytes.find_sources();
        auto images = [&](size_t value) { return twin.tape ? taped(value) : spare(value); };
        std::vector<std::optional<TiledKernel>> tiled(stages.size());
        for (size_t i = 0; i < stages.size(); ++i) {
            if (stages[i].step > 1) tiled[i].emplace(stages[i].layer, false);
        }
        for (first = 0; (count = smaller(group, panels - first)) > 0; first += group) {
            values[0].is_packed ? pack(images(0)) : read(twin.x, images(0));
            for (size_t i = 0; i < stages.size(); ++i) {
                tiled[i] ? tiles_forward(stages[i], *tiled[i], images(i), images(i + 1))
                         : rows_forward(stages[i], images(i), images(i + 1));
            }
            write(twin.y, images(stages.size()));
        }
    }

    void backward() {
        if (values[0].is_packed) bytes.find_sources();
        std::vector<FlippedKernel> kernels(stages.size());
        std::vector<std::optional<TiledKernel>> tiled(stages.size());
        for (size_t i = twin.x_gradient ? 0 : 1; i < stages.size(); ++i) {
            if (stages[i].step > 1) {
                tiled[i].emplace(stages[i].layer, true);
            } else if (stages[i].layer.kind == Kind::conv) {
                kernels[i] = FlippedKernel(stages[i].layer);
            }
        }
        for (first = 0; (count = smaller(group, panels - first)) > 0; first += group) {
            read(twin.y_gradient, spare(stages.size()));
            for (size_t i = stages.size(); i--;) {
                const Layer& layer = stages[i].layer;
                const Images x = taped(i), gradient = spare(i + 1), x_gradient = spare(i);
                if (layer.kind == Kind::max_pool) {
                    unpool(stages[i], x, taped(i + 1), gradient, x_gradient);
                    continue;
                }
                sum_weight_gradients(stages[i], x, taped(i + 1), gradient);
                if (i == 0 && !twin.x_gradient) break;
                each_row(x, stages[i].step, [&](int64_t panel, int64_t row) {
                    if (tiled[i]) return tiled[i]->convolve(gradient[panel], x_gradient[panel], row);
                    conv_backward(layer, kernels[i], gradient.row(panel, 0), row, x_gradient.row(panel, row));
                });
            }
            if (twin.x_gradient) write(twin.x_gradient, spare(0));
        }
    }

private:
    Images taped(size_t value) const {
        return {twin.tape + values[value].start + first * values[value].features() * PANEL, values[value]};
    }

    Images spare(size_t value) const {
        thread_local Scratch scratch[2];
        return {scratch[value % 2].at_least(group * largest), values[value]};
    }

    template <typename Work>
    void each_row(const Images& images, int64_t step, Work work) const {
        const int64_t items = parts(images.shape.height, step);
        parallel(count * items, stack.threads, [&](int64_t item) { work(item / items, item % items * step); });
    }

    void read(const float* array, const Images& to) const {
        const int64_t size = to.shape.row_features();
        each_row(to, 1, [&](int64_t panel, int64_t row) {
            read_panel(array + row * size, stack.rows, to.shape.features(), size, first + panel, to.row(panel, row));
        });
    }

    void write(float* array, const Images& from) const {
        const int64_t size = from.shape.row_features();
        each_row(from, 1, [&](int64_t panel, int64_t row) {
            write_panel(array + row * size, stack.rows, from.shape.features(), size, first + panel,
                        from.row(panel, row));
        });
    }

    void pack(const Images& to) const {
        const int64_t runs = parts(bytes.words, WORD_RUN);
        parallel(count * runs, stack.threads, [&](int64_t item) {
            bytes.pack(first + item / runs, item % runs * WORD_RUN, to.row(item / runs, 0));
        });
    }

    // The rows of a convolution's input that one row of its output reads.
    const float* band(const Layer& layer, const Images& x, int64_t panel, int64_t row) const {
        const Taps down(layer.window, row, layer.window.height);
        if (!x.shape.is_packed) return x.row(panel, down.origin + down.first);
        const int64_t size = layer.window.width * layer.inputs, lines = (down.end - down.first) * size;
        thread_local Scratch scratch;
        float* const floats = scratch.at_least(lines * PANEL);
        bytes.unpack(x.row(panel, 0), (down.origin + down.first) * size, lines, floats);
        return floats;
    }

    void tiles_forward(const Stage& stage, const TiledKernel& kernel, const Images& x, const Images& y) const {
        each_row(y, stage.step,
                 [&](int64_t panel, int64_t row) { kernel.convolve(x[panel], y[panel], row, stage.on_pixel()); });
    }

    void rows_forward(const Stage& stage, const Images& x, const Images& y) const {
        each_row(y, 1, [&](int64_t panel, int64_t row) {
            float* const to = y.row(panel, row);
            if (stage.layer.kind == Kind::conv) {
                conv_forward(stage.layer, band(stage.layer, x, panel, row), row, to);
            } else {
                pool_forward(stage.layer, x.row(panel, 2 * row), to);
            }
            layer_forward(stage.activation, to, to);
        });
    }

    void unpool(const Stage& stage, const Images& x, const Images& y, const Images& gradient,
                const Images& x_gradient) const {
        const Window& window = stage.layer.window;
        const int64_t pixel = stage.layer.inputs * PANEL, row_size = x.shape.row_size();
        each_row(y, 1, [&](int64_t panel, int64_t row) {
            float* const to = x_gradient.row(panel, 2 * row);
            layer_backward(stage.activation, y.row(panel, row), gradient.row(panel, row));
            pool_backward(stage.layer, x.row(panel, 2 * row), gradient.row(panel, row), to);
            // An odd last column or row was dropped.
            for (int i = 1; i <= 2 && window.width % 2; ++i)
                std::memset(to + i * row_size - pixel, 0, pixel * sizeof(float));
            if (2 * row + 3 == window.height) std::memset(to + 2 * row_size, 0, row_size * sizeof(float));
        });
    }

    // It first takes the gradient back through the activation, in place.
    void sum_weight_gradients(const Stage& stage, const Images& x, const Images& y, const Images& gradient) const {
        const Layer& layer = stage.layer;
        const int64_t height = parts(y.shape.height, stage.step), size = part_size(layer),
                      wave = larger(PART_FLOATS / size, 1);
        thread_local Scratch scratch;
        float* const all_parts = scratch.at_least(smaller(wave, count * height) * size);
        for (int64_t begin = 0; begin < count * height; begin += wave) {
            const int64_t rows = smaller(wave, count * height - begin);
            parallel(rows, stack.threads, [&](int64_t item) {
                const int64_t panel = (begin + item) / height, top = (begin + item) % height * stage.step;
                for (int64_t row = top; row < smaller(top + stage.step, y.shape.height); ++row)
                    layer_backward(stage.activation, y.row(panel, row), gradient.row(panel, row));
                if (!layer.weight_gradient) return;
                float* const part = all_parts + item * size;
                if (stage.step > 1) return tiled_weight_part(layer, x[panel], gradient[panel], top, part);
                conv_weight_part(layer, band(layer, x, panel, top), gradient.row(panel, top), top, part);
            });
            if (layer.weight_gradient) add_parts(layer, all_parts, rows, first == 0 && begin == 0);
        }
    }

    void add_parts(const Layer& layer, const float* all_parts, int64_t rows, bool are_first) const {
        const int64_t lines = part_lines(layer), size = part_size(layer), blocks = parts(lines, SUM_LINES);
        parallel(parts(layer.outputs, PANEL) * blocks, stack.threads, [&](int64_t item) {
            const int64_t strip = item / blocks, begin = item % blocks * SUM_LINES,
                          length = smaller(SUM_LINES, lines - begin);
            alignas(64) float sums[SUM_LINES * PANEL] = {};
            for (int64_t row = 0; row < rows; ++row) {
                const float* part = all_parts + row * size + (strip * lines + begin) * PANEL;
                each_vector(length,
                            [&](int64_t, int, int64_t at) { store(sums + at, load(sums + at) + load(part + at)); });
            }
            for (int64_t line = 0; line < length; ++line) {
                float* to = begin + line + 1 < lines ? layer.weight_gradient + (begin + line) * layer.outputs
                                                     : layer.bias_gradient;
                for (int64_t filter = strip * PANEL; filter < smaller(layer.outputs, (strip + 1) * PANEL); ++filter) {
                    to[filter] = (are_first ? 0 : to[filter]) + sums[line * PANEL + filter % PANEL];
                }
            }
        });
    }
};

}  // namespace
}  // namespace elevon
