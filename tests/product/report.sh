#!/bin/bash
# --report: what the page holds. It is well-formed XML too, so xmllint can question it.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need xmllint ib_write_bw

# shows XPATH REGEX
shows() {
    xmllint --xpath "$1" page.html >found || fail "no $1 in the page"
    expect_match "$2" found
}

expect_status 1 fauxband run --report page.html --grace 0 --fault 'link-down node0/P1 after 100 packets' \
    -- ib_write_bw -F ::: ib_write_bw -F --qp-timeout 10 node0
shows 'string(//h1)' 'failed with status 1$'
shows 'string(//pre)' "^fauxband run --report page.html --grace 0 --fault 'link-down node0/P1 after 100 packets' -- "
shows '//*[@id="map"]//*[@class="struck"]' 'node0/P1.*a fault struck here'
shows 'count(//*[@class="struck"])' '^1$'
shows 'count(//*[@class="loaded"])' '^2$'
shows '//*[@id="timeline"]/*[@class="error"]' 'retry exceeded'
shows '//table' 'fault 1 .*link-down node0/P1'
shows 'string(//*[@id="cause"])' 'retry exceeded .* down since'
shows 'string(//summary)' '^node1 QP 0x[0-9a-f]+: retry exceeded .* down since'
shows '//details[1]//*[@font-weight]' '>node0 QP 0x'
shows '//details[1]//*[@class="rung lost"]' 'WRITE, PSN 0x[0-9a-f]+, .*lost'

# The command on the page makes the same page again.
if [[ $(uname -m) == x86_64 ]]; then
    run fauxband run --seed 3 --report page.html --fault 'drop 5% on node0/P1' \
        -- ibv_rc_pingpong -n 20 ::: ibv_rc_pingpong -n 20 node0
    shows 'count(//details)' '^0$'
    mv page.html first.html
    run bash -c "$(xmllint --xpath 'string(//pre)' first.html)"
    cmp first.html page.html
fi

# A refusal is drawn as one. A scenario's page goes beside its file.
mkdir folder
cat >folder/too-long.yaml <<'END'
version: 1
report: page.html
grace: 100ms
commands:
  - {run: ibv_rc_pingpong -s 100, expect: {status: any}}
  - {run: ibv_rc_pingpong -s 200 node0, expect: {status: any}}
END
run fauxband test folder
mv folder/page.html .
shows '//*[@class="rung refusal"]' 'NAK: invalid request'

# Names and words stay text.
cat >odd.ibnetdiscover <<'END'
Switch 2 "S-0000000000000001" # "<script>alert(1)</script>&'"
[1] "H-0000000000000002"[1]
Ca 1 "H-0000000000000002" # "<img src=x> mlx5_0"
[1] "S-0000000000000001"[1]
END
run fauxband run --report page.html --topology odd.ibnetdiscover -- true '</pre><script>' $'\e\xff'
shows 'count(//*[local-name() = "script" or local-name() = "img" or @src or @href])' '^0$'
shows 'string(//*[@id="map"])' "<script>alert\(1\)</script>&'"
shows 'string(//pre)' '</pre><script>'

run fauxband traffic --report page.html --topology fat-tree:64 --pattern incast --bytes 4K
shows 'string(//p)' 'virtual time, [0-9]+ packets'

name=report-$$
at_exit "fauxband down --name $name 2>/dev/null"
run fauxband up --name $name --topology fat-tree:64 --report page.html
run fauxband fault --name $name switch-down spine0
run fauxband fault --name $name link-down node1/P1 at 1h
expect_status 125 fauxband down --name $name
expect_match 'fault 2 .* never fired' err
shows 'count(//*[local-name() = "rect" and @class="struck"])' '^1$'

expect_refusal 'cannot write the report none/page.html' fauxband run --report none/page.html -- touch ran
test ! -e ran
expect_refusal 'cannot write the report /dev/full' fauxband run --quiet --report /dev/full -- true
