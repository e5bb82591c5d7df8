# The server dies in the middle of a read. The client's requests all end, and none with wrong data.
version: 1
nic: myri10g
faults: kill node0 after 2000 packets
commands:
  - run: nd_pingpong -s
    expect: {status: killed}
  - run: nd_pingpong -c node0 -o read -S 1048576 -V
    expect:
      status: 1
      output: ['a (read|receive) ended with 0xc0000(0b5|120)', 0 left outstanding]
