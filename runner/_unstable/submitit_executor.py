"""submitit's executor, with the private methods amended that would break our promises.

submitit is imported only with this module, so that other launchers' commands do not wait for it.
"""

import contextlib
import io
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import DelayedSubmission, FailedJobError

from runner._unstable.missing import needed_for

# An override of a method that submitit has dropped would silently do nothing.
OVERRIDDEN = (
    "_internal_process_submissions",
    "_make_submission_file_text",
    "_make_submission_command",
    "_get_job_id_from_submission_command",
    "_submit_command",
)
# submitit needs an id at once, and squeue may be down.
_UNCONFIRMED = "unconfirmed"


class NotSubmitted(Exception):
    """The message is sbatch's own."""


def _call_file(folder: Path, index: int) -> Path:
    return folder / f"task-{index}.pkl"


def run_stored_call(folder: Path, index: int) -> None:
    """Make the call of one task, on its nodes. The folder is that of its script."""
    DelayedSubmission.load(_call_file(folder, index)).result()


class ArrayExecutor(submitit.SlurmExecutor):
    """The executor of one array, whose script has a command that leads to `run_stored_call`."""

    def __init__(
        self, script: Path, directives: Mapping[str, Any], setup: Sequence[str], command: str
    ) -> None:
        with needed_for("hydra/launcher=slurm", "submitit"):
            for name in OVERRIDDEN:
                getattr(submitit.SlurmExecutor, name)
        super().__init__(script.parent)
        self._script, self._directives, self._command = script, directives, command
        # submitit spells only this one with a hyphen, and would write it twice.
        spelled = {
            name if name == "open-mode" else name.replace("-", "_"): value
            for name, value in directives.items()
        }
        # Each task starts its jobs' ranks itself, so that each job gets fresh processes.
        self.update_parameters(
            use_srun=False,
            stderr_to_stdout=True,
            setup=list(setup) or None,
            additional_parameters=spelled,
        )

    def script(self) -> str:
        """Return the text that would be submitted."""
        return self._make_submission_file_text(self._command, "")

    def submit_tasks(
        self,
        call: Callable[[int], None],
        count: int,
        sbatch: Callable[[Path], list[str]],
        confirm: Callable[[str], str],
    ) -> str:
        """Submit with the command that `sbatch` gives. `confirm` turns its answer into the id."""
        self._sbatch, self._confirm = sbatch, confirm
        # submitit files its own copies by job id, and reads a `%j` in our path as that id.
        # It also prints sbatch's error, which our own message holds.
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
            self.folder = Path(scratch)
            try:
                [first, *_] = self.map_array(call, range(count))
            except FailedJobError as error:
                raise NotSubmitted(error) from None
        return first.job_id.partition("_")[0].removeprefix(_UNCONFIRMED)

    @classmethod
    def affinity(cls) -> int:
        """A dry run writes scripts where there is no Slurm."""
        return 1

    def _internal_process_submissions(self, delayed_submissions: list[Any]) -> list[Any]:
        """Store the calls before sbatch runs, so that they outlive a submitter that is killed."""
        for index, call in enumerate(delayed_submissions):
            call.dump(_call_file(self._script.parent, index))
        array = self._submit_command(self._command).job_id
        return [
            self.job_class(self.folder, f"{array}_{n}") for n in range(len(delayed_submissions))
        ]

    def _make_submission_file_text(self, command: str, uid: str) -> str:
        """Leave out submitit's own directives, such as a wckey, which some sites refuse."""

        def is_wanted(line: str) -> bool:
            directive = re.match(r"#SBATCH --([\w-]+)", line)
            return directive is None or directive[1] in self._directives

        text = super()._make_submission_file_text(command, uid)
        return "".join(filter(is_wanted, text.splitlines(keepends=True)))

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        """Submit the script from its lasting place, by which squeue can name the array."""
        script = self._script
        # Setup lines often export a token.
        script.touch(0o600)
        script.write_text(submission_file_path.read_text(), encoding="utf-8")
        return self._sbatch(script)

    def _get_job_id_from_submission_command(self, string: bytes | str) -> str:  # type: ignore[override]
        """Take squeue's word for it, since a site's sbatch may print anything."""
        return self._confirm(str(string)) or _UNCONFIRMED
