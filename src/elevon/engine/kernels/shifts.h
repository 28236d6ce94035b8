// Moving sampled images along one axis, in place. experience/shifts.py has the same in NumPy.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace elevon {

// A sample is `lines` lines of `length` pixels of `pixel` bytes. It moves as one block, and what spills from one line
// into the next is then overwritten with the edge.
inline void shift_sample(uint8_t* sample, int64_t lines, int64_t length, int64_t pixel, int64_t shift) {
    if (!shift) return;
    const int64_t line_size = length * pixel, gap = std::abs(shift) * pixel, size = lines * line_size;
    std::memmove(sample + (shift > 0 ? gap : 0), sample + (shift > 0 ? 0 : gap), size - gap);
    for (uint8_t* line = sample; line < sample + size; line += line_size) {
        uint8_t* const to = shift > 0 ? line : line + line_size - gap;
        const uint8_t* const edge = shift > 0 ? line + gap : to - pixel;
        for (int64_t at = 0; at < gap; at += pixel) std::memcpy(to + at, edge, pixel);
    }
}

}  // namespace elevon
