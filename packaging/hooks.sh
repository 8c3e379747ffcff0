# shellcheck shell=sh
# What both packages do around an install. None of it touches HTCondor's configuration, or starts anything new.
home=/usr/lib/blahp-py

systemd() {
    if [ -d /run/systemd/system ]; then systemctl "$@" || true; fi
}

reload_systemd() {
    systemd daemon-reload
}

# The package manager does not know of the bytecode, and would leave its folders behind.
before_unpacking() {
    if [ -d $home ]; then find $home -name __pycache__ -prune -exec rm -rf {} +; fi
}

# Grid users cannot write here, so without this each GAHP would compile all that it imports.
after_unpacking() {
    (umask 022 && $home/bin/python -I -W ignore -m compileall -q -x '/(tests|testing|lexers|mssql|mysql|oracle)/' $home/lib)
    reload_systemd
    systemd try-restart blahp-py.service
}

before_removal() {
    systemd disable --now blahp-py.service
    before_unpacking
    grep -rlsE '^[^#]*= */usr/bin/blahp-py' /etc/condor/config.d /etc/condor-ce/config.d | while read -r file; do
        echo "blahp-py: $file still names this package's program. Change that line, and reconfigure HTCondor." >&2
    done
}
