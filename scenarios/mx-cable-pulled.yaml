# A peer that stays silent is unreachable after MX_MAX_RETRIES half-seconds.
version: 1
nic: lanai-x
faults: link-down node0/P1 after 1000 packets
grace: 10ms
commands:
  - run: mx_pingpong
  - run: mx_pingpong -d node0:0 -N 100000 -w
    env: {MX_MAX_RETRIES: 1}
    expect: {status: 1, output: 'Remote endpoint is unreachable \(status 9\)'}
expect:
  - summary: unreachable.*lost at .*fault 1
