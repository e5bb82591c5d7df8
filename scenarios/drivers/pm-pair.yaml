version: 1
name: PM sets up a direct cable with no subnet manager
topology: pair
sm: none
commands:
  - run: pmtest -config pm-pair.conf -reply
    expect: {status: 0}
  - run: pmtest -config pm-pair.conf -ping -dest 0 -iter 1000 -verify && ibstat
    expect:
      output: [us a round trip, 'State: Active', 'Base lid: 32']
