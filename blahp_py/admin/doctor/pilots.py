"""Who the site's pilots are to Slurm: for each grid user, the accounts and the QOS that its jobs will get."""

from dataclasses import dataclass

from blahp_py.admin.common.associations import Association
from blahp_py.admin.doctor.survey import Survey


@dataclass(frozen=True)
class Pilot:
    user: str
    account: str
    qos: str
    association: Association | None


def pilots(survey: Survey) -> list[Pilot]:
    return [_pilot(survey, user, account) for user in survey.grid_users for account in _accounts(survey, user)]


def pilots_qos(survey: Survey) -> list[str]:
    return sorted({pilot.qos for pilot in pilots(survey) if pilot.qos})


def _accounts(survey: Survey, user: str) -> list[str]:
    """A site script's choice beats the route's. Which VO's entry a user will match cannot be known here."""
    if "account" in survey.site_options:
        return [survey.site_options["account"].lower()]
    if user in survey.charging_users:
        return survey.charging_users[user]
    if not survey.cluster.has_accounting:
        return [""]
    accounting = survey.cluster.accounting
    routed = {account for accounts in survey.account_map.values() for account in accounts}
    return sorted(routed & accounting.accounts_of(user)) or [accounting.default_accounts.get(user.lower(), "")]


def _pilot(survey: Survey, user: str, account: str) -> Pilot:
    association = None
    if survey.cluster.has_accounting:
        association = survey.cluster.accounting.association(user, account, survey.partition_name)
    usual_qos = association.usual_qos if association else ""
    return Pilot(user, account, survey.site_options.get("qos", usual_qos).lower(), association)
