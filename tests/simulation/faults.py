"""What goes wrong. Each fault is given the world, and heals by itself. They overlap freely."""

from tests.simulation.host import Host
from tests.simulation.schedd import Schedd
from tests.simulation.slurm_port import PARKED
from tests.simulation.truth import Payload

FAULTS = {}


def fault(function):
    FAULTS[function.__name__] = function
    return function


def _lasting(world, counter, name, shortest, longest, is_excuse=True):
    seconds = world.chance.uniform(shortest, longest)
    world.note(None, "... for {:.0f} s", seconds)
    counter[name] += 1
    world.loop.later(seconds, counter.subtract, [name])
    if is_excuse:
        world.checks.note_excuse(seconds)
    return seconds


def _network(world):
    return world.networks[world.chance.choice(list(world.networks))]


def _cluster(world):
    return world.clusters[world.chance.choice(list(world.clusters))]


def _some(world, items, most):
    items = list(items)
    return world.chance.sample(items, min(len(items), world.chance.randint(1, most)))


def _at_some_await(world, strike):
    gridmanager = world.any_schedd().gridmanager
    if gridmanager:
        steps = world.chance.randint(1, world.chance.choice((10, 100, 2000)))
        gridmanager.process.after_steps(steps, lambda: gridmanager.has_left or strike(gridmanager))


# The GAHP and the gridmanager


@fault
def gahp_killed(world):
    _at_some_await(world, lambda gridmanager: world.restart(gridmanager.crash))


@fault
def gahp_killed_in_a_burst_that_is_then_given_up(world):
    schedd = world.any_schedd()
    burst = [world.submit(schedd) for _ in range(world.chance.randint(1, 15))]

    def strike(gridmanager):
        world.restart(gridmanager.crash)
        for job in burst:
            world.chance.choice((schedd.remove, lambda job: schedd.hold(job, "by its user"), lambda job: None))(job)

    if schedd.gridmanager:
        gridmanager = schedd.gridmanager
        world.loop.later(
            0.5, gridmanager.process.after_steps, world.chance.randint(1, 600), lambda: strike(gridmanager)
        )


@fault
def gridmanager_killed(world):
    _at_some_await(world, lambda gridmanager: world.restart(gridmanager.leave, False))


@fault
def two_gahps(world):
    """The old one wakes up, in the middle of its work, beside the next gridmanager's."""
    seconds = world.chance.uniform(5, 60)
    world.checks.note_excuse(seconds)
    _at_some_await(world, lambda gridmanager: world.restart(gridmanager.leave, False, seconds))


# Users and admins of HTCondor


@fault
def jobs_held(world):
    schedd = world.any_schedd()
    for job in _some(world, schedd.queue.values(), 20):
        schedd.hold(job, "by its user")


@fault
def jobs_removed(world):
    schedd = world.any_schedd()
    for job in _some(world, schedd.queue.values(), 20):
        schedd.remove(job)


@fault
def jobs_removed_by_force(world):
    schedd = world.any_schedd()
    if schedd.gridmanager and not world.plan.is_hosted:
        world.restart(schedd.gridmanager.crash)
        for job in _some(world, schedd.queue.values(), 10):
            schedd.remove(job, by_force=True)


@fault
def schedd_restarted(world):
    schedd = world.any_schedd()
    if schedd.is_running:
        world.restart(schedd.shut_down)
        world.loop.later(world.chance.choice((10, 60, 400)), world.restart, schedd.start_up)


@fault
def schedd_restored(world):
    schedd = world.any_schedd()
    backup = schedd.backup()

    def restore():
        if schedd.gridmanager:
            world.restart(schedd.gridmanager.crash)
        world.note(None, "{} is restored from its backup", schedd.title)
        schedd.restore(backup)
        world.restart(schedd.start_gridmanager_soon)

    world.loop.later(world.chance.uniform(2, 90), restore)


@fault
def schedd_silent(world):
    schedd = world.any_schedd()
    schedd.is_silent += 1
    world.loop.later(world.chance.uniform(20, 400), lambda: setattr(schedd, "is_silent", schedd.is_silent - 1))


def _run_impostor(world, real, host, title):
    impostor = Schedd(world, real.name, host, real.cluster, title)
    job = impostor.submit(PARKED)
    job.is_forgotten = True
    world.loop.later(150, impostor.remove, job)


@fault
def gateway_cloned(world):
    """With the same host name, an empty queue, and maybe a copy of the ledger."""
    real, host = world.any_schedd(), Host(world)
    if world.chance.random() < 0.5 and not world.plan.requeues:
        host.copy_ledger_from(real.host)
    _run_impostor(world, real, host, "the clone")


