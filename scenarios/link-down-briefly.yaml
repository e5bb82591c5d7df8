# An outage that is shorter than the QP's retries goes unnoticed, except as port events.
version: 1
faults:
  - link-down node1/P1 after 100 packets for 20ms
commands:
  - run: ibv_rc_pingpong -e -c -n 200
  - run: ibv_rc_pingpong -e -c -n 200 node0
expect:
  - {event: IBV_EVENT_PORT_ERR, host: node1}
  - {event: IBV_EVENT_PORT_ACTIVE, host: node1}
  - {completion: IBV_WC_RETRY_EXC_ERR, count: 0}
