# The only switch dies, and takes every link with it.
version: 1
faults:
  - switch-down leaf0 after 1000 packets
commands:
  - run: ib_write_bw -F
    expect: {status: any}
  - run: ib_write_bw -F --qp-timeout 10 node0
    expect: {status: failure}
expect:
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1}
  - {event: IBV_EVENT_PORT_ERR, host: node0}
  - {event: IBV_EVENT_PORT_ERR, host: node1}
