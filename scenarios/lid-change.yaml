# The target gets a new LID, and its peer goes on writing to the old one.
version: 1
faults:
  - lid-change node0/P1 after 1000 packets
commands:
  - run: ib_write_bw -F
    expect: {status: any}
  - run: ib_write_bw -F --qp-timeout 10 node0
    expect: {status: failure}
expect:
  - {event: IBV_EVENT_LID_CHANGE, host: node0}
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1}
