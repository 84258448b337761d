#!/bin/sh
# The HTTP API in a few calls. Start `steelsight demo`, then: sh examples/curl.sh [URL]
# Off loopback, set STEELSIGHT_TOKEN to a token with the signal-writer role.
set -eu
url=${1:-http://127.0.0.1:8080}

call_api() {
    path=$1
    shift
    curl --silent --show-error --fail-with-body --max-time 10 \
        --header "Authorization: Bearer ${STEELSIGHT_TOKEN:-}" "$@" "$url$path"
    echo
}

echo "# One tuyere. Check quality first: a bad reading's values are null."
call_api /v1/tuyeres/T01

echo "# Every strand"
call_api /v1/strands

echo "# Alarms that are active or unacknowledged"
call_api /v1/alarms

echo "# Send a process signal. Repeat it every few seconds, or it goes stale."
call_api /v1/signals --header "Content-Type: application/json" --data '{"example_flow": 41.5}'

echo "# The last hour in means of a minute, as CSV"
call_api "/v1/history/tuyeres/T01?step_s=60&format=csv"
