# Network Direct finds a peer by its host name. If its MX name is another, Connect fails and says so.
version: 1
nic: myri10g
grace: 10ms
commands:
  - run: mx_hostname compute7:0 && nd_pingpong -s
  - run: nd_pingpong -c node0
    expect:
      status: 1
      output:
        - host name "node0" differs from its MX name "compute7:0"
        - Connect to .* failed with 0xc000023d
        - 0 left outstanding
