"""slurm_local_submit_attributes.sh, sourced by real bash."""

import os
import subprocess
from pathlib import Path

import pytest

from blahp_py.config import bash
from blahp_py.config.places import SITE_SCRIPT
from blahp_py.errors import BadRequest, SiteError
from blahp_py.translate.request import read_request
from blahp_py.translate.site_script import SiteLines, run_site_script
from tests.support.site import wait
from tests.support.translation import BLAH_CONFIG, Expression, submit_ad

WALLTIME_BLOCK = '#!/bin/bash\n# Notes\n\nif [ -n "$Walltime" ]; then\n  echo "#SBATCH -t $((Walltime / 60))"\nfi\n'


def run(site_files, script, requirements="true", **attributes):
    site_files.write(SITE_SCRIPT, script)
    ad = submit_ad(CERequirements=Expression(requirements), **attributes)
    return run_site_script(site_files.load(), ad, read_request(ad))


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_directives_and_shell_lines_are_told_apart(site_files, start, line_end):
    script = 'if true; then\n  echo "module load $Name"\nfi\necho "#SBATCH -n $blah_opt_mpinodes -q ${Q[1]}"\n'
    requirements = 'Name == "x" && member(1, Q) && member(2, Q)'
    lines = run(site_files, start + script.replace("\n", line_end), requirements, NodeNumber=4)
    assert ([each.text for each in lines.directives], lines.shell) == (["-n 4 -q 2"], 'module load "x"')


def test_values_are_data(site_files, tmp_path):
    value = f"'; touch {tmp_path}/ran; $(touch {tmp_path}/ran) `touch {tmp_path}/ran`"
    lines = run(site_files, 'echo "$A|$VirtualOrganisation"', f'A == "{value}"', VirtualOrganisation=value)
    assert (lines.shell, (tmp_path / "ran").exists()) == (f'"{value[1:]}"|{value}', False)


def test_a_job_cannot_set_what_steers_bash(site_files):
    script = 'echo "$PATH|$IFS|$LD_PRELOAD|$BASH_ENV|$TMOUT"'
    requirements = "PATH == 1 && IFS == 1 && LD_PRELOAD == 1 && BASH_ENV == 1 && TMOUT == 1 && member(1, PATH)"
    assert run(site_files, script, requirements) == run(site_files, script)


def test_a_planners_single_quotes_are_dropped_as_by_blahpd(site_files):
    script = 'echo "#SBATCH ${EXTRA//\\"/} -A $VirtualOrganisation"'
    lines = run(site_files, script, """EXTRA == "'--qos=grid -C fast'" """, VirtualOrganisation="'cms'")
    assert lines.directives[0].options == (("qos", "grid"), ("constraint", "fast"), ("account", "cms"))


def test_a_jobs_value_beats_the_logins_but_reaches_no_program(site_files, monkeypatch):
    for name in "PROJECT", "UNASKED", "PYTHONPATH", "SLURM_CONF":
        monkeypatch.setenv(name, "login")
    script = 'echo "$PROJECT|$UNASKED|$PYTHONPATH|$SLURM_CONF|$(printenv PROJECT)"'
    lines = run(site_files, script, "PROJECT == 1 && PYTHONPATH == 1 && SLURM_CONF == 1")
    assert lines.shell == "1|login|login|login|"


def test_a_jobs_value_does_not_beat_what_blah_config_exports(site_files):
    site_files.write(BLAH_CONFIG, "export SITE_QOS=low")
    assert run(site_files, 'echo "$SITE_QOS $(printenv SITE_QOS)"', 'SITE_QOS == "high"').shell == "low low"


def test_a_value_cannot_start_a_line(site_files):
    assert run(site_files, 'echo "#SBATCH --comment=$A"', r'A == "x\ny"').shell == ""
    with pytest.raises(BadRequest, match="VirtualOrganisation holds a line break"):
        run(site_files, "true", VirtualOrganisation="x\n#SBATCH -p hpc")


@pytest.mark.parametrize(
    ("config", "seen"),
    [("", "||"), ("blah_pass_submit_attributes=(A N)", "a||"), ("blah_pass_all_submit_attributes=yes", "a|b|")],
)
def test_blah_config_chooses_the_string_attributes_that_it_sees(site_files, config, seen):
    site_files.write(BLAH_CONFIG, config)
    assert run(site_files, 'echo "$A|$B|$N"', A="a", B="b", N=1).shell == seen


def test_the_users_script_wins_and_finds_its_neighbours(site_files):
    site_files.write("user/" + SITE_SCRIPT, 'source "${BASH_SOURCE%/*}/part"')
    site_files.write("user/part", "echo user")
    assert run(site_files, "echo site").shell == "user"


def test_a_last_test_that_is_false_is_no_failure(site_files):
    assert run(site_files, '[ -n "$Absent" ] && echo x') == SiteLines()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo unknown VO >&2; exit 1", "failed with status 1: unknown VO"),
        ("if then", "syntax error"),
        ("no_such_command", "status 127"),
        ("yes", "printed more than 1 MiB"),
    ],
)
def test_a_failure_names_the_script(site_files, script, cause):
    with pytest.raises(SiteError, match=f"{SITE_SCRIPT} .*{cause}"):
        run(site_files, script)


def test_a_script_that_hangs_is_killed_with_its_children(site_files, tmp_path, monkeypatch):
    monkeypatch.setattr(bash, "TIME_LIMIT", 2)
    with pytest.raises(SiteError, match="timed out"):
        run(site_files, f"sleep 600 & echo $! >{tmp_path}/pid; wait")
    # On a busy machine bash may not have got so far.
    for pid in (tmp_path / "pid").read_text().split() if (tmp_path / "pid").exists() else []:
        wait(lambda pid=pid: not os.path.exists(Path("/proc", pid, "cwd")), "the child's end")


@pytest.mark.parametrize("script", ["", "#!/bin/bash\r\n\r\n  # Notes\r\n", WALLTIME_BLOCK])
def test_a_stock_file_costs_no_process(site_files, monkeypatch, script):
    monkeypatch.setattr(subprocess, "Popen", None)
    assert run(site_files, script, "CondorCE == 1") == SiteLines()


def test_the_stock_files_block_runs_when_it_applies(site_files):
    assert run(site_files, WALLTIME_BLOCK, "Walltime == 600").directives[0].text == "-t 10"
