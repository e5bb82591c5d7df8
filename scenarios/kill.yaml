# The target dies during a write. Its peer learns of that only when its retries run out.
version: 1
faults:
  - kill node0 after 1000 packets
commands:
  - run: ib_write_bw -F --duration 50
    expect: {status: killed}
  - run: ib_write_bw -F --duration 50 --qp-timeout 10 node0
    expect: {status: failure}
expect:
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1}
