// Threads for the items of one kernel. No item's result may depend on which thread takes it, or when.
#pragma once

#include <cstdint>

namespace elevon {

struct Job {
    void (*run)(const void* context, int64_t item);
    const void* context;
};

// If an item runs out of memory, this throws std::bad_alloc, once no thread is at work any more.
void run(Job job, int64_t items, int threads);

// Calls `work(item)` once for each item. Each thread begins with an equal run of them.
template <typename Work>
void parallel(int64_t items, int threads, const Work& work) {
    auto call = [](const void* context, int64_t item) { (*static_cast<const Work*>(context))(item); };
    run({call, &work}, items, threads);
}

}  // namespace elevon
