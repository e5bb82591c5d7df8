# The first spine fails under a stream of checked messages, on a lossy cable. The mapper finds the other.
version: 1
nic: lanai9
topology: clos:4
faults:
  - drop 1% on node0/P1
  - corrupt 1% on node0/P1
  - switch-down spine0 after 2000 packets
commands:
  - {host: node0, run: gm_allsize --slave}
  - host: node2
    run: gm_allsize --remote-host=node0 --both-ways --verify --min-length=100 --max-length=100 --count=5000
    ready: exit
    expect: {output: "^5016 messages verified$"}
  - {host: node2, run: gm_board_info, expect: {output: '^Map version is ([2-9]|\d\d+)\.$'}}
expect:
  - summary: Myrinet packet lost at .*\(fault 3\)
