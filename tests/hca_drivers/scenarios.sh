#!/usr/bin/env bash
# The scenarios of PM, ibcablecheck and multirail.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

fauxband test --jobs 2 "$SOURCE"/scenarios/drivers/{pm-*,swapped-cables}.yaml
need_seeds
fauxband test "$SOURCE/scenarios/drivers/two-rails.yaml"
