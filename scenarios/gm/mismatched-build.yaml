# Only the host's half was rebuilt for 16 ports. It refuses to attach, and leaves the card fit for use.
version: 1
nic: lanai4
commands:
  - run: gm-ports-mismatched
    ready: exit
    expect:
      status: 1
      output: ["the driver was built for 16 ports and its MCP for 8", "^0 ports are open$"]
  - {host: node0, run: gm-ports-8, expect: {output: "^5 messages arrived whole$"}}
  - {host: node1, run: gm-ports-8 node0}
