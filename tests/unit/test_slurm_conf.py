"""slurm.conf as admins write it, and init's edits to it."""

import shutil
import subprocess

import pytest

from blahp_py.admin.common.slurm_conf import SlurmConf, merged
from blahp_py.admin.init.condor_files import chosen_settings, condor_files
from blahp_py.admin.init.patch import Patch
from blahp_py.errors import BadRequest


def conf_of(folder, main, **included):
    for name, text in {"slurm": main, **included}.items():
        (folder / f"{name}.conf").write_bytes(text.encode(errors="surrogateescape"))
    return SlurmConf(folder / "slurm.conf", "Alpha")


@pytest.mark.parametrize(
    "line",
    [
        "PreemptParameters=a,b",
        "preemptparameters = a,b  # PreemptParameters=c",
        '\tPREEMPTPARAMETERS="a,b"\r',
        "PreemptParameters=a,\\\nb",
        "PreemptParameters=a,\\\r\nb\r",
        "PreemptParameters=a,b # caf\udce9",
    ],
)
def test_each_spelling_gives_the_same_value(tmp_path, line):
    conf = conf_of(tmp_path, f"#PreemptParameters=z\n\n{line}\nPartitionName=p PreemptParameters=y")
    [entry] = conf.cluster_wide("PreemptParameters")
    assert (entry.value, entry.place) == ("a,b", f"{tmp_path}/slurm.conf:3")


def test_includes_are_read_in_place_and_a_loop_ends(tmp_path):
    conf = conf_of(
        tmp_path,
        "MaxJobCount=1\nINCLUDE %c.conf\ninclude fence.conf\nInclude absent.conf\nInclude loop.conf",
        alpha="MaxJobCount=2",
        fence="MaxJobCount=3",
        loop="Include loop.conf",
    )
    assert [(each.value, each.is_ours) for each in conf.cluster_wide("maxjobcount")] == [
        ("1", False),
        ("2", False),
        ("3", True),
    ]
    assert conf.unreadable == [tmp_path / "absent.conf"]


def test_a_default_reaches_only_later_partitions(tmp_path):
    lines = ["a", "default MaxTime=1", "b", "DEFAULT State=UP", "c \\\n MaxTime=2"]
    conf = conf_of(tmp_path, "".join(f"PartitionName={line}\n" for line in lines))
    found = {name: [each.value for each in conf.partition_entries(name, "MaxTime")] for name in conf.owners_partitions}
    assert found == {"a": [], "b": ["1"], "c": ["1", "2"]}


def test_a_merged_list_keeps_the_sites_words_and_values():
    assert merged("QOS,reorder_count=3", "qos,safe", "", "reorder_count=1") == "QOS,reorder_count=3,safe"


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_patch_makes_the_edits_and_undoes_them(tmp_path, end):
    before = end.join(["A=1,\\", "2 # caf\udce9", "Include /x/fence.conf", "PartitionName=p \\", " Nodes=n # mine"])
    conf = conf_of(tmp_path, before)
    patch = Patch(conf)
    patch.retire(conf.cluster_wide("A")[0], "Merged")
    patch.set_in_partition("p", "DenyAccounts", "grid")
    patch.include_before(conf.partition_line("p")[0].main_offset, "fence.conf")

    def patched(*options):
        text = patch.text(inside=True).encode(errors="surrogateescape")
        subprocess.run(["patch", "-s", "-p0", *options], input=text, cwd=tmp_path, check=True)
        return conf.path.read_bytes().decode(errors="surrogateescape")

    assert patched() == (
        f"# Merged: A=1,\\{end}# 2 # caf\udce9{end}Include fence.conf\n"
        f"PartitionName=p \\{end} Nodes=n DenyAccounts=grid # mine"
    )
    assert patched("-R") == before


def test_set_replaces_a_whole_macro():
    chosen = chosen_settings(["BACKFILL_FLAVOURS='one' = { 5, 100 };", "backfill_max_cores = 4"])
    text = condor_files(chosen, starts_router=False)["80-backfill-site.conf"]
    assert "\nBACKFILL_FLAVOURS = 'one' = { 5, 100 };\n\n" in text
    assert "\nBACKFILL_MAX_CORES = 4\n" in text


@pytest.mark.parametrize(
    "assignment",
    [
        "TYPO=1",
        "BACKFILL_MAX_JOBS",
        "BACKFILL_MAX_MINUTES=2h",
        "SLURM_GAHP=a\nB=1",
        "SLURM_GAHP=a\\",
        "BACKFILL_PARTITION=a",
    ],
)
def test_set_refuses_what_the_route_could_not_use(assignment):
    with pytest.raises(BadRequest):
        chosen_settings([assignment])
