#!/bin/bash
# runs.sh GROUP: what does not depend on the carrier.
CARRIER=shm
# shellcheck source=tests/trunk/lib.sh
. "$(dirname "$0")/lib.sh"
need ibv_rc_pingpong
tree=(--topology 'fat-tree:16,radix=8')
pingpong=(-- ibv_rc_pingpong -e -c -n 100 ::: @node15 ibv_rc_pingpong -e -c -n 100 node0)

test_traffic() {
    need mckey rping ibv_ud_pingpong
    everywhere 0 "${tree[@]}" --pcap run.pcap --report run.html "${pingpong[@]}"
    [[ -s run.pcap && -s run.1.pcap && -s run.html && -s run.1.html ]] || fail "a part has no files of its own"
    expect_match '^node0: 100 iters' out0
    expect_match '^node15: 100 iters' out1
    expect_no_match 'invalid|lost|has gone'
    everywhere 0 "${tree[@]}" --link-layer roce -- rping -s -V -C 5 ::: @node15 rping -c -v -V -C 5 -a node0
    expect_match 'rdma-ping-4:'
    # Both hosts are in one part and their switch in the other, so each datagram leaves and comes back.
    everywhere 0 --part 'node*' --part leaf0 -- ibv_ud_pingpong -e -c -n 100 ::: ibv_ud_pingpong -e -c -n 100 node0
    expect_match '^node1: 100 iters' out0
    PARTS=3 everywhere 0 "${tree[@]}" -- mckey -m 239.1.2.3 -S 1000 ::: @node15 mckey -m 239.1.2.3 -S 1000 -s
    expect_match '^node0: return status 0'
    everywhere 7 --grace 0 -- @node0 sleep 100 ::: @node3 sh -c 'exit 7'
    # A flood keeps the ring full, and loses nothing.
    mkdir near far
    (cd near && exec timeout 100 trunk_rate "0/2:shm:$NAME" 4096) &
    run env -C far timeout 100 trunk_rate "1/2:shm:$NAME" 4096
    wait $!
    expect_match 'packets/s'
    # The first part may be over before the others have met.
    PARTS=4 everywhere 0 -- true
    PARTS=8 everywhere 0 --topology fat-tree:32,radix=8 -- checked_rdma 1 ::: @node31 checked_rdma 1 node0
    expect_match '^node31: .*PASSED' err7
}

test_paced() {
    need perfquery
    expect_back_pressure
    PARTS=3 everywhere 0 "${tree[@]}" --pace --link-layer roce -- rping -s -V -C 5 -S 60000 ::: \
        @node15 rping -c -V -C 5 -S 60000 -a node0
    everywhere 0 --pace --nic myri10g -- mx_pingpong ::: @node3 mx_pingpong -d node0:0 -E 300000 -M 8 -N 2 -V
    expect_match '^node3: +262144 '

    # Both ends' counts of credits agree again after one has started afresh.
    stay "${tree[@]}" --pace
    pair checked_rdma 1
    run fauxband down --name "$NAME-1"
    eventually reports 0 '1 of 2 parts'
    run instance 1 up --name "$NAME-1" "${tree[@]}" --pace
    eventually reports 0 ' 32 active'
    pair checked_rdma 1
}

