"""The simulator must be able to fail. Each of these takes one safeguard out of the gateway."""

import contextlib
import math
from unittest import mock

from blahp_py.gateway import adoption as adopter
from blahp_py.gateway import attempts, clusters, gateway, orphans, performer, poller
from blahp_py.guard import black_holes
from blahp_py.job import adoption, ending, events, life, resuming
from blahp_py.job import orphans as orphan_rule
from blahp_py.job.adoption import Verdict
from blahp_py.job.evidence import Evidence
from blahp_py.job.orphans import Finding, Judgement
from tests.simulation import folders

SAFEGUARDS = {}


def without(safeguard):
    """Registers a function that returns the patches, each as (owner, name, replacement)."""

    def register(patches):
        @contextlib.contextmanager
        def removed():
            with contextlib.ExitStack() as stack:
                for patch in patches():
                    stack.enter_context(mock.patch.object(*patch))
                yield

        SAFEGUARDS[safeguard] = removed
        return patches

    return register


def returning(value):
    async def replacement(*_arguments, **_options):
        return value

    return replacement


@without("a job that a listing lacks is asked for by its id")
def _():
    return [(performer.Performer, "_is_in_queue", returning(False))]


@without("a job that the schedd does not list is left alone")
def _():
    judge = orphan_rule.judge

    def hasty(*arguments):
        judgement = judge(*arguments)
        return Judgement(Finding.UNWANTED, "not listed") if judgement.finding is Finding.UNACCOUNTED else judgement

    return [(orphan_rule, "judge", hasty)]


@without("a job of another SLURM_CONF is left alone")
def _():
    return [(ending, "_may_be_live_elsewhere", lambda *_: False)]


@without("a node is blocked only while jobs do well elsewhere")
def _():
    return [(black_holes.Detector, "_contrast", lambda *_: "jobs failed"), (black_holes.Rules, "most_blocks", 8)]


@without("a live job is adopted even if its id was once in use")
def _():
    verdict = adoption.verdict

    def hasty(earlier):
        is_named_and_live = earlier.condor.named_at and not earlier.condor.cancel_at
        return Verdict.PASS if is_named_and_live else verdict(earlier)

    return [(adoption, "verdict", hasty)]


@without("a release waits for the earlier run to end")
def _():
    verdict = adoption.verdict
    return [
        (
            adoption,
            "verdict",
            lambda earlier: Verdict.PASS if earlier.condor.cancel_at else verdict(earlier),
        )
    ]


@without("an id is confirmed just before its cancel")
def _():
    cancel, send = life._cancel, clusters.Cluster._send_cancels

    def trusting(attempt, now):
        return cancel(attempt._replace(slurm=attempt.slurm._replace(confirmed_until=math.inf)), now)

    async def unchecked(cluster, cancels):
        await send(cluster, [each._replace(name="", confirmed_until=math.inf) for each in cancels])
        return set(cancels)

    return [(life, "_cancel", trusting), (clusters.Cluster, "_send_cancels", unchecked)]


@without("a job waits in the gateway while the queue is full")
def _():
    return [(attempts.AttemptMaker, "_let_wait", returning(False))]


@without("an attempt's folder is removed before another attempt is made")
def _():
    async def only_noted(self, attempt):
        self._driver.tell(attempt.tag, events.Withdrawn())

    return [(performer.Performer, "_withdraw", only_noted)]


@without("a repeated submission finds its attempt by its folder")
def _():
    earlier_attempts = adopter.Adopter.earlier_attempts

    async def by_ledger_alone(self, job):
        found = await earlier_attempts(self, job)
        return {tag: trace for tag, trace in found.items() if not self._driver[tag].was_lost}

    return [(adopter.Adopter, "earlier_attempts", by_ledger_alone)]


@without("an exit record that NFS shows late is waited for")
def _():
    return [(ending, "RECORD_WAIT", 0)]


@without("orphans are looked for")
def _():
    return [(orphans.Orphans, "run_round", returning(None))]


@without("listings keep a gap")
def _():
    return [(poller, "MIN_GAP", 0)]


@without("a file system's time-out is not taken for ours")
def _():
    refresh_proxy = gateway.Gateway.refresh_proxy

    async def forgiving(self, gahp_id, path):
        with contextlib.suppress(gateway.GatewayError):
            await refresh_proxy(self, gahp_id, path)

    return [(gateway.Gateway, "refresh_proxy", forgiving)]


@without("only a job that asks for it is resumed")
def _():
    return [(Evidence, "is_resumable", property(lambda evidence: evidence.exists))]


@without("a checkpoint that NFS shows late is waited for")
def _():
    return [(resuming, "may_have_saved_unseen", lambda _: False)]


@without("a held job keeps its checkpoint")
def _():
    return [(folders, "may_run_again", lambda _: False)]
