# Ports take SRAM. The smallest LANai 4 has room for 8, but not for 16.
version: 1
nic: lanai4:sram=256K
commands:
  - run: gm-ports-16
    ready: exit
    expect:
      status: 1
      output: ['16 ports need \d+ KiB of SRAM, and this card has 256 KiB', "^0 ports are open$"]
  - {host: node0, run: gm-ports-8, expect: {output: "^5 messages arrived whole$"}}
  - {host: node1, run: gm-ports-8 node0}
