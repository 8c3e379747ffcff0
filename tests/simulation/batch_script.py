"""What templates/job.sh.j2 does to an attempt's folder. test_contracts.py holds it to the real script."""

from blahp_py.job.exit_record import EXIT_FAILED, EXIT_NO_CLAIM
from tests.simulation.folders import STAGING


class BatchScript:
    """One run. Its methods that end it return its exit code."""

    def __init__(self, disk, tag, slurm_id, node):
        self._disk, self._slurm_id, self._node = disk, slurm_id, node
        self._folder = disk.existing(tag)
        self._is_stopped = False

    def start(self, now):
        """Returns None if the payload runs."""
        folder = self._folder
        if folder is None or folder.claim not in ("", self._slurm_id):
            return EXIT_NO_CLAIM
        self._record(f"version=1\nstarted={now}\nnode={self._node}\ncores=1")
        self._job = folder.owner.job
        if self._job.payload.resumes == "always" or self._job.saved_seconds:
            self._record("resumable=1")
            folder.owner.is_resumable = True
        folder.claim, folder.has_ended, folder.has_output, folder.log = self._slurm_id, False, False, ""
        folder.was_delivered = False
        if folder.workdir != STAGING:
            folder.owner.job.output_of = None
        return None

    def pass_on_sigterm(self, now, parting_words=""):
        self._is_stopped = True
        self._record(f"signal=TERM {now}")
        self._folder.log = parting_words

    def save_and_leave(self, now, seconds_done):
        """After SIGTERM."""
        self._job.saved_seconds += seconds_done
        self._record(f"exit_code=0\ncheckpoint={now}\nended={now}")
        self._folder.owner.is_resumable = self._folder.has_ended = True
        return EXIT_FAILED

    def finish(self, now, exit_code, signal=0):
        folder = self._folder
        self._record(f"exit_signal={signal}\nended={now}" if signal else f"exit_code={exit_code}\nended={now}")
        folder.has_ended = folder.has_output = True
        if folder.workdir != STAGING:
            folder.owner.job.output_of = folder.owner
        if signal:
            return 128 + signal
        return EXIT_FAILED if self._is_stopped and not exit_code else exit_code

    def _record(self, lines):
        self._disk.note_write(self._folder)
        self._folder.record += lines + "\n"
