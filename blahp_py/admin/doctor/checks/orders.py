"""The admins' orders: that only admins can give them, and that none is forgotten."""

import stat

from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey
from blahp_py.backfill import orders
from blahp_py.backfill.standby import gateway_standby, targets_on_standby


def in_force(survey: Survey) -> Findings:
    if not orders.PATH.exists():
        return
    if orders.PATH.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH) != stat.S_IROTH:
        yield fault(
            "Grid users must be able to read this file, and not to write it.", orders.PATH, "Run chmod o=r on it."
        )
    given = orders.read(orders.PATH)
    if gateway_standby(given):
        yield warning("The gateway is on standby.", orders.PATH, "To take jobs again, run blahp-py standby off.")
    for pool in survey.config.settings.pools:
        if targets_on_standby(given).keys() >= set(map(str, pool.targets)):
            problem = f"Every target of the pool {pool.name} is on standby, so its jobs are held."
            yield fault(problem, orders.PATH, f"Run blahp-py pools in-service {pool.targets[0]}.")
