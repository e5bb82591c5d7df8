#!/bin/bash
# instrumented.sh COMPILER: programs that are built with a sanitizer or for profiling run under a seed, and their findings repeat.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need "$1" nm
exec </dev/null

# A sanitizer would intercept these, if the runtime took them from libc.
nm --dynamic --undefined-only --format=just-symbols "$BUILD/lib/libfauxband-seeded.so" >imports
expect_no_match '^(mem|st[rp]|bcmp|[a-z]*printf|__gmon)' imports

cat >program.c <<'END'
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>

static void *open_adapter(void *device)
{
    struct ibv_context *context = ibv_open_device(device);

    puts(ibv_get_device_name(context->device));
    ibv_close_device(context);
    return NULL;
}

int main(int argc, char **argv)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    pthread_t thread;

    pthread_create(&thread, NULL, open_adapter, list[0]);
    pthread_join(thread, NULL);
    ibv_free_device_list(list);
    return argc > 1 && *(volatile char *)list;
}
END
for option in -pg -fsanitize=thread -fsanitize=address; do
    "$1" $option program.c -o program -libverbs
    run fauxband run --seed 1 -- ./program
    expect_equal "$(<out)" mlx5_0
    mv err first
    run fauxband run --seed 1 -- ./program
    cmp err first
done

expect_status 1 env ASAN_OPTIONS= fauxband run --seed 1 --replay-file found.replay -- ./program misbehave
expect_match heap-use-after-free
expect_status 1 env ASAN_OPTIONS= fauxband replay found.replay
expect_match heap-use-after-free
