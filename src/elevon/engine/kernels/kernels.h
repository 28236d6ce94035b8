// What each instruction set's kernels offer. Arrays are float32, by rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace elevon {

enum class Kind : int32_t { dense, affine, rms_norm, layer_norm, relu, tanh, elu };

struct Layer {
    Kind kind;
    int64_t inputs, outputs;
    const float* weight = nullptr;  // a dense layer's kernel, or an affine one's gain
    const float* bias = nullptr;
    float* weight_gradient = nullptr;
    float* bias_gradient = nullptr;
};

struct Stack {
    std::vector<Layer> layers;
    int64_t rows;
    int threads;
};

struct Piece {
    const float* values;
    int64_t size;
};

// The vectors are changed in place. `target` may be null.
struct AdamStep {
    float *parameters, *first, *second, *target;
    std::vector<Piece> gradients;  // end to end along the vectors
    float rate, epsilon, tau;
    int threads;
};

struct Kernels {
    // The tape holds what the backward pass needs of the forward one.
    int64_t (*tape_size)(const Stack&);
    // `tape` may be null.
    void (*forward)(const Stack&, const float* x, float* y, float* tape);
    // `x_gradient` may be null, and so may the gradients of all the layers together.
    void (*backward)(const Stack&, const float* tape, const float* y_gradient, float* x_gradient);
    void (*adam)(const AdamStep&);
};

// A program is the number of rows, of inputs and of layers, and then each layer's kind, outputs and number of arrays.
// `weight` and `gradient` give the arrays of all the layers by index.
template <typename Weight, typename Gradient>
Stack read_stack(const int32_t* program, int threads, Weight weight, Gradient gradient) {
    Stack stack{std::vector<Layer>(program[2]), program[0], threads};
    int64_t inputs = program[1];
    size_t array = 0;
    for (Layer& layer : stack.layers) {
        program += 3;
        layer = {static_cast<Kind>(program[0]), inputs, program[1]};
        if (program[2] > 0) layer.weight = weight(array), layer.weight_gradient = gradient(array++);
        if (program[2] > 1) layer.bias = weight(array), layer.bias_gradient = gradient(array++);
        inputs = layer.outputs;
    }
    return stack;
}

}  // namespace elevon
