"""A release that needs nothing from the login node: this host's Python, packages, condor_ft-gahp and libraries."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import blahp_py
from blahp_py.admin.common.tools import run_tool
from blahp_py.errors import GatewayError
from blahp_py.host.shipped import shipped_folder

Files = dict[str, Path]
"""By its name in the release, the file on this host."""

# The packages go beside the standard library, where every build of Python finds them with no setting.
MODULES = f"python/{sys.platlibdir}/python{sysconfig.get_python_version()}"
_UNUSED_STANDARD = re.compile(
    r"(test|idlelib|tkinter|turtledemo|ensurepip|site-packages|config-.*?)/|.*/_(tkinter|test)"
)
_GLIBC = re.compile(r"lib(c|m|mvec|dl|rt|util|anl|pthread|resolv|nss_files|nss_dns)\.so\.\d+")


def release_files() -> Files:
    files = _python() | _requirements("blahp-py") | _gateway()
    files |= {"libexec/condor_ft-gahp": _transfer_gahp(), "launch": Path(__file__).with_name("launch.sh")}
    return files | _libraries(files)


def glibc_version() -> str:
    return str(os.confstr("CS_GNU_LIBC_VERSION")).split()[-1]


def _python() -> Files:
    # In a virtual environment, the paths of sysconfig would be partly its own.
    base = {"platbase": sys.base_exec_prefix}
    folders = [Path(sysconfig.get_path(name, vars=base)) for name in ("stdlib", "platstdlib")]
    standard = {name: path for folder in folders for name, path in _walk(folder) if not _UNUSED_STANDARD.match(name)}
    return _under(MODULES, standard) | {"python/bin/python3": Path(sys.executable).resolve()}


def _gateway() -> Files:
    """By folder, because the record of an editable install lists none of it."""
    files = _under(f"{MODULES}/blahp_py", dict(_walk(Path(blahp_py.__file__).parent)))
    for name in "templates", "job_router", "examples":
        files |= _under(f"{MODULES}/blahp_py/data/{name}", dict(_walk(shipped_folder(name))))
    return files | {name: path for name, path in _distribution("blahp-py").items() if name.endswith("/METADATA")}


def _requirements(root: str) -> Files:
    files: Files = {}
    pending, seen = _required_by(root), set()
    while pending:
        seen.add(name := pending.pop())
        files |= _distribution(name)
        pending |= _required_by(name) - seen
    return files


def _required_by(name: str) -> set[str]:
    """One that is not installed is for another platform."""
    lines = [line for line in metadata.requires(name) or [] if not re.search(r"\bextra\s*==", line)]
    names = {re.split(r"[^\w.-]", line)[0] for line in lines}
    return {each for each in names if any(metadata.distributions(name=each))}


def _distribution(name: str) -> Files:
    recorded = metadata.files(name)
    if recorded is None:
        raise GatewayError(f"The Python package {name} does not list its files. Run this from an install made by pip.")
    own = (each for each in recorded if each.parts[0] != ".." and "__pycache__" not in each.parts)
    return _under(MODULES, {str(each): path for each in own if (path := Path(each.locate())).is_file()})


def _transfer_gahp() -> Path:
    folder = run_tool("condor_config_val", "SBIN").stdout.strip()
    if not (found := shutil.which("condor_ft-gahp", path=folder)):
        raise GatewayError(f"HTCondor's condor_ft-gahp is not in {folder}. Run this on the CE.")
    return Path(found)


def _libraries(files: Files) -> Files:
    """glibc goes apart, because it is used only where the login node's own is too old."""
    binaries = [path for name, path in files.items() if re.search(r"(\.so|/python3|/condor_ft-gahp)$", name)]
    listing = run_tool("ldd", *map(str, binaries), check=False).stdout
    needed = {name: Path(path) for name, path in re.findall(r"(?m)^\t([^/\s]+) => (/.*) \(0x", listing)}
    loader = re.search(r"(?m)^\t(/\S+) .*\(0x", listing)
    if not loader or "libc.so.6" not in needed:
        raise GatewayError("ldd names no glibc for this host's Python, so it cannot be taken to another host.")
    # The login node's name service modules may ask for any part of glibc, and all parts must be of one release.
    glibc = {path.name: path for path in needed["libc.so.6"].parent.iterdir() if _GLIBC.fullmatch(path.name)}
    in_a_package = {path.resolve() for name, path in files.items() if ".so" in name}
    others = {name: path for name, path in needed.items() if name not in glibc and path.resolve() not in in_a_package}
    return _under("lib", others) | _under("glibc", glibc) | {f"loader{loader[1]}": Path(loader[1])}


def _walk(folder: Path) -> Iterator[tuple[str, Path]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {"__pycache__", "site-packages"}
        paths = (Path(parent, name) for name in names)
        yield from ((str(path.relative_to(folder)), path) for path in paths if path.is_file())


def _under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": path for name, path in files.items()}
