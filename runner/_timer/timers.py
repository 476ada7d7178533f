"""jax-hpc-profiler's timers, on our timing core."""

import functools
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jax
import numpy as np

from analysis._dims import dims_text
from analysis._rows import FORMAT, SIZES, Row
from analysis._text import one_line
from runner import _machine
from runner._measure import observe, timing
from runner._measure.job_report import Details
from runner._measure.program import compile_program, jitted
from runner._measure.ranks import Ranks
from runner._timer.files import save

_LISTINGS = {"Jaxpr": "JAXPR", "Lowered code": "LOWERED", "Compiled code": "COMPILED"}


@functools.cache
def _compilations() -> list[int]:
    """A counter of the programs that this process has lowered or compiled."""
    counter = [0]

    def count(event: str, duration_secs: float, **details: object) -> None:
        counter[0] += event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration"))

    jax.monitoring.register_event_duration_secs_listener(count)
    return counter


def _wait(output: Any) -> None:
    if isinstance(output, jax.Array):
        output.block_until_ready()
        return
    leaves = jax.tree.leaves(jax.block_until_ready(output))
    # JAX cannot see into an object that is no pytree, nor where a function that returns nothing has put its result.
    if not leaves or not all(isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float) for leaf in leaves):
        jax.block_until_ready(jax.live_arrays())


