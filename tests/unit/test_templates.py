"""Whole scripts, and a site's overrides. `UPDATE_GOLDEN=1 pytest` rewrites the scripts in golden/."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from blahp_py.config.places import SITE_SCRIPT
from blahp_py.errors import SiteError
from tests.support.translation import BLAH_CONFIG, TOML, Expression, SiteFiles, v2, write

GOLDEN = Path(__file__).with_name("golden")
PILOT = {
    "Cmd": "pilot.sh", "Iwd": "/spool/12", "Arguments": "-v --entry 'Site A'", "Environment": "PATH=/opt/bin MODE=fast",
    "NodeNumber": 8, "SMPGranularity": 8, "RequestMemory": 16000, "BatchRuntime": 86400, "BatchProject": "cms",
    "x509userproxy": "proxy", "TransferInput": "token,config/", "TransferOutput": "report.json",
    "CERequirements": Expression('RoutedFromJobId == "11.0"'), "VirtualOrganisation": "cms",
}  # fmt: skip
ODD = {
    "Cmd": "a=b", "Iwd": "/it's $here\n", "In": "-", "Err": "out", "StageCmd": False, "BatchRuntimeMin": 60,
    "Arguments": v2(["", "~", "~/x", "é\\", "$x", "\\", "a,b", "done", "“x”", "{}", "[", "--"]),
    "Environment": v2(["A=1,2", "PATH=", "B[0]=~", "C=\\n"]), "TransferOutputRemaps": "-f=a;!=b",
}  # fmt: skip
SITE = {
    BLAH_CONFIG: "blah_wn_temporary_home_dir='$TMPDIR'\nblah_job_wrapper='nice -n 5'\nblah_job_env_confs=ROOT/env",
    "env": "export OSG_SITE_NAME=Example\n",
    SITE_SCRIPT: "echo '#SBATCH --qos=grid'; echo 'module load apptainer'",
}
VARIANTS = [
    ({}, PILOT),
    ({}, ODD),
    (SITE, {}),
    ({BLAH_CONFIG: "blah_run_in_workdir=yes"}, ODD),
    ({BLAH_CONFIG: "blah_run_in_workdir=yes"}, PILOT),
    (SITE | {SITE_SCRIPT: "echo '#SBATCH -D /scratch'"}, {"WholeNodes": True, "RequestMemory": 0, "RequestDisk": 1}),
    ({TOML: 'staging_dir = "/staging"'}, PILOT),
]


def script(root, site, attributes):
    for name, content in site.items():
        write(root / name, content.replace("ROOT", str(root)))
    return SiteFiles(root).translate(**attributes).script.replace(str(root), "/etc/blahp")


@pytest.mark.parametrize(("name", "site", "attributes"), [("pilot.sh", {}, PILOT), ("site.sh", SITE, {})])
def test_a_whole_script(tmp_path, name, site, attributes):
    text = script(tmp_path, site, attributes)
    if os.environ.get("UPDATE_GOLDEN"):
        write(GOLDEN / name, text)
    assert text == (GOLDEN / name).read_text()


def test_shellcheck_passes_every_variant(tmp_path):
    paths = [write(tmp_path / f"{n}.sh", script(tmp_path / str(n), *variant)) for n, variant in enumerate(VARIANTS)]
    shellcheck = Path(sys.executable).with_name("shellcheck")
    done = subprocess.run([shellcheck, "--format=gcc", *paths], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("", 0)


def test_the_audit_script_hides_only_the_environments_values(site_files):
    translation = site_files.translate(Environment="TOKEN=secret")
    assert translation.audit_script == translation.script.replace("TOKEN=secret", "'TOKEN=(hidden)'")
    assert "secret" not in translation.audit_script


def test_a_site_overrides_one_block_of_the_directives(site_files):
    before = site_files.translate(BatchProject="a b").options
    site_files.write(
        "templates/directives.j2",
        '\ufeff{% extends "default/directives.j2" %}\r\n'
        "{% block memory %}#SBATCH --mem={{ resources.memory_mb * 2 }}M{% endblock %}\r\n"
        "{% block account %}\r\n{{ super() }}\r\n#SBATCH --qos={{ resources.account }}  # our rule\r\n{% endblock %}",
    )
    translation = site_files.translate(BatchProject="a b")
    assert translation.options == before | {"mem": "200M", "qos": "a b"}
    assert '#SBATCH --qos="a b"  # our rule\n' in translation.script


@pytest.mark.parametrize("block", ["site_setup", "stage_in", "environment", "stage_out"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_a_site_adds_to_one_block_of_the_script(site_files, block, end):
    before = site_files.translate(VirtualOrganisation="$(id)").script
    added = "{{ super() }}VO={{ identity.vo }}" + end
    override = f'{{% extends "default/job.sh.j2" %}}{{% block {block} %}}{added}{{% endblock %}}'
    site_files.write("templates/job.sh.j2", override)
    lines = site_files.translate(VirtualOrganisation="$(id)").script.split("\n")
    lines.remove("VO='$(id)'")
    assert list(filter(None, lines)) == list(filter(None, before.split("\n")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{% extends "default/directives.j2" %}\n{% if %}', "line 2"),
        ('{% extends "default/directives.j2" %}{% block site %}{{ nope }}{% endblock %}', "'nope' is undefined"),
        ('{% extends "default/directives.j2" %}{% block memmory %}{% endblock %}', "unknown block memmory"),
        ("{% block memory %}{% endblock %}", "must begin with"),
        ('{% extends "directives.j2" %}', "must begin with"),
    ],
)
def test_a_broken_override_names_its_file(site_files, content, cause):
    path = site_files.write("templates/directives.j2", content)
    with pytest.raises(SiteError, match=f"{path}.*{cause}"):
        site_files.translate()
