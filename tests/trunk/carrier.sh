#!/bin/bash
# carrier.sh CARRIER: opensm and stock programs on a fat tree in two parts, of node0 to node7 and the rest.
CARRIER=$1
# shellcheck source=tests/trunk/lib.sh
. "$(dirname "$0")/lib.sh"
need opensm ib_write_bw rping ibv_rc_pingpong ibnetdiscover pgrep ss
tree=(--topology 'fat-tree:16,radix=8' --sm none --nic 'hca,myri10g')
export OSM_TMP_DIR=$PWD OSM_CACHE_DIR=$PWD

all_links_active() {
    reports 0 ': 32 active' && reports 1 ': 32 active'
}

stay "${tree[@]}"
on 0 node1 opensm -f "$PWD/opensm.log" >/dev/null 2>&1 &
eventually all_links_active
run on 1 node9 ibnetdiscover
expect_equal "$(grep -c '^Ca' out) $(grep -c '^Switch' out)" "16 $(sed -n 's/^switches *//p' status)"

pair ibv_rc_pingpong -e -c -n 20 -s 10000
expect_no_match invalid server
pair checked_rdma 2
pair ib_write_bw -F -n 50
expect_match '^ 65536 +50 '
on 1 node15 rping -s -V -C 5 -S 20000 &
eventually on 0 node0 rping -c -v -V -C 5 -S 20000 -a node15 >out 2>err
wait $!
expect_match 'rdma-ping-4:'

on 1 node15 mx_pingpong >/dev/null &
eventually on 0 node0 mx_pingpong -d node15:0 -E 300000 -M 8 -N 5 -V >out 2>err
wait $!
expect_match '^ *262144 '

# The far port's counters are read across the trunk.
run on 0 node0 perfquery -x "$(on 1 node15 cat /sys/class/infiniband/mlx5_0/ports/1/lid)"
(($(sed -n 's/^PortRcvData:\.*//p' out) * 4 > 50 * 65536)) || fail "too little was counted: $(cat out)"

# TCP keeps its addresses, its bytes, half-closing and refusals.
on 1 node15 python3 "$HERE/tcp.py" serve &
run on 0 node0 python3 "$HERE/tcp.py" node15
wait $!

if command -v mpirun >/dev/null && command -v mpi_job >/dev/null; then
    # Between namespaces, as between machines, the launcher needs an agent that gets it there.
    agent=()
    if [[ $CARRIER == af_packet ]]; then
        printf '#!/bin/sh\nexec nsenter --net -t %s fauxband ssh --name %s "$@"\n' "${HOLDERS[1]}" "$NAME-1" >agent
        chmod +x agent
        agent=(--allow-run-as-root --mca plm_rsh_agent "$PWD/agent")
    fi
    run on 0 node0 mpirun "${agent[@]}" -np 2 --host node0,node15 mpi_job
    expect_match '^2 ranks agree'
    expect_no_match 'UCX +(WARN|ERROR)'
fi

# One instance is killed in mid-transfer. The other's program gets an error, and its links go down.
on 1 node15 ib_write_bw -F -D 100 >/dev/null 2>&1 &
listens() { within 1 ss -Hltn 'sport = :18515' | grep -q .; }
eventually listens
sent() { on 0 node0 cat /sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_packets; }
before=$(sent)
is_sending() { (($(sent) > before + 100)); }
on 0 node0 ib_write_bw -F -D 100 node15 >client 2>&1 &
client=$!
eventually is_sending
front=$(front_of 1)
kill -KILL "$front"
! wait $client || fail "the client saw no error"
expect_match 'status 12' client
eventually reports 0 'part 1 has gone'
expect_match ' 8 down' status

is_gone() { ! fauxband status --name "$NAME-1" >/dev/null 2>&1 && ! pgrep -f -- "--name $NAME-1" >/dev/null; }
eventually is_gone
instance 1 up --quiet --name "$NAME-1" "${tree[@]}"
eventually all_links_active
pair ibv_rc_pingpong -e -c -n 20
