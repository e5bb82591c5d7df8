# The server rejects a connection, and gives its reason as private data.
version: 1
nic: myri10g-eth
commands:
  - run: nd_pingpong -s -E 4096
    expect: {status: 1, output: rejected a connection}
  - run: nd_pingpong -c node0 -E 65536
    expect:
      status: 1
      output: ['failed with 0xc0000236: the server accepts lengths up to 4096', 0 left outstanding]
