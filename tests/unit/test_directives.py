"""Each attribute's directives with their origins, and how a directive is read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blahp_py.config.places import SITE_SCRIPT
from blahp_py.errors import BadRequest
from blahp_py.slurm.whole_node import Node, within_limits
from blahp_py.translate.directives import read_directive
from blahp_py.translate.quoting import directive_word
from blahp_py.translate.translator import MAX_EXTRA_SUBMIT_ARGS
from tests.support.translation import BLAH_CONFIG, TOML, Expression

BARE = {"Queue": None, "RequestMemory": None, "JobDirectory": None}
LOG = "/home/pilot/.blahp-0123456789abcdef/abc123.log"
ALWAYS = ["--signal=B:TERM@0 # template", "--no-requeue # setting on_preemption", f"--output={LOG} # template"]
MULTICORE = ["--nodes=1 # NodeNumber", "--ntasks=1 # NodeNumber", "--cpus-per-task=8 # NodeNumber"]
TASKS, EXCLUSIVE = "--ntasks=8 # NodeNumber", "--exclusive # WholeNodes"
ALL_MEMORY = "--mem=0 # WholeNodes"


def directives(site_files, **attributes):
    lines = [f"{each.text} # {each.origin}" for each in site_files.translate(**BARE | attributes).directives]
    return [line for line in lines if line not in ALWAYS]


def test_what_every_job_gets(site_files):
    assert [f"{each.text} # {each.origin}" for each in site_files.translate(**BARE).directives] == ALWAYS


@pytest.mark.parametrize("iwd", ["/a%j", "/a\\b", "/a\nb"])
def test_there_is_no_log_where_slurm_would_misread_its_path(site_files, iwd):
    assert site_files.translate(Iwd=iwd).options["output"] == "/dev/null"


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"Queue": "a,b"}, ["--partition=a,b # Queue"]),
        ({"Queue": " a@Beta "}, ["--partition=a # Queue", "--clusters=beta # Queue"]),
        ({"Queue": "@beta"}, ["--clusters=beta # Queue"]),
        ({"BatchRuntime": 59}, ["--time=1 # BatchRuntime"]),
        ({"BatchRuntime": 120, "BatchRuntimeMin": 61}, ["--time=2 # BatchRuntime", "--time-min=2 # BatchRuntimeMin"]),
        ({"BatchRuntime": 60, "BatchRuntimeMin": 600}, ["--time=1 # BatchRuntime", "--time-min=1 # BatchRuntimeMin"]),
        ({"BatchProject": "a #b"}, ['--account="a #b" # BatchProject']),
        ({"Queue": "'a@beta'"}, ["--partition=a # Queue", "--clusters=beta # Queue"]),
        ({"BatchProject": '"abc"', "Queue": "''"}, ["--account=abc # BatchProject"]),
        ({"BatchProject": "'a' 'b'"}, ["""--account="'a' 'b'" # BatchProject"""]),
        ({"GPUModel": "'a100'"}, ["--gres=gpu:a100:1 # GPUNumber, GPUModel"]),
        ({"RequestDisk": 1024}, []),
        ({"requestmemory": 2000}, ["--mem=2000M # RequestMemory"]),
        ({"BatchRuntime": 0, "RequestMemory": 0, "NodeNumber": 0, "GPUNumber": 0, "GPUModel": "a", "Queue": ""}, []),
        ({"NodeNumber": 8}, MULTICORE),
        ({"NodeNumber": 8, "HostNumber": 1}, MULTICORE),
        ({"NodeNumber": 8, "SMPGranularity": 8, "WholeNodes": False}, MULTICORE),
        ({"NodeNumber": 8, "SMPGranularity": 4, "HostNumber": 9}, [TASKS, "--ntasks-per-node=4 # SMPGranularity"]),
        ({"NodeNumber": 8, "HostNumber": 2}, [TASKS, "--nodes=2 # HostNumber"]),
        ({"WholeNodes": True}, [EXCLUSIVE, "--nodes=1 # WholeNodes", ALL_MEMORY]),
        (
            {"WholeNodes": True, "HostNumber": 2, "NodeNumber": 8},
            [EXCLUSIVE, "--nodes=2 # HostNumber", TASKS, ALL_MEMORY],
        ),
        (
            {"WholeNodes": "yes", "SMPGranularity": 4},
            [EXCLUSIVE, "--nodes=1 # WholeNodes", "--ntasks-per-node=4 # SMPGranularity", ALL_MEMORY],
        ),
        ({"GPUNumber": 2}, ["--gres=gpu:2 # GPUNumber"]),
        ({"GPUModel": "a100", "MICNumber": 2}, ["--gres=gpu:a100:1,mic:2 # GPUNumber, GPUModel, MICNumber"]),
        ({"GPUMode": "x", "HostSMPSize": 4, "Unknown": Expression("eval(x)")}, []),
        (
            {"BatchExtraSubmitArgs": "-q low # why\r\n#SBATCH --nice\\n-C big"},
            [f"{text} # BatchExtraSubmitArgs" for text in ("-q low", "--nice", "-C big")],
        ),
        (
            {"JobDirectory": "a_7.0", "CERequirements": Expression('RoutedFromJobId == "6.0"'), "JobOwner": "o\n",
             "VirtualOrganisation": "cms", "JobAccountingGroup": "g"},
            ['--comment="condor=7.0 ce=6.0 owner=o\\\\n vo=cms group=g" # the job\'s identity'],
        ),
    ],
)  # fmt: skip
def test_an_attribute_gives_its_directives(site_files, attributes, expected):
    assert directives(site_files, **attributes) == expected


