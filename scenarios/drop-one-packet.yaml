# Exactly one packet is lost, the third SEND. It is sent again after the QP's timeout.
version: 1
faults:
  - drop send packet 3 on node1/P1
commands:
  - run: ibv_rc_pingpong -e -c -n 10 --size 64
  - run: ibv_rc_pingpong -e -c -n 10 --size 64 node0
expect:
  - summary: '; 1 lost'
