#!/bin/bash
# payload.sh TRACE NUMBER SECONDS exit|signal|never VALUE
# The trace is written past the gateway, so it says what really ran.
trace=$1 number=$2 seconds=$3 ending=$4 value=$5
note() { echo "$number $SLURM_JOB_ID ${SLURM_RESTART_COUNT:-0} $$ $1" >>"$trace"; }

# Like a real pilot, it leaves with 0 when it is told to stop.
trap 'kill $!; exit 0' TERM
note started
sleep "$seconds" &
wait $! || exit 0
echo "$SLURM_JOB_ID" | tee result
trap '' TERM
note finished
ulimit -c 0
[[ $ending != signal ]] || kill "-$value" $$
exit "$value"
