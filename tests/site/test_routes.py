"""The route's rules, on a plain schedd and beside a CE's defaults, read from what the gridmanager sends."""

import time

import pytest

from tests.support import routes, site

pytestmark = [pytest.mark.both_suites, pytest.mark.site("slurm", shared=True)]


def cores(count):
    return {"NodeNumber": count, "SMPGranularity": count}


REQUESTS = {
    "": {**cores(1), "RequestMemory": 2000, "BatchRuntime": 86400, "BatchRuntimeMin": None, "WholeNodes": False},
    "+xcount = 4 | request_cpus = 2": {**cores(4), "RequestMemory": 8000, "GPUNumber": None},
    '+XCOUNT = "3" | +maxMemory = "300"': {**cores(3), "RequestMemory": 300},
    "request_cpus = 2 | request_memory = 2GB": {**cores(2), "RequestMemory": 2048},
    "+NodeNumber = 8": {**cores(8), "RequestMemory": 12000},
    "+maxMemory = 700 | request_memory = 900 | +maxWallTime = 30": {"RequestMemory": 700, "BatchRuntime": 1800},
    "+BatchRuntime = 59 | +BatchRuntimeMin = 1": {"BatchRuntime": 60, "BatchRuntimeMin": 60},
    "+maxWallTime = 600 | +minWallTime = 20": {"BatchRuntime": 36000, "BatchRuntimeMin": 1200},
    "+minWallTime = 2000": {"BatchRuntime": 120000, "BatchRuntimeMin": 120000},
    'request_gpus = 2 | +GPUModel = "a100"': {"GPUNumber": 2, "GPUModel": "a100"},
    "+WantWholeNode = true": {"WholeNodes": True, "HostNumber": None, "RequestMemory": None},
    "+WholeNodes = true | +maxMemory = 9000": {"WholeNodes": True, "RequestMemory": 9000},
    '+WantWholeNode = true | +JobFlavour = "espresso"': {"RequestMemory": None, "BatchRuntime": 600},
    "request_cpus = 1": {"RequestDisk": None},
    "request_disk = 20GB": {"RequestDisk": 20 * 1024**2},
    "request_disk = 1000 * RequestCpus | request_cpus = 2": {"RequestDisk": 2000},
    '+RequestDisk = "plenty" | +remote_RequestDisk = 1': {"RequestDisk": None},
    '+JobFlavour = "espresso"': {"BatchRuntime": 600, "RequestMemory": 500},
    '+JobFlavour = "Espresso" | +xcount = 2 | +maxWallTime = 15': {"BatchRuntime": 900, "RequestMemory": 1000},
    '+JobFlavour = "lunchbreak"': {"BatchRuntime": 3600},
    '+JobFlavour = "mañana"': {"BatchRuntime": 86400},
    '+JobFlavour = "nextweek"': {"BatchRuntime": 604800},
    "accounting_group = physics": {"JobAccountingGroup": "physics", "BatchProject": None},
}

REFUSALS = {
    "+xcount = 9": "9 cores; ask for 1 to 8",
    "request_cpus = 9": "9 cores",
    "+xcount = 0": "0 cores",
    "request_memory = 12001": "12001 MiB of memory; ask for 1 to 12000",
    "+maxMemory = 0": "0 MiB",
    '+maxMemory = "2GB"': "must be plain numbers",
    "+xcount = {1, 2}": "Backfill refused",
    "request_gpus = 3": "3 GPUs; ask for 0 to 2",
    "+maxWallTime = 10081": "10081 minutes; ask for 1 to 10080",
    "+BatchRuntime = 0": "0 minutes",
    '+JobFlavour = "espresso" | +minWallTime = 11': "minWallTime is 11 minutes; ask for 0 to the job's 10",
    "+HostNumber = 2 | +WholeNodes = true": "several nodes",
    "+NodeNumber = 8 | +SMPGranularity = 4": "several nodes",
    "universe = parallel | machine_count = 2": "runs vanilla-universe jobs",
    "container_image = docker://debian": "no container images",
    "universe = docker | docker_image = debian": "no container images",
    '+SingularityImage = "/images/el9"': "no container images",
    '+JobFlavour = "ristretto"': "'ristretto'; choose one of: espresso, lunchbreak, mañana, nextweek.",
    '+JobFlavour = "Mine" | +Mine = {1, 1}': "unknown JobFlavour 'Mine'",
    "universe = grid | grid_resource = batch slurm": "submit a vanilla-universe job",
}

