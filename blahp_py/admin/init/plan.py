"""What the kit will say to Slurm, gathered before any of it is written."""

from dataclasses import dataclass

from blahp_py.admin.common.associations import FENCE_ACCOUNT
from blahp_py.admin.common.cluster import Cluster
from blahp_py.admin.common.slurm_conf import Entry, merged, word_set
from blahp_py.admin.init.patch import Patch
from blahp_py.errors import BadRequest

PARTITION_FILE, FENCE_FILE = "backfill.conf", "fence.conf"


@dataclass(frozen=True)
class Change:
    """One that reaches beyond the pilots' partition."""

    what: str
    effect: str


class Plan:
    def __init__(self, cluster: Cluster, partition: str) -> None:
        self.cluster = cluster
        self.conf = cluster.conf
        self.partition = partition
        self.patch = Patch(self.conf)
        self.lines: dict[str, list[str]] = {PARTITION_FILE: [], FENCE_FILE: []}
        self.changes: list[Change] = []
        self.chores: list[str] = []
        """What only the admin can decide or do."""
        self.pilots_qos = ""
        self._decided: set[str] = set()

    @property
    def uses_sites_partition(self) -> bool:
        return self.partition in self.conf.owners_partitions

    @property
    def owners_partitions(self) -> list[str]:
        return [name for name in self.conf.owners_partitions if name != self.partition]

    @property
    def include_offset(self) -> int:
        """Before the first partition of the site's, so that our defaults reach theirs and theirs do not reach ours."""
        offsets = (entry.main_offset for entry in self.conf.entries if entry.partition and not entry.is_ours)
        return next(offsets, len(self.conf.texts[self.conf.path]))

    def owners_value(self, key: str) -> str:
        """Their own line's, even where an earlier kit has overridden it."""
        theirs = self.conf.owners_entries(key)
        return theirs[-1].value if theirs else self.cluster.setting(key)

    def owners_partition_value(self, name: str, key: str) -> str:
        theirs = [entry for entry in self.conf.partition_entries(name, key) if not entry.is_ours]
        return theirs[-1].value if theirs else ""

    def write(self, file: str, why: str, *lines: str) -> None:
        self.lines[file] += ["", f"# {why}", *lines]

    def add_words(self, file: str, key: str, added: str, effect: str) -> None:
        """To a list-valued key, which keeps all that it has."""
        running = self.cluster.setting(key)
        if self.conf.is_set_by_us(key) or not word_set(added) <= word_set(running):
            theirs = self.owners_value(key)
            self.set(file, {key: merged("" if theirs.lower() in ("none", "0") else theirs, running, added)}, effect)

    def set(self, file: str, values: dict[str, str], effect: str) -> None:
        """Keys that are valid only together go in together, and each ends up on one line in all of the files."""
        if all(self._owners_have(key, value) for key, value in values.items()):
            return
        self._decided |= {key.lower() for key in values}
        pairs = [f"{key}={value}" for key, value in values.items()]
        theirs = [entry for key in values for entry in self.conf.owners_entries(key)]
        later = [entry for entry in theirs if entry.main_offset >= self.include_offset]
        if later:  # It would beat a line of ours.
            theirs.remove(later[-1])
            self.patch.replace(later[-1].span, "\n".join(pairs))
        else:
            self.write(file, effect, *pairs)
        for entry in theirs:
            self.patch.retire(entry, f"Merged into {later[-1].span.path.name if later else file}")
        shown = [self._shown(key, value) for key, value in values.items() if not self._is_running(key, value)]
        if shown:
            self.changes.append(Change(", ".join([*shown, "by slurm.patch"] if later else shown), effect))

    def drop(self, key: str, effect: str) -> None:
        """A line of an earlier kit that this one does without."""
        if self.conf.is_set_by_us(key) and not self.conf.owners_entries(key):
            self._decided.add(key.lower())
            self.changes.append(Change(self._shown(key, ""), effect))

    def carry_over(self) -> None:
        """This kit replaces the files of an earlier one. Their other keys stay, unless they overrode the owners'."""
        for entry in self.conf.entries:
            if entry.is_ours and not entry.subject and entry.key.lower() not in self._decided:
                self._carry_over(entry)

    def refuse_to_lose_lines(self) -> None:
        """Lines about nodes, other partitions or other files depend on their order, so only the admin can move them."""
        lost = [entry.span for entry in self.conf.entries if entry.is_ours and not self._is_kept(entry)]
        lost += self.conf.includes_in_our_files
        if not lost:
            return
        lines: dict[str, str] = {}
        for span in lost:
            lines.setdefault(self.conf.place_of(span), self.conf.text_at(span).strip())
        named = ", ".join(f"{text} ({place})" for place, text in lines.items())
        raise BadRequest(
            f"The kit replaces {PARTITION_FILE} and {FENCE_FILE}, and would lose {named}. Move each such line to "
            f"{self.conf.path.name}, and run init again. If one is the pilots' partition, name it with --partition."
        )

    def _is_kept(self, entry: Entry) -> bool:
        if not entry.is_partition_default:
            return not entry.subject or entry.partition == self.partition
        if entry.sets("DenyAccounts"):
            fenced = self.cluster.accounting.fenced_accounts if self.cluster.has_accounting else set()
            return word_set(entry.value) <= {FENCE_ACCOUNT, *fenced}
        return entry.sets("PartitionName") or (entry.sets("PreemptMode") and entry.value.upper() == "OFF")

    def _carry_over(self, entry: Entry) -> None:
        theirs = self.conf.owners_entries(entry.key)
        if not theirs:
            file = FENCE_FILE if entry.span.path.name == FENCE_FILE else PARTITION_FILE
            self.write(file, "As in the file that this one replaces.", self.conf.text_at(entry.span))
        elif entry is self.conf.cluster_wide(entry.key)[-1] and not self._is_running(entry.key, theirs[-1].value):
            effect = f"{theirs[-1].place} holds again. An earlier {entry.span.path.name} overrode it."
            self.changes.append(Change(self._shown(entry.key, theirs[-1].value), effect))

    def _owners_have(self, key: str, value: str) -> bool:
        return bool(self.conf.owners_entries(key)) and word_set(self.owners_value(key)) == word_set(value)

    def _is_running(self, key: str, value: str) -> bool:
        return word_set(self.cluster.setting(key)) == word_set(value)

    def _shown(self, key: str, value: str) -> str:
        return f"{key}: {self.cluster.setting(key) or 'unset'} -> {value or 'unset'}"
