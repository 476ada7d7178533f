"""Submits an array through submitit's executor, where that keeps our promises, and amends the rest.

submitit is imported only with this module, so that other launchers' commands do not wait for it.
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import DelayedSubmission, FailedJobError

from analysis.records.text import one_line
from runner._launch.slurm import allocation, commands, ledger
from runner._launch.slurm.commands import SlurmError
from runner._launch.slurm.config import SlurmConfig

# submitit needs an id at once, and squeue may be down.
_UNCONFIRMED = "unconfirmed"


class ArrayExecutor(submitit.SlurmExecutor):
    """The executor of one array, whose script, tasks and logs are in one folder."""

    def __init__(self, folder: Path, directives: Mapping[str, Any], settings: SlurmConfig) -> None:
        super().__init__(folder, python=settings.python)
        self._array_folder, self._directives = folder, directives
        self._has_own_python = bool(settings.python)
        # submitit spells only this one with a hyphen, and would write it twice.
        spelled = {
            name if name == "open-mode" else name.replace("-", "_"): value
            for name, value in directives.items()
        }
        # Each task starts its jobs' ranks itself, so that each job gets fresh processes.
        self.update_parameters(
            use_srun=False,
            stderr_to_stdout=True,
            setup=settings.setup or None,
            additional_parameters=spelled,
        )

    def script(self) -> str:
        """Return the text that would be submitted."""
        return self._make_submission_file_text(self._submitit_command_str, "")

    def submit_tasks(self, count: int) -> str | None:
        """Submit the tasks whose orders are written. Return the id that squeue confirms."""
        # submitit files its own copies by job id, and reads a `%j` in our path as that id.
        # It also prints sbatch's error, which our own message holds.
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
            self.folder = Path(scratch)
            folders = [str(self._array_folder)] * count
            try:
                [first, *_] = self.map_array(allocation.run_task, folders, range(count))
            except FailedJobError as error:
                raise SlurmError(one_line(str(error))[:600] or "sbatch failed") from None
        slurm_id = first.job_id.partition("_")[0]
        return None if slurm_id == _UNCONFIRMED else slurm_id

    @classmethod
    def affinity(cls) -> int:
        """A dry run writes scripts where there is no Slurm."""
        return 1

    def _internal_process_submissions(
        self, delayed_submissions: list[DelayedSubmission]
    ) -> list[submitit.Job[Any]]:
        """Store the calls before sbatch runs, so that they outlive a submitter that is killed."""
        for index, call in enumerate(delayed_submissions):
            call.dump(ledger.task_call(self._array_folder, index))
        array = self._submit_command(self._submitit_command_str).job_id
        return [
            self.job_class(self.folder, f"{array}_{n}") for n in range(len(delayed_submissions))
        ]

    @property
    def _submitit_command_str(self) -> str:
        """A task calls srun, which few containers have. So it prefers this Python to the ranks'."""
        task = shlex.join(["-m", allocation.__name__, str(self._array_folder)])
        if not self._has_own_python:
            return f"exec {self.python} {task}"
        ours = shlex.quote(sys.executable)
        return (
            f"if {ours} -c 'import runner' 2>/dev/null; then exec {ours} {task}; fi\n"
            f"exec {self.python} {task}"
        )

    def _make_submission_file_text(self, command: str, uid: str) -> str:
        """Leave out submitit's own directives, such as a wckey, which some sites refuse."""

        def is_wanted(line: str) -> bool:
            directive = re.match(r"#SBATCH --([\w-]+)", line)
            return directive is None or directive[1] in self._directives

        text = super()._make_submission_file_text(command, uid)
        return "".join(filter(is_wanted, text.splitlines(keepends=True)))

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        """Submit the script from its lasting place, by which squeue can name the array."""
        script = self._array_folder / ledger.SCRIPT
        # Setup lines often export a token.
        script.touch(0o600)
        script.write_text(submission_file_path.read_text(), encoding="utf-8")
        return commands.submission_command(script)

    def _get_job_id_from_submission_command(self, string: bytes | str) -> str:  # type: ignore[override]
        """Take squeue's word for it, since a site's sbatch may print anything."""
        script = self._array_folder / ledger.SCRIPT
        return commands.confirm_submission(script, str(string)) or _UNCONFIRMED
