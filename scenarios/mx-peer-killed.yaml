# When a process dies, its card tells whoever sends to it that the endpoint is closed.
version: 1
nic: myri10g
faults: kill node0 after 1000 packets
commands:
  - run: mx_pingpong
    expect: {status: killed}
  - run: mx_pingpong -d node0:0 -N 100000 -w
    expect: {status: 1, output: 'Remote endpoint is closed \(status 8\)'}
