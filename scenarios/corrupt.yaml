# A noisy cable: error counters climb, while reliable data stays correct.
version: 1
faults:
  - corrupt 2% on node1/P1
commands:
  - run: ib_write_bw -F --size 8192 --iters 500
  - run: ib_write_bw -F --size 8192 --iters 500 --qp-timeout 8 node0
expect:
  - counter: port_rcv_errors
