# One host's threads are held up now and then, as a busy machine would hold them.
version: 1
seed: 1
faults:
  - stall 10% by 10ms on node1
commands:
  - run: ibv_rc_pingpong -c -n 100
  - run: ibv_rc_pingpong -c -n 100 node0
    expect:
      time: {min: 50ms} # Virtual time, and so the same on every machine.
