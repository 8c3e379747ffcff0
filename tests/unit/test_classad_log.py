"""In a process of its own, since any import of htcondor2 would hide the leak."""

import subprocess
import sys

PROGRAM = """
import resource, classad2
from blahp_py.host.classad_log import discard_classad_log

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

discard_classad_log()
before = resident()
for _ in range(100_000):
    classad2.ClassAd("[a = 1]")
print(resident() - before)
"""


def test_an_ad_that_is_freed_leaves_nothing_behind():
    grown = int(subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True).stdout)
    assert grown < 4 << 20, "each ad leaks its line of log, of about 140 bytes"
