version: 1
name: four PM nodes exchange messages, with the LIDs that their file gives
topology: pm-four-hosts.ibnetdiscover
commands:
  - run: pmtest -config pm-four-hosts.conf -all -iter 100 -len 1000 -verify
    expect: {status: 0, output: node 0 exchanged 100 messages with each of 3 nodes, no-output: host name}
  - run: pmtest -config pm-four-hosts.conf -all -iter 100 -len 1000 -verify
    expect: {status: 0}
  - run: pmtest -config pm-four-hosts.conf -all -iter 100 -len 1000 -verify
    expect: {status: 0}
  - run: pmtest -config pm-four-hosts.conf -all -iter 100 -len 1000 -verify
    expect: {status: 0}
