"""docs/setup.md, followed to the letter."""

import re

from tests.support import manual, site, slurm


def take_away_our_files():
    """Starts Slurm as its owners had it before the gateway came, and leaves HTCondor without routes."""
    site.sh("install -d -m 1777 /var/lib/blahp-py")  # An install makes it.
    site.sh("rm /etc/condor/config.d/8?-backfill-* /etc/slurm/backfill.conf")
    site.sh(f"sed -i '/^Include/d' {slurm.CONFIG}")
    site.sh("sed -i 's/ JOB_ROUTER$//' /etc/condor/config.d/10-site.conf")
    site.start("dbd", "slurm")
    site.sh("sacctmgr -i add account owners && sacctmgr -i add user hpc account=owners")


def follow():
    """Runs all steps in one shell. The doctor must find nothing, and the page's pilot must print its node's name."""
    steps = re.findall(r"```sh\n(.*?)```", (manual.DOCS / "setup.md").read_text(), re.DOTALL)
    done = site.run("bash", "-ec", "".join(steps), check=False)
    printed = done.stdout + done.stderr
    assert done.returncode == 0, printed
    assert "ok      probe\n" in printed
    assert not re.search("^(fault|warning|skipped)", done.stdout, re.MULTILINE), printed
    assert done.stdout.endswith("gateway\n")
