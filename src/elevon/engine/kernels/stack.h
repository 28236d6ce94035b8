// A stack of layers. Each panel of samples goes through all of it alone, and stays in the cache as it does. A weight's
// gradient is summed over the whole batch by one thread. So no result depends on how the work is shared out.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "kernels.h"
#include "layers.h"
#include "pool.h"

namespace elevon {
namespace {

constexpr int64_t BLOCK_ROWS = 4 * TILE_ROWS;   // of a kernel's gradient, in one item
constexpr int64_t LEAST_SHARED_WORK = 100'000;  // multiplications; less is done before a helper can begin

bool has_weights(const Layer& layer) { return layer.kind == Kind::dense || layer.kind == Kind::affine; }

bool is_relu(const Stack& stack, size_t i) { return i < stack.layers.size() && stack.layers[i].kind == Kind::relu; }

// Memory that the calling thread keeps from kernel to kernel, aligned to a cache line.
float* scratch(int64_t size) {
    struct alignas(64) Line {
        float values[16];
    };
    thread_local std::vector<Line> lines;
    if (static_cast<int64_t>(lines.size()) * 16 < size) lines.resize(parts(size, 16));
    return lines.data()->values;
}

// Where the values between the layers lie on the tape. Value i is layer i's input.
class Tape {
public:
    const int64_t panels;
    int64_t size = 0, widest = 0;  // in floats; the second of one panel

    explicit Tape(const Stack& stack) : panels(parts(stack.rows, PANEL)) {
        const std::vector<Layer>& layers = stack.layers;
        slots.reserve(layers.size() + 1);
        for (size_t i = 0; i <= layers.size(); ++i) {
            // One more line for a norm's factor. An odd number spreads the panels over the cache's sets.
            const int64_t stride = (((i ? layers[i - 1].outputs : layers[0].inputs) + 1) | 1) * PANEL;
            const bool is_kept = (i < layers.size() && has_weights(layers[i])) || (i && !has_weights(layers[i - 1]));
            slots.push_back({is_kept ? size : -1, stride});
            size += is_kept ? panels * stride : 0;
            widest = larger(widest, stride);
        }
    }

    int64_t stride(size_t value) const { return slots[value].stride; }

    // Null if the backward pass has no use for it.
    template <typename Float>
    Float* find(Float* tape, size_t value, int64_t panel) const {
        return tape && slots[value].start >= 0 ? tape + slots[value].start + panel * stride(value) : nullptr;
    }

private:
    struct Slot {
        int64_t start, stride;
    };
    std::vector<Slot> slots;
};

int threads_for(const Stack& stack) {
    int64_t work = 0;
    for (const Layer& layer : stack.layers) work += layer.outputs * (layer.kind == Kind::dense ? layer.inputs : 4);
    return work * stack.rows < LEAST_SHARED_WORK ? 1 : stack.threads;
}

// Missing samples of the last panel are zeros. So are their gradients, which then add nothing to a weight's.
void read_panel(const float* array, int64_t rows, int64_t features, int64_t panel, float* to) {
    const int64_t samples = smaller(PANEL, rows - panel * PANEL);
    if (samples < PANEL) std::memset(to, 0, features * PANEL * sizeof(float));
    transpose(array + panel * PANEL * features, features, to, PANEL, samples, features);
}

void write_panel(const float* from, float* array, int64_t rows, int64_t features, int64_t panel) {
    transpose(from, PANEL, array + panel * PANEL * features, features, features, smaller(PANEL, rows - panel * PANEL));
}

int64_t tape_size(const Stack& stack) { return Tape(stack).size; }

void forward(const Stack& stack, const float* x, float* y, float* kept) {
    const Tape tape(stack);
    const int threads = threads_for(stack);
    float* const spare = scratch(threads * 2 * tape.widest);
    parallel(tape.panels, threads, [&](int64_t panel, int thread) {
        float *const one = spare + thread * 2 * tape.widest, *const other = one + tape.widest;
        float* value = tape.find(kept, 0, panel);
        read_panel(x, stack.rows, stack.layers.front().inputs, panel, value = value ? value : one);
        for (size_t i = 0; i < stack.layers.size(); ++i) {
            const Layer& layer = stack.layers[i];
            const bool rectify = layer.kind == Kind::dense && is_relu(stack, i + 1);
            i += rectify;
            float* next = tape.find(kept, i + 1, panel);
            if (!next) next = (layer.kind == Kind::dense ? value == one : value == other) ? other : one;
            rectify ? dense_forward(layer, value, next, true) : layer_forward(layer, value, next);
            value = next;
        }
        write_panel(value, y, stack.rows, stack.layers.back().outputs, panel);
    });
}

// A gradient with the features along the vectors, as the sums over samples need it: [strip][sample][feature].
struct Strips {
    float* values;
    int64_t samples, features;

    int64_t count() const { return parts(features, PANEL); }
    int64_t size() const { return count() * samples * PANEL; }
    int64_t width(int64_t strip) const { return smaller(PANEL, features - strip * PANEL); }
    float* operator[](int64_t strip) const { return values + strip * samples * PANEL; }

