#!/bin/bash
# The report in headless Chromium.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need chromium
unshare --user --pid --net --fork true || skip "this machine does not allow Chromium's sandbox"

expect_status 1 fauxband run --report page.html --grace 0 --fault 'link-down node1/P1 after 100 packets' \
    -- ibv_rc_pingpong ::: sh -c 'exec ibv_rc_pingpong node0' '<script>document.title="run"</script>'
# The browser may look up no name.
run chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir="$PWD/profile" \
    --host-resolver-rules='MAP * ~NOTFOUND' --enable-logging=stderr --dump-dom "file://$PWD/page.html"
expect_no_match 'CONSOLE' err
expect_no_match '<script' out
expect_match '<title>Fauxband report</title>' out
expect_match '<g class="rung lost"><path [^>]*></path><text[^>]*>SEND' out
