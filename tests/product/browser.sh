#!/bin/bash
# The report in headless Chromium, which tools/packages leaves out for its size.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need chromium

expect_status 1 fauxband run --report page.html --grace 0 --fault 'link-down node1/P1 after 100 packets' \
    -- ibv_rc_pingpong ::: sh -c 'exec ibv_rc_pingpong node0' '<script>document.title="run"</script>'
# The page is our own, and containers seldom allow the browser its sandbox. It may look up no name.
run chromium --headless --no-sandbox --disable-gpu --disable-background-networking --user-data-dir="$PWD/profile" \
    --host-resolver-rules='MAP * ~NOTFOUND' --enable-logging=stderr --dump-dom "file://$PWD/page.html"
expect_no_match 'CONSOLE' err
expect_no_match '<script' out
expect_match '<title>Fauxband report</title>' out
expect_match '<g class="rung lost"><path [^>]*></path><text[^>]*>SEND' out