    void write(int64_t panel, const float* from) const {
        for (int64_t strip = 0; strip < count(); ++strip) {
            float* to = (*this)[strip] + panel * PANEL * PANEL;
            if (width(strip) < PANEL) std::memset(to, 0, PANEL * PANEL * sizeof(float));
            transpose(from + strip * PANEL * PANEL, PANEL, to, PANEL, width(strip), PANEL);
        }
    }

    void sum(float* to) const {
        for (int64_t strip = 0; strip < count(); ++strip) {
            Vector sums[VECTORS];
            const float* from = (*this)[strip];
            feature_sum(samples, sums, [=](int, int64_t at) { return load(from + at); });
            std::memcpy(to + strip * PANEL, sums, width(strip) * sizeof(float));
        }
    }
};

// Rows of a dense layer's gradient. `x` is the first panel of its input, and the others follow at `stride`.
void kernel_gradient(const float* x, int64_t stride, const Strips& gradient, int64_t rows, float* to) {
    const int64_t features = gradient.features;
    for (int64_t strip = 0; strip < gradient.count(); ++strip, to += PANEL) {
        const Product product{x, PANEL, 1, gradient[strip], PANEL, gradient.samples / PANEL, stride, PANEL * PANEL};
        const int64_t width = gradient.width(strip);
        if (width == PANEL) {
            multiply(product, rows, from_zero,
                     [=](int64_t row, int lane, Vector sum) { store(to + row * features + lane, sum); });
            continue;
        }
        float block[BLOCK_ROWS][PANEL];
        auto keep = [&](int64_t row, int lane, Vector sum) { store(block[row] + lane, sum); };
        if (width <= PANEL / 2) {
            multiply<VECTORS / 2>(product, rows, from_zero, keep);
        } else {
            multiply(product, rows, from_zero, keep);
        }
        for (int64_t row = 0; row < rows; ++row) std::memcpy(to + row * features, block[row], width * sizeof(float));
    }
}

void backward(const Stack& stack, const float* kept, const float* y_gradient, float* x_gradient) {
    const Tape tape(stack);
    const std::vector<Layer>& layers = stack.layers;
    const int threads = threads_for(stack);

    // For each layer, the gradient by its output. For an affine one also that times its input.
    std::vector<Strips> outputs(layers.size()), products(layers.size());
    struct Item {
        size_t layer;
        int64_t row;  // of a kernel; negative for the plain sums
    };
    std::vector<Item> items;
    int64_t size = threads * 2 * tape.widest;
    for (size_t i = 0; i < layers.size(); ++i) {
        if (!layers[i].weight_gradient) continue;
        outputs[i] = {nullptr, tape.panels * PANEL, layers[i].outputs};
        if (layers[i].kind == Kind::affine) products[i] = outputs[i];
        size += outputs[i].size() + products[i].size();
        if (layers[i].bias_gradient) items.push_back({i, -1});
        for (int64_t row = 0; layers[i].kind == Kind::dense && row < layers[i].inputs; row += BLOCK_ROWS)
            items.push_back({i, row});
    }
    float* const spare = scratch(size);
    float* free = spare + threads * 2 * tape.widest;
    for (size_t i = 0; i < layers.size(); ++i) {
        for (Strips* strips : {&outputs[i], &products[i]}) strips->values = std::exchange(free, free + strips->size());
    }

    parallel(tape.panels, threads, [&](int64_t panel, int thread) {
        float *gradient = spare + thread * 2 * tape.widest, *other = gradient + tape.widest;
        read_panel(y_gradient, stack.rows, layers.back().outputs, panel, gradient);
        for (size_t i = layers.size(); i--;) {
            const Layer& layer = layers[i];
            outputs[i].write(panel, gradient);
            const float* x = tape.find(kept, i, panel);
            each_vector(products[i].features,
                        [&](int64_t, int, int64_t at) { store(other + at, load(gradient + at) * load(x + at)); });
            products[i].write(panel, other);
            if (i == 0 && !x_gradient) return;
            if (layer.kind == Kind::dense) {
                const bool rectified = i > 1 && is_relu(stack, i - 1);
                dense_backward(layer, gradient, other, rectified ? x : nullptr);
                i -= rectified;
                std::swap(gradient, other);
            } else {
                layer_backward(layer, tape.find(kept, i + 1, panel), gradient);
            }
        }
        write_panel(gradient, x_gradient, stack.rows, layers.front().inputs, panel);
    });

    parallel(items.size(), threads, [&](int64_t item, int) {
        const auto [i, row] = items[item];
        const Layer& layer = layers[i];
        if (row < 0) {
            outputs[i].sum(layer.bias_gradient);
            products[i].sum(layer.weight_gradient);
        } else {
            kernel_gradient(tape.find(kept, i, 0) + row * PANEL, tape.stride(i), outputs[i],
                            smaller(BLOCK_ROWS, layer.inputs - row), layer.weight_gradient + row * layer.outputs);
        }
    });
}

}  // namespace
}  // namespace elevon
