#!/bin/bash
# The umad suite, with Gets on the express path and, under a capture, as packets.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband run -- "${CHECK[@]}" umad_suite
run fauxband run --pcap /dev/null -- umad_suite
