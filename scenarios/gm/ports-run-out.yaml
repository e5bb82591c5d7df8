# GM has 8 ports by default, and keeps three of them for itself.
version: 1
nic: lanai4
commands:
  - run: gm-ports-8
    expect:
      output: ["^port 3: busy$", "^port 7: success$", "^port 8: invalid port number$", "^5 messages arrived whole$"]
  - run: gm-ports-8 node0
