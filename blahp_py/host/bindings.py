"""Chooses between two copies of HTCondor's Python bindings: the system's, and the one from PyPI.

PyPI's brings a libcrypto of its own, which aborts the process on a host in FIPS mode.
"""

import glob
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_PACKAGES = ("classad2", "htcondor2")
_SYSTEM_FOLDERS = ("/usr/lib/python3/dist-packages", "/usr/lib64/python3.*/site-packages")
_ANY_PYTHON_BUILD = "classad2/classad2_impl.abi3.so"
"""So those that EL9 has for its Python 3.9 load in ours."""


def is_fips_mode() -> bool:
    if "OPENSSL_FORCE_FIPS_MODE" in os.environ:
        return True
    try:
        with open("/proc/sys/crypto/fips_enabled") as flag:
            return flag.read().strip() == "1"
    except OSError:
        return False


def system_bindings_folder() -> str | None:
    builds = [path for folder in _SYSTEM_FOLDERS for path in sorted(glob.glob(f"{folder}/{_ANY_PYTHON_BUILD}"))]
    return builds[0].removesuffix(f"/{_ANY_PYTHON_BUILD}") if builds else None


def prefer_system_bindings() -> None:
    """Call it before they are imported. No other library of the system's comes along."""
    sys.meta_path.insert(0, _SystemBindings())


class _SystemBindings:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _PACKAGES:
            return None
        folder = system_bindings_folder()
        if folder:
            return PathFinder.find_spec(name, [folder])
        if is_fips_mode():
            raise SystemExit("blahp-py: FIPS mode needs the system's HTCondor bindings, such as python3-condor.")
        return None
