// A stack of dense layers. Each panel of samples goes through all of it alone, and stays in the cache as it does. A
// weight's gradient is summed over the whole batch by one thread. So no result depends on how the work is shared out.
#pragma once

#include <utility>
#include <vector>

#include "kernels.h"
#include "layers.h"
#include "panels.h"
#include "pool.h"

namespace elevon {
namespace {

constexpr int64_t BLOCK_ROWS = 4 * TILE_ROWS;   // of a kernel's gradient, in one item
constexpr int64_t LEAST_SHARED_WORK = 100'000;  // multiplications; less is done before a helper can begin

bool has_weights(const Layer& layer) { return layer.kind == Kind::dense || layer.kind == Kind::affine; }

bool is_relu(const Twin& twin, size_t i) { return i < twin.layers.size() && twin.layers[i].kind == Kind::relu; }

// Where the values between the layers lie on the tape. Value i is layer i's input.
class Tape {
public:
    const int64_t panels;
    int64_t size = 0, widest = 0;  // in floats; the second of one panel

    explicit Tape(const Stack& stack) : panels(parts(stack.rows, PANEL)) {
        const std::vector<Layer>& layers = stack.twins[0].layers;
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
    for (const Layer& layer : stack.twins[0].layers)
        work += layer.outputs * (layer.kind == Kind::dense ? layer.inputs : 4);
    return work * stack.rows * int64_t(stack.twins.size()) < LEAST_SHARED_WORK ? 1 : stack.threads;
}

// Threads share the layers of a panel only if it is the only one.
int threads_in_panel(const Stack& stack) { return stack.twins.size() == 1 && stack.rows <= PANEL ? stack.threads : 1; }

void forward_panel(const Twin& twin, const Tape& tape, int64_t rows, int64_t panel, int threads) {
    float *const one = panel_scratch.at_least(2 * tape.widest), *const other = one + tape.widest;
    float* value = tape.find(twin.tape, 0, panel);
    const int64_t inputs = twin.layers.front().inputs, outputs = twin.layers.back().outputs;
    read_panel(twin.x, rows, inputs, inputs, panel, value = value ? value : one);
    for (size_t i = 0; i < twin.layers.size(); ++i) {
        const Layer& layer = twin.layers[i];
        const bool rectify = layer.kind == Kind::dense && is_relu(twin, i + 1);
        i += rectify;
        float* next = tape.find(twin.tape, i + 1, panel);
        if (!next) next = (layer.kind == Kind::dense ? value == one : value == other) ? other : one;
        if (layer.kind == Kind::dense) {
            share_features(layer, layer.outputs, threads, [&](int64_t begin, int64_t count) {
                dense_forward(layer, value, next, rectify, begin, count);
            });
        } else {
            layer_forward(layer, value, next);
        }
        value = next;
    }
    write_panel(twin.y, rows, outputs, outputs, panel, value);
}

void dense_stack_forward(const Stack& stack) {
    const Tape tape(stack);
    parallel(stack.twins.size() * tape.panels, threads_for(stack), [&](int64_t item) {
        forward_panel(stack.twins[item / tape.panels], tape, stack.rows, item % tape.panels, threads_in_panel(stack));
    });
}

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

// What a layer's weights need of the backward pass: the gradient by its output, and if it is affine, that times its
// input.
struct LayerGradient {
    Strips plain, times_input;
};

void backward_panel(const Twin& twin, const Tape& tape, const LayerGradient* found, int64_t rows, int64_t panel,
                    int threads) {
    float *gradient = panel_scratch.at_least(2 * tape.widest), *other = gradient + tape.widest;
    const int64_t inputs = twin.layers.front().inputs, outputs = twin.layers.back().outputs;
    read_panel(twin.y_gradient, rows, outputs, outputs, panel, gradient);
    for (size_t i = twin.layers.size(); i--;) {
        const Layer& layer = twin.layers[i];
        const float* x = tape.find(twin.tape, i, panel);
        found[i].plain.write(panel, gradient);
        each_vector(found[i].times_input.features,
                    [&](int64_t, int, int64_t at) { store(other + at, load(gradient + at) * load(x + at)); });
        found[i].times_input.write(panel, other);
        if (i == 0 && !twin.x_gradient) return;
        if (layer.kind == Kind::dense) {
            const bool rectified = i > 1 && is_relu(twin, i - 1);
            share_features(layer, layer.inputs, threads, [&](int64_t begin, int64_t count) {
                dense_backward(layer, gradient, other, rectified ? x : nullptr, begin, count);
            });
            i -= rectified;
            std::swap(gradient, other);
        } else {
            layer_backward(layer, tape.find(twin.tape, i + 1, panel), gradient);
        }
    }
    write_panel(twin.x_gradient, rows, inputs, inputs, panel, gradient);
}

void dense_stack_backward(const Stack& stack) {
    const Tape tape(stack);
    const size_t depth = stack.twins[0].layers.size();
    const int threads = threads_for(stack);

    struct Item {
        size_t twin, layer;
        int64_t row;  // of a kernel; negative for the plain sums
    };
    std::vector<Item> items;
    std::vector<LayerGradient> found(stack.twins.size() * depth);
    int64_t size = 0;
    for (size_t twin = 0; twin < stack.twins.size(); ++twin) {
        for (size_t i = 0; i < depth; ++i) {
            const Layer& layer = stack.twins[twin].layers[i];
            if (!layer.weight_gradient) continue;
            const Strips strips{nullptr, tape.panels * PANEL, layer.outputs};
            const bool is_dense = layer.kind == Kind::dense;
            found[twin * depth + i] = {strips, is_dense ? Strips{} : strips};
            size += (is_dense ? 1 : 2) * strips.size();
            if (layer.bias_gradient) items.push_back({twin, i, -1});
            for (int64_t row = 0; is_dense && row < layer.inputs; row += BLOCK_ROWS) items.push_back({twin, i, row});
        }
    }
    thread_local Scratch scratch[2];  // twins keep theirs apart, so that each stays with its thread
    float* free = scratch[stack.twins.size() > 1].at_least(size);
    for (auto& [plain, times_input] : found) {
        for (Strips* strips : {&plain, &times_input}) strips->values = std::exchange(free, free + strips->size());
    }

    parallel(stack.twins.size() * tape.panels, threads, [&](int64_t item) {
        const int64_t twin = item / tape.panels;
        backward_panel(stack.twins[twin], tape, &found[twin * depth], stack.rows, item % tape.panels,
                       threads_in_panel(stack));
    });
    parallel(items.size(), threads, [&](int64_t item) {
        const auto [twin, i, row] = items[item];
        const Layer& layer = stack.twins[twin].layers[i];
        const auto& [plain, times_input] = found[twin * depth + i];
        if (row < 0) {
            plain.sum(layer.bias_gradient);
            times_input.sum(layer.weight_gradient);
        } else {
            kernel_gradient(tape.find(stack.twins[twin].tape, i, 0) + row * PANEL, tape.stride(i), plain,
                            smaller(BLOCK_ROWS, layer.inputs - row), layer.weight_gradient + row * layer.outputs);
        }
    });
}

}  // namespace
}  // namespace elevon