@fault
def started_on_an_empty_spool(world):
    real = world.any_schedd()
    if real.is_running:
        world.restart(real.shut_down)
        _run_impostor(world, real, real.host, "the empty schedd")
        world.loop.later(200, world.restart, real.start_up)


@fault
def iwd_of_another_user(world):
    if not world.plan.is_staged:
        world.any_schedd().submit(Payload(1), mount="forbidden")


# Slurm


@fault
def controller_down(world):
    _lasting(world, _network(world).faults, "down", 5, 240)


@fault
def controller_slow(world):
    _lasting(world, _network(world).faults, "slow", 5, 90)


@fault
def answers_lost(world):
    _lasting(world, _network(world).faults, "losing answers", 2, 60)


@fault
def user_name_unknown(world):
    _lasting(world, _network(world).faults, "listing nothing", 10, 200, is_excuse=False)


@fault
def accounting_down(world):
    _lasting(world, _network(world).faults, "accounting down", 10, 200, is_excuse=False)


@fault
def rate_limit(world):
    _lasting(world, _network(world).faults, "rate limit", 20, 120)


@fault
def sbatch_wrapper_submits_twice(world):
    _lasting(world, _network(world).faults, "submitting twice", 2, 20, is_excuse=False)


@fault
def submit_limit(world):
    network = _network(world)
    network.submit_limit = world.chance.randint(0, 40)
    world.loop.later(world.chance.uniform(30, 500), setattr, network, "submit_limit", None)


@fault
def state_lost(world):
    """Slurm then gives its numbers out again, also to jobs that the user submits by hand."""
    name = world.chance.choice(list(world.clusters))
    cluster = world.clusters[name]
    seconds = _lasting(world, world.networks[name].faults, "down", 45, 55)
    world.loop.later(seconds - 1, cluster.lose_state)
    for _ in range(world.chance.randint(0, 150)):
        world.loop.later(seconds, cluster.enqueue, "by-hand", "/tmp", Payload(world.chance.uniform(20, 100)))


@fault
def preemption(world):
    cluster = _cluster(world)
    for job in _some(world, cluster.with_state("RUNNING"), 20):
        cluster.stop(job, "PREEMPTED", "preemption")


@fault
def time_limit(world):
    cluster = _cluster(world)
    for job in _some(world, cluster.with_state("RUNNING"), 5):
        cluster.stop(job, "TIMEOUT", "its time limit")


@fault
def admin_cancels(world):
    cluster = _cluster(world)
    for job in _some(world, cluster.with_state("RUNNING", "PENDING"), 8):
        cluster.stop(job, "CANCELLED", "an admin's cancel")


@fault
def admin_holds(world):
    cluster = _cluster(world)
    for job in _some(world, (job for job in cluster.with_state("PENDING") if job.owner), 4):
        cluster.hold(job)


@fault
def node_failure(world):
    cluster = _cluster(world)
    node = world.chance.choice(cluster.nodes)
    cluster.fail_node(node)
    world.failed_nodes.add(node)


# The gateway's host


@fault
def file_system_hangs(world):
    mount = world.chance.choice(world.plan.mounts)
    if mount not in world.disk.hung:
        seconds = world.chance.choice((10, 60, 260))
        world.disk.hung[mount] = world.loop.create_future()
        world.loop.later(seconds, lambda: world.disk.hung.pop(mount).set_result(None))
        world.checks.note_excuse(seconds)


@fault
def file_system_times_out(world):
    mount, seconds = world.chance.choice(world.plan.mounts), world.chance.uniform(5, 120)
    world.disk.timing_out.add(mount)
    world.loop.later(seconds, world.disk.timing_out.discard, mount)
    world.checks.note_excuse(seconds)


@fault
def ledger_disk_full(world):
    host = world.any_schedd().host
    seconds = _lasting(world, host.faults, "full", 5, 120)
    host.has_lost_entries = True
    host.set_writable(False)
    world.loop.later(seconds, lambda: host.set_writable(not host.faults["full"]))


@fault
def ledger_unreadable(world):
    host = world.any_schedd().host
    _lasting(world, host.faults, "unreadable", 5, 60)
    host.has_lost_entries = True


@fault
def ledger_deleted(world):
    world.any_schedd().host.delete_ledger()


@fault
def ledger_and_gahp_lost(world):
    def strike(gridmanager):
        world.restart(gridmanager.crash)
        gridmanager.schedd.host.delete_ledger()

    _at_some_await(world, strike)


@fault
def clock_jumps(world):
    host, seconds = world.any_schedd().host, world.chance.choice((-3600, -90, 90, 3600))
    host.clock_offset += seconds
    world.loop.later(world.chance.uniform(30, 300), lambda: setattr(host, "clock_offset", host.clock_offset - seconds))


LOSES_LEDGER = {"ledger_disk_full", "ledger_unreadable", "ledger_deleted", "ledger_and_gahp_lost"}
