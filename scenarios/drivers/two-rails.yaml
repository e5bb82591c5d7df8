version: 1
name: two providers together match the better rail for 16 bytes and for 4 MiB
topology: two-rails.topo
seed: 1
faults: delay 5us on far/P1
commands:
  - run: sh two-rails.sh 0
    expect:
      status: 0
      output: ['^near: not within', '^far: not within', '^both: within 10%']
  - run: sh two-rails.sh 1
