# One control verb fails on one call. The same program then works.
version: 1
faults:
  - fail create_qp call 1 with ENOMEM on node0
commands:
  - host: node0
    run: ibv_rc_pingpong -e -n 10
    expect: {status: failure, output: Couldn't create QP}
  - host: node0
    run: ibv_rc_pingpong -e -n 10
  - run: ibv_rc_pingpong -e -n 10 node0