PLACES = {
    "Queue": "hpc",
    "BatchQueue": "hpc",
    "BatchProject": "owners",
    "BatchExtraSubmitArgs": "--partition=hpc --qos=high",
    "CERequirements": "Qos",
    "JobDirectory": "home_bl_other_other_999.0_1",
    "GridResource": "batch pbs",
    "gridtype": "pbs",
}
CLAIMS = dict.fromkeys(["JobOwner", "JobIdentity", "VirtualOrganisation", "x509UserProxySubject"], "forged")
CLAIMS |= dict.fromkeys(["AuthTokenSubject", "AuthTokenIssuer", "AuthTokenGroups", "x509UserProxyVOName"], "forged")
CONFINED = {
    "Queue": "backfill",
    "BatchProject": None,
    "BatchExtraSubmitArgs": None,
    "GridResource": "batch slurm",
    "gridtype": "slurm",
    "JobOwner": "pilot",
}
ANONYMOUS = {"JobIdentity": None, "VirtualOrganisation": None, "x509UserProxySubject": None}
IMITATION = ("universe = grid", "grid_resource = batch slurm", '+RoutedBy = "someone"')


@pytest.fixture(scope="module", params=routes.HOSTS)
def schedd(request):
    return routes.start_schedd(
        request.param,
        "BACKFILL_MAX_CORES = 8",
        "BACKFILL_MAX_MEMORY = 12000",
        "BACKFILL_MAX_GPUS = 2",
        "BACKFILL_TRUSTED_USERS = hpc",
    )


def attributes(prefix, values, spell=str):
    return [f'+{spell(prefix + name)} = "{value}"' for name, value in values.items()]


def assert_confined(schedd, grid_job):
    ad = routes.submit_ad(schedd, grid_job)
    assert routes.pick(ad, CONFINED) == CONFINED
    assert "Qos" not in ad["cerequirements"]
    assert ad["jobdirectory"] == "home_bl_" + schedd.await_ad(grid_job, 'GridJobId != ""')["GridJobId"].split()[2]
    return ad


def test_requests_reach_the_gateway(schedd):
    jobs = {request: schedd.submit("true", *request.split("|"), spool=False) for request in REQUESTS}
    found = {request: routes.pick(routes.routed_ad(schedd, job), REQUESTS[request]) for request, job in jobs.items()}
    assert found == REQUESTS
    for job in jobs.values():
        assert f'RoutedFromJobId == "{job}"' in routes.routed_ad(schedd, job)["cerequirements"]
        assert "minWallTime" not in str(schedd.ad(schedd.routed_id(job)).get("OnExitHold"))


def test_late_materialized_jobs_are_routed(schedd):
    factory = "executable = /bin/true\nmax_materialize = 2\n+xcount = $(Process) + 1\nqueue 2"
    schedd.run("condor_submit", "-", input=factory, user="pilot", cwd="/home/pilot")
    cluster = site.wait(lambda: schedd.queue("JobMaterializeLimit == 2"), "the factory's jobs")[0]["ClusterId"]
    assert [routes.submit_ad(schedd, schedd.routed_id(f"{cluster}.{proc}"))["nodenumber"] for proc in (0, 1)] == [1, 2]


def test_what_cannot_run_is_refused_with_the_reason(schedd):
    for request, reason in REFUSALS.items():
        assert reason in routes.refusal(schedd, *request.split("|"), spool=False), request