def test_settings_name_themselves_as_the_origin(site_files):
    site_files.write(TOML, 'one_task_per_core = true\non_preemption = "requeue"')
    expected = [TASKS + ", setting one_task_per_core", "--requeue # setting on_preemption"]
    assert directives(site_files, NodeNumber=8) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-n 8", {"ntasks": "8"}),
        ("--tasks-per-node=8", {"ntasks": "8", "ntasks-per-node": "8"}),
        ("-c8", {"nodes": "1", "ntasks": "1", "cpus-per-task": "8"}),
        ("-n2 --cpus-per-task 4", {"ntasks": "2", "cpus-per-task": "4"}),
        ("-N 1", {"nodes": "1", "ntasks": "1", "cpus-per-task": "8"}),
        ("-N 2", {"nodes": "2", "ntasks": "8"}),
        ("--cpus-per-gpu=8", {"ntasks": "8"}),
    ],
)
def test_the_sites_tasks_and_our_cores_never_multiply(site_files, line, expected):
    site_files.write(SITE_SCRIPT, f"echo '#SBATCH {line}'")
    options = site_files.translate(NodeNumber=8).options
    layout = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task")
    assert {name: options[name] for name in layout if name in options} == expected


def test_the_submitter_follows_the_site_which_follows_us(site_files):
    script = site_files.write(SITE_SCRIPT, "echo '#SBATCH -p site --mem-per-cpu=1G'")
    assert directives(site_files, Queue="ad", RequestMemory=5, BatchExtraSubmitArgs="-p extra") == [
        "--partition=ad # Queue",
        f"-p site --mem-per-cpu=1G # {script}",
        "-p extra # BatchExtraSubmitArgs",
    ]


@pytest.mark.parametrize("text", ["-q \x1b", "x" * (MAX_EXTRA_SUBMIT_ARGS + 1)], ids=len)
def test_odd_extra_arguments_are_refused(site_files, text):
    with pytest.raises(BadRequest, match="BatchExtraSubmitArgs"):
        site_files.translate(BatchExtraSubmitArgs=text)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("-pa --time 5 --hold -H", (("partition", "a"), ("time", "5"), ("hold", ""), ("hold", ""))),
        (r"""--comment='a "#b'\ c\#d#e""", (("comment", 'a "#b c#d'),)),
        ("--comment=a\xa0b", (("comment", "a\xa0b"),)),
        ("--cluster=b stray", (("clusters", "b"), ("", "stray"))),
    ],
)
def test_a_directive_is_read_as_sbatch_reads_it(line, options):
    assert read_directive(f"#SBATCH {line}").options == options


@given(st.text(" \"'\\#-=aé$"))
def test_a_quoted_value_is_read_back(value):
    directive = read_directive(f"#SBATCH --comment={directive_word(value)}  # origin")
    assert (directive.options, directive.origin) == ((("comment", value),), "origin")


@pytest.mark.parametrize(
    ("attributes", "memory"),
    [({}, "0"), ({"RequestMemory": 500}, "500M"), ({"BatchExtraSubmitArgs": "--mem-per-cpu=1G"}, None)],
)
def test_a_whole_node_has_all_of_its_memory_unless_it_asks_otherwise(site_files, attributes, memory):
    assert site_files.translate(**BARE | {"WholeNodes": True} | attributes).options.get("mem") == memory


@pytest.mark.parametrize(
    ("limits", "options"),
    [
        ([("CPU", 8000), ("Node", 64000)], {"mem": "0"}),
        ([("CPU", 3000)], {"mem-per-cpu": "2000M"}),
        ([("Node", 48000)], {"mem": "32000M"}),
        ([("Node", 16000), ("CPU", 8000)], {"mem-per-cpu": "500M"}),
    ],
)
def test_a_whole_node_asks_for_no_more_than_the_site_allows_or_any_node_has(limits, options):
    assert within_limits(limits, [Node(8, 32000), Node(32, 64000)]) == options


def test_a_site_can_have_disk_reserved(site_files):
    site_files.write(TOML, "reserve_disk = true")
    assert directives(site_files, RequestDisk=(4 << 30) + 1) == ["--tmp=4194305M # RequestDisk, setting reserve_disk"]


def test_sbatchs_variables_count_if_blah_config_exports_them_and_then_beat_all_else(site_files, monkeypatch):
    for name in "SBATCH_ACCOUNT", "SBATCH_RESERVATION", "SBATCH_QOS":
        monkeypatch.setenv(name, "login")
    exports = "SBATCH_ACCOUNT='a b' SBATCH_QOS SBATCH_MEM_PER_CPU=1G SBATCH_EXCLUSIVE= SBATCH_OVERCOMMIT=1"
    site_files.write(BLAH_CONFIG, f"export {exports} SBATCH_SPREAD_JOB=0 SBATCH_WAIT=1\nSBATCH_WCKEY=not-exported")
    assert directives(site_files, RequestMemory=100, BatchExtraSubmitArgs="-A job") == [
        "-A job # BatchExtraSubmitArgs",
        '--account="a b" # SBATCH_ACCOUNT in blah.config',
        "--exclusive # SBATCH_EXCLUSIVE in blah.config",
        "--mem-per-cpu=1G # SBATCH_MEM_PER_CPU in blah.config",
        "--overcommit # SBATCH_OVERCOMMIT in blah.config",
        "--qos=login # SBATCH_QOS in blah.config",
    ]
