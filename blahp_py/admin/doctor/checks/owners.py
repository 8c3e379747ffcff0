"""That the set-up has taken nothing from the cluster's owners: no rule of theirs, and not their room in the queue."""

from blahp_py.admin.common.associations import FENCE_ACCOUNT
from blahp_py.admin.common.enforcement import ENFORCE, some_of
from blahp_py.admin.common.slurm_conf import Entry, merged, word_set
from blahp_py.admin.doctor.finding import DATABASE, Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey

_LISTS = ("accountingstorageenforce", "preemptparameters", "slurmctldparameters", "denyaccounts")
_NO_RULE = {"none", "preempt/none", "off", "0"}
_IMPLIED = {
    "1": {"associations"},
    "2": {"associations", "limits"},
    "all": {"associations", "limits", "qos", "safe", "wckeys"},
}


def rules(survey: Survey) -> Findings:
    conf = survey.cluster.conf
    keys = dict.fromkeys(entry.key.lower() for entry in conf.entries if entry.is_ours and not entry.subject)
    rivals = [conf.cluster_wide(key) for key in keys]
    rivals += [conf.partition_entries(name, "DenyAccounts") for name in conf.owners_partitions]
    yield from dict.fromkeys(finding for entries in rivals for finding in _overridden(entries))
    if survey.cluster.has_accounting and conf.is_set_by_us(ENFORCE):
        yield from _locked_out(survey)


def job_table(survey: Survey) -> Findings:
    cluster = survey.cluster
    size, share = int(cluster.setting("MaxJobCount")), cluster.pilots_share
    caps = [(survey.number("BACKFILL_MAX_JOBS"), survey.knob_place("BACKFILL_MAX_JOBS"), "Set BACKFILL_MAX_JOBS = {}.")]
    if cluster.has_accounting:
        lowering = f"Run sacctmgr modify account {FENCE_ACCOUNT} set GrpSubmitJobs={{}}."
        caps.append((cluster.accounting.fence_limit, DATABASE, lowering))
    for cap, place, fix in caps:
        if cap and cap > share:
            level = fault if cap > 2 * share else warning
            problem = (
                f"{cap} pilots, and those that ended within MinJobAge, can fill Slurm's MaxJobCount of {size}. "
                "The owners could then submit nothing."
            )
            yield level(problem, place, f"{fix.format(share)} Or set MaxJobCount={4 * cap} and restart slurmctld.")


def _overridden(entries: list[Entry]) -> Findings:
    theirs = [entry for entry in entries if not entry.is_ours]
    if not theirs or not entries[-1].is_ours:
        return
    ours, owners = entries[-1], theirs[-1]
    if lost := ",".join(sorted(_meaning(owners) - _meaning(ours))):
        problem = f"This line overrides {owners.key}={owners.value} of {owners.place}, and drops {lost}."
        is_list = ours.key.lower() in _LISTS
        fix = f"Set {ours.key}={merged(owners.value, ours.value)}." if is_list else "Delete it."
        yield fault(problem, ours.place, f"{fix} Or run blahp-py init again, which merges the two.")


def _meaning(entry: Entry) -> set[str]:
    said = word_set(entry.value) - _NO_RULE
    if not entry.sets(ENFORCE):
        return said
    return {implied for word in said for implied in _IMPLIED.get(word, {word})}


def _locked_out(survey: Survey) -> Findings:
    if strangers := survey.cluster.accounting.users_without_association(survey.grid_users):
        problem = f"The fence locks out {some_of(strangers)}, who submitted lately where they have no association."
        yield fault(problem, DATABASE, f"For each, run sacctmgr add user {strangers[0]} account=ACCOUNT.")