def test_no_attribute_leaves_the_partition_or_forges_an_identity(schedd):
    spellings = [("", str), ("remote_", str), ("remote_", str.upper), ("default_", str), ("orig_", str), ("set_", str)]
    wishes = PLACES | CLAIMS | {"Qos": "high", "GridJobId": "batch slurm other_other_999.0_1"}
    jobs = [schedd.submit("sleep 600", *attributes(prefix, wishes, spell)) for prefix, spell in spellings]
    for job in jobs:
        ad = assert_confined(schedd, schedd.routed_id(job))
        assert routes.pick(ad, ANONYMOUS) == ANONYMOUS


def test_expressions_are_fixed_when_the_job_is_routed(schedd):
    def later(now, then):
        return f"(JobUniverse == 5 ? {now} : {then})"

    sizes = [f"+xcount = {later(1, 64)}", f"+maxMemory = {later(10, 0)}", f"+maxWallTime = {later(1, 99999)}"]
    place = ['+BatchQueue = RoutedBy is undefined ? "backfill" : "hpc"', "+remote_BatchExtraSubmitArgs = RoutedBy"]
    ad = assert_confined(schedd, schedd.routed_id(schedd.submit("sleep 600", *sizes, *place)))
    limits = {**cores(8), "RequestMemory": 1, "BatchRuntime": 604800}
    assert routes.pick(ad, limits) == limits


def test_a_job_edited_before_routing_is_checked_again(schedd):
    job = schedd.submit("sleep 600", "hold = true", spool=False)
    schedd.run("condor_qedit", job, "xcount", "64", "BatchQueue", '"hpc"', user="pilot")
    schedd.run("condor_release", job, user="pilot")
    held = schedd.await_ad(job, 'regexp("Backfill", HoldReason)')
    assert held["HoldReason"] == "Backfill refused: the job asks for 64 cores; ask for 1 to 8."
    assert "RoutedToJobId" not in held

    schedd.run("condor_qedit", job, "xcount", "2", user="pilot")
    schedd.run("condor_release", job, user="pilot")
    assert assert_confined(schedd, schedd.routed_id(job))["nodenumber"] == 2


def test_an_imitated_or_edited_grid_job_stays_confined(schedd):
    remote = {name: value for name, value in PLACES.items() if name != "CERequirements"} | {"JobOwner": "forged"}
    wishes = attributes("", PLACES) + attributes("remote_", remote)
    job = schedd.submit("sleep 600", *IMITATION, *wishes, "hold = true", spool=False)
    for line in [*wishes, '+remote_CERequirements = Qos == "high"', "+JobUniverse = 5"]:
        name, _, value = line[1:].partition(" = ")
        schedd.run("condor_qedit", job, name, value, user="pilot", check=False)
    schedd.run("condor_release", job, user="pilot")
    assert_confined(schedd, job)

    assert "submit a vanilla-universe job" in routes.refusal(
        schedd, *IMITATION, "+remote_CERequirements = Qos", spool=False
    )
    # The schedd overrules a cluster's GlobalJobId by itself, but not that of a later job in the cluster.
    renamed = "\n".join([*IMITATION, "executable = /bin/true", '+GlobalJobId = "other#999.$(Process)#1"', "queue 2"])
    assert "submit a vanilla" in schedd.run("condor_submit", "-", input=renamed, user="pilot", check=False).stderr


def test_a_job_cannot_change_its_universe(schedd):
    job = schedd.submit(
        "true", "hold = true", f"+JobUniverse = time() < {int(time.time()) + 3600} ? 5 : 9", spool=False
    )
    schedd.run("condor_qedit", job, "JobUniverse", "9", user="pilot", check=False)
    assert schedd.ad(job)["JobUniverse"] == 5


def test_a_trusted_user_may_use_the_grid_universe(schedd):
    job = schedd.submit_to_grid("true", "batch_queue = hpc", user="hpc")
    assert routes.submit_ad(schedd, job, "hpc")["queue"] == "hpc"
