"""Jobs of several processes on this machine."""

import ipaddress
import os
from pathlib import Path

import pandas as pd
import pytest
from commands import QUICK, assert_refused, by_fault, custom, rows, run

from runner._process.rendezvous import _reserve_port

KERNELS = "fft3d,ifft3d,transpose,stencil,matmul,triad"
needs_mpi = pytest.mark.skipif(
    not os.environ.get("MPITRAMPOLINE_LIB"), reason="MPITRAMPOLINE_LIB is not set"
)


@pytest.mark.parametrize("backend", ["gloo", pytest.param("mpi", marks=needs_mpi)])
def test_every_kernel_passes_its_check_across_processes(workdir, backend):
    run(f"kernel={KERNELS}", f"backend={backend}", "pdims=2x2", *QUICK, "out=out")
    assert {(row.status, row.processes, row.backend) for row in rows()} == {("ok", 4, backend)}
    assert {row.function for row in rows()} == set(KERNELS.split(","))
    assert not any("unchecked" in row.warnings for row in rows())


def test_sample_is_the_slowest_ranks_time_and_ranks_stop_together(workdir):
    run(
        *custom("sleepy"),
        "+kernel.seconds=0.06",
        "+kernel.rank=1",
        "backend=gloo",
        "devices=2",
        "grid=8",
        "out=out",
    )
    [row] = rows()
    samples = pd.read_csv(f"out/jobs/{row.job}/samples.csv").pivot(
        index="sample", columns="rank", values="time"
    )
    assert samples.shape == (row.samples, 2)
    assert samples[0].median() < 60 <= samples[1].min()
    assert row.median_time == pytest.approx(samples.max(axis=1).median(), abs=1e-6)
    assert row.rank_spread == pytest.approx((samples[1] - samples[0]).abs().median(), abs=1e-6)


def test_fault_of_a_rank_other_than_the_first_is_traced_to_it(workdir):
    expected = {
        "raise": "error",
        "wrong": "wrong",
        "SIGKILL": "crashed",
        "hang": "timeout",
        "SIGSTOP": "timeout",
    }
    faults = f"+kernel.fault={','.join(expected)},none"
    run(
        *custom("faulty"),
        faults,
        "+kernel.rank=1",
        "backend=gloo",
        "devices=2",
        *QUICK,
        "timeout=8",
        "out=out",
        status=1,
    )
    found = by_fault()
    assert {fault: row.status for fault, row in found.items()} == expected | {"none": "ok"}
    for fault in expected:
        assert "rank 1" in found[fault].reason and "rank1.log" in found[fault].reason, found[fault]


def test_one_host_job_listens_on_loopback_only(workdir):
    run(*custom("listening"), "backend=gloo", "devices=2", *QUICK, "out=out")
    lines = [
        line.split()
        for log in Path("out").glob("jobs/*/rank*.log")
        for line in log.read_text().splitlines()
    ]
    addresses = [
        ipaddress.ip_address(line[1].removeprefix("::ffff:"))
        for line in lines
        if line[:1] == ["listening"]
    ]
    assert len(addresses) >= 3
    assert all(address.is_loopback for address in addresses)


def test_port_of_a_running_job_is_not_given_to_another():
    # Released ports would repeat among this many.
    holders = [_reserve_port("127.0.0.1") for _ in range(800)]
    ports = {holder.getsockname()[1] for holder in holders}
    for holder in holders:
        holder.close()
    assert len(ports) == 800


def test_mpi_without_its_wrapper_says_what_is_missing(plan, monkeypatch):
    monkeypatch.delenv("MPITRAMPOLINE_LIB", raising=False)
    assert_refused(plan("backend=mpi", "devices=2"), "MPITRAMPOLINE_LIB", "MPIwrapper")
