# One link has a smaller MTU than the programs use, so the switch discards their packets.
version: 1
faults:
  - mtu node0/P1 to 1024 after 100 packets
commands:
  - run: ib_write_bw -F
    expect: {status: any}
  - run: ib_write_bw -F --qp-timeout 10 node0
    expect: {status: failure}
expect:
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1, cause: MTU}
  - {counter: port_xmit_discards, port: leaf0/P1}
