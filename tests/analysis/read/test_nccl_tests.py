"""The output of nccl-tests. The logs are made up here, in its layouts, with known times."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest
from commands import assert_refused
from synthetic import row, save, write

import analysis

pytestmark = pytest.mark.usefixtures("workdir")

SIZES = [2**10, 2**16, 2**22, 2**28]
FACTORS = {"all_reduce": 1.75, "sendrecv": 1, "broadcast": 1}


def log(program="all_reduce", named=True, old=False, wrong=0, listed=8):
    """Eight ranks on two nodes, with a latency of 20 µs and a bus bandwidth of 100 GB/s."""
    factor = FACTORS.get(program, 7 / 8)
    lines = [f"# Collective test starting: {program}_perf"] if named else []
    lines += ["# nThread 1 nGpus 1 minBytes 1024 warmup iters: 5 iters: 20", "# Using devices"]
    group = "" if old else "Group  0 "
    for rank in range(listed):
        place = f"on  node{rank // 4} device  {rank % 4} [0x1b]"
        lines.append(f"#  Rank {rank:2} {group}Pid  {100 + rank} {place} NVIDIA H100 80GB HBM3")
    check, root = ("error", "") if old else ("#wrong", "root")
    half = f"time   algbw   busbw {check}"
    lines += [
        "NCCL version 2.26.2+cuda12.8",
        f"#  size  count  type  redop  {root}  {half}  {half}",
    ]
    for size in [0, *SIZES]:
        time = 20 + size * factor / 1e5
        count = size // 4 // (1 if program in FACTORS else 8)
        redop = "none" if program in ("all_gather", "alltoall") else "sum"
        errors = "2e-07" if old else wrong * (size == SIZES[0])
        halves = [
            f"{each:9.2f} {size / each / 1e3:7.2f} {size * factor / each / 1e3:7.2f} {errors}"
            for each in (time, 2 * time)
        ]
        lines.append(f"{size:12} {count:12}  float  {redop} {root and -1} {' '.join(halves)}")
    ending = [f"# Collective test concluded: {program}_perf"] if named else []
    return "\n".join([*lines, "# Avg bus bandwidth    : 50", *ending, ""])


def bandwidths(analyse, *paths):
    done = analyse("table", *paths, "--format", "csv")
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


@pytest.mark.parametrize(
    ("name", "text", "function"),
    [
        ("site.log", log(), "all_reduce"),
        ("site.log", log("sendrecv"), "ppermute"),
        ("site.log", log(named=False, old=True), "all_reduce"),
        ("site.log", log("reduce_scatter", named=False), "reduce_scatter"),
        ("alltoall-2.out", log("alltoall", named=False), "all_to_all"),
        ("a.txt", "$ ./all_gather_perf -b 1K\n" + log("all_gather", named=False), "all_gather"),
        ("site.log", "".join(f" 0: {line}\n" for line in log().split("\n")), "all_reduce"),
        ("site.log", log().replace("-1 ", "-1 n0:7:9 [0] NCCL INFO Ring\n", 2), "all_reduce"),
        ("site.log", re.sub("(?m)^|(?<=-1)", "[1,0]<stdout>:", log()), "all_reduce"),
        ("site.log", log("alltoall", old=True).replace(" none ", " "), "all_to_all"),
        # With a search that is quadratic in a line's length, this one would take hours.
        ("site.log", "".join(f"{c * 10**6} NCCL \n" for c in "a_ 1:") + log(), "all_reduce"),
    ],
    ids=range(11),
)
def test_times_give_the_sites_own_figures(analyse, name, text, function):
    found = bandwidths(analyse, save(name, text))
    assert list(found["message_bytes"]) == SIZES
    first = found.iloc[0]
    assert (first["function"], first["devices"], first["nodes"]) == (function, 8, 2)
    assert [first["latency_us"], first["fitted_gbps"]] == pytest.approx([20, 100], rel=0.001)


def test_one_log_may_hold_several_tests_and_a_folder_other_logs(analyse):
    save("site/job.out", log(), log("broadcast"), log("all_gather"))
    save("site/other.out", "nothing of the kind\n")
    done = analyse("table", "site")
    assert "all_reduce" in done.stdout and "all_gather" in done.stdout
    assert "no collective like broadcast" in done.stderr and "other.out" not in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (log("all_gather", named=False), "does not say which collective"),
        (log(listed=4), "not those of all_reduce on the 4 listed ranks"),
        (log(listed=0), "`Using devices`"),
        (log().replace(" time ", " cputime "), "-C 1"),
        (log("broadcast", named=False).replace(" -1 ", " 0 "), "no collective like broadcast"),
        (log("hypercube"), "no collective like hypercube"),
    ],
    ids=range(6),
)
def test_log_that_leaves_it_open_is_refused(analyse, text, words):
    assert_refused(analyse("table", save("site.log", text)), words)


def test_wrong_result_has_no_time_and_a_cut_line_is_named(analyse):
    runs = analysis.load(save("site.log", log(wrong=3)))
    assert list(runs["status"]) == ["wrong", "ok", "ok", "ok"] and runs["mean_time"].count() == 3
    cut = log().partition("\n# Avg")[0][:-30]
    assert "cut short" in analyse("table", save("site.log", cut)).stderr


def test_older_log_that_failed_its_validation_is_wrong_throughout():
    runs = analysis.load(save("site.log", log(old=True), "# Out of bounds values : 4 FAILED\n"))
    assert list(runs["status"]) == ["wrong"] * len(SIZES)


@pytest.mark.parametrize(
    ("headings", "column"),
    [(["NCCL_ALGO=Ring\n", "NCCL_ALGO=Tree\n"], "env"), (["", ""], "options")],
)
def test_runs_in_one_log_do_not_pool(analyse, headings, column):
    path = save("site.log", *(heading + log() for heading in headings))
    assert analysis.load(path)[column].nunique() == 2
    assert len(bandwidths(analyse, path)) == 2 * len(SIZES)


@pytest.mark.parametrize("line", ["NCCL version 2.29.2+cuda13", "# nccl-library=22902"])
def test_version_is_read_in_either_spelling(line):
    runs = analysis.load(save("site.log", log().replace("NCCL version 2.26.2+cuda12.8", line)))
    assert set(runs["nccl_version"]) == {"2.29.2"}


def test_site_stands_beside_our_own_collectives(analyse):
    ours = [
        row(0.03 + size / 4e7, 8, (size // 4, 1, 1), function="all_reduce", backend="nccl", nodes=2)
        for size in SIZES
    ]
    paths = write(Path("ours.csv"), ours), save("site.log", log())
    assert list(bandwidths(analyse, *paths)["backend"]) == ["nccl"] * 4 + ["nccl-tests"] * 4

    from analysis._hardware.collectives import collectives
    from analysis._hardware.figures import draw_collectives
    from analysis.records.metrics import Metric

    figure = draw_collectives(collectives(analysis.load(*paths), Metric.named("mean_time")))
    assert len(figure.axes) == 2
    assert "nccl-tests" in " ".join(text.get_text() for text in figure.legends[0].get_texts())
