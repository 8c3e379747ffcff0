"""An attempt's tag. It is a stored format: see docs/formats.md."""

import re
from dataclasses import dataclass

_TAG = re.compile(r"([0-9]+\.[0-9]+|none)_bp1_([0-9a-f]{16})_([0-9a-f]{6})")


@dataclass(frozen=True, slots=True)
class Tag:
    """The Slurm job's name. It starts with the HTCondor id, because squeue shows only eight characters."""

    condor_id: str
    key: str
    nonce: str

    @classmethod
    def parse(cls, name: str) -> "Tag | None":
        match = _TAG.fullmatch(name)
        return cls(match[1].removeprefix("none"), match[2], match[3]) if match else None

    def __str__(self) -> str:
        return f"{self.condor_id or 'none'}_bp1_{self.key}_{self.nonce}"
