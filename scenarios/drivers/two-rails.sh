#!/bin/sh
# two-rails.sh RANK: measures 16 bytes and 4 MiB over each rail alone, and then over both.
set -e
near=ofa-v2-mlx5_0-1s far=ofa-v2-mlx5_1-1s
for providers in $near $far $near,$far; do
    I_MPI_DAPL_PROVIDER_LIST=$providers multirail-bench --rank "$1" --size 2 --root node0 --sizes 16,4M --iterations 4
done | awk '
    { print }
    $1 == 1 { run = int(rows / 2); size = rows++ % 2; time[run, size] = $3 }
    END {
        split("near far both", names)
        for (run = 0; rows == 6 && run < 3; run++) {
            worst = 0
            for (size = 0; size < 2; size++) {
                best = time[0, size] < time[1, size] ? time[0, size] : time[1, size]
                if (time[run, size] / best > worst)
                    worst = time[run, size] / best
            }
            printf "%s: %s 10%% of the better rail at both sizes (%.2f times)\n", names[run + 1], worst <= 1.1 ? "within" : "not within", worst
        }
    }'
