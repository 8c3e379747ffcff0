"""An HTCondor-to-Slurm gateway. The commands are the public interface; the modules are not."""

from blahp_py.host.bindings import is_fips_mode, prefer_system_bindings

if is_fips_mode():
    prefer_system_bindings()
