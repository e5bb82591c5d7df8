# Without a subnet manager, traffic on existing routes goes on but path queries get no answer.
version: 1
faults:
  - sm-down
commands:
  - run: ibv_rc_pingpong -e -c -n 100
  - run: ibv_rc_pingpong -e -c -n 100 node0
    ready: exit
  - run: saquery --timeout 50 -p
    expect: {status: failure, output: timed out}
