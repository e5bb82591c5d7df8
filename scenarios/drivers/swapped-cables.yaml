version: 1
name: ibcablecheck finds two swapped cables on a 288-port switch, as one mistake
topology: switch288.topo
faults: swap-cables mySwitch/Leaf2/P1 mySwitch/Leaf7/P4
commands:
  - run: ibcablecheck switch288.topo
    expect:
      status: 1
      output:
        - ^Error with cable from mySwitch/Leaf2/P1 to anyNameYouWant/P2$
        - mySwitch/Leaf7/P4 is connected to anyNameYouWant/P2
        - '^576 cables checked: 1 mistake$'
