"""One change of the tree, carried to Slurm first, so that no route charges an account that is not there."""

import dataclasses

from blahp_py.admin.common.associations import Accounting
from blahp_py.admin.common.cluster import Cluster
from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.common.included_files import reconfigure
from blahp_py.admin.common.mapfile import mapped_users
from blahp_py.admin.common.output import warn
from blahp_py.admin.common.slurm_changes import Command, run_in_order
from blahp_py.admin.groups import routes
from blahp_py.admin.groups.accounts import Accounts, why_shares_are_ignored
from blahp_py.admin.groups.places import check_places, pilots_targets
from blahp_py.backfill import group_file
from blahp_py.backfill.groups import Group, Tree
from blahp_py.config.loading import Config
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.host.files import replace_file


class Change:
    def __init__(self, before: Tree, after: Tree, condor: HTCondor, config: Config) -> None:
        self._before, self._after = before, after
        self._condor, self._config = condor, config
        self._users = list(mapped_users(condor))
        self._cluster_names = sorted({target.cluster for target in pilots_targets(after, condor, config.settings)})
        self._lacking: set[str] = set()
        """The groups whose account some cluster does not have, or may not have."""
        self._is_blind = False
        self._warned: set[str] = set()

    def commands(self) -> list[Command]:
        """Raises BadRequest for a tree that Slurm must not get."""
        return [command for name in self._cluster_names for command in self._commands(name)]

    def carry_out(self, commands: list[Command], is_confirmed: bool) -> list[Command]:
        """Returns what is left to Slurm's admin. `is_confirmed` says that they have done what cannot be seen."""
        left = commands
        # A new user is a grid user only after the first round, and then gets the VOs' accounts.
        for _ in range(2):
            if left and not self._is_blind:
                failed = run_in_order(Cluster(self._config), left)
                self._lacking.clear()
                left = self.commands()
                if failed:
                    break
        if is_confirmed and self._is_blind:
            left, self._lacking = [], set()
        self._save()
        self._warn_of_inherited_members()
        return left

    def _warn_of_inherited_members(self) -> None:
        for group in self._after:
            old = self._before.get(group.name)
            if old and "." in group.name and bool(old.members) != bool(group.members):
                warn(f"{group.name} {'no longer has' if group.members else 'now has'} its parent's members.")

    def _commands(self, cluster_name: str) -> list[Command]:
        cluster = Cluster(self._config, cluster_name)
        try:
            if self._condor.is_hosted:
                raise GatewayError("Slurm is on the login node.")
            check_places(self._after, self._before, cluster, self._config.settings)
            self._warn_once(why_shares_are_ignored(cluster) if self._after else "")
            return self._commands_by(cluster.accounting) if cluster.has_accounting else []
        except BadRequest:
            raise
        except GatewayError as error:
            self._warn_once(f"Slurm's accounts cannot be read. {error}")
            self._is_blind = True
            return self._commands_by(Accounting(cluster_name, lambda *_: []))

    def _commands_by(self, database: Accounting) -> list[Command]:
        accounts = Accounts(self._after, database, self._users)
        accounts.check()
        for group in self._after:
            if not (self._was_ready(group) if self._is_blind else accounts.is_ready(group)):
                self._lacking.add(group.name)
        return accounts.commands(self._before)

    def _was_ready(self, group: Group) -> bool:
        """And needs nothing new."""
        old = self._before.get(group.name)
        if old is None or not group.has_account:
            return False
        has_same_qos = self._before.setting(old, "qos") == self._after.setting(group, "qos")
        return has_same_qos and set(self._after.members(group)) <= set(self._before.members(old))

    def _save(self) -> None:
        tree = Tree([dataclasses.replace(each, has_account=each.name not in self._lacking) for each in self._after])
        group_file.write(tree)
        replace_file(routes.PATH, routes.configuration(tree))
        reconfigure(self._condor, "BACKFILL_JOBS_OF_A_ROUTE")

    def _warn_once(self, message: str) -> None:
        if message and message not in self._warned:
            self._warned.add(message)
            warn(message)
