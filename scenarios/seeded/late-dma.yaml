# The adapter fetches each work request up to a millisecond late. A correct program is only slower.
version: 1
seed: 1
faults:
  - late-dma by 1ms on node1
commands:
  - run: ibv_rc_pingpong -c -n 100
  - run: ibv_rc_pingpong -c -n 100 node0
    expect:
      time: {min: 20ms} # Virtual time, and so the same on every machine.
