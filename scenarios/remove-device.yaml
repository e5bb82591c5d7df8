# The target's adapter is taken out of its host while it is in use.
version: 1
faults:
  - remove-device node0 after 1000 packets
commands:
  - host: node0
    run: ib_write_bw -F
    expect: {status: any}
  - run: ib_write_bw -F --qp-timeout 10 node0
    ready: exit
    expect: {status: failure}
  - host: node0
    run: ibv_devinfo
    expect: {status: failure, output: No IB devices found}
expect:
  - {event: IBV_EVENT_DEVICE_FATAL, host: node0}
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1}
