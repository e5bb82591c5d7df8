# A low locked-memory limit, as in many containers: a large buffer cannot be registered.
version: 1
faults:
  - memlock 64KiB on node0
commands:
  - run: ibv_rc_pingpong --size 1000000
    expect: {status: failure, output: Couldn't register MR}
