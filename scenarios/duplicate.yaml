# Every packet arrives twice. The program still gets each message once.
version: 1
faults:
  - duplicate on node1/P1
commands:
  - run: ibv_rc_pingpong -e -c -n 100 --size 64
  - run: ibv_rc_pingpong -e -c -n 100 --size 64 node0
expect:
  # Without the fault: 100 messages and 100 acknowledgements.
  - {counter: port_rcv_packets, port: node0/P1, value: {min: 300}}
