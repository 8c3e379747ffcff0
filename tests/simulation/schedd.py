"""A schedd with its queue and history, and a submitter who releases what is held."""

from tests.simulation.gridmanager import Gridmanager
from tests.simulation.truth import COMPLETED, HELD, IDLE, REMOVED, RUNNING, CondorJob

MAX_RELEASES = 6


class Schedd:
    def __init__(self, world, name, host, cluster="alpha", title=""):
        self.world, self.name, self.host, self.cluster, self.title = world, name, host, cluster, title or name
        self.queue, self.history = {}, {}
        self.gridmanager = None
        self.is_running = True
        self.is_silent = 0
        self.questions = []
        """When it was asked by a GAHP."""
        self._last_cluster = 0
        self._is_starting = False

    def submit(self, payload, mount="home"):
        self._last_cluster += 1
        condor_id = f"{self._last_cluster}.0"
        directory = f"home_bl_{self.name}_{condor_id}_{len(self.world.jobs)}"
        job = CondorJob(self, condor_id, directory, f"/{mount}/{directory}", payload)
        self.queue[directory] = self.world.jobs[directory] = job
        self.set_status(job, IDLE, f"is submitted, with {payload}")
        return job

    def hold(self, job, why):
        if job.directory in self.queue and job.status in (IDLE, RUNNING):
            job.wish += 1
            self.set_status(job, HELD, f"is held: {why}")
            self.world.loop.later(self.world.chance.choice((0.5, 5, 40, 120)), self.release, job)

    def release(self, job):
        if job.directory not in self.queue or job.status != HELD:
            return
        if not self.is_running:
            self.world.loop.later(60, self.release, job)
        elif job.releases >= MAX_RELEASES:
            self.remove(job)
        else:
            job.releases += 1
            job.wish += 1
            self.set_status(job, IDLE, "is released")

    def remove(self, job, by_force=False):
        if job.directory in self.queue and job.status != COMPLETED:
            job.wish += 1
            job.removed_at = self.world.loop.now
            self.set_status(job, REMOVED, "is removed" + " by force" * by_force)
            if by_force:
                self.retire(job)

    def set_status(self, job, status, text):
        job.status, job.status_since = status, self.host.now().wall
        self.world.note(job, "{}", text)
        if self.gridmanager:
            self.gridmanager.notice(job)
        self.start_gridmanager_soon()

    def retire(self, job):
        self.world.note(job, "leaves the queue")
        self.history[job.directory] = self.queue.pop(job.directory)

    def start_gridmanager_soon(self):
        if self.gridmanager is None and not self._is_starting:
            self._is_starting = True
            self.world.loop.later(self.world.chance.uniform(1, 30), self._start_gridmanager)

    def _start_gridmanager(self):
        self._is_starting = False
        has_work = any(job.status != HELD or job.gahp_id for job in self.queue.values())
        if self.is_running and has_work and self.gridmanager is None:
            self.gridmanager = Gridmanager(self)

    def shut_down(self):
        self.is_running = False
        if self.gridmanager:
            self.gridmanager.leave()

    def start_up(self):
        self.is_running = True
        self.start_gridmanager_soon()

    def backup(self):
        return {job: (job.status, job.status_since, job.gahp_id) for job in self.queue.values()}, dict(self.history)

    def restore(self, backup):
        saved, history = backup
        # An older backup, restored since this one was made, may have dropped some of its jobs.
        for job in dict.fromkeys([*self.queue.values(), *self.history.values(), *saved]):
            keeps_its_id = job in saved and job.gahp_id and saved[job][2] == job.gahp_id
            job.has_lost_its_id |= not keeps_its_id and any(each.has_id and not each.was_told for each in job.tries)
            if job in saved:
                self._restore_job(job, *saved[job])
            elif job.directory not in history or job.status not in (COMPLETED, REMOVED):
                # The second: an older backup had brought it back to life, and this history says nothing of that life.
                job.is_forgotten = True
        self.queue, self.history = {job.directory: job for job in saved}, history

    def _restore_job(self, job, status, status_since, gahp_id):
        """A run that is under way goes on. One that HTCondor has heard the end of, or has given up, may be repeated."""
        wanted = [each for each in job.tries if each.is_wanted]
        going_on = wanted and not any(each.was_told for each in wanted)
        if status not in (IDLE, RUNNING) or job.status not in (IDLE, RUNNING) or not going_on:
            job.wish += 1
        job.status, job.status_since, job.gahp_id = status, status_since, gahp_id
        self.world.note(job, "is restored with status {} and id {!r}", status, gahp_id)
        if status == HELD:
            self.world.loop.later(60, self.release, job)
