"""Each test names a private part of another library, and fails when an upgrade changes it."""

import argparse
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import submitit
from commands import QUICK, require_flax, rows, run
from synthetic import save

from runner._inspect.lowered import constant_shapes
from runner._unstable import library_jit
from runner._unstable.hydra_fixes import mended_hydra
from runner._unstable.jax_pickling import pickle_function
from runner._unstable.missing import Unavailable
from runner._unstable.submitit_executor import OVERRIDDEN, ArrayExecutor

pytestmark = pytest.mark.usefixtures("workdir")


def printed_with_hooks(code):
    """A hook lasts as long as its process."""
    program = f"import os\nfrom runner._unstable.python_hooks import *\n{code}"
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_audit_hook_tells_of_files_and_processes():
    code = """
on_files(lambda path, flags, caller: print(path, flags & 3), lambda: print("process"))
open("a", "w"), open("a"), os.replace("a", "b"), os.fsencode("c"), os.system("true")
"""
    assert printed_with_hooks(code) == ["a", "1", "a", "0", "b", "1", "c", "2", "process"]


def test_listings_and_tests_for_a_file_are_told_of():
    code = """
on_searches(lambda path, caller: print(path), lambda path, caller: print("no", path))
os.listdir("."), os.scandir("..").close(), os.path.exists("."), os.path.exists("a")
"""
    assert printed_with_hooks(code) == [".", "..", "no", "a"]


def test_class_of_environ_can_be_exchanged():
    code = """
from os import environ
on_variables(lambda name, caller: print(name), lambda caller: print("all"))
environ.get("A"), os.getenv("B"), "C" in environ, next(iter(environ))
"""
    assert printed_with_hooks(code) == ["A", "B", "C", "all"]


def test_imports_go_through_the_loaders_get_code():
    save("plain.py", "X=1")
    code = """
on_modules(lambda name, path: name == "plain", lambda name, path, text: print(name, text.decode()))
import plain
"""
    assert printed_with_hooks(code) == ["plain", "X=1"]


def test_execute_replicated_runs_every_program_once_the_fast_paths_are_cleared():
    code = """
import jax, numpy as np
from runner._unstable.executions import Executions
executions, u = Executions(), jax.device_put(np.ones(3, "f4"))
def double(u): return 2 * u
jitted, compiled = jax.jit(double), jax.jit(jax.numpy.sin).lower(u).compile()
def calls(): jitted(u), compiled(u), -u
def observer(program, args, run):
    is_compiled = "HloModule" in program.compiled.as_text()
    print(program.name, len(args), min(program.times) > 0, is_compiled)
    return run()
calls()
with executions.observed(observer):
    calls(), calls()
calls()
"""
    names = ["double", "sin", "negative"] * 2
    assert printed_with_hooks(code) == [word for n in names for word in (n, "1", "True", "True")]


def test_jit_pmap_and_compiled_can_be_wrapped_and_a_plain_function_hooked():
    save("plain.py", "class Model:\n    def step(self, n): return n\n")
    code = """
import jax, numpy as np
from runner._unstable import jit_wrappers, script_start
def around(function, run, args, kwargs):
    print(function.name)
    return run(*args, **kwargs)
jit_wrappers.wrap_jitted_functions(around)
script_start.on_entering("step", lambda *place: True, lambda path, given: print(path, given["n"]))
import plain
def double(u): return 2 * u
u = np.ones(1)
jax.jit(double)(u), jax.pmap(double)(u), jax.jit(double).lower(u).compile()(u)
plain.Model().step(7)
"""
    assert printed_with_hooks(code) == [*["double"] * 3, "plain.Model.step", "7"]


def test_lowered_program_has_its_constants_in_its_text_or_in_const_args():
    table = np.arange(4096, dtype="float32").reshape(64, 64)
    assert (64, 64) in constant_shapes(jax.jit(lambda u: u * table).lower(1.0))


def printed_with_jax(code):
    imports = "import jax, jax.numpy as jnp\nfrom runner._unstable.jax_internals import *"
    return printed_with_hooks(f"{imports}\n{code}")


def test_fork_server_has_a_pid_and_can_be_stopped():
    code = """
import multiprocessing.forkserver, psutil
multiprocessing.forkserver.ensure_running()
def servers():
    return sum("forkserver" in str(each.cmdline()) for each in psutil.Process().children())
while not servers(): pass
stop_fork_server()
print(servers())
"""
    assert printed_with_hooks(code) == ["0"]


