"""`blahp-py translate` and `config` as a user runs them, with no HTCondor and no Slurm."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from blahp_py.admin import main
from blahp_py.admin.translate.gridmanager import build_submit_ad
from blahp_py.admin.translate.reading import read_ads
from blahp_py.config.places import Places

EXAMPLES = Path(__file__).parents[2] / "examples"
AD = 'Cmd = "/bin/true"\nIwd = "/data"\nQueue = "backfill"\nBatchRuntime = 600\n'


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command on a site whose files are in tmp_path. Returns the exit code, the output and the errors."""
    places = Places((tmp_path,), (tmp_path / "blah.config",), (tmp_path / "site.sh",))
    monkeypatch.setattr(Places, "of_this_user", lambda: places)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=None):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.setattr(sys, "argv", ["blahp-py", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main.main()
        return ended.value.code, *capfd.readouterr()

    return run


def line_at(place):
    path, number = place.rsplit(":", 1)
    return Path(path).read_text().split("\n")[int(number) - 1]


def test_the_examples_translate_and_leave_nothing_behind(run, tmp_path):
    code, script, _ = run("translate", EXAMPLES / "multicore.ad")
    assert code == 0
    assert "#SBATCH --cpus-per-task=8 " in script
    first, second = json.loads(run("translate", "--json", "--explain", EXAMPLES / "queue.long")[1])["jobs"]
    assert (first["job"], first["options"]["mem"], first["no_effect"]) == ("7.0", "2048M", {"RequestCpus": "4"})
    assert (second["options"]["gres"], second["options"]["time"]) == ("gpu:1", "30")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + AD.replace("\n", "\r\n"),
        AD.lower(),
        AD.replace("\n", "  \n\n"),
        "-- Schedd: ce.example.org\n# a comment\n" + AD.rstrip(),
        "[" + AD.replace("\n", ";") + "]",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_script(run, saved):
    assert run("translate", "saved", files={"saved": saved}) == run("translate", "clean", files={"clean": AD})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no job"),
        (AD.encode("utf-16"), "UTF-16"),
        (AD + "Out = = 1", "Line 5"),
        (AD + 'Out = "a"; Err = "b"', "a line of its own"),
        ("executable = job.sh\nqueue", "add --submit"),
        ('[ Cmd = "a" ] Iwd', "outside an ad"),
        ('\n[ Cmd = "a"', "Line 2"),
        ('[\n{ "Cmd": "a" }]', "JSON"),
        ('Iwd = "/"', "no Cmd"),
        (AD + 'RequestMemory = "\x1b[31m"', "RequestMemory must be a number"),
        pytest.param(AD + "X = " + "1+" * 50_000 + "1", "too complex", id="long"),
        pytest.param(AD + "X = " + "(" * 5000, "nested too deeply", id="deep"),
        ('ClusterId = 1\nGridResource = "batch slurm me@login"\n' + AD, "another host"),
    ],
)
def test_a_bad_file_gets_its_name_and_the_cause(run, content, cause):
    code, output, errors = run("translate", "bad.ad", files={"bad.ad": content})
    assert (code, output) == (2, "")
    assert re.fullmatch(rf"blahp-py: bad.ad: [^\n\x1b]*{cause}[^\n\x1b]*\n", errors)


def test_a_missing_file_is_one_line(run):
    assert run("translate", "none") == (2, "", "blahp-py: none: No such file or directory\n")


def test_one_bad_job_does_not_hide_the_others(run):
    code, output, errors = run("translate", "--json", "jobs", files={"jobs": f'Iwd = "/"\n\n{AD}'})
    assert code == 2
    assert ["script" in job for job in json.loads(output)["jobs"]] == [False, True]
    assert "jobs: job 1: " in errors


def test_explain_names_every_origin_and_what_beats_it(run):
    files = {
        "job": AD + 'NodeNumber = 2\nGPUMode = "[red]x"\nBatchExtraSubmitArgs = "-t 5"\n',
        "site.sh": '# --qos\necho "#SBATCH --qos=low"\necho "#SBATCH -J mine"\n',
        "config.d/a.toml": "\none_task_per_core = true\n",
        "templates/directives.j2": '{% extends "default/directives.j2" %}\n'
        "{% block site %}\n#SBATCH --nice\n{% endblock %}",
    }
    [job] = json.loads(run("translate", "--json", "job", files=files)[1])["jobs"]
    found = {each["directive"]: each for each in job["directives"]}
    for directive, each in found.items():
        if directive != "-t 5":
            assert directive.lstrip("-").partition("=")[0] in line_at(each["place"])
    assert found["--nice"]["place"].endswith("templates/directives.j2:3")
    assert re.fullmatch(
        r"NodeNumber = 2, setting one_task_per_core = true \(.*a.toml:2\)", found["--ntasks=2"]["made_by"]
    )
    assert found["--qos=low"]["made_by"] == "site script"
    text = run("translate", "--explain", "job")[1]
    assert "--time=10, by -t 5 from BatchExtraSubmitArgs" in text
    assert re.search(r"-J mine, by --job-name=\S+ on sbatch's command line", text)
    assert text.endswith('without it):\n  GPUMode = "[red]x"\n')


