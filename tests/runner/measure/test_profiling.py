"""Traced passes and PGLE."""

import gzip
import json
from pathlib import Path
from types import SimpleNamespace as Fields

import pytest
from commands import QUICK, custom, rows, run

from runner._inspect import events, trace


def by_options():
    return {tuple(json.loads(row.options).values()): row for row in rows()}


@pytest.mark.slow
def test_lateness_is_put_down_to_waiting(workdir):
    args = (
        *custom("uneven"),
        *QUICK,
        "grid=2x64x64",
        "backend=gloo",
        "devices=2",
        "profile=true",
        "out=out",
    )
    run(*args, "+kernel.late=0.3")
    [late] = rows()
    # One rank sleeps for 300 ms in each call, and noise adds little to the other parts beside that.
    assert late.comm_time >= late.wait_time > late.compute_time > 0
    assert (late.comm_kind, late.samples) == ("all-reduce", 3)
    folder = Path("out/jobs", late.job)
    assert "Costliest operations" in (folder / "report.md").read_text()
    [perfetto] = folder.glob("trace/rank1/plugins/profile/*/*.trace.json.gz")
    assert events.CALL in {
        event.get("name")
        for event in json.loads(gzip.decompress(perfetto.read_bytes()))["traceEvents"]
    }


@pytest.mark.slow
def test_failed_trace_or_audit_costs_a_flag_and_never_the_timing(workdir):
    run(
        *custom("untraceable"),
        "+kernel.how=busy,crash,unreadable",
        *QUICK,
        "backend=gloo",
        "devices=2",
        "profile=true",
        "out=out",
    )
    found = by_options()
    assert all(row.status == "ok" and row.median_time > 0 for row in found.values())
    assert all(
        "trace_failed" in row.warnings and row.compute_time is None for row in found.values()
    )
    assert "audit_failed" in found["unreadable",].warnings
    assert (found["unreadable",].comm_bytes, found["busy",].comm_bytes) == (None, 0)


@pytest.mark.slow
def test_pgle_on_cpu_runs_whole_and_claims_nothing(workdir):
    run("kernel=fftn_auto", *QUICK, "devices=2", "pgle=false,true", "out=out")
    plain, guided = sorted(rows(), key=lambda row: row.pgle)
    assert ["pgle_empty" in row.warnings for row in (plain, guided)] == [False, True]
    assert plain.xla_flags == guided.xla_flags and "hidden_gather" in plain.warnings
    assert Path("out/jobs", guided.job, "pgle.pb").read_bytes() == b""


@pytest.mark.slow
def test_every_rank_compiles_with_rank_0s_profile(workdir):
    run(*custom("compiled_twice"), *QUICK, "backend=gloo", "devices=2", "pgle=true", "out=out")
    [row] = rows()
    assert "pgle_empty" not in row.warnings
    for rank in (0, 1):
        assert "profile 5121 b'0'" in Path("out/jobs", row.job, f"rank{rank}.log").read_text()


def plane(name, *lines):
    def event(name, start, end, **stats):
        return Fields(
            name=name, start_ns=start * 1e6, duration_ns=(end - start) * 1e6, stats=stats.items()
        )

    return Fields(
        name=name,
        lines=[
            Fields(name=line, events=[event(*e[:3], **e[3]) for e in events])
            for line, events in lines
        ],
    )


def test_operation_that_goes_on_in_other_threads_gets_its_time_and_a_queued_one_none():
    def begun(name, start, end, link):
        return name, start, end, {"hlo_op": name, "device_ordinal": 0, "_p": link}

    found = [begun("copy", 0, 1, 1), begun("add", 1, 2, 2), begun("dot", 2, 3, 3)]
    found += [("end: dot", 8, 8, {"_c": 3}), ("end: copy", 9, 9, {"_c": 1})]
    planes = [plane("/host:CPU", ("python", [(events.CALL, 0, 10, {})]), ("pool", found))]
    split = trace.combine([trace.summarise(*events.events_of(planes, {}), {})])
    assert {name: ms for name, _, ms in split.operations} == {"dot": 6, "copy": 2, "add": 1}
    assert (split.row.compute_time, split.row.other_time) == (9, 1)


def test_operation_whose_end_is_noted_late_takes_no_longer_than_its_call():
    late = [("dot", 1, 12, {"hlo_op": "dot", "device_ordinal": 0})]
    planes = [plane("/host:CPU", ("python", [(events.CALL, 0, 10, {})]), ("pool", late))]
    row = trace.combine([trace.summarise(*events.events_of(planes, {}), {})]).row
    assert (row.compute_time, row.other_time) == (9, 1)


@pytest.mark.parametrize(
    ("instruction", "phases"),
    [("dot.1", '{"mix": 4.0, "other": 4.0, "solve": 2.0}'), ("command_buffer_3", "")],
)
def test_kernel_in_a_cuda_graph_leaves_all_phases_unknown(instruction, phases):
    stream = [("fft", 1, 3, {"hlo_op": "fft.1"}), ("gemm", 3, 7, {"hlo_op": instruction})]
    planes = [
        plane("/host:CPU", ("python", [(events.CALL, 0, 10, {})])),
        plane("/device:GPU:0", ("Stream #1", stream)),
    ]
    found = events.events_of(planes, {"fft.1": "compute", "dot.1": "compute"})
    row = trace.combine([trace.summarise(*found, {"fft.1": "solve", "dot.1": "mix"})]).row
    assert (row.phases, row.compute_time) == (phases, 6)


def test_overlapping_gpu_streams_count_once():
    compute = [("fft_kernel", 1, 5, {"hlo_op": "fft.1"}), ("copy", 11, 12, {})]
    exchange = [("ncclDevKernel_AllGather", 3, 9, {"hlo_op": "command_buffer"})]
    planes = [
        plane("/host:CPU", ("python", [(events.CALL, 0, 10, {})])),
        plane(
            "/device:GPU:0",
            ("Stream #1", compute),
            ("Stream #2", exchange),
            ("XLA Ops", [("all", 0, 10, {})]),
        ),
    ]
    row = trace.combine([trace.summarise(*events.events_of(planes, {"fft.1": "compute"}), {})]).row
    assert row.known_cells() == {
        "compute_time": 4,
        "max_compute_time": 4,
        "comm_time": 4,
        "wait_time": 0,
        "other_time": 2,
        "comm_kind": "all-gather",
    }


def test_longest_compute_time_is_the_slowest_devices():
    ranks = [
        {"calls": [10], "devices": [[parts]], "phases": [{}], "operations": [], "kinds": []}
        for parts in ((2, 8), (6, 4))
    ]
    row = trace.combine(ranks).row
    assert (row.compute_time, row.max_compute_time) == (4, 6)
