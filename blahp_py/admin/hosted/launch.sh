#!/bin/bash
# Starts a program of one release on a login node. Each is a link to this file, under the program's name.
launcher=$(readlink -f "$0")
release=${launcher%/*}
# An upgrade deletes no release while this lock is held.
{ command exec 9<>"$release/in-use" && flock -sn 9; } 2>/dev/null

# The loader is told where the libraries are. LD_LIBRARY_PATH would reach sbatch and the jobs as well.
if [[ -e $release/needs-own-glibc ]]; then libraries=$release/lib:$release/glibc; else libraries=$release/lib; fi
run() { exec "$release/ld.so" --library-path "$libraries" "$@"; }

# Python's own children must come this way too.
python_main() {
    local start="import sys; sys.executable = sys.argv.pop(1); from $1 import main; main()"
    run "$release/python/bin/python3" -ISc "$start" "$release/bin/python" "${@:2}"
}

# Whatever HTCondor this host has, it is not the one that the jobs come from.
unset CONDOR_PARENT_ID CONDOR_INHERIT CONDOR_PRIVATE_INHERIT
export BLAHPD_LOCATION=${BLAHPD_LOCATION:-${release%/*/*}}

case ${0##*/} in
    blahpd) python_main blahp_py.protocol.shell "$@" ;;
    blahp-py) python_main blahp_py.admin.main "$@" ;;
    python) run "$release/python/bin/python3" -IS "$@" ;;
    condor_ft-gahp) run "$release/libexec/condor_ft-gahp" "$@" ;;
esac
