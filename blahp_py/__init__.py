"""An HTCondor-to-Slurm gateway. The commands are the public interface; the modules are not."""
