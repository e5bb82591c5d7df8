# The subnet administrator is too busy to answer, though the manager behind it is alive.
version: 1
faults:
  - sa-overload
commands:
  - run: sminfo
    ready: exit
    expect: {output: SMINFO_MASTER}
  - run: saquery --timeout 50 -p
    expect: {status: failure, output: timed out}
