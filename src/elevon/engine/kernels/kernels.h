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

// One network's layers and arrays. The tape holds what the backward pass needs of the forward one.
struct Twin {
    std::vector<Layer> layers;
    const float* x = nullptr;
    float* y = nullptr;
    float* tape = nullptr;  // may be null in the forward pass
    const float* y_gradient = nullptr;
    float* x_gradient = nullptr;  // may be null, and so may the gradients of all the layers together
};

// Networks of one shape, such as two critics. With a thread for each, their arrays never leave its cache.
struct Stack {
    std::vector<Twin> twins;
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
    int64_t (*tape_size)(const Stack&);  // of each twin
    void (*forward)(const Stack&);
    void (*backward)(const Stack&);
    void (*adam)(const AdamStep&);
};

// A program is the number of twins, rows, inputs and layers, and then each layer's kind, outputs and number of arrays.
// `weight` and `gradient` give the arrays of all the layers by index, twin after twin.
template <typename Weight, typename Gradient>
Stack read_stack(const int32_t* program, int threads, Weight weight, Gradient gradient) {
    Stack stack{std::vector<Twin>(program[0]), program[1], threads};
    size_t array = 0;
    for (Twin& twin : stack.twins) {
        twin.layers.resize(program[3]);
        int64_t inputs = program[2];
        const int32_t* words = program + 4;
        for (Layer& layer : twin.layers) {
            layer = {static_cast<Kind>(words[0]), inputs, words[1]};
            if (words[2] > 0) layer.weight = weight(array), layer.weight_gradient = gradient(array++);
            if (words[2] > 1) layer.bias = weight(array), layer.bias_gradient = gradient(array++);
            inputs = layer.outputs;
            words += 3;
        }
    }
    return stack;
}

}  // namespace elevon
