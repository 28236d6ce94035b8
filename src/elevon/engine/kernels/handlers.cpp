// The kernels as XLA's foreign-function handlers. engine/calls.py is the other side.
#include <cstdint>
#include <new>

#include "kernels.h"
#include "xla/ffi/api/ffi.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace elevon {

extern const Kernels avx2, avx512, neon;

namespace {

namespace ffi = xla::ffi;
using Program = ffi::Span<const int32_t>;

const Kernels* choose_kernels() {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return &avx512;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &avx2 : nullptr;
#else
    return &neon;
#endif
}

const Kernels* const kernels = choose_kernels();

// An array that is not wanted has no elements.
float* values(ffi::AnyBuffer array) {
    return array.element_count() ? static_cast<float*>(array.untyped_data()) : nullptr;
}
float* values(ffi::RemainingArgs arrays, size_t index) { return values(*arrays.get<ffi::AnyBuffer>(index)); }
float* values(ffi::RemainingRets arrays, size_t index) { return values(**arrays.get<ffi::AnyBuffer>(index)); }

template <typename Call>
ffi::Error guarded(Call call) {
    try {
        call();
    } catch (const std::bad_alloc&) {
        return {ffi::ErrorCode::kResourceExhausted, "Out of memory in Elevon's engine"};
    }
    return ffi::Error::Success();
}

ffi::Error forward(ffi::AnyBuffer x, ffi::RemainingArgs weights, ffi::Result<ffi::AnyBuffer> y,
                   ffi::Result<ffi::AnyBuffer> tape, Program program, int32_t threads) {
    return guarded([&] {
        auto weight = [&](size_t index) { return values(weights, index); };
        const Stack stack = read_stack(program.begin(), threads, weight, [](size_t) { return nullptr; });
        kernels->forward(stack, values(x), values(*y), values(*tape));
    });
}

ffi::Error backward(ffi::AnyBuffer tape, ffi::AnyBuffer y_gradient, ffi::RemainingArgs weights,
                    ffi::Result<ffi::AnyBuffer> x_gradient, ffi::RemainingRets gradients, Program program,
                    int32_t threads) {
    return guarded([&] {
        auto weight = [&](size_t index) { return values(weights, index); };
        auto gradient = [&](size_t index) { return gradients.empty() ? nullptr : values(gradients, index); };
        const Stack stack = read_stack(program.begin(), threads, weight, gradient);
        kernels->backward(stack, values(tape), values(y_gradient), values(*x_gradient));
    });
}

// The arrays are the vectors, which the results alias, and then the gradient's pieces.
ffi::Error adam(ffi::AnyBuffer scalars, ffi::RemainingArgs arrays, ffi::RemainingRets vectors, int32_t threads) {
    return guarded([&] {
        const float* scalar = values(scalars);
        float* target = vectors.size() > 3 ? values(vectors, 3) : nullptr;
        AdamStep step{values(vectors, 0), values(vectors, 1), values(vectors, 2), target, {},
                      scalar[0],          scalar[1],          scalar[2],          threads};
        for (size_t index = vectors.size(); index < arrays.size(); ++index) {
            const ffi::AnyBuffer piece = *arrays.get<ffi::AnyBuffer>(index);
            step.gradients.push_back({values(piece), static_cast<int64_t>(piece.element_count())});
        }
        kernels->adam(step);
    });
}

}  // namespace

EXPORT bool elevon_runs_here() { return kernels; }

EXPORT int64_t elevon_tape_size(const int32_t* program) {
    auto none = [](size_t) { return nullptr; };
    return kernels->tape_size(read_stack(program, 1, none, none));
}

EXPORT XLA_FFI_Error* elevon_forward(XLA_FFI_CallFrame* frame) {
    static auto* handler = ffi::Ffi::Bind()
                               .Arg<ffi::AnyBuffer>()
                               .RemainingArgs()
                               .Ret<ffi::AnyBuffer>()
                               .Ret<ffi::AnyBuffer>()
                               .Attr<Program>("program")
                               .Attr<int32_t>("threads")
                               .To(forward)
                               .release();
    return handler->Call(frame);
}

EXPORT XLA_FFI_Error* elevon_backward(XLA_FFI_CallFrame* frame) {
    static auto* handler = ffi::Ffi::Bind()
                               .Arg<ffi::AnyBuffer>()
                               .Arg<ffi::AnyBuffer>()
                               .RemainingArgs()
                               .Ret<ffi::AnyBuffer>()
                               .RemainingRets()
                               .Attr<Program>("program")
                               .Attr<int32_t>("threads")
                               .To(backward)
                               .release();
    return handler->Call(frame);
}

EXPORT XLA_FFI_Error* elevon_adam(XLA_FFI_CallFrame* frame) {
    static auto* handler = ffi::Ffi::Bind()
                               .Arg<ffi::AnyBuffer>()
                               .RemainingArgs()
                               .RemainingRets()
                               .Attr<int32_t>("threads")
                               .To(adam)
                               .release();
    return handler->Call(frame);
}

}  // namespace elevon
