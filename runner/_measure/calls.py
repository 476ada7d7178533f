"""What a job calls, and with which arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax

from kernels import Workload
from runner._measure import timing
from runner._measure.inputs import HostInputs, Inputs, ProgramInputs
from runner._measure.program import Program, compile_program, jitted


@dataclass(frozen=True)
class Calls:
    """The executable that is analysed and timed, or a host function, which has no `program`."""

    call: Callable[..., Any]
    inputs: Inputs
    program: Program | None
    inner_loops: int
    # It waits until the work of a call is done, given the call's output.
    wait: Callable[[Any], Any]

    @classmethod
    def prepare(cls, workload: Workload, options: dict[str, Any] | None = None) -> Self:
        """Compile the workload with these options, unless it is a host function."""
        loops = int(workload.inner_loops)
        if not workload.jit:
            return cls(workload.run, HostInputs(workload), None, loops, timing.host_waiter())
        function = jitted(workload.run)
        program = compile_program(function, workload.args, options=options)
        inputs = ProgramInputs(function, program, workload)
        return cls(program.compiled, inputs, program, loops, jax.block_until_ready)

    def compiled_texts(self) -> dict[str, str]:
        """Return the HLO of all that a call may run, by the programs' names."""
        if self.program:
            return {"": self.program.text}
        executables = jax.local_devices()[0].client.live_executables()
        return {each.name: each.to_string() for one in executables for each in one.hlo_modules()}
