"""The promises. Each is checked at the step that could break it, and some again at the end."""

import traceback
from collections import deque

from blahp_py.job.life import Stage, stage_of
from tests.simulation.folders import STAGING
from tests.simulation.truth import COMPLETED, HELD, REMOVED

MOST_A_MINUTE = {"listing": 13, "look-up": 13, "sacct": 61, "refused": 250}
CANCEL_SECONDS = 90
AFTERMATH = 250
"""For so long after an outage, a request may still fail or be slow."""


class Violation(Exception):
    def __init__(self, kind, text, job=None):
        super().__init__(f"{kind}: {text}")
        self.kind, self.job = kind, job


class Checks:
    def __init__(self, world):
        self._world = world
        self._by_gahp_id = {}
        self._requests = {}
        self._excused_until = 0
        self._has_braked = False
        self.request_count = 0

    def _require(self, holds, kind, text, job=None):
        if not holds:
            self._world.fail(Violation(kind, text, job))

    def note_excuse(self, seconds):
        """Slurm, a file system or the ledger is out of order for so long."""
        self._excused_until = max(self._excused_until, self._world.loop.now + seconds + AFTERMATH)

    # Once

    def on_payload_start(self, slurm_job):
        run, job = slurm_job.owner, slurm_job.owner.job
        # Nothing links a job of blahpd's to its next submission. docs/faults.md states that limit.
        follows_blahpd = job.running and not job.running.owner.folder and job.running.owner.is_cancelled
        self._require(job.running is None or follows_blahpd, "run twice", "two runs of the payload overlap", job)
        is_repeat = run.wishes & job.wishes_granted and not run.has_started
        self._require(not is_repeat, "run twice", "the payload starts again, and nobody has released the job", job)
        job.running, run.has_started, run.own_end, run.struck_by = slurm_job, True, None, ""
        run.last_started = slurm_job
        job.wishes_granted |= run.wishes

    def on_requeue(self, slurm_job):
        run = slurm_job.owner
        self._require(run, "harm", f"Slurm job {slurm_job.row.id}, which is not the gateway's, is requeued")
        if run:
            is_sites_wish = self._world.plan.settings.on_preemption == "requeue" and slurm_job.row.was_preempted
            is_asked = is_sites_wish or run.is_resumable or (run.job.payload.resumes and not run.has_started)
            self._require(is_asked, "run twice", "it is requeued, and has not asked for that", run.job)
            self._require(run.struck_by, "run twice", "it is requeued, and nothing has stopped it", run.job)

    def on_id(self, job, wish, gahp_id, tag, gridmanager):
        run = self._world.tries[tag]
        self._world.note(job, "{} answers the submission with {}, for {}", gridmanager.process.name, gahp_id, tag)
        self._by_gahp_id[job, gahp_id], run.has_id = run, True
        run.wishes.add(wish)
        if run.has_started:
            job.wishes_granted.add(wish)

    def note_job_of_blahpd(self, run, gahp_id):
        self._by_gahp_id[run.job, gahp_id] = run

    # No harm

    def on_cancel_request(self, job, gahp_id):
        self._world.note(job, "has {} cancelled", gahp_id)
        self._by_gahp_id[job, gahp_id].is_cancelled = True

    def on_cancel(self, slurm_job):
        run = slurm_job.owner
        self._require(run, "harm", f"Slurm job {slurm_job.row.id}, which is not the gateway's, is cancelled")
        if run:
            folder = run.folder
            cannot_run = folder and (
                not self._world.disk.existing(run.tag) or folder.claim not in ("", slurm_job.row.id)
            )
            has_twin = slurm_job.row.state == "PENDING" and sum(each.is_live for each in run.slurm_jobs) > 1
            is_stray = cannot_run or has_twin
            self._require(is_stray or not run.is_wanted or run.struck_by, "harm", "a healthy job is cancelled", run.job)
            run.was_cancelled_by_gateway |= not is_stray

    def on_withdrawal(self, run):
        self._world.note(run.job, "has {} withdrawn", run.tag)
        is_healthy = run.is_wanted and run.has_id and not run.struck_by and not self._cannot_be_found(run)
        self._require(not is_healthy or self._is_forgotten(run), "harm", "a healthy job's folder is withdrawn", run.job)

    def on_output_returned(self, run):
        other = run.job.output_of
        is_later = other and run.job.tries.index(other) > run.job.tries.index(run)
        self._require(not is_later, "harm", "an earlier run's output replaces a later one's", run.job)

    def on_removal(self, run):
        job = run.job
        self._world.note(job, "has the folder of {} removed", run.tag)
        self._require(not (job.running and job.running.owner is run), "harm", "a running job's files are deleted", job)
        if run.is_wanted and not run.struck_by and not run.folder.is_withdrawn and run.has_id:
            self._require(not run.is_live, "harm", "a waiting job's files are deleted", job)
            is_owed = run.own_end and not run.was_given_up and job.directory in job.schedd.queue
            self._require(not is_owed or job.output_of is run, "harm", "output is deleted before it is back", job)

    def on_checkpoint_removal(self, run):
        self._require(run.own_end, "harm", "the checkpoint of an unfinished job is deleted", run.job)

    def on_decision(self, decision):
        self._world.note(
            None, "decision: {} {} {}: {}", decision.policy, decision.action, decision.subject, decision.reason
        )
        self._has_braked |= decision.action == "brake" and "folders" in decision.reason
        if (decision.policy, decision.action) == ("node", "block"):
            broken = {node for cluster in self._world.clusters.values() for node in cluster.broken_nodes}
            broken |= self._world.failed_nodes
            self._require(
                decision.subject.partition("@")[0] in broken, "harm", f"the healthy {decision.subject} is blocked"
            )

    # The truth

    def on_status(self, job, gahp_id, ad, error):
        self._require(not error, "lost", f"a status request fails: {error}", job)
        if not ad or ad["JobStatus"] not in (COMPLETED, HELD, REMOVED):
            return
        run, reason = self._by_gahp_id[job, gahp_id], ad.get("HoldReason") or ad["ExitReason"]
        self._world.note(job, "is told status {} of {}: {}", ad["JobStatus"], gahp_id, reason)
        run.was_told = True
        if ad["JobStatus"] == COMPLETED:
            self._check_completion(run, ad)
        elif "Held in Slurm" in reason:
            was_held = run.struck_by or any(each.row.reason == "JobHeldAdmin" for each in run.slurm_jobs)
            self._require(was_held, "misreported", "it is not held in Slurm", job)
        else:
            self._check_hold(run, reason)

    def _check_completion(self, run, ad):
        job, told = run.job, (ad.get("ExitCode"), ad.get("ExitSignal"))
        is_running = job.running and job.running.owner is run
        self._require(not is_running, "misreported", "it is said to have ended, and is running", job)
        is_given_up = run.is_resumable and not run.own_end and not self._has_only_slurms_word(run)
        self._require(not is_given_up, "lost", "it is completed, and could have gone on from its checkpoint", job)
        if told == (0, None):
            self._require(run.own_end == told, "misreported", f"a success, but its own end is {run.own_end}", job)
            has_output = job.output_of is run or not run.folder or run is not job.tries[-1]
            self._require(has_output, "misreported", "a success without its output", job)
        elif run.own_end != told and not run.struck_by and run.is_wanted:
            # Slurm alone cannot tell a signal from an exit code.
            is_blurred = run.own_end and run.own_end[1] and self._has_only_slurms_word(run)
            self._require(is_blurred, "misreported", f"told {told}, but its own end is {run.own_end}", job)

    def _check_hold(self, run, reason):
        blames_admin = "by an admin" in reason and run.was_cancelled_by_gateway and not run.struck_by
        is_unrecorded = run.has_unwritten_mark and run.job.schedd.host.has_lost_entries
        could_know = not (is_unrecorded or self._has_only_slurms_word(run))
        self._require(not (blames_admin and could_know), "misreported", "blames an admin", run.job)
        if "could not be requeued" in reason:
            last, clusters = run.last_started, self._world.clusters.values()
            is_known = last and any(cluster.jobs.get(last.row.id) is last for cluster in clusters)
            self._require(
                not is_known or not run.is_wanted, "lost", "it is not resumed, and Slurm still has it", run.job
            )
        is_due = run.struck_by or not run.is_wanted or self._is_forgotten(run) or run.was_cancelled_by_gateway
        is_blurred = run.own_end and run.own_end[0] and self._has_only_slurms_word(run)
        self._require(is_due or is_blurred, "lost", f"a healthy job is held: {reason}", run.job)

    def _has_only_slurms_word(self, run):
        return run.job.schedd.host.has_lost_entries and not self._world.disk.existing(run.tag)

    def _cannot_be_found(self, run):
        """Neither the schedd nor the ledger kept its id, and Slurm lists nothing. Another attempt takes its place."""
        is_blind = any(network.faults["listing nothing"] for network in self._world.networks.values())
        return is_blind and not run.job.gahp_id and run.job.schedd.host.has_lost_entries

    def _is_forgotten(self, run):
        """The one limit that docs/faults.md states: neither the ledger nor Slurm's controller has it any more."""
        has_no_record = run.job.schedd.host.has_lost_entries or not run.folder
        return has_no_record and not run.is_live

    def on_proxy_refreshed(self, attempt, path, began):
        may_skip = attempt.is_foreign or attempt.outcome or self._world.loop.now > began + 20
        self._require(may_skip or path in self._world.proxies_copied, "misreported", "a proxy was not copied")

    # Never wedged

    def on_refusal(self, job, message, began, gridmanager):
        self._world.note(job, "{} refuses the submission: {}", gridmanager.process.name, message)
        if "timed out" in message:
            job.wish += 1  # HTCondor will hold it, and the gateway may act on that.
        is_due = gridmanager.has_left or began < self._excused_until or "/forbidden/" in job.iwd
        self._require(is_due, "lost", f"a submission fails for no good reason: {message}", job)

    def on_cancel_answer(self, job, error):
        self._require(not error, "lost", f"a cancel fails: {error}", job)
        waited = self._world.loop.now - job.removed_at
        if job.status == REMOVED and job.removed_at > max(self._excused_until, self._world.last_restart):
            self._require(waited < CANCEL_SECONDS, "wedged", f"condor_rm has taken {waited:.0f} s", job)

    def on_answer(self, job, seconds, limit):
        self._require(seconds < limit, "wedged", f"a request has taken {seconds:.0f} s", job)

    def on_fault(self, job, error):
        self._require(False, "fault", "".join(traceback.format_exception(error)), job)

    def on_request(self, process, kind):
        self.request_count += 1
        times, now = self._requests.setdefault((process, kind), deque()), self._world.loop.now
        times.append(now)
        while times[0] < now - 60:
            times.popleft()
        most = MOST_A_MINUTE[kind.partition(" ")[0]]
        is_excused = kind == "refused sbatch" and now < self._excused_until
        is_bounded = len(times) <= most or is_excused or process.is_stopping
        self._require(is_bounded, "load", f"{process.name} has made more than {most} requests in a minute: {kind}")

    def check_attendance(self, gridmanager):
        """Every open attempt has an action under way or a wake-up time, or else is HTCondor's to ask about."""
        driver = gridmanager.gateway.driver
        for attempt in driver.registry.all():
            if stage_of(attempt) not in (Stage.CLOSED, Stage.IN_SLURM, Stage.SUBMITTING, Stage.LEFT_BEHIND):
                self._require(driver.is_attended(attempt.tag), "wedged", f"nothing will happen to {attempt}")

    # At the end

    def check_end(self, sentinels, requests_while_quiet):
        world = self._world
        for job in world.jobs.values():
            if job not in sentinels:
                self._check_job_at_end(job)
        allowed = 20 * len(sentinels) * len(world.clusters)
        self._require(
            requests_while_quiet <= allowed, "restless", f"{requests_while_quiet} requests with nothing to do"
        )
        for schedd in world.schedds:
            recent = [at for at in schedd.questions if at > world.loop.now - 600]
            self._require(
                len(recent) <= 6, "restless", f"{schedd.title} is asked {len(recent)} times with nothing to do"
            )

    def _check_job_at_end(self, job):
        schedd, plan = job.schedd, self._world.plan
        self._require(
            job.directory not in schedd.queue, "lost", f"it is still in the queue, in status {job.status}", job
        )
        # With no evidence, the right thing is to leave a job alone.
        is_out_of_sight = plan.is_hosted and (plan.is_staged or schedd.host.has_lost_entries or job.has_lost_its_id)
        has_no_evidence = job.is_forgotten or is_out_of_sight
        for run in () if has_no_evidence else job.tries:
            is_harmless = not self._world.disk.existing(run.tag) and schedd.host.has_lost_entries and run.folder
            self._require(not run.is_live or is_harmless, "orphan", f"{run.tag} is still in Slurm", job)
            if run.tag in self._world.disk.folders and not self._may_stay(run):
                self._require(False, "litter", f"the folder of {run.tag} is still there", job)

    def _may_stay(self, run):
        """For a day if nobody has asked for its end, and for good in an Iwd that nothing points to any more."""
        host = run.job.schedd.host
        if host.has_lost_entries and (run.folder.workdir != STAGING or not run.folder.has_ended):
            return True
        if host.has_lost_entries and self._has_braked:
            return True  # So many fell due at once that an admin has been asked to look.
        if not run.folder.has_ended and not self._world.plan.has_accounting:
            return True  # Nothing shows a later GAHP that the job was in its own Slurm.
        ended = host.connection.execute("SELECT ended_at FROM attempts WHERE tag = ?", [run.tag]).fetchone()
        knows_of_cancel = run.is_cancelled and not host.has_lost_entries
        return ended is not None and ended[0] is not None and not knows_of_cancel