test_faults() {
    need ib_write_bw perfquery
    # The cable of node15 is in part 1, and that of node3 joins the parts.
    everywhere 1 "${tree[@]}" --grace 0 --fault 'link-down node15/P1 after 50 packets' "${pingpong[@]}"
    expect_match 'retry exceeded.*(node15|leaf3)/P.*fault 1'
    expect_no_match 'never fired'
    everywhere 0 --fault 'corrupt packet 5 on node3/P1' -- @node0 ibv_rc_pingpong -e -c -n 20 ::: @node3 sh -c '
        ibv_rc_pingpong -e -c -n 20 node0 && perfquery && perfquery 5 4'
    expect_equal "$(grep -c 'SymbolErrorCounter:\.*1$' out)" 1
    # One part applies a cable's faults for both ends, and the transport mends what they do.
    everywhere 0 "${tree[@]}" --pace --part node0,node15 --part 'leaf*,spine*' --fault "drop packet 20 on node0/P1" \
        --fault "duplicate 5% on node0/P1" --fault "delay 20us on node0/P1" -- checked_rdma 1 ::: @node15 checked_rdma 1 node0
    expect_match 'fault 1'
    # The spines are in both parts. Each part's manager finds the same way round one that is down.
    everywhere 0 "${tree[@]}" --fault 'switch-down spine0' "${pingpong[@]}"
    everywhere 1 --fault 'kill node3 after 50 packets' -- @node3 ib_write_bw -F -D 100 ::: @node0 ib_write_bw -F -D 100 node3
    expect_match 'status 12'
    expect_no_match 'never fired'
    everywhere 125 --fault 'link-down node3/P1 at 100s' -- true
    expect_match 'never fired' err0
    expect_match 'never fired' err1
}

test_myrinet() {
    everywhere 0 --nic lanai9 --topology clos:32 --grace 0 --fault 'drop 1% on node31/P1' -- gm_allsize --slave --size=17 \
        ::: @node31 gm_allsize --remote-host=node0 --verify --geometric --min-length=0 --size=17 --count=2
    expect_match '^node31: [1-9][0-9]* messages verified'
    everywhere 0 --nic myri10g-eth -- mx_pingpong ::: @node3 mx_pingpong -d node0:0 -E 300000 -M 8 -N 5 -V
    expect_match '^node3: +262144 '
    everywhere 0 --nic myri10g -- nd_pingpong -s ::: @node3 nd_pingpong -c node0 -N 2 -E 262144
    expect_match '^node3: All data was correct'

    stay --nic myri10g
    on 1 node3 mx_pingpong >/dev/null 2>&1 &
    eventually on 0 node0 mx_pingpong -d node3:0 -E 8 -N 1 >out 2>err
    wait $!
    run fauxband down --name "$NAME-1"
    eventually reports 0 '1 of 2 parts'
    expect_status 1 on 0 node0 env MX_MAX_RETRIES=1 mx_pingpong -d node3:0 -E 8 -N 1
    reports 0 'Myrinet packet lost at .* has gone' || fail "the loss has no cause: $(cat status)"
}

cpu_ticks() {
    awk '{ print $14 + $15 }' "/proc/$(pgrep -P "$(front_of "$1")")/stat"
}

# ./other/bin/fauxband is this build, but for the first letter of its version.
make_other_version() {
    mkdir -p other/bin
    ln -s "$BUILD/lib" other/lib
    LC_ALL=C sed -E 's/[0-9](\.[0-9]+\.[0-9]+-[0-9a-f]{12})/X\1/' "$BUILD/bin/fauxband" >other/bin/fauxband
    chmod +x other/bin/fauxband
}

