# With the driver and the MCP both rebuilt for 16 ports, 13 are usable, even on a LANai 4.
version: 1
nic: lanai4
commands:
  - run: gm-ports-16
    expect:
      output: ["^port 15: success$", "^port 16: invalid port number$", "^13 messages arrived whole$"]
  - run: gm-ports-16 node0
