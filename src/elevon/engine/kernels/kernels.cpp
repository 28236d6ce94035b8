// Compiled once for each instruction set, with its own VECTOR_BYTES and its own name for KERNELS.
#include "kernels.h"

#include "adam.h"
#include "stack.h"

namespace elevon {

extern const Kernels KERNELS{tape_size, forward, backward, adam};

}  // namespace elevon
