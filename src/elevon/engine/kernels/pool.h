// Threads for the items of one kernel. No item's result may depend on which thread takes it, or when.
#pragma once

#include <cstdint>

namespace elevon {

struct Job {
    void (*run)(const void* context, int64_t item, int thread);
    const void* context;
};

void run(Job job, int64_t items, int threads);

// Calls `work(item, thread)` once for each item, with `thread` below `threads`.
template <typename Work>
void parallel(int64_t items, int threads, const Work& work) {
    auto call = [](const void* context, int64_t item, int thread) {
        (*static_cast<const Work*>(context))(item, thread);
    };
    run({call, &work}, items, threads);
}

}  // namespace elevon
