"""What the parts of the backend share."""

from collections.abc import Sequence
from dataclasses import dataclass

from blahp_py.archive.database import Archive
from blahp_py.archive.location import ArchiveError
from blahp_py.portal.access.roles import Caller
from blahp_py.portal.commands import CommandLine, Done
from blahp_py.portal.refusals import Refused
from blahp_py.portal.sync_loop import SyncLoop


@dataclass(frozen=True)
class Context:
    archive: Archive
    sync_loop: SyncLoop
    commands: CommandLine

    def require_gateway(self) -> None:
        if not self.sync_loop.runs_on_gateway:
            raise Refused("This portal only shows an archive. Use the portal or the commands on the gateway itself.")

    def require_archive(self) -> None:
        """For what can do without it, and so should not wait for a database that is known to be away."""
        if not self.sync_loop.is_reachable:
            raise ArchiveError

    def change(self, caller: Caller, command: str, arguments: Sequence[str] = (), **options: object) -> Done:
        self.require_gateway()
        return self.commands.change(caller, command, arguments, **options)