def test_gloo_is_made_by_make_gloo_tcp_collectives_and_the_coordinator_has_a_store():
    code = """
from jaxlib import _jax
from runner._process.rendezvous import _reserve_port
real = _jax.make_gloo_tcp_collectives
_jax.make_gloo_tcp_collectives = lambda **given: print(given["hostname"]) or real(**given)
have_gloo_listen_on("127.0.0.1")
holder = _reserve_port("127.0.0.1")
address = "%s:%d" % holder.getsockname()
jax.distributed.initialize(
    address, 1, 0, cluster_detection_method="deactivate", coordinator_bind_address=address
)
store, fetch = coordinators_store()
store("key", "value")
print(fetch("key", 1000))
jax.devices()
"""
    assert printed_with_jax(code)[:2] == ["value", "127.0.0.1"]


def test_persistent_cache_is_written_by_cache_write():
    code = """
jax.config.update("jax_compilation_cache_dir", "cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
write = put_off_cache_writes()
jax.jit(jnp.sin).lower(1.0).compile()
print(any(Path("cache").glob("*")))
write()
print(any(Path("cache").glob("*")))
"""
    assert printed_with_jax(code) == ["False", "True"]


def test_get_compile_options_gives_each_program_its_options():
    code = """
sine = jax.jit(jnp.sin)
sine(1.0)
compile_again_with({"xla_dump_to": "dumped"})
sine(1.0)
print(any(Path("dumped").glob("*jit_sin*")))
"""
    assert printed_with_jax(code) == ["True"]


def test_plugins_registered_stops_the_search_for_plugins():
    Path("jax_plugins").mkdir()
    save("jax_plugins/made_up.py", "def initialize():\n    print('loaded')\n")
    assert printed_with_jax("jax.devices()") == ["loaded"]
    assert printed_with_jax("skip_gpu_plugins()\njax.devices()") == []


def test_register_inclusion_keeps_a_file_in_the_stacks():
    save("inner.py", "def twice(x):\n    return 2 * x\n")
    code = """
import inner
from jax.extend import source_info_util
source_info_util.register_exclusion(inner.__file__)
keep_in_stacks(Path(inner.__file__))
print("inner.py" in jax.jit(inner.twice).lower(1.0).as_text(debug_info=True))
"""
    assert printed_with_jax(code) == ["True"]


def test_named_scope_and_named_call_can_be_wrapped():
    code = """
on_scopes(lambda name, file: print(name, file))
with jax.named_scope("solve"): jax.named_call(jnp.sin, name="paint")(1.0)
"""
    assert printed_with_jax(code) == ["solve", "<string>", "paint", "<string>"]


def test_trace_links_an_operation_to_its_end_by_p_and_c():
    code = """
product, u = jax.jit(lambda u: u @ u), jnp.ones((512, 512))
with jax.profiler.trace("trace"):
    product(u).block_until_ready()
[file] = Path("trace").rglob("*.xplane.pb")
planes = jax.profiler.ProfileData.from_file(str(file)).planes
lines = [line for plane in planes for line in plane.lines]
stats = [dict(event.stats) for line in lines for event in line.events]
starts = {each[LINK_TO_END] for each in stats if "hlo_op" in each}
print(any(each.get(LINK_TO_START) in starts for each in stats))
"""
    assert printed_with_jax(code) == ["True"]


def test_frames_of_an_import_and_of_environs_get_are_in_known_modules():
    save("plain.py", "X=1")
    code = """
def module_of(frame): return frame.f_globals["__name__"]
on_files(lambda path, flags, caller: print(module_of(caller).startswith(IMPORTERS)), int)
import plain
on_variables(lambda name, caller: print(module_of(caller) in (MAPPINGS, "collections.abc")), id)
os.environ.get("A")
"""
    assert set(printed_with_hooks(code)) == {"True"}


def test_trace_subclasses_and_replaced_constructors_give_placeholders():
    code = """
from jax.extend import core
from runner._unstable.placeholder_calls import catch_call
from runner._unstable.placeholder_constructors import redirect_constructors
from runner._unstable.placeholders import Rehearsal
[device] = jax.devices()
rehearsal = Rehearsal(device, str)
redirect_constructors(rehearsal)
with core.set_current_trace(rehearsal):
    u = jnp.zeros(2**30, device=jax.sharding.SingleDeviceSharding(device)) + 1
call = catch_call(jax.jit(jnp.sin, donate_argnums=0), [u], device)
print(type(u).__name__, call.copied_bytes, call.function.lower(*call.args).out_info[0].size)
"""
    assert printed_with_jax(code) == ["Placeholder", str(2**32), str(2**30)]


