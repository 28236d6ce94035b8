// Works the pool hard, for the thread sanitizer to watch. It exits with 1 if an item or a failure goes astray.
#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>
#include <vector>

#include "pool.h"

using elevon::parallel;
using namespace std::chrono_literals;

void require(bool holds) {
    if (!holds) std::_Exit(1);
}

void do_each_item_once(int threads) {
    for (int items = 1; items < 200; ++items) {
        std::vector<int> times(items);
        parallel(items, threads, [&](int64_t item) { ++times[item]; });
        require(times == std::vector<int>(items, 1));
    }
}

// Two items wait for each other, so that two threads have them. One fails while the other is still at work.
void run_out_of_memory(int threads, bool in_caller) {
    const auto caller = std::this_thread::get_id();
    std::atomic<int> begun{0};
    bool other_is_done = false;
    try {
        parallel(2, threads, [&](int64_t) {
            for (++begun; begun < 2;) std::this_thread::yield();
            if ((std::this_thread::get_id() == caller) == in_caller) throw std::bad_alloc();
            std::this_thread::sleep_for(20ms);
            other_is_done = true;
        });
        require(false);
    } catch (const std::bad_alloc&) {
        require(other_is_done);
    }
}

int main() {
    // Each new number of threads starts a new pool, whose helpers are not resting.
    run_out_of_memory(2, true);
    do_each_item_once(2);
    run_out_of_memory(3, false);
    do_each_item_once(3);
    std::thread other_run(do_each_item_once, 4);
    do_each_item_once(2);
    other_run.join();
}
