"""The variables by which sbatch takes options, as directives: those are on record, and every transport reads them."""

from blahp_py.translate.directives import Directive, read_directive
from blahp_py.translate.quoting import directive_word

# Left out are those for the job's name, its streams, arrays and waiting, which would take the job out of our sight.
_NAMED_AS_THEIR_OPTION = (
    "account", "acctg-freq", "batch", "cluster-constraint", "clusters", "constraint", "container", "core-spec",
    "cpus-per-gpu", "delay-boot", "distribution", "export", "gpu-bind", "gpu-freq", "gpus", "gpus-per-node",
    "gpus-per-socket", "gpus-per-task", "gres", "gres-flags", "hint", "mem-bind", "mem-per-cpu", "mem-per-gpu",
    "network", "partition", "profile", "qos", "reservation", "signal", "thread-spec", "threads-per-core", "tres-bind",
    "tres-per-task", "wait-all-nodes", "wckey",
)  # fmt: skip
_WITH_VALUE = {
    **{"SBATCH_" + option.upper().replace("-", "_"): option for option in _NAMED_AS_THEIR_OPTION},
    "SBATCH_BURST_BUFFER": "bb",
    "SBATCH_CPU_FREQ_REQ": "cpu-freq",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_REQ_SWITCH": "switches",
    "SBATCH_SEGMENT_SIZE": "segment",
    "SBATCH_TIMELIMIT": "time",
    "SLURM_CLUSTERS": "clusters",
    "SLURM_HINT": "hint",
}
_FLAGS = {
    "SBATCH_NO_REQUEUE": "no-requeue",
    "SBATCH_OVERCOMMIT": "overcommit",
    "SBATCH_REQUEUE": "requeue",
    "SBATCH_SPREAD_JOB": "spread-job",
    "SBATCH_USE_MIN_NODES": "use-min-nodes",
}
_WITH_OPTIONAL_VALUE = {
    "SBATCH_EXCLUSIVE": "exclusive",
    "SBATCH_GET_USER_ENV": "get-user-env",
    "SBATCH_NO_KILL": "no-kill",
}


def directives_for(variables: dict[str, str]) -> list[Directive]:
    options = {name: _option(name, value) for name, value in sorted(variables.items())}
    return [read_directive(option, f"{name} in blah.config") for name, option in options.items() if option]


def _option(name: str, value: str) -> str:
    if name in _FLAGS:
        is_on = value.lower() in ("", "yes") or (value.isdecimal() and int(value) != 0)
        return f"--{_FLAGS[name]}" if is_on else ""
    if name in _WITH_OPTIONAL_VALUE and not value:
        return f"--{_WITH_OPTIONAL_VALUE[name]}"
    option = _WITH_VALUE.get(name) or _WITH_OPTIONAL_VALUE.get(name)
    return f"--{option}={directive_word(value)}" if option and value else ""
