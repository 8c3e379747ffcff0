#!/bin/bash
# A pilot's work, which is to sleep. It notes in the diary what became of it.
# The arguments are a real site's seconds. Work and progress are milliseconds of the replay.
#   payload.sh MANNER SEED SHORTEST LONGEST LEAVING COMPRESSION DIARY
manner=$1 RANDOM=$2 shortest=$(($3 / $6)) leaving=$(($5 / $6)) diary=$7
work=$((1000 * (($3 + RANDOM % ($4 - $3)) / $6))) progress=0 warned=''

note() { echo "$SLURM_JOB_ID $1 $2 $progress" >>"$diary"; } # EVENT TIME
milliseconds_left() { echo $((1000 * ($(<"$JOBFEATURES/shutdowntime_job") - EPOCHSECONDS - 1))); }

work_a_little() {
    local before=${EPOCHREALTIME/./} step=$((work - progress < 1000 ? work - progress : 1000)) pause passed
    printf -v pause %d.%03d $((step / 1000)) $((step % 1000))
    sleep "$pause" &
    wait $!
    passed=$(((${EPOCHREALTIME/./} - before) / 1000))
    progress=$((progress + (passed > 4000 ? step : passed))) # So long a step was suspended.
}

goes_on() {
    [[ -z $warned || $manner == deaf ]] || { [[ $manner == features ]] && ((work - progress <= $(milliseconds_left))); }
}

trap 'warned=${warned:-$EPOCHSECONDS}' TERM
if [[ $manner == features ]] && left=$(milliseconds_left) && ((left < work)); then
    ((left >= 1000 * shortest)) || exit 0
    work=$left # It picks a task that fits.
fi
if [[ $manner == resumes && -e state ]]; then
    read -r progress <state
    note restored "$EPOCHSECONDS"
fi
[[ ! -e $diary.over ]] || exit 0

while ((progress < work)) && goes_on; do work_a_little; done
if ((progress >= work)); then
    note finished "$EPOCHSECONDS"
    exit 0
fi
sleep "$leaving"
[[ $manner == resumes ]] || exit 1
echo "$progress" >state
note saved "$warned"
exit 85
