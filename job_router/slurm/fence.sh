#!/bin/bash
# Puts grid users into the Slurm account `grid`, which fence.conf keeps out of the owners' partitions.
# Run it as a Slurm administrator, and again to add users or change the limit.
set -euo pipefail

if (($# < 2)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: fence.sh LIMIT USER...   (LIMIT: the most jobs that all of them may have in Slurm)" >&2
    exit 2
fi
limit=$1
shift

cluster=$(scontrol show config | sed -n 's/^ClusterName *= //p')
list() { sacctmgr --noheader --parsable2 list associations cluster="$cluster" "$@"; }

[[ $(list account=grid) ]] || sacctmgr --immediate add account grid cluster="$cluster"
[[ $(list account=grid user= format=GrpSubmitJobs | head -n 1) == "$limit" ]] ||
    sacctmgr --immediate modify account grid where cluster="$cluster" set GrpSubmitJobs="$limit"

status=0
for user; do
    [[ $(list account=grid user="$user") ]] ||
        sacctmgr --immediate add user "$user" account=grid cluster="$cluster"
    for account in $(list user="$user" format=Account); do
        if ! list account=grid WithSubAccounts format=Account | grep -xF "$account" >/dev/null; then
            echo "fence.sh: $user can still charge $account, which is outside the fence. To end that:" >&2
            echo "  sacctmgr modify user $user where cluster=$cluster set DefaultAccount=grid" >&2
            echo "  sacctmgr delete user $user account=$account cluster=$cluster" >&2
            status=1
        fi
    done
done
exit "$status"