def test_devices_and_make_mesh_can_be_replaced():
    code = """
from runner._unstable.absent_gpus import present_devices
jax.config.update("jax_num_cpu_devices", 4)
present_devices(jax.devices()[:2])
print(jax.device_count(), jax.make_mesh((2,), ("x",)).size, jax.default_backend())
"""
    assert printed_with_jax(code) == ["2", "2", "gpu"]


@pytest.mark.cuda
def test_absent_gpus_can_be_given_memory_kinds_and_answers_for_cudnn():
    code = """
from analysis.records.cards import card_named
from runner._unstable.absent_gpus import absent_gpus, answer_for_cudnn
from runner._unstable.host_memory import keep_memory_kinds
card = card_named("H100 SXM")
mesh = jax.sharding.Mesh(absent_gpus(card, 1, 8), ("x",))
keep_memory_kinds(), answer_for_cudnn(card)
host = jax.NamedSharding(mesh, jax.P(), memory_kind="pinned_host")
q = jax.ShapeDtypeStruct((1, 128, 2, 64), "bfloat16", sharding=jax.NamedSharding(mesh, jax.P()))
def attend(q): return jax.nn.dot_product_attention(q, q, q, implementation="cudnn")
text = jax.jit(attend, out_shardings=host).lower(q).compile().as_text()
print(host.memory_kind, "S(5)" in text, "__cudnn$fmha" in text)
"""
    assert printed_with_jax(code) == ["pinned_host", "True", "True"]


@pytest.mark.parametrize("library", ["equinox", "flax"])
def test_librarys_compiled_function_keeps_its_executable_in_compiled(library):
    if library == "flax":
        require_flax()
        from flax.nnx import jit
    else:
        from equinox import filter_jit as jit
    args = (jax.numpy.ones(2),)
    wrapper = jit(lambda u: 2 * u).lower(*args).compile()
    executable = library_jit.unwrap(wrapper, "compiled")
    output = executable(*library_jit.executables_args(wrapper, args))
    assert list(library_jit.functions_output(wrapper, args, output)) == [2, 2]


def test_pjit_function_can_be_lowered_after_pickling():
    copy = pickle.loads(pickle_function(jax.jit(lambda u: 2 * u)))
    assert copy.lower(1.0).compile()(2.0) == 4


def test_hydra_has_get_args_parser_get_header_dict_and_get_mode():
    from hydra._internal.hydra import Hydra
    from hydra.plugins.config_source import ConfigSource

    get_mode = Hydra.get_mode
    with mended_hydra() as parser:
        assert parser.parse_args(["a=1"]).overrides == ["a=1"]
        assert ConfigSource._get_header_dict("---\n# @package site\n")["package"] == "site"
    assert Hydra.get_mode is get_mode


def test_argparse_is_as_it_was_once_hydra_has_run():
    before = dict(vars(argparse.ArgumentParser))
    with mended_hydra():
        assert vars(argparse.ArgumentParser) != before
    assert vars(argparse.ArgumentParser) == before


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_submitit_has_each_method_that_we_override(name, monkeypatch):
    assert "exec task" in ArrayExecutor(Path("submit.sh"), {}, [], "exec task").script()
    for owner in submitit.SlurmExecutor.__mro__:
        if name in vars(owner):
            monkeypatch.delattr(owner, name)
    with pytest.raises(Unavailable, match=name):
        ArrayExecutor(Path("submit.sh"), {}, [], "exec task")


@pytest.mark.slow
def test_missing_part_costs_only_the_feature_that_needs_it(monkeypatch):
    upgrade = """
import jax._src.compiler, jax._src.source_info_util, jaxlib._jax
del jax._src.compiler._cache_write, jax._src.source_info_util.register_inclusion
del jaxlib._jax.make_gloo_tcp_collectives
"""
    save("upgraded/sitecustomize.py", upgrade)
    monkeypatch.setenv("PYTHONPATH", "upgraded", prepend=":")
    args = "kernel=triad", *QUICK, "devices=2", "repeats=1", "settle=5%", "max_jobs=2", "out=out"
    run(*args, "backend=cpu,gloo", status=1)
    cpu, gloo = sorted(rows(), key=lambda row: row.backend)
    assert (
        cpu.status == "ok" and "_cache_write" in Path("out/jobs", cpu.job, "rank0.log").read_text()
    )
    assert gloo.status == "error" and "backend=gloo needs a private part" in gloo.reason
