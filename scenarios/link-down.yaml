# A cable is pulled in mid-transfer. The writer's retries run out, and the cause names the cable.
version: 1
faults:
  - link-down node0/P1 after 1000 packets
commands:
  - run: ib_write_bw -F
    expect: {status: any}
  - run: ib_write_bw -F --qp-timeout 10 node0
    expect: {status: failure, output: 'Failed status 12'}
expect:
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1, cause: 'down since'}
  - {counter: link_downed, port: node0/P1, value: 1}
