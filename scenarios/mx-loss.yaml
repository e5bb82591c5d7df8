# MX over Ethernet hides loss, corruption and a short outage from the program.
version: 1
nic: myri10g-eth
faults:
  - drop 1% on node0/P1
  - corrupt 1% on node1/P1
  - link-down node1/P1 after 1000 packets for 50ms
commands:
  - run: mx_pingpong
  - run: mx_pingpong -d node0:0 -E 262144 -M 8 -N 20 -V && mx_counters
    expect: {output: ['^ +262144 ', 'Resent packets: +[1-9]']}
