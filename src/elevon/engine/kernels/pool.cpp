#include "pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace elevon {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto HELPER_SPIN = 300us;  // outlasts the gaps between the kernels of an update
constexpr auto CALLER_SPIN = 100us;

// While it lives, this thread rounds to nearest and takes denormal numbers, which are slow, as zero.
class FloatMode {
#ifdef __x86_64__
    static constexpr uint64_t OURS = 0x9fc0;
    static uint64_t get() { return _mm_getcsr(); }
    static void set(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
    static constexpr uint64_t OURS = 1 << 24;
    static uint64_t get() {
        uint64_t mode;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif
    const uint64_t before = get();

public:
    FloatMode() { set(OURS); }
    ~FloatMode() { set(before); }
};

// The items that one thread does first. They are the same from kernel to kernel, so their data is in its cache.
class alignas(128) Share {
    std::atomic<uint64_t> range{0};  // the end in the upper half, the next item in the lower

public:
    void assign(uint64_t begin, uint64_t end) { range = end << 32 | begin; }

    bool is_empty() const {
        const uint64_t now = range;
        return (now & UINT32_MAX) == now >> 32;
    }

    // Its owner takes the first item, and others the last. Negative if none is left.
    int64_t take(bool owner) {
        for (uint64_t now = range; (now & UINT32_MAX) != now >> 32;) {
            if (range.compare_exchange_weak(now, owner ? now + 1 : now - (uint64_t{1} << 32))) {
                return owner ? now & UINT32_MAX : (now >> 32) - 1;
            }
        }
        return -1;
    }
};

// On a busy machine, helpers get no core and only make the scheduler think that this process has its share. So they
// rest whenever they have not paid for a while. That changes who does an item, and so no result.
class Ledger {
    static constexpr Clock::duration PERIOD = 40ms, LONGEST_REST = 32 * PERIOD;
    Clock::time_point rest_ends;
    Clock::duration rest = PERIOD, worked{}, waited{};
    int64_t own = 0, helped = 0;

public:
    bool is_resting() const { return Clock::now() < rest_ends; }

    void add(int64_t own_items, int64_t helped_items, Clock::duration working, Clock::duration waiting) {
        own += own_items, helped += helped_items, worked += working, waited += waiting;
        if (worked + waited < PERIOD) return;
        if (worked * helped >= (waited + worked / 8) * own) {
            rest = PERIOD;
        } else {
            rest_ends = Clock::now() + rest;
            rest = std::min(2 * rest, LONGEST_REST);
        }
        own = helped = 0, worked = waited = {};
    }
};

// The caller takes every item that nobody has begun, so it never waits for a helper that has no core.
class Pool {
public:
    const int threads;
    Ledger ledger;

    explicit Pool(int count) : threads(count), shares(count) {}

    void run(Job next, int64_t items) {
        job = next;
        unfinished = items;
        for (int thread = 0; thread < threads; ++thread) {
            shares[thread].assign((items * thread + threads - 1) / threads,
                                  (items * (thread + 1) + threads - 1) / threads);
        }
        if (sleepers) wake(has_work);
        const auto began = Clock::now();
        const int64_t own = work(0);
        const auto ended = Clock::now();
        while (unfinished && Clock::now() < ended + CALLER_SPIN) {
        }
        if (unfinished) {  // a helper may have lost its core, and can have this one
            std::unique_lock lock(mutex);
            caller_sleeps = true;
            finished.wait(lock, [&] { return !unfinished; });
            caller_sleeps = false;
        }
        ledger.add(own, items - own, ended - began, Clock::now() - ended);
        if (out_of_memory) {
            out_of_memory = false;
            throw std::bad_alloc();
        }
    }

    void help(int thread) {
        const FloatMode mode;
        while (!closed) {
            work(thread);
            // Yielding between items lets others have the core at a time when nobody waits for this thread.
            for (const auto until = Clock::now() + HELPER_SPIN; is_idle() && Clock::now() < until;) {
                std::this_thread::yield();
            }
            if (is_idle()) {
                std::unique_lock lock(mutex);
                ++sleepers;
                if (is_idle() && !closed) has_work.wait(lock);
                --sleepers;
            }
        }
    }

    void close() {
        closed = true;
        wake(has_work);
    }

private:
    // Returns how many items this thread did.
    int64_t work(int thread) {
        int64_t done = 0;
        for (int offset = 0; offset < threads; ++offset) {
            Share& share = shares[(thread + offset) % threads];
            for (int64_t item; (item = share.take(offset == 0)) >= 0; ++done) attempt(item);
        }
        if (done && (unfinished -= done) == 0 && caller_sleeps) wake(finished);
        return done;
    }

    // A throw would end the process from a helper, and from the caller would free what the helpers still use.
    void attempt(int64_t item) {
        try {
            job.run(job.context, item);
        } catch (const std::bad_alloc&) {
            out_of_memory = true;
        }
    }

    bool is_idle() const {
        for (const Share& share : shares) {
            if (!share.is_empty()) return false;
        }
        return true;
    }

    void wake(std::condition_variable& sleeping) {
        const std::lock_guard lock(mutex);
        sleeping.notify_all();
    }

    std::vector<Share> shares;
    Job job{};  // read only by a thread that holds an item, and so never while it changes
    alignas(128) std::atomic<int64_t> unfinished{0};
    alignas(128) std::atomic<int> sleepers{0};
    std::atomic<bool> caller_sleeps{false}, closed{false}, out_of_memory{false};
    std::mutex mutex;
    std::condition_variable has_work, finished;
};

std::shared_ptr<Pool> start(int threads) {
    auto pool = std::make_shared<Pool>(threads);
    try {
        for (int thread = 1; thread < threads; ++thread) std::thread([=] { pool->help(thread); }).detach();
    } catch (const std::exception&) {  // no more threads or no more memory, so the others take their shares
    }
    return pool;
}

}  // namespace

void run(Job job, int64_t items, int threads) {
    static std::mutex in_use;
    static auto& pool = *new std::shared_ptr<Pool>;  // never destroyed, since its helpers outlive main
    const FloatMode mode;
    std::unique_lock lock(in_use, std::defer_lock);
    if (threads > 1 && items > 1 && lock.try_lock()) {
        if (pool && pool->threads != threads) pool->close();
        if (!pool || pool->threads != threads) pool = start(threads);
        if (!pool->ledger.is_resting()) return pool->run(job, items);
    }
    for (int64_t item = 0; item < items; ++item) job.run(job.context, item);
}

}  // namespace elevon
