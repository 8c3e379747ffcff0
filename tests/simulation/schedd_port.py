"""What a GAHP learns from condor_q and condor_history."""

import asyncio

from blahp_py.gateway.ports import ScheddUnavailable
from blahp_py.job.orphans import ScheddJob, ScheddView


class ScheddPort:
    def __init__(self, schedd):
        self._schedd = schedd

    async def caller(self):
        return self._schedd.world.plan.caller

    async def view(self, job_directories):
        schedd = self._schedd
        schedd.questions.append(schedd.world.loop.now)
        await asyncio.sleep(0.1)
        if schedd.is_silent or not schedd.is_running:
            raise ScheddUnavailable("Failed to fetch ads")
        jobs = {}
        for directory in job_directories:
            job = schedd.queue.get(directory) or schedd.history.get(directory)
            if job:
                jobs[directory] = ScheddJob(
                    job.id, job.status, job.status_since, job.gahp_id * (directory in schedd.queue)
                )
        return ScheddView(f"home_bl_{schedd.name}_", jobs)
