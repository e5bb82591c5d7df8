# The two ends of a connection disagree on the path MTU, so the responder refuses a long message.
version: 1
faults:
  - path-mtu 256 on node0
commands:
  - run: ibv_rc_pingpong -e
    expect: {status: any}
  - run: ibv_rc_pingpong -e node0
    expect: {status: failure}
expect:
  - {completion: IBV_WC_REM_INV_REQ_ERR, host: node1, cause: path MTU}
