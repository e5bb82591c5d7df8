# The two hosts are in different partitions. Setting up succeeds; the first write does not.
version: 1
faults:
  - pkey node0/P1 to 0x8002
commands:
  - run: ib_write_bw -F
    expect: {status: any}
  - run: ib_write_bw -F --qp-timeout 10 node0
    expect: {status: failure}
expect:
  - {completion: IBV_WC_RETRY_EXC_ERR, host: node1, cause: P_Key}
