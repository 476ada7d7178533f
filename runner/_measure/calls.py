"""What a job calls, and each call's arguments: the same every time, or carried by `next_args`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import jax
import numpy as np

from kernels import Workload
from runner._measure import timing
from runner._measure.held_arrays import InitialState, arrays_in, backup_of, has_room_for
from runner._measure.program import Program, compile_program, jitted
from runner._process import heap


@dataclass(frozen=True)
class Calls:
    """The executable that is analysed and timed, or a host function, which has no `program`."""

    call: Callable[..., Any]
    inputs: "Inputs"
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


# Smaller buffers come from the allocator's own pools, and cause no page faults.
_LARGE_BUFFER = 2**16
_ALWAYS_RESTORED = 2**26


class Inputs(Protocol):
    """All that it does happens outside the clock."""

    @property
    def leaves(self) -> list[jax.Array]:
        """The arrays among the arguments."""

    @property
    def carried(self) -> tuple[Any, ...]:
        """The arguments as the kernel knows them."""

    def fresh(self) -> tuple[Any, ...]:
        """Return the next call's arguments."""

    def remember(self) -> bool:
        """Keep what the first call will consume, and say whether there was room for that."""

    def carries_state(self) -> bool:
        """Say whether the second call would get other arrays than the ones that were remembered."""

    def rewind(self) -> None:
        """Go back to the arguments that were remembered."""

    def functions_output(self, output: Any) -> Any:
        """Return the last call's output as the kernel's own function gives it."""

    def take(self, output: Any) -> None:
        """Learn of the last call's output."""


class ProgramInputs:
    """The arguments of an executable, on their devices."""

    def __init__(self, function: Any, program: Program, workload: Workload) -> None:
        self._program, self._next_args = program, workload.next_args
        self.carried = tuple(workload.args)
        described = program.compiled.args_info[0]
        self._dynamic = _dynamic_positions(
            function, program.executables_args(self.carried), len(described)
        )
        self._donated = [info.donated for info in jax.tree.leaves(described)]
        self._buffers = _host_buffers(program)
        self._backups: dict[int, Callable[[], jax.Array]] = {}
        self._place()

    def _place(self) -> None:
        passed = self._program.executables_args(self.carried)
        tree: Any
        leaves, tree = jax.tree.flatten(tuple(passed[position] for position in self._dynamic))
        shardings = tree.flatten_up_to(tuple(self._program.compiled.input_shardings[0]))
        # The executable would accept a NumPy array, and copy it inside the clock on every call.
        self.leaves = jax.block_until_ready(list(map(_on_devices, leaves, shardings)))
        self._tree = tree
        self._args = jax.tree.unflatten(tree, self.leaves)

    def fresh(self) -> tuple[Any, ...]:
        args = self._args
        if self._next_args:
            _require_alive(self.leaves)
        elif any(self._donated):
            # The call deletes what is donated, so it gets copies.
            leaves = [
                leaf.copy() if given else leaf
                for leaf, given in zip(self.leaves, self._donated, strict=True)
            ]
            args = jax.tree.unflatten(self._tree, jax.block_until_ready(leaves))
        if self._buffers:
            heap.make_room(self._buffers)
        return args

    def remember(self) -> bool:
        donated = {index: leaf for index, leaf in enumerate(self.leaves) if self._donated[index]}
        if has_room := has_room_for(list(donated.values())):
            self._backups = {index: backup_of(leaf) for index, leaf in donated.items()}
        return has_room

    def carries_state(self) -> bool:
        return bool(self._next_args)

    def rewind(self) -> None:
        for index, restore in self._backups.items():
            self.leaves[index] = restore()
        self._args = jax.tree.unflatten(self._tree, jax.block_until_ready(self.leaves))

    def functions_output(self, output: Any) -> Any:
        return self._program.functions_output(self.carried, output)

    def take(self, output: Any) -> None:
        if self._next_args:
            self._backups = {}
            self.carried = _advance(self._next_args, self.carried, self.functions_output(output))
            _require_alive(jax.tree.leaves(self.carried))
            self._place()


