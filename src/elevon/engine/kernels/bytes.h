// Images of bytes. They stay bytes, four to a word, until a convolution needs a few of their rows.
#pragma once

#include <vector>

#include "panels.h"

namespace elevon {
namespace {

constexpr int64_t WORD_RUN = 256;  // words of each image in one item

// A panel of bytes is [word][sample], in the order in which the bytes came.
class BytePanels {
    const Bytes& bytes;
    const int64_t rows, size;
    std::vector<int32_t> sources;  // for each value of an image, the index of its byte

public:
    const int64_t words;

    BytePanels(const Stack& stack, int64_t features)
        : bytes(stack.bytes), rows(stack.rows), size(features), words(parts(features, 4)) {}

    void find_sources() {
        sources.resize(size);
        int32_t next = 0;
        number(0, 0, next);
    }

    // Words `first` up to `first + WORD_RUN` of each image of a panel.
    void pack(int64_t panel, int64_t first, float* to) const {
        const int64_t count = smaller(4 * WORD_RUN, size - 4 * first), samples = smaller(PANEL, rows - panel * PANEL);
        constexpr int64_t STRIDE = WORD_RUN + 16;  // spreads the samples over the cache's sets
        alignas(64) float run[PANEL][STRIDE];
        if (count < 4 * WORD_RUN || samples < PANEL) std::memset(run, 0, sizeof run);
        for (int64_t sample = 0; sample < samples; ++sample) {
            std::memcpy(run[sample], bytes.values + (panel * PANEL + sample) * size + 4 * first, count);
        }
        transpose(run[0], STRIDE, to + first * PANEL, PANEL, PANEL, parts(count, 4));
    }

    // Values `first` up to `first + count` of a panel's images, as scaled floats.
    void unpack(const float* packed, int64_t first, int64_t count, float* to) const {
        const Vector mean = splat(bytes.mean), scale = splat(bytes.scale), high = splat(bytes.limit), low = -high;
        const int32_t* source = sources.data() + first;
        each_vector(count, [=](int64_t line, int v, int64_t at) {
            const Integers word = (Integers)load(packed + (source[line] >> 2) * PANEL + v * LANES);
            Vector x = (__builtin_convertvector(word >> (source[line] & 3) * 8 & 255, Vector) - mean) * scale;
            x = x < low ? low : x;
            store(to + at, x > high ? high : x);
        });
    }

private:
    void number(size_t depth, int64_t place, int32_t& next) {
        const auto [length, stride] = bytes.axes[depth];
        for (int64_t index = 0; index < length; ++index, place += stride) {
            if (depth + 1 < bytes.axes.size()) {
                number(depth + 1, place, next);
            } else {
                sources[place] = next++;
            }
        }
    }
};

}  // namespace
}  // namespace elevon
