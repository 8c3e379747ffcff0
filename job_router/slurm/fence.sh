#!/bin/bash
# Puts grid users into the Slurm account `grid`, which fence.conf keeps out of the owners' partitions.
# Run it as a Slurm administrator, and again to add users or change the limit.
set -euo pipefail

# The pilots' QOS. `blahp-py init` names one on a cluster that preempts by QOS.
qos=

if (($# < 2)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: fence.sh LIMIT USER...   (LIMIT: the most jobs that all of them may have in Slurm)" >&2
    exit 2
fi
limit=$1
shift

config=$(scontrol show config)
cluster=$(sed -n 's/^ClusterName *= //p' <<<"$config")
list() { sacctmgr --noheader --parsable2 list associations cluster="$cluster" "$@"; }

# The owners share Slurm's job table, in which ended jobs count too.
table=$(sed -n 's/^MaxJobCount *= //p' <<<"$config")
share=$((table < 4 ? 1 : table / 4))
if ((${#limit} > ${#share} || limit > share)); then
    echo "fence.sh: the limit is $share, not $limit: a quarter of Slurm's MaxJobCount of $table." >&2
    limit=$share
fi

existed=$(list account=grid)
[[ $existed ]] || sacctmgr --immediate add account grid cluster="$cluster"

# Takes KEY=VALUE pairs that are valid only together. An old value may be the owners' rule, so it is printed.
set_on_account() {
    local pair old differs=
    for pair; do
        old=$(list account=grid user= format="${pair%%=*}" | sed -n 1p)
        [[ $old != "${pair#*=}" ]] || continue
        differs=yes
        [[ ! $existed ]] || echo "fence.sh: account grid, ${pair%%=*}: ${old:-unset} -> ${pair#*=}" >&2
    done
    [[ ! $differs ]] || sacctmgr --immediate modify account grid where cluster="$cluster" set "$@"
}

set_on_account GrpSubmitJobs="$limit"

if [[ $qos ]]; then
    [[ $(sacctmgr --noheader --parsable2 list qos "$qos") ]] ||
        sacctmgr --immediate add qos "$qos" PreemptMode=cancel GraceTime=300
    sacctmgr --noheader --parsable2 list qos format=Name,Preempt | while IFS='|' read -r other preempts; do
        [[ ,$other,$preempts, == *,$qos,* ]] || sacctmgr --immediate modify qos "$other" set "Preempt+=$qos" </dev/null
    done
    set_on_account QOS="$qos" DefaultQOS="$qos"
fi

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
