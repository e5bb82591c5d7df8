# Only long packets vanish, so the ports look healthy and small messages pass.
version: 1
faults:
  - drop over 1024 on node1/P1
commands:
  - host: node0
    run: ibv_rc_pingpong -e -n 10 --size 64
  - host: node1
    run: ibv_rc_pingpong -e -n 10 --size 64 node0
    ready: exit
  - host: node2
    run: ib_write_bw -F
    expect: {status: any}
  - host: node1
    run: ib_write_bw -F --qp-timeout 10 node2
    expect: {status: failure}
expect:
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1, count: 1}
  - {counter: link_downed, value: 0}
