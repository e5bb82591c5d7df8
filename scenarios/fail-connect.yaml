# A call of librdmacm fails. The next client then gets through.
version: 1
faults:
  - fail rdma_connect call 1 with ENOMEM on node1
commands:
  - run: rdma_server
  - host: node1
    run: rdma_client -s node0
    expect: {status: failure, output: "rdma_connect: Cannot allocate memory"}
  - host: node1
    run: rdma_client -s node0
