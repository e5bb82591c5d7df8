# A long cable: 20 round trips, each of which crosses it twice.
version: 1
faults:
  - delay 5ms on node1/P1
commands:
  - run: ibv_rc_pingpong -e -c -n 20
  - run: ibv_rc_pingpong -e -c -n 20 node0
    expect:
      time: {min: 200ms}
