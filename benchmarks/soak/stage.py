"""Sets a new site up for the soak. Both GAHPs get the same."""

import shutil
from pathlib import Path

from benchmarks.soak import relay
from tests.support import condor, site, slurm

USER = "pilot"
CHECKOUT = Path(__file__).parents[2]
FOLDER = Path("/srv/soak")
PAYLOAD, TRACE, GAHP_PID = FOLDER / "payload.sh", FOLDER / "trace", FOLDER / "gahp.pid"
RELEASE, INSTALLED = FOLDER / "release", FOLDER / "installed"
HANGING_DISK, LEDGER_DISK = FOLDER / "hanging", Path("/var/lib/blahp-py")
QUEUE_SIZE = 5000


def set_up(gahp: str) -> None:
    site.make_folder(FOLDER, USER)
    site.write(PAYLOAD, Path(__file__).with_name(PAYLOAD.name).read_bytes(), USER, 0o755)
    site.write(TRACE, "", USER)
    site.write(GAHP_PID, "", USER)
    for disk in HANGING_DISK, LEDGER_DISK:
        site.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=64m,mode=1777", "tmpfs", disk)
    shutil.copytree(CHECKOUT / "blahp_py", RELEASE / "blahp_py")
    shutil.copytree(CHECKOUT / "templates", RELEASE / "blahp_py/data/templates")
    shutil.copytree(RELEASE, INSTALLED)
    _start_slurm()
    _start_condor(gahp)


def _start_slurm() -> None:
    site.start("syslog", "dbd")
    config = slurm.CONFIG.read_text().replace("CPUs=8 Sockets=1 CoresPerSocket=8", "CPUs=16 CoresPerSocket=16")
    config = config.replace("MaxJobCount=200000", f"MaxJobCount={QUEUE_SIZE}\nMaxArraySize={QUEUE_SIZE}")
    config = config.replace("SchedulerParameters=", "SchedulerParameters=requeue_delay=5,")
    config += "AccountingStorageEnforce=limits\nMessageTimeout=5\n"
    slurm.CONFIG.write_text(config)
    site.write(FOLDER / "slurm.conf", config.replace(f"Port={relay.CONTROLLER[1]}", f"Port={relay.PORT}"))
    site.sh(f"sacctmgr -i add cluster alpha; sacctmgr -i add account all; sacctmgr -i add user {USER},hpc account=all")
    site.start("slurm")


def _start_condor(gahp: str) -> None:
    starter = f"#!/bin/sh\necho $$ >{GAHP_PID}\nSLURM_CONF={FOLDER}/slurm.conf PYTHONPATH={INSTALLED} exec {gahp}\n"
    condor.configure(
        f"SLURM_GAHP = {site.write(FOLDER / 'gahp', starter, mode=0o755)}",
        "DAEMON_LIST = MASTER COLLECTOR SCHEDD",
        "GRIDMANAGER_RESOURCE_PROBE_INTERVAL = 5",
        "GRIDMANAGER_JOB_PROBE_INTERVAL = 3",
        # blahpd starts a Python program for every status request.
        "GRIDMANAGER_JOB_PROBE_RATE = 50",
        "MAX_HISTORY_LOG = 1000000000",
    )
    site.start("condor")


def iwd(payload) -> Path:
    return FOLDER / payload.disk / str(payload.number)
