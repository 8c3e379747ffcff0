"""The blocks that the guard makes on its own initiative: shows each listing to the detector, and acts on its word."""

import contextlib
import logging
from collections.abc import Collection, Iterable

from blahp_py.concurrency.tasks import loop_time, spawn, wait_up_to
from blahp_py.guard.black_holes import WINDOW_SECONDS, Detector, Judgement, Rules
from blahp_py.guard.blocklist import Blocklist
from blahp_py.guard.blocks import BLOCKED, is_own, state_of, subject_of
from blahp_py.guard.cluster_info import ClusterInfo
from blahp_py.guard.host import GuardHost
from blahp_py.guard.runs import failed_to_launch, run_of
from blahp_py.job.attempt import Attempt
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.ledger.records import Decision
from blahp_py.text import excerpt

log = logging.getLogger(__name__)

USUAL_CLUSTER_SIZE = 4
"""Where Slurm hides its nodes, we assume few."""
FOLDERS_PER_LISTING = 20
FOLDER_PATIENCE = 1


class OwnBlocks:
    """On one cluster."""

    def __init__(self, host: GuardHost, blocklist: Blocklist, clusters: ClusterInfo, cluster: str) -> None:
        self._host, self._blocklist, self._clusters, self._cluster = host, blocklist, clusters, cluster
        self._detector = Detector(host.user, cluster)
        self._partitions: set[str] = set()
        """Those in which this user's jobs have run."""
        self._has_folder: dict[str, bool] = {}
        """By tag, for jobs that failed to launch."""
        self._logged_at: dict[str, float] = {}

    async def observe(self, jobs: Iterable[SlurmJob]) -> None:
        now = self._host.now()
        recent = [job for job in jobs if job.started_at > now - WINDOW_SECONDS]
        await self._find_folders([job.name for job in recent if failed_to_launch(job)])
        runs = {}
        for job in recent:
            run = run_of(job, self._host.attempt(job.name), self._has_folder.get(job.name, False))
            if run:
                runs[job.id, job.started_at] = run
                self._partitions.add(job.partition)
        self._detector.observe(runs, now)

    async def judge(self) -> None:
        settings, blocks = self._host.settings, await self._blocklist.current()
        if not (blocks.own(self._cluster) or 0 < settings.node_guard_failures <= self._detector.longest_streak()):
            return
        layout = await self._clusters.layout(self._cluster)
        size = len(layout.of(",".join(sorted(self._partitions)))) or USUAL_CLUSTER_SIZE
        rules = Rules(settings.node_guard_failures, 60 * settings.node_guard_block_minutes, size)
        judgement = self._detector.judge(self._blocklist.blocks, rules, self._host.now())
        for decision in judgement.releases:
            self._carry_out(decision)
        for decision in judgement.blocks:
            if not settings.report_only:
                self._carry_out(decision)
            elif self._is_time_to_log(f"block {decision.subject}"):
                log.warning("node guard: would block %s, but for report_only: %s", decision.subject, decision.reason)
        self._alert(judgement, rules)

    def is_undecided(self) -> bool:
        """Whether another listing would soon say more."""
        return any(map(self.is_open_case, self._detector.failing_nodes(self._host.now())))

    def is_open_case(self, node: str) -> bool:
        """Whether it is worth a listing to learn early of more failures on the node."""
        now, failures = self._host.now(), self._host.settings.node_guard_failures
        held = self._blocklist.blocks.on_node(self._cluster, node)
        if not failures or any(is_own(each) and state_of(each, now) == BLOCKED for each in held):
            return False
        opened_at = max((each.at for each in held if is_own(each)), default=0)
        return not self._detector.is_old_suspect(node, opened_at, failures, now)

    async def _find_folders(self, tags: Collection[str]) -> None:
        self._has_folder = {tag: self._has_folder[tag] for tag in tags if tag in self._has_folder}
        attempts = [self._host.attempt(tag) for tag in tags if tag not in self._has_folder]
        unread = [attempt for attempt in attempts if attempt][-FOLDERS_PER_LISTING:]
        await wait_up_to(FOLDER_PATIENCE, *(spawn(self._find_folder(attempt)) for attempt in unread))

    async def _find_folder(self, attempt: Attempt) -> None:
        self._has_folder[attempt.tag] = False
        with contextlib.suppress(OSError):
            evidence = await self._host.evidence(attempt)
            self._has_folder[attempt.tag] = evidence.exists

    def _carry_out(self, decision: Decision) -> None:
        log.warning("node guard: %s %s: %s", decision.action, decision.subject, decision.reason)
        self._blocklist.add(decision)

    def _alert(self, judgement: Judgement, rules: Rules) -> None:
        if judgement.braked and self._is_time_to_log("brake"):
            log.error(
                "node guard: stopped, since it blocks at most %d of %d nodes at once. Find what these have in common, "
                "or block them with `blahp-py nodes block`: %s. On the first, %s",
                rules.most_blocks,
                rules.cluster_size,
                excerpt(",".join(each.subject for each in judgement.braked), 1000),
                judgement.braked[0].reason,
            )
        if judgement.suspects and self._is_time_to_log("suspects"):
            log.warning(
                "node guard: jobs keep failing quickly on %s. Nothing shows yet that the payload is not at fault, so "
                "no node is blocked.",
                excerpt(subject_of(judgement.suspects, self._cluster), 1000),
            )

    def _is_time_to_log(self, topic: str) -> bool:
        """Each listing comes to the same judgement for as long as the failures are in the window."""
        if topic in self._logged_at and loop_time() < self._logged_at[topic] + WINDOW_SECONDS:
            return False
        self._logged_at[topic] = loop_time()
        return True
