# A link that keeps going down for a moment. Retries carry the transfer through.
version: 1
faults:
  - flap node1/P1 every 200ms down 5ms after 100 packets
commands:
  - run: ibv_rc_pingpong -e -c -n 200
  - run: ibv_rc_pingpong -e -c -n 200 node0
expect:
  - {counter: link_downed, port: node1/P1}
  - {completion: IBV_WC_RETRY_EXC_ERR, count: 0}
