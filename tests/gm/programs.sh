#!/usr/bin/env bash
# programs.sh CFLAGS: the header, the static library and the utilities, as users meet them.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

include=-I$SOURCE/drivers/gm/include
for strong in 0 1; do
    for language in '-x c -std=c89' '-x c++ -std=c++98'; do
        # shellcheck disable=SC2086
        cc $language -pedantic-errors -Wall -Wextra -Werror -DGM_STRONG_TYPES=$strong "$include" -fsyntax-only "$HERE/period.c"
    done
done

# The runtimes of sanitizers and of coverage cannot be linked this way.
if [[ $1 != *-fsanitize* && $1 != *coverage* ]]; then
    expect_equal "$(nm -g --defined-only "$BUILD/lib/libgm.a" | awk 'NF == 3 && $3 !~ /^_?(gm|GM)_/')" ""
    cc -static "$include" -o period "$HERE/period.c" "$BUILD/lib/libgm.a"
    run fauxband run --nic lanai9 -- ./period ::: ./period node0
    expect_match '^node0: hello from node1$'
    expect_no_match 'static'
    expect_status 1 ./period
    expect_match 'no such device'
fi

run fauxband run --nic lanai9 -- sh -c 'gm_allsize --verify --geometric --min-length=0 --size=21 --count=2 && gm_counters'
expect_match '^ +1048576 [0-9.]+$'
expect_match '^88 messages verified'
expect_match '^netrecv_cnt +[1-9]'

expect_status 1 fauxband run --nic lanai9 -- gm_allsize --remote-host=node1
expect_match 'a send failed: target port was closed'
expect_match 'node0 board 0: GM port 2: a send to node1 port 2 found the port closed \(17\)'
expect_status 1 fauxband run --nic lanai9 -- gm_allsize --remote-host=nowhere
expect_match 'nowhere: no such name'
expect_status 1 fauxband run --grace 10ms --nic lanai9 --fault 'link-down node0/P1 after 100 packets' -- \
    gm_allsize --slave ::: env GM_SEND_TIMEOUT_MS=200 gm_allsize --bandwidth --remote-host=node0
expect_match 'found the node unreachable \(18\); packets were last lost at .*, down since'
expect_status 1 fauxband run --nic lanai9 -- env GM_SEND_TIMEOUT_MS=soon gm_allsize
expect_match "GM_SEND_TIMEOUT_MS is 'soon'"
expect_status 1 fauxband run --nic lanai9 --grace 10ms -- gm_allsize --slave ::: @node0 gm-ports-16
expect_match 'the card is in use with another build of GM'

expect_status 2 gm_allsize --size=4 --max-length=9
expect_match 'within 0 to 8'
expect_status 2 gm_counters --board=x
