#!/bin/bash
# rdma_core.sh LINK_LAYER: rdma-core's own suite as Debian installs it, apart from the mlx5 and EFA tests.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
suite=/usr/share/doc/rdma-core/tests reference=$SOURCE/../shared/data/pyverbs-on-soft-roce.txt
[[ -d $suite ]] || skip "python3-pyverbs is not installed with its documentation"

cp -r "$suite" tests
gunzip -r tests
mapfile -t modules < <(cd tests && printf '%s\n' test_*.py | sed -E '/mlx5|efa/d; s/\.py$//')
PYTHONPATH=$PWD run fauxband run --link-layer "$1" -- /usr/bin/python3 tests/run_tests.py -v "${modules[@]}"
expect_match '^OK' err
awk '$2 ~ /^\(tests\./ { name = substr($2, 2, length($2) - 2) } /(^|\.\.\. )ok$/ { print name }' err | sort >passed
echo "$(wc -l <passed) passed"

expect_equal "$(grep -c test_rdmacm passed)" 10
(($(grep -c test_odp passed) >= 8)) || fail "too few on-demand paging tests passed"
[[ $1 != roce ]] || (($(wc -l <passed) >= 104)) || fail "too few tests passed"
if [[ -e $reference ]]; then
    # One of them is for RoCE only.
    [[ $1 == roce ]] || echo tests.test_addr.AHTest.test_create_ah_roce >>passed
    expect_equal "$(awk '$1 == "pass" { print $2 }' "$reference" | grep -vxFf passed)" ''
else
    echo "not compared with Soft-RoCE: there is no $reference"
fi