test_staying() {
    need pgrep ibportstate
    stay "${tree[@]}"
    run fauxband fault --name "$NAME-0" link-down node15/P1
    eventually reports 1 ' 31 active, 1 down'
    run on 1 node8 ibportstate -D 0,1 5 disable
    eventually reports 0 ' 30 active, 2 down'
    run on 1 node8 ibportstate -D 0,1 5 enable
    eventually reports 0 ' 31 active, 1 down'
    expect_equal "$(on 0 node9 hostname)" node9

    before=$(cpu_ticks 0)
    sleep 0.5
    (($(cpu_ticks 0) - before < 10)) || fail "an idle trunk is using a processor"

    run fauxband down --name "$NAME-1"
    eventually reports 0 '1 of 2 parts'
    expect_refusal "host 'node9' is in part 1" on 0 node9 true
    expect_refusal 'refused part 0 .* another topology' instance 1 up --name "$NAME-1"
    expect_refusal 'refused part 0 .* other options' instance 1 up --name "$NAME-1" "${tree[@]}" --mtu 1024
    expect_refusal 'refused part 0 .* other options' instance 1 up --name "$NAME-1" "${tree[@]}" --pace
    expect_refusal 'refused part 0 .* cuts it differently' instance 1 up --name "$NAME-1" "${tree[@]}" --part leaf0 --part leaf1,leaf2,leaf3
    PARTS=3 expect_refusal 'refused part 0 .* another number of parts' instance 1 up --name "$NAME-1" "${tree[@]}"
    make_other_version
    PATH=$PWD/other/bin:$PATH expect_refusal 'refused part 0 .* is version [0-9].* and this is X' \
        instance 1 up --name "$NAME-1" "${tree[@]}"
    reports 0 'refused part 1 .* is version X' || fail "part 0 does not say why it refused: $(cat status)"
    expect_refusal 'another instance already is' instance 0 run "${tree[@]}" -- true
    run instance 1 up --name "$NAME-1" "${tree[@]}"
    eventually reports 0 ' 31 active, 1 down'
    on 0 node0 rping -s -V -C 5 &
    eventually on 1 node8 rping -c -V -C 5 -a node0
    wait $!
}

test_options() {
    expect_refusal 'seed cannot be used with --trunk' instance 0 run --seed 1 -- true
    expect_refusal "no host or switch 'nosuch'" instance 0 run --part nosuch -- true
    expect_refusal 'node1 is in parts 0 and 1' instance 0 run --part 'node*' --part node1 -- true
    expect_refusal 'part 1 of 2 would be empty' instance 0 run --part leaf0 -- true
    expect_refusal 'needs --trunk' fauxband run --part leaf0 -- true
    expect_refusal "no part '2'" fauxband run --trunk 2/2:shm:x -- true
    expect_refusal 'is neither' fauxband run --trunk shm -- true
    expect_refusal 'needs mpirun or srun' env -i "$(command -v fauxband)" run --trunk auto:shm:x -- true
    expect_status 124 instance 0 run --timeout 50ms -- true
    expect_match 'part 1 has not joined'
    mkdir -p bare/bin bare/lib
    cp "$BUILD/bin/fauxband" bare/bin
    ln -s "$BUILD"/lib/libfauxband-{preload,guest}.so bare/lib
    expect_refusal 'install libdpdk-dev' bare/bin/fauxband run --trunk 0/2:dpdk:net_memif0 -- true
    [[ ! -e $BUILD/lib/libfauxband-dpdk.so ]] ||
        expect_refusal 'cannot open the DPDK port net_nosuch0: .+ \(check the device' \
            fauxband run --trunk 0/2:dpdk:net_nosuch0 -- true
    # Those of Hydra and srun. A launcher inside an allocation also has Slurm's, which must not count.
    for names in PMI_RANK,PMI_SIZE SLURM_PROCID,SLURM_NTASKS; do
        for part in 1 0; do
            env SLURM_PROCID=0 SLURM_NTASKS=9 "${names%,*}=$part" "${names#*,}=2" \
                fauxband run --trunk "auto:shm:$NAME" --timeout 100 --pcap /dev/null -- \
                @node3 sh -c 'hostname; env' >"out$part" 2>&1 &
            instances[part]=$!
        done
        wait "${instances[0]}"
        wait "${instances[1]}"
        expect_match '^node3$' out1
        expect_no_match '^node3$' out0
        expect_no_match '^(SLURM|PMI)_' out1
    done
    if command -v mpirun >/dev/null && command -v mpi_job >/dev/null; then
        run mpirun --oversubscribe --bind-to none -np 2 fauxband run --trunk "auto:shm:$NAME" --timeout 100 -- \
            mpirun -np 2 --host node0,node3 mpi_job
        expect_match '^2 ranks agree'
        expect_match 'packets .* crossed the fabric'
    fi
}

"test_$1"
