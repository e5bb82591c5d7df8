# Two cables are in each other's ports. Every link is active, but discovery differs from the plan.
version: 1
faults:
  - swap-cables leaf0/P1 leaf0/P2
commands:
  - run: ibnetdiscover
    expect:
      output: ['^\[1\].*"node1 ', '^\[2\].*"node0 ']
