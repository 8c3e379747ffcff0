"""The gridmanager names a job's JobDirectory after its pool's first collector and its GlobalJobId."""

import re

PREFIX = "home_bl_"


def job_directory(collector_host: str, global_job_id: str) -> str:
    collector = re.split(r"[?,\s]", collector_host)[0].replace(":", "_")
    return f"{PREFIX}{collector}_{re.sub('[@#]', '_', global_job_id)}"


def schedd_prefix(collector_host: str, schedd: str) -> str:
    """How the JobDirectory of each of a schedd's jobs begins."""
    return job_directory(collector_host, f"{schedd}#")
