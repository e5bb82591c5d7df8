# A cable is pulled for good. After NDPROV_MX_TIMEOUT, every request of both sides ends.
version: 1
nic: myri10g
faults: link-down node0/P1 after 2000 packets
grace: 30s
commands:
  - run: nd_pingpong -s
    env: {NDPROV_MX_TIMEOUT: 1000}
    expect: {status: 1, output: 0 left outstanding}
  - run: nd_pingpong -c node0 -o write -S 1048576
    env: {NDPROV_MX_TIMEOUT: 1000}
    expect: {status: 1, output: [Remote endpoint is unreachable, 0 left outstanding]}
expect:
  - summary: unreachable.*lost at .*fault 1