def test_the_submit_ad_is_built_as_the_gridmanager_builds_it():
    [job] = read_ads(
        r"""
        Cmd = "run"
        Iwd = "/a"
        Cores = 2
        NodeNumber = Cores * 2
        Args = "old"
        remote_Arguments = "c:\dir \"new\""
        x509userproxy = "proxy"
        TransferExecutable = false
        CERequirements = "Cores, Absent"
        GridJobId = "batch slurm pool_ce_3.0_9 slurm/20260101/5"
        """
    )
    ad = build_submit_ad(job, "pool")
    assert repr(ad.lookup("CERequirements")) == "Cores == 2"
    assert {name: ad[name] for name in ad if name != "CERequirements"} == {
        "Cmd": "/a/run",
        "Iwd": "/a",
        "NodeNumber": 4,
        "Arguments": 'c:\\dir "new"',
        "x509userproxy": "/a/proxy",
        "StageCmd": False,
        "JobDirectory": "home_bl_pool_ce_3.0_9",
        "gridtype": "slurm",
    }


@pytest.mark.parametrize("line", ["include command : date", "INCLUDE : date |", "queue x from date |"])
def test_a_submit_description_runs_no_command(run, line):
    code, _, errors = run("translate", "--submit", "job", files={"job": f"executable = /bin/true\n{line}\nqueue\n"})
    assert (code, "runs no commands" in errors) == (2, True)


def test_jobs_whose_strings_are_not_utf_8(run):
    job = f'ClusterId = 1\n{AD}Args = "caf\xe9"\nremote_Arguments = "th\xe9"\nremote_JobOwner = "zo\xeb"\n\n'
    code, printed, _ = run("translate", "--json", "--explain", "jobs", files={"jobs": 2 * job.encode("latin-1")})
    assert code == 0
    for each in json.loads(printed)["jobs"]:
        assert re.search(r"th\\(351|xe9)", each["script"], re.IGNORECASE)
        assert "caf" not in each["script"]


def test_config_gives_the_line_that_won(run, tmp_path):
    files = {
        "blah.config": "blah_job_wrapper=a\nexport blah_job_wrapper=b\n#blah_job_wrapper=c\n",
        "config.d/a.toml": 'on_preemption = "hold"\n[pools.grid]\ntargets = ["a"]\noverflow = { "b@c" = 2 }\n',
        "config.d/b.toml": '\r\nOn_Preemption = "requeue"\r\n',
    }
    settings = json.loads(run("config", "--json", files=files)[1])["settings"]
    assert settings["blah_job_wrapper"] == {"value": "b", "place": f"{tmp_path}/blah.config:2"}
    assert settings["on_preemption"] == {"value": "requeue", "place": f"{tmp_path}/config.d/b.toml:2"}
    assert settings["pools"]["value"] == {"grid": {"targets": {"a": 1}, "overflow": {"b@c": 2}, "max_pending": 20}}
    assert settings["staging_dir"] == {"value": "", "place": None}
    code, table, errors = run("config", files={"config.d/c.toml": "typo = 1"})
    assert (code, "c.toml: unknown setting typo" in errors) == (2, True)
    assert re.search(r"^one_task_per_core +default +false$", table, re.MULTILINE)


def test_init_overwrites_nothing(run):
    assert run("init", "kit", files={"kit/mine": ""})[::2] == (
        2,
        "blahp-py: kit is not empty. Name a new folder, so that nothing is overwritten.\n",
    )


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("protocol.shell", "blahp_py.admin|typer|rich"), ("admin.translate", "sqlalchemy|blahp_py.archive|htcondor2")],
)
def test_imports_stay_light(module, unwanted):
    program = f"import sys, blahp_py.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in loaded if re.match(unwanted, name)]
