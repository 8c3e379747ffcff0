"""Translates ads under a site's files in a temporary folder, and runs the batch script with bash and no Slurm."""

import os
import signal
import subprocess
from pathlib import Path

from blahp_py.adapters.files import folder, sandbox
from blahp_py.config.loading import load_config
from blahp_py.config.places import SITE_SCRIPT, Places
from blahp_py.job.tag import Tag
from blahp_py.translate.ad import SubmitAd
from blahp_py.translate.placement import Placement
from blahp_py.translate.request import read_request
from blahp_py.translate.site_script import run_site_script
from blahp_py.translate.staging import workdir_for
from blahp_py.translate.translator import Translator
from tests.support import ads

TAG = Tag("12.0", "0123456789abcdef", "abc123")
TOML, BLAH_CONFIG = "config.d/10-site.toml", "blah.config"
NODE_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "SLURM_JOB_ID": "42",
    "SLURMD_NODENAME": "n1",
    "SLURM_CPUS_ON_NODE": "4",
    "SLURM_MEM_PER_NODE": "2000",
    "SLURM_JOB_END_TIME": "1900000000",
}


class Expression(str):
    """An attribute's value as ClassAd text."""


def ad_text(attributes):
    """Unlike the library's, this takes strings that are not UTF-8."""

    def literal(value):
        if isinstance(value, Expression) or not isinstance(value, str):
            return str(value)
        return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(value)) + '"'

    return "[" + "; ".join(f"{name} = {literal(value)}" for name, value in attributes.items()) + "]"


def submit_ad(**attributes):
    return SubmitAd(ad_text(ads.submit_ad(**{"JobDirectory": ads.job_directory(12), **attributes})))


def v2(words):
    """Arguments or an environment in HTCondor's V2 syntax."""
    return " ".join("'" + word.replace("'", "''") + "'" for word in words)


def write(path, content, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(content))
    path.chmod(mode)
    return path


class SiteFiles:
    """`root` stands for /etc/blahp-py, /etc and /etc/blahp at once, and `root`/user for the user's folders."""

    def __init__(self, root):
        self.root = root
        self.places = Places(
            (root, root / "user"),
            (root / BLAH_CONFIG, root / "user/user.config"),
            (root / SITE_SCRIPT, root / "user" / SITE_SCRIPT),
        )

    def write(self, name, content):
        return write(self.root / name, content)

    def load(self):
        return load_config(self.places)

    def translate(self, **attributes):
        return self.place_and_translate(attributes)[1]

    def place_and_translate(self, attributes):
        config, ad = self.load(), submit_ad(**attributes)
        config.check()
        request = read_request(ad)
        placement = Placement(TAG, workdir_for(request.files, config.settings))
        return placement, Translator(config).translate(request, run_site_script(config, ad, request), placement)


class BatchRun:
    """One attempt, made ready as the gateway does. `payload` is bash, and `files` go to Iwd."""

    def __init__(self, site_files, iwd, payload, files=None, **attributes):
        self.iwd = iwd
        for name, content in (files or {}).items():
            write(iwd / name, content)
        command = write(iwd / "job.sh", f"#!/bin/bash\n{payload}\n", 0o755)
        attributes = {"Cmd": str(command), "Iwd": str(iwd), **attributes}
        self.placement, self.translation = site_files.place_and_translate(attributes)
        Path(self.placement.workdir).mkdir(parents=True, exist_ok=True)
        folder.create(self.placement)
        sandbox.upload(self.placement, self.translation, job_directory="")
        self._script = write(site_files.root / "slurm_script", self.translation.script)

    def start(self, **environment):
        return subprocess.Popen(
            ["/bin/bash", self._script],
            cwd=self.placement.workdir,
            env=NODE_ENVIRONMENT | environment,
            stdin=subprocess.DEVNULL,
            preexec_fn=_default_signals,
        )

    def run(self, **environment):
        """Returns the script's exit code."""
        return self.start(**environment).wait(120)

    @property
    def evidence(self):
        return folder.read_evidence(self.placement)

    @property
    def record(self):
        return self.evidence.record

    def read(self, name="out"):
        return os.fsdecode((self.iwd / name).read_bytes())


def _default_signals():
    """Bash cannot trap what it inherits as ignored, as it would from tests that run in the background."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)