class AbstractTimer:
    """What the timers share. With several processes, each must make the same calls, and one writes the files."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.jit_time = 0.0
        # This process's samples in milliseconds, without those in which something was compiled.
        self.times: list[float] = []
        self.profiling_data: dict[str, Any] = dict.fromkeys(SIZES, "N/A")
        self.compiled_code: dict[str, str] = dict.fromkeys(_LISTINGS.values(), "N/A")
        self._set_aside: list[int] = []
        self._figures: Row = {}

    @functools.cached_property
    def _ranks(self) -> Ranks:
        return Ranks(devices=None if jax.distributed.is_initialized() else [])

    def _time(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[float, Any]:
        self._ranks.barrier()
        return timing.time_call(functools.partial(fun, **kwargs) if kwargs else fun, args, self._wait)

    def _wait(self, output: Any) -> None:
        """Until the output is ready."""

    def _provenance(self) -> Row:
        return {"cpu_model": _machine.cpu_model(), "device_kind": "cpu", **_machine.versions()}

    def chrono_jit(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Times the first call, which compiles, and returns its result."""
        self.jit_time, output = self._time(fun, args, kwargs)
        return output

    def chrono_fun(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Takes one sample, and returns the call's result."""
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
        """Appends a row, writes a Markdown report and `npz_data` beside it, and clears the timer."""
        counts = {"x": x, "y": x if y is None else y, "z": x if z is None else z, "px": px, "py": py, "nodes": nodes}
        row: Row = {name: _count(name, value) for name, value in counts.items()}
        row |= {
            "function": one_line(str(function)),
            "precision": _precision(precision),
            "backend": one_line(str(backend)),
        }
        if not row["function"]:
            raise ValueError("report needs a name for the function.")
        if not (self.jit_time or self.times or self._set_aside):
            raise ValueError("there is nothing to report: call chrono_jit or chrono_fun first.")
        options = json.dumps(
            {str(key): value for key, value in (extra_info or {}).items()}, default=_plain, sort_keys=True
        )
        times, results = self._results()
        row = self._provenance() | self._figures | results | row
        row |= {"format": FORMAT, "status": "ok", "options": options, "devices": row["px"] * row["py"]}
        row |= {"grid": dims_text(row[axis] for axis in "xyz"), "git_commit": _machine.git_commit()}
        row["date"] = datetime.now(UTC).isoformat(timespec="seconds")
        listings = {
            title: self.compiled_code[key] for title, key in _LISTINGS.items() if self.compiled_code[key] != "N/A"
        }
        try:
            if self._ranks.index == 0:
                save(
                    Path(csv_filename),
                    row,
                    Details(listings, times),
                    Path(md_filename) if md_filename else None,
                    npz_data,
                )
        finally:
            self._ranks.barrier()
        self._clear()

    def _results(self) -> tuple[np.ndarray | None, Row]:
        """Samples by rank, and their columns. One that any rank set aside counts for none."""
        mine = list(self.times)
        for position in self._set_aside:
            mine.insert(position, np.nan)
        jit_times, samples = zip(*self._ranks.gather([self.jit_time, mine]), strict=True)
        if len(set(map(len, samples))) > 1:
            raise ValueError(f"the processes called chrono_fun different numbers of times: {list(map(len, samples))}.")
        times = np.array(samples, float)
        kept = times[:, ~np.isnan(times).any(axis=0)]
        flags = {"recompiled": kept.size < times.size, "noisy": kept.size and timing.is_noisy(kept)}
        row = {
            "jit_time": round(max(jit_times), 6) or None,
            "warnings": " ".join(name for name in flags if flags[name]),
        }
        return (kept, row | timing.statistics(kept)) if kept.size else (None, row)


class JaxTimer(AbstractTimer):
    """Waits for the results, notices a recompile, and reads the compiler's figures."""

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

    _wait = staticmethod(_wait)

    def _time(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[float, Any]:
        # Work that is still making the inputs is not this call's.
        jax.block_until_ready((args, kwargs))
        return super()._time(fun, args, kwargs)

    def _provenance(self) -> Row:
        return observe.provenance(self._ranks)

    def chrono_jit(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        output = super().chrono_jit(fun, *args, **kwargs)
        if self.compile_info or self.save_jaxpr:
            self._inspect(fun, args, kwargs)
        return output

    def chrono_fun(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Before the count is read, since meeting the other processes compiles the first time.
        self._ranks  # noqa: B018
        counter = _compilations()
        before = counter[0]
        milliseconds, output = self._time(fun, args, kwargs)
        if counter[0] == before:
            self.times.append(milliseconds)
            return output
        if not self._set_aside:
            warnings.warn(
                f"this call compiled, so its {milliseconds:.1f} ms are no sample. The compiler's figures are those of "
                "chrono_jit's arguments: give it the shapes, dtypes and shardings that chrono_fun gets.",
                stacklevel=2,
            )
        self._set_aside.append(len(self.times) + len(self._set_aside))
        return output

    def _inspect(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            program = compile_program(jitted(fun, self.static_argnums), args, kwargs)
            listings = {_LISTINGS[title]: text for title, text in program.listings().items()}
        except Exception as error:
            # The user's function may do anything, and its timing stands without this.
            cause = one_line(str(error))[:200]
            warnings.warn(
                f"the compiler's figures are unknown, as the function cannot be jitted: {cause}", stacklevel=3
            )
            return
        asked = {"JAXPR": self.save_jaxpr, "LOWERED": self.compile_info, "COMPILED": self.compile_info}
        self.compiled_code |= {key: text for key, text in listings.items() if asked[key]}
        if self.compile_info:
            self._figures = program.figures()
            self.profiling_data |= {name: self._figures[name] for name in SIZES if self._figures[name] is not None}


class NumpyTimer(AbstractTimer):
    """For functions that have finished when they return."""


class NoTimer(AbstractTimer):
    """Calls the functions, and neither times nor writes anything."""

    def chrono_jit(self, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return fun(*args, **kwargs)

    chrono_fun = chrono_jit

    def report(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing."""


def Timer(
    save_jaxpr: bool = False,
    compile_info: bool = True,
    jax_fn: bool = True,
    active: Any = True,
    devices: Any = None,
    static_argnums: int | Sequence[int] = (),
) -> AbstractTimer:
    """A JaxTimer; with `jax_fn=False` a NumpyTimer, and with `active=False` a NoTimer."""
    if active is None or np.ndim(active):
        # jax-hpc-profiler 0.3.0 had no `active`, so its later arguments stand one place earlier.
        active, devices, static_argnums = True, active, static_argnums if devices is None else devices
    if not active:
        return NoTimer()
    return JaxTimer(save_jaxpr, compile_info, devices, static_argnums) if jax_fn else NumpyTimer()


def _count(name: str, value: Any) -> int:
    try:
        if float(value) >= 1 and float(value).is_integer():
            return int(float(value))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"report's {name} must be a whole number of 1 or more, not {value!r}.")


def _precision(value: Any) -> str:
    return one_line(value) if isinstance(value, str) else np.dtype(value).name


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
