# A link trains narrow and slow. Nothing fails; only the reported rate gives it away.
version: 1
faults:
  - degrade node1/P1 to 1xSDR
commands:
  - run: ibv_rc_pingpong -e -c -n 100
  - run: ibv_devinfo -v && ibv_rc_pingpong -e -c -n 100 node0
    expect:
      output: ['active_width:\s+1X', 'active_speed:\s+2.5 Gbps']
