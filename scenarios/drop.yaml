# A reliable connection hides random loss.
version: 1
faults:
  - drop 2% on node1/P1
commands:
  - run: ib_write_bw -F --size 8192 --iters 500
  - run: ib_write_bw -F --size 8192 --iters 500 --qp-timeout 8 node0
expect:
  - summary: '\d+ lost'
