"""jax-hpc-profiler's timers, on our timing core."""

import contextlib
import functools
import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from analysis._jhp.layouts import JHP_SIZES
from analysis.records.flags import Flag, flags_cell
from analysis.records.schema import Row
from analysis.records.text import one_line
from runner import _machine
from runner._inspect.lowered import program_hash
from runner._measure import observe, timing
from runner._measure.job_report import Details
from runner._measure.program import COMPILED, JAXPR, LOWERED, compile_program, jitted
from runner._measure.timing import compilations
from runner._process.ranks import Ranks
from runner._timer.files import save
from runner._timer.rows import SeenArrays, circumstances, described_row

# The key in `compiled_code` of each listing.
_LISTINGS = {JAXPR: "JAXPR", LOWERED: "LOWERED", COMPILED: "COMPILED"}
_UNKNOWN = "N/A"
_ALWAYS_COMPILES = (
    "Every timed call compiled, so the times include compiling: "
    "wrap the function in jax.jit, once, and call it with the same shapes."
)


def _drop_ndarray_arg(fun: Callable[..., Any], kwargs: dict[str, Any]) -> None:
    """With this keyword, older scripts name the output to wait for. All are waited for."""
    if "ndarray_arg" in kwargs:
        with contextlib.suppress(TypeError, ValueError):
            if "ndarray_arg" in inspect.signature(fun).parameters:
                return
        del kwargs["ndarray_arg"]


