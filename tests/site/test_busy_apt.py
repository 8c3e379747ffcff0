"""The project's own set-up, on a machine that is still updating itself."""

import fcntl
import subprocess
from pathlib import Path

import pytest

from tests.support import site
from tests.support.site_plugin import CHECKOUT

pytestmark = pytest.mark.site(shared=True)

LOCKS = "/var/lib/apt/lists/lock", "/var/lib/dpkg/lock-frontend"
CONTROL = "Package: debootstrap\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: a stand-in\n"


def offer_a_debootstrap():
    """The site has no network, so apt gets a folder with one package, whose program says that it ran."""
    site.write("/tmp/package/DEBIAN/control", CONTROL)
    site.write("/tmp/package/usr/sbin/debootstrap", "#!/bin/sh\necho debootstrap ran; exit 1\n", mode=0o755)
    repository = site.make_folder("/srv/repository")
    site.run("dpkg-deb", "--build", "/tmp/package", repository / "debootstrap.deb")
    digest, size = site.sh("sha256sum <debootstrap.deb | cut -c -64; wc -c <debootstrap.deb", cwd=repository).split()
    site.write(repository / "Packages", f"{CONTROL}Filename: ./debootstrap.deb\nSHA256: {digest}\nSize: {size}\n")
    site.sh("rm -f /etc/apt/sources.list.d/*")
    site.write("/etc/apt/sources.list", f"deb [trusted=yes] file:{repository} ./\n")


def test_the_demo_waits_for_each_of_apts_locks():
    offer_a_debootstrap()
    held = {path: Path(path).open("w") for path in LOCKS}  # noqa: SIM115
    for file in held.values():
        fcntl.lockf(file, fcntl.LOCK_EX)
    said = Path("/tmp/said")
    with said.open("w") as output:
        # What `make demo` runs first.
        building = subprocess.Popen([CHECKOUT / "container/build-root", "trixie"], stdout=output, stderr=output)

    for path, file in held.items():
        site.wait(lambda: path in said.read_text() or building.poll() is not None, f"a word of {path}")  # noqa: B023
        assert building.poll() is None, said.read_text()
        file.close()
    building.wait(120)
    assert "debootstrap ran" in said.read_text()


def test_another_failure_of_apt_is_not_waited_out():
    done = site.run(CHECKOUT / "container/patient-apt", "install", "no-such-package", check=False)
    assert (done.returncode, "Unable to locate package" in done.stderr) == (100, True), done.stderr


@pytest.mark.parametrize("script", [".ci/run", "container/build-root", "tests/portal/get-tools"])
def test_a_set_up_script_has_no_impatient_call(script):
    text = (CHECKOUT / script).read_text()
    assert "patient-apt" in text
    assert not [call for call in ("apt-get update", "apt-get install") if call in text]
