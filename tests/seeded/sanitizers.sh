#!/bin/bash
# Programs that were built with a sanitizer run under a seed, and it still finds their bugs.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need "$1"

cat >device.c <<'END'
#include <infiniband/verbs.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(list[0]);
    puts(ibv_get_device_name(context->device));
    ibv_close_device(context);
    ibv_free_device_list(list);
    return argc > 1 && *(volatile char *)list;
}
END
for sanitizer in address thread undefined; do
    "$1" -fsanitize=$sanitizer device.c -o $sanitizer -libverbs
    run fauxband run --seed 1 -- ./$sanitizer
    expect_equal "$(<out)" mlx5_0
done
expect_status 1 fauxband run --seed 1 -- ./address misbehave
expect_match 'heap-use-after-free'
