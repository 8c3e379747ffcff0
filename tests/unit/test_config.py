"""TOML files and blah.config."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from blahp_py.config.blah_config import KEYS
from blahp_py.config.loading import fingerprint
from blahp_py.config.places import SITE_SCRIPT, Places
from blahp_py.config.settings import Settings
from blahp_py.errors import SiteError
from tests.support.translation import BLAH_CONFIG, TOML, write

BLAH_KEYS = {
    "slurm_binpath": ("`dirname /opt/slurm/sbatch`", "/opt/slurm"),
    "blah_libexec_directory": ("/opt/blahp", "/opt/blahp"),
    "blah_debug_save_submit_info": ("/var/saved # why", "/var/saved"),
    "blah_job_env_confs": ("'/a,/b /c'", ("/a", "/b", "/c")),
    "blah_run_in_workdir": ("Yes", True),
    "blah_wn_temporary_home_dir": ("\\$TMPDIR", "$TMPDIR"),
    "blah_merge_paths": ("no", False),
    "blah_job_wrapper": ('"nice -n 5"', "nice -n 5"),
    "blah_shared_directories": ("/home:/data", ("/home", "/data")),
    "blah_pass_submit_attributes": ("(A B)", ("A", "B")),
    "blah_pass_all_submit_attributes": ("yes", True),
    "BLAHPD_ACCOUNTING_INFO_LOG": ("/var/log/apel", "/var/log/apel"),
    "blah_accounting_log_umask": ("022", "022"),
}


def test_no_file_is_needed(site_files):
    config = site_files.load()
    assert (config.settings, config.faults) == (Settings(), [])


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_every_key_of_blah_config(site_files, start, line_end):
    lines = [f"{key}={text}" for key, (text, _) in BLAH_KEYS.items()]
    site_files.write(
        BLAH_CONFIG, start + line_end.join([*lines, "pbs_binpath=/x", "echo noise", "export SLURM_CONF=/c"])
    )
    config = site_files.load()
    assert BLAH_KEYS.keys() == KEYS.keys()
    assert config.settings == Settings(**{key.lower(): value for key, (_, value) in BLAH_KEYS.items()})
    assert (config.faults, config.environment["SLURM_CONF"]) == ([], "/c")


def test_blah_config_keeps_its_bytes_in_a_locale_that_is_not_utf_8(tmp_path):
    (path := tmp_path / "blah.config").write_bytes("# Zoë\r\nblah_job_wrapper=/opt/mañana\r\n".encode())
    program = (
        "import os, pathlib, sys; from blahp_py.config.blah_config import read_blah_config as read;"
        "os.write(1, os.fsencode(read([pathlib.Path(sys.argv[1])]).values['blah_job_wrapper'][0]))"
    )
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert subprocess.check_output([sys.executable, "-c", program, path], env=ascii_locale) == "/opt/mañana".encode()


def test_each_layer_beats_those_below_and_is_named_as_the_source(site_files):
    layers = [BLAH_CONFIG, "blah.config.d/a", "user/user.config", TOML, "config.d/20.TOML", "user/config.d/00.toml"]
    for layer in layers:
        path = site_files.write(layer, f'slurm_binpath="/{layer}"')
        config = site_files.load()
        assert (config.settings.slurm_binpath, config.sources) == (f"/{layer}", {"slurm_binpath": path})


def test_leftovers_are_not_read(site_files):
    for name in "a~", "a.rpmnew", "a.dpkg-old", ".a.swp", "#a#", "folder/a":
        site_files.write(f"blah.config.d/{name}", "exit 9")
    site_files.write(TOML + ".rpmsave", "?")
    assert site_files.load().faults == []


def test_an_empty_key_leaves_the_default(site_files):
    site_files.write(BLAH_CONFIG, "blah_merge_paths=no\nblah_accounting_log_umask=")
    site_files.write("user/user.config", "blah_merge_paths=")
    assert site_files.load().settings == Settings()


def test_toml_as_people_save_it(site_files):
    site_files.write(TOML, '\ufeff# Note\r\n\r\n  On_Preemption = "Hold"\r\nblah_job_env_confs = ["/a"]')
    assert site_files.load().settings == Settings(on_preemption="hold", blah_job_env_confs=("/a",))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (TOML, "on_premption = 1", "unknown setting on_premption"),
        (TOML, "[gateway]", "unknown setting gateway"),
        (TOML, "on_preemption = hold", r"not TOML.*line 1"),
        (TOML, "# \udce9", "not TOML in UTF-8"),
        (TOML, "a = " + "[" * 5000, "not TOML"),
        (TOML, 'on_preemption = "kill"', 'on_preemption must be one of "report"'),
        (TOML, 'one_task_per_core = "yes"', "one_task_per_core must be true or false"),
        (TOML, 'blah_job_env_confs = "/a"', "a list of strings"),
        (TOML, 'blah_job_env_confs = ["\\u0000"]', "NUL"),
        (TOML, 'staging_dir = "here"', "an absolute path"),
        (BLAH_CONFIG, "blah_accounting_log_umask=9", "an octal umask"),
        (BLAH_CONFIG, "a='open", "line 1"),
        (BLAH_CONFIG, "exit 0", "calls exit"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_fault_names_its_file_and_the_other_files_still_count(site_files, name, content, cause):
    path = site_files.write(name, content)
    site_files.write("config.d/99.toml", 'slurm_binpath = "/opt"')
    config = site_files.load()
    assert config.settings == dataclasses.replace(Settings(), slurm_binpath="/opt")
    with pytest.raises(SiteError, match=f"{path}.*{cause}"):
        config.check()


@pytest.mark.parametrize("name", [TOML, BLAH_CONFIG, SITE_SCRIPT, "templates/job.sh.j2", "env.conf"])
def test_a_change_to_any_file_is_noticed(site_files, name):
    site_files.write("user/user.config", f"blah_job_env_confs={site_files.root}/env.conf")
    config, seen = site_files.load(), []
    for content in "", "# longer":
        seen.append(fingerprint(site_files.places, config))
        site_files.write(name, content)
    assert seen[0] != seen[1] != fingerprint(site_files.places, config) == fingerprint(site_files.places, config)


def test_blah_config_is_looked_for_where_blahpd_looks(tmp_path, monkeypatch):
    monkeypatch.setenv("BLAHPD_CONFIG_LOCATION", f"{tmp_path}/named")
    monkeypatch.setenv("BLAHPD_LOCATION", str(tmp_path))
    assert Places.of_this_user().blah_configs[0] == Path("/etc/blah.config")
    for name in "etc/blah.config", "named":
        path = write(tmp_path / name, "")
        assert Places.of_this_user().blah_configs[0] == path


def test_the_site_script_is_looked_for_where_blahpd_looks(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", f"{tmp_path}/home")
    monkeypatch.setenv("GLITE_LOCATION", f"{tmp_path}/glite")
    monkeypatch.setenv("BLAHPD_LOCATION", f"{tmp_path}/remote")
    places = Places.of_this_user()
    for folder in "glite/libexec", "remote/etc/blahp", "remote/libexec", "remote/libexec/blahp", "named", "home/.blah":
        path = write(tmp_path / folder / SITE_SCRIPT, "echo '#SBATCH --qos=low'")
        assert places.site_script(f"{tmp_path}/named") == path


def test_an_untouched_copy_in_libexec_does_not_hide_the_sites_script(tmp_path):
    edited = write(tmp_path / "etc/blahp" / SITE_SCRIPT, "echo '#SBATCH --qos=low'")
    copy = write(tmp_path / "libexec" / SITE_SCRIPT, "#!/bin/bash\n\n  # echo '#SBATCH --time=5'\n")
    assert Places((), (), (edited, copy)).site_script() == edited
    assert Places((), (), (copy,)).site_script() == copy


def test_a_link_to_the_site_script_goes_by_the_name_that_the_admin_edits(site_files):
    edited = site_files.write(SITE_SCRIPT, "")
    (site_files.root / "libexec").mkdir()
    (site_files.root / "libexec" / SITE_SCRIPT).symlink_to(edited)
    site_files.write(BLAH_CONFIG, f"blah_libexec_directory={site_files.root}/libexec")
    assert site_files.load().site_script.path == edited


def test_a_syntax_error_in_an_environment_file_is_found_before_a_job_runs_it(site_files):
    path = site_files.write("env.conf", "export A=1\nif true; then\n")
    site_files.write(BLAH_CONFIG, f"blah_job_env_confs={path}")
    with pytest.raises(SiteError, match=f"{path}.*syntax error"):
        site_files.load().check()


def test_extended_patterns_before_a_false_test_are_no_syntax_error(site_files):
    site_files.write(BLAH_CONFIG, "shopt -s extglob\ncase a in @(a|b)) slurm_binpath=/x ;; esac\nfalse")
    config = site_files.load()
    assert (config.faults, config.settings.slurm_binpath) == ([], "/x")