class HostInputs:
    """The arguments of a host function, as the kernel made them."""

    def __init__(self, workload: Workload) -> None:
        self.carried, self._next_args = tuple(workload.args), workload.next_args
        arrays = {id(each): each for _, each in arrays_in(self.carried, "")}.values()
        # They are put back in place, since the kernel's check may hold the same arrays.
        self._originals = [
            (each, each.copy())
            for each in arrays
            if isinstance(each, np.ndarray) and each.flags.writeable
        ]
        self._has_been_called = False
        self._function = workload.run
        self._initial: InitialState | None = None

    @property
    def leaves(self) -> list[jax.Array]:
        return [leaf for leaf in jax.tree.leaves(self.carried) if isinstance(leaf, jax.Array)]

    def fresh(self) -> tuple[Any, ...]:
        _require_alive(self.leaves)
        for array, original in self._originals:
            np.copyto(array, original)
        return self.carried

    def remember(self) -> bool:
        self._initial = InitialState.keep(self.carried, self._function)
        return self._initial is not None

    def carries_state(self) -> bool:
        return bool(self._next_args or (self._initial and self._initial.replaced))

    def rewind(self) -> None:
        if self._initial:
            self.carried = self._initial.put_back()

    def functions_output(self, output: Any) -> Any:
        return output

    def take(self, output: Any) -> None:
        self._initial = None
        if self._next_args:
            self._originals = []
            self.carried = _advance(self._next_args, self.carried, output)
            _require_alive(self.leaves)
            jax.block_until_ready(self.carried)
        elif not self._has_been_called:
            # A large array that the function only reads need not be copied for each call.
            self._originals = [
                (array, original)
                for array, original in self._originals
                if array.nbytes <= _ALWAYS_RESTORED or not np.array_equal(array, original)
            ]
        self._has_been_called = True


def _advance(next_args: Any, args: tuple[Any, ...], output: Any) -> tuple[Any, ...]:
    """Apply `next_args`, and refuse arguments with which the next call would be another program."""
    # They are described first, since a library may change them in place.
    before = _describe(args)
    following = next_args(args, output)
    if not isinstance(following, tuple | list) or len(following) != len(args):
        raise ValueError(f"next_args must return a tuple of {len(args)}, as args is")
    after = _describe(tuple(following))
    for place in before | after:
        if before.get(place) != after.get(place):
            raise ValueError(
                f"next_args turns args{place} from {before.get(place, 'nothing')} into "
                f"{after.get(place, 'nothing')}: every call must get the same shapes and types"
            )
    return tuple(following)


def _describe(args: tuple[Any, ...]) -> dict[str, str]:
    """Name the type and the shape of each array and number, by its place in the arguments."""
    numeric = jax.Array | np.ndarray | np.generic | int | float | complex
    return {
        jax.tree_util.keystr(path): f"{jax.typeof(leaf).dtype}{list(np.shape(leaf))}"
        for path, leaf in jax.tree.flatten_with_path(args)[0]
        if isinstance(leaf, numeric)
    }


def _is_deleted(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and leaf.is_deleted()


def _require_alive(leaves: Sequence[Any]) -> None:
    if any(map(_is_deleted, leaves)):
        raise ValueError(
            "the last call has consumed a donated argument: "
            "have next_args take its successor from the output"
        )


def _on_devices(leaf: Any, sharding: Any) -> jax.Array:
    """Put an argument on its devices. One that the program does not use has no sharding."""
    if not isinstance(leaf, jax.Array):
        return jax.device_put(leaf, sharding)
    if sharding is None or leaf.sharding.is_equivalent_to(sharding, leaf.ndim):
        return leaf
    if sharding.is_fully_addressable or not leaf.is_fully_addressable:
        return jax.device_put(leaf, sharding)
    # Each process has made its own copy, which JAX spreads only from the host.
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        data = _on_devices(jax.random.key_data(leaf), sharding)
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))
    is_a_python_number = leaf.weak_type and not leaf.ndim
    return jax.device_put(leaf.item() if is_a_python_number else np.asarray(leaf), sharding)


def _host_buffers(program: Program) -> list[int]:
    """Return the sizes of the large buffers that a call on CPU devices allocates."""
    memory = program.compiled.memory_analysis()
    if jax.default_backend() != "cpu" or memory is None:
        return []
    if memory.alias_size_in_bytes:
        # An output that takes over a donated buffer allocates nothing.
        sizes = [memory.output_size_in_bytes - memory.alias_size_in_bytes]
    else:
        sizes = [
            math.prod(output.sharding.shard_shape(output.shape)) * output.dtype.itemsize
            for output in jax.tree.leaves(program.compiled.out_info)
            if output.sharding
        ]
    sizes.append(memory.temp_size_in_bytes)
    return [size for size in sizes if size >= _LARGE_BUFFER] * jax.local_device_count()


def _dynamic_positions(function: Any, args: Sequence[Any], dynamic: int) -> list[int]:
    """Find the arguments that are not static, which JAX does not say. An executable takes these."""
    if len(args) == dynamic:
        return list(range(len(args)))

    def is_static(position: int) -> bool:
        # A static argument must be hashable, and an array is not.
        try:
            function.trace(*args[:position], np.zeros(()), *args[position + 1 :])
        except Exception as error:
            return "hashable" in str(error) and "static" in str(error)
        return False

    arrays = [
        any(isinstance(leaf, jax.Array | np.ndarray) for leaf in jax.tree.leaves(arg))
        for arg in args
    ]
    if sum(arrays) == dynamic:
        return [position for position, is_array in enumerate(arrays) if is_array]
    return [
        position for position, is_array in enumerate(arrays) if is_array or not is_static(position)
    ]
