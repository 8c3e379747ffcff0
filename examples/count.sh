#!/bin/bash
# Counts up to its argument, one a second. When it is told to stop, it saves how far it is and exits with 85.
count=0
[[ ! -e count.state ]] || read -r count <count.state
echo "starting from $count on $SLURMD_NODENAME"

trap 'echo "$count" >count.state; exit 85' TERM
while ((count < $1)); do
    sleep 1
    count=$((count + 1))
done
echo "counted to $count" >count.result
