#!/bin/bash
# C++'s own threads, waits and randomness repeat too.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need g++
exec </dev/null

cat >program.cpp <<'END'
#include <atomic>
#include <barrier>
#include <cstdio>
#include <random>
#include <semaphore>
#include <thread>

int main()
{
    std::atomic<int> turn;
    std::barrier barrier(3);
    auto race = [&](int me) {
        for (int round = 0; round < 20; round++) {
            barrier.arrive_and_wait();
            std::printf("%d", me);
            for (int seen; (seen = turn) != 3 * round + me;)
                turn.wait(seen);
            turn++;
            turn.notify_all();
        }
    };

    std::printf("order ");
    {
        std::jthread a(race, 0), b(race, 1), c(race, 2);
    }
    std::random_device device;
    std::printf("\nrandom %u %u\n", device(), device());
    return std::binary_semaphore(0).try_acquire_for(std::chrono::hours(1));
}
END
g++ -std=c++20 -o program program.cpp

fauxband run --seed 1 -- ./program >first 2>&1
expect_match 'events in 3600\.' first
fauxband run --seed 1 -- ./program 2>&1 | cmp first -
fauxband run --seed 2 -- ./program >other 2>&1
for topic in order random; do
    [[ $(grep "^$topic" first) != "$(grep "^$topic" other)" ]] || fail "seeds 1 and 2 give the same $topic"
done