class AbstractTimer:
    """What the timers share.

    With several processes, each must make the same calls, and one writes the files.
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.jit_time = 0.0
        # This process's samples in milliseconds. Those in which something was compiled are here
        # only for as long as there are no others.
        self.times: list[float] = []
        self.profiling_data: dict[str, Any] = dict.fromkeys(JHP_SIZES, _UNKNOWN)
        self.compiled_code: dict[str, str] = dict.fromkeys(_LISTINGS.values(), _UNKNOWN)
        # Those samples, by their place among all.
        self._compiling: dict[int, float] = {}
        self._has_only_compiling = False
        self._arrays = SeenArrays()
        self._figures = Row()
        # The modules that the timed functions come from.
        self._modules: set[str] = set()

    @functools.cached_property
    def _ranks(self) -> Ranks:
        return Ranks(devices=None if jax.distributed.is_initialized() else [])

    def _time(
        self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[float, Any]:
        defined = fun.func if isinstance(fun, functools.partial) else fun
        self._modules.add(getattr(defined, "__module__", None) or "__main__")
        _drop_ndarray_arg(fun, kwargs)
        call = functools.partial(fun, **kwargs) if kwargs else fun
        self._ranks.barrier()
        milliseconds, output = timing.time_call(call, args, self._wait)
        if not self.times:
            self._arrays.add(args, kwargs, output)
        return milliseconds, output

    def _wait(self, output: Any) -> None:
        """Wait until the output is ready."""

    def _provenance(self) -> Row:
        return _machine.versions() | Row(cpu_model=_machine.cpu_model(), device_kind="cpu")

    def chrono_jit(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Time the first call, which compiles, and return its result."""
        self.jit_time, output = self._time(fun, args, kwargs)
        return output

    def chrono_fun(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Take one sample, and return the call's result."""
        milliseconds, output = self._time(fun, args, kwargs)
        self.times.append(milliseconds)
        return output

    def report(
        self,
        csv_filename: str | os.PathLike[str],
        function: str,
        x: int | str,
        y: int | str | None = None,
        z: int | str | None = None,
        precision: str = "float32",
        px: int | str = 1,
        py: int | str = 1,
        backend: str = "NCCL",
        nodes: int | str = 1,
        md_filename: str | os.PathLike[str] | None = None,
        npz_data: Mapping[str, Any] | None = None,
        extra_info: Mapping[str, Any] | None = None,
    ) -> None:
        """Append a row, write a Markdown report and `npz_data` beside it, and clear the timer."""
        y, z = (x if size is None else size for size in (y, z))
        counts = {"x": x, "y": y, "z": z, "px": px, "py": py, "nodes": nodes}
        described = described_row(function, precision, backend, counts, extra_info or {})
        if not (self.jit_time or self.times):
            raise ValueError("there is nothing to report: call chrono_jit or chrono_fun first.")
        times, measured = self._gather_results()
        row = self._provenance() | circumstances(self._modules) | self._figures | measured
        if doubts := self._arrays.contradictions(described, row):
            row |= Row(reason=f"{row.reason} The labels contradict what ran: {doubts}".strip())
        row |= Row(dtypes=" ".join(self._arrays.dtypes))
        listings = {title: self.compiled_code[key] for title, key in _LISTINGS.items()}
        details = Details(
            {title: text for title, text in listings.items() if text != _UNKNOWN}, times
        )
        report = Path(md_filename) if md_filename else None
        try:
            if self._ranks.index == 0:
                save(Path(csv_filename), row | described, details, report, npz_data)
        finally:
            self._ranks.barrier()
        self._clear()
        if row.reason:
            warnings.warn(f"the row of {described.function} is written. {row.reason}", stacklevel=2)

    def _gather_results(self) -> tuple[np.ndarray | None, Row]:
        """Return the samples by rank, and their columns.

        One in which any rank compiled is dropped, unless that leaves none.
        """
        own = [] if self._has_only_compiling else list(self.times)
        for position, milliseconds in self._compiling.items():
            own.insert(position, milliseconds)
        gathered = self._ranks.gather([self.jit_time, own, list(self._compiling)])
        jit_times, samples, compiling = zip(*gathered, strict=True)
        counts = [len(of_rank) for of_rank in samples]
        if len(set(counts)) > 1:
            raise ValueError(
                f"the processes called chrono_fun different numbers of times: {counts}."
            )
        times = np.array(samples, float)
        dropped = sorted({position for of_rank in compiling for position in of_rank})
        always_compiles = bool(dropped) and len(dropped) == times.shape[1]
        kept = times if always_compiles else np.delete(times, dropped, axis=1)
        row = Row(
            jit_time=round(max(jit_times), 6) or None,
            warnings=flags_cell({Flag.RECOMPILED: dropped}),
            reason=_ALWAYS_COMPILES if always_compiles else "",
        )
        return (kept, row | timing.statistics(kept)) if kept.size else (None, row)


class JaxTimer(AbstractTimer):
    """A timer that waits for results, notices a recompile, and reads the compiler's figures."""

    def __init__(
        self,
        save_jaxpr: bool = False,
        compile_info: bool = True,
        devices: Any = None,
        static_argnums: int | Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.save_jaxpr, self.compile_info = save_jaxpr, compile_info
        self.devices, self.static_argnums = devices, static_argnums

    @functools.cached_property
    def _ranks(self) -> Ranks:
        return Ranks(devices=None if self.devices is None else list(np.ravel(self.devices)))

    _wait = staticmethod(timing.wait_for_anything)

    def _time(
        self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[float, Any]:
        # Work that is still making the inputs is not this call's.
        jax.block_until_ready((args, kwargs))
        return super()._time(fun, args, kwargs)

    def _provenance(self) -> Row:
        return observe.provenance(self._ranks, _machine.this_host())

    def chrono_jit(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        _drop_ndarray_arg(fun, kwargs)
        output = super().chrono_jit(fun, *args, **kwargs)
        if self.compile_info or self.save_jaxpr:
            self._inspect(fun, args, kwargs)
        return output

    def chrono_fun(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Before the count is read, since meeting the other processes compiles the first time.
        self._ranks  # noqa: B018
        before = compilations()
        milliseconds, output = self._time(fun, args, kwargs)
        if compilations() != before:
            self._keep_apart(milliseconds)
            return output
        if self._has_only_compiling:
            self.times, self._has_only_compiling = [], False
        self.times.append(milliseconds)
        return output

    def _keep_apart(self, milliseconds: float) -> None:
        """Note a sample in which something was compiled."""
        if not self._compiling:
            warnings.warn(
                f"this call compiled, so its {milliseconds:.1f} ms count only if every call does. "
                "Jit the function, and give chrono_jit the shapes, dtypes and shardings that "
                "chrono_fun gets: the compiler's figures are those of its arguments.",
                stacklevel=3,
            )
            self._has_only_compiling = not self.times
        others = 0 if self._has_only_compiling else len(self.times)
        self._compiling[others + len(self._compiling)] = milliseconds
        if self._has_only_compiling:
            self.times.append(milliseconds)

    def _inspect(
        self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        try:
            program = compile_program(jitted(fun, self.static_argnums), args, kwargs)
            listings = {_LISTINGS[title]: text for title, text in program.listings().items()}
        except Exception as error:
            # The user's function may do anything, and its timing stands without this.
            cause = one_line(str(error))[:200]
            warnings.warn(
                f"the compiler's figures are unknown, as the function cannot be jitted: {cause}",
                stacklevel=3,
            )
            return
        asked = {
            "JAXPR": self.save_jaxpr,
            "LOWERED": self.compile_info,
            "COMPILED": self.compile_info,
        }
        self.compiled_code |= {key: text for key, text in listings.items() if asked[key]}
        if self.compile_info:
            self._figures = program.figures() | Row(program=program_hash(program.lowered))
            known = self._figures.known_cells()
            self.profiling_data |= {name: known[name] for name in JHP_SIZES if name in known}


class NumpyTimer(AbstractTimer):
    """A timer for functions that have finished when they return."""


class NoTimer(AbstractTimer):
    """A timer that calls the functions, and neither times nor writes anything."""

    def chrono_jit(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        _drop_ndarray_arg(fun, kwargs)
        return fun(*args, **kwargs)

    chrono_fun = chrono_jit

    def report(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing."""


def Timer(
    save_jaxpr: bool = False,
    compile_info: bool = True,
    jax_fn: bool = True,
    active: Any = True,
    devices: Any = None,
    static_argnums: int | Sequence[int] = (),
    *,
    ndarray_arg: int | None = None,
) -> AbstractTimer:
    """Return a JaxTimer, or with `jax_fn=False` a NumpyTimer, or with `active=False` a NoTimer.

    Older scripts name the output to wait for with `ndarray_arg`. All are waited for.
    """
    if active is None or np.ndim(active):
        # jax-hpc-profiler 0.3.0 had no `active`, so its later arguments stand one place earlier.
        if devices is not None:
            static_argnums = devices
        active, devices = True, active
    if not active:
        return NoTimer()
    return JaxTimer(save_jaxpr, compile_info, devices, static_argnums) if jax_fn else NumpyTimer()
