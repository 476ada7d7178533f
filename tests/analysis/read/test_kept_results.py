"""Results as people keep them. Each gives its true efficiencies, at once or after one answer."""

import io

import pandas as pd
import pytest
from advice import after_advice, efficiencies, offered_flags
from commands import assert_refused
from synthetic import save

import analysis

pytestmark = pytest.mark.usefixtures("workdir")

FALLING = "gpus,seconds\n2,60\n4,40\n8,30\n"
FLAT = "gpus,seconds\n2,30\n4,40\n8,60\n"
# Both give these, the first as strong scaling and the second as weak.
TRUE = [1, 0.75, 0.5]
STRONG, WEAK = {"strong": TRUE}, {"weak": TRUE}


def steps():
    lines = [
        f"{gpus},{step},{step * dt},{0.1 * step / gpus},{solver},{time}\n"
        for solver, dt in (("cg", 0.5), ("mg", 0.25))
        for gpus, time in ((2, 60), (4, 40), (8, 30))
        for step in (1, 2, 3)
    ]
    return "gpus,step,clock,residual,solver,seconds\n" + "".join(lines)


# The file's name and text, its efficiencies, and the answers that it needs.
CASES = [
    ("weak_lensing.csv", FALLING, STRONG, ["scaling=strong"]),
    ("weak_hydro.csv", FLAT, WEAK, ["scaling=weak"]),
    ("weak.csv", FLAT, WEAK, []),
    ("weak_scaling/hydro.csv", FLAT, WEAK, []),
    ("title.csv", "Weak scaling of hydro\n" + FLAT, WEAK, []),
    (
        "column.csv",
        "gpus,s,mode\n2,30,Weak scaling\n4,40,weak scaling\n8,60,WEAK",
        WEAK,
        [],
    ),
    (
        "both.csv",
        "kind,gpus,total,each,seconds\nstrong,2,80,40,60\nstrong,4,80,20,40\nstrong,8,80,10,30\n"
        "strong,2,160,80,90\nstrong,4,160,40,50\nstrong,8,160,20,25\n"
        "weak,2,80,40,30\nweak,4,160,40,40\nweak,8,320,40,60\n",
        {"strong": [*TRUE, 1, 0.9, 0.9], "weak": TRUE},
        [],
    ),
    (
        "sections.txt",
        f"Strong scaling\n{FALLING}\nWeak scaling\n{FLAT}".replace(",", " "),
        STRONG | WEAK,
        [],
    ),
    ("machines.csv", f"Alpha\n{FALLING}\nBeta\n{FALLING}", {"strong": TRUE * 2}, []),
    ("units.csv", "gpus,minutes\n2,1\n\ngpus,ms\n4,40000\n8,30000\n", STRONG, []),
    ("unit_row.csv", "gpus,time\n-,[min]\n2,6\n4,4\n8,3\n", STRONG, []),
    ("phase.csv", "of,np,s\ntotal,2,60\ntotal,4,40\ntotal,8,30\n", STRONG, []),
    ("flat.csv", FLAT, WEAK, ["scaling=weak"]),
    ("work.csv", "np,steps,s\n2,10,60\n4,30,120\n8,50,150\n", STRONG, ["items=steps"]),
    ("hpl.txt", "np N s GFLOPS\n2 10 5 20\n4 30 9 30\n8 50 20 40\n", STRONG, ["rate=GFLOPS"]),
    ("summed.csv", "threads,cpu_time_s\n2,120\n4,160\n8,240\n", STRONG, ["cost=cpu_time_s"]),
    ("serial.csv", "code,np,s\na,2,9\na,4,9\nb,2,9\nb,4,5\n", {"strong": [1, 0.5, 1, 0.9]}, []),
    ("namd.csv", FALLING.replace("seconds", "days/ns"), STRONG, []),
    ("gromacs.csv", "nodes,ns/day,hour/ns\n2,4,6\n4,6,4\n8,8,3\n", STRONG, []),
    ("card.csv", "nodes,GPU (s)\n2,60\n4,40\n8,30\n", STRONG, []),
    ("shell.csv", "threads,real\n2,2m0.0s\n4,1m20.0s\n8,1m0.0s\n", STRONG, []),
    ("clock.csv", "nodes,wall (hh:mm)\n2,1:30\n4,1:00\n8,0:45\n", STRONG, []),
    ("spread.md", "|np|time|\n|-|-|\n|2|60 ± 2 s|\n|4|40 s ± 90 ms|\n|8|30±1 s|\n", STRONG, []),
    ("sideways.csv", "Cores,2,4,8\nTime (s),60,40,30\nSpeedup,1,1.5,2\n", STRONG, []),
    (
        "merged.csv",
        "model,gpus,s\na,2,60\n,4,40\n,8,30\nb,2,90\n,4,50\n",
        {"strong": [*TRUE, 1, 0.9]},
        [],
    ),
    ("edge.csv", "size,np,seconds\n10,2,30\n20,8,40\n40,32,60\n", WEAK, ["grid=size:square"]),
    ("batch.csv", "gpus,batch,s\n2,16,30\n4,32,40\n8,64,60\n", WEAK, ["scaling=weak"]),
    ("tokens.csv", "gpus,tokens_sec\n2,200\n4,300\n8,400\n", STRONG, []),
    ("updates.csv", "nodes,updates_per_second\n2,200\n4,300\n8,400\n", STRONG, []),
    ("each.csv", "gpus,tokens/s/GPU\n2,100\n4,75\n8,50\n", STRONG, []),
    ("steps.csv", "gpus,steps_sec\n2,200\n4,300\n8,400\n", STRONG, ["rate=steps_sec"]),
    ("merit.csv", "gpus,FOM\n2,200\n4,300\n8,400\n", STRONG, ["rate=FOM"]),
    ("cost.csv", "gpus,gpu_seconds\n2,120\n4,160\n8,240\n", STRONG, []),
    ("node.csv", "nodes,gpus,s\n2,8,60\n4,8,40\n8,8,30\n", STRONG, ["devices_per_node=gpus"]),
    ("marks.csv", "gpus;seconds\n2;1.200\n4;800\n8;600\n", STRONG, ["decimal=comma"]),
    ("groups.tsv", "gpus\tus\n2\t1.200.000\n4\t800.000\n8\t600.000\n", STRONG, []),
    ("swapped.csv", "P,T\n2,60\n\nT,P\n40,4\n30,8\n", STRONG, ["devices=P", "time=T:UNIT"]),
    ("threads.csv", "nodes,ppn,threads,s\n1,1,2,60\n1,1,4,40\n1,1,8,30\n", STRONG, []),
    ("grown.csv", "threads,nx,ny,s\n2,8,8,30\n4,16,8,40\n8,16,16,60\n", WEAK, []),
    ("cores.csv", FALLING.replace("gpus", "Cores"), STRONG, []),
    ("per_step.csv", steps(), {"strong": TRUE * 2}, []),
    ("case.csv", "solver,gpus,s\nCG,2,60\ncg,4,40\nCg,8,30\n", STRONG, []),
    ("bare.dat", "2 60\n4 40\n8 30\n", STRONG, ["devices=1", "time=2:UNIT"]),
    (
        "wide.md",
        "| code | 2 GPUs | 4 GPUs | 8 GPUs |\n|-|-|-|-|\n| a | 1 min | 40 s | 30 s |\n"
        "| b | 9 s | 5 s | - |\n",
        {"strong": [*TRUE, 1, 0.9]},
        [],
    ),
    (
        "prose.md",
        "# Results\n\nWe ran it, twice.\n\n| GPUs | Time (s) |\n|--:|--:|\n| 2 | 60 |\n| 4 | 40 |\n"
        "| 8 | **30** |\n\nThat is on 8 cards, at most.\nMore will follow.\n",
        STRONG,
        [],
    ),
]


@pytest.mark.parametrize(("name", "text", "right", "answers"), CASES, ids=[c[0] for c in CASES])
def test_file_gives_its_efficiencies(analyse, name, text, right, answers):
    done, asked = after_advice(analyse, save(name, text), answers)
    assert (efficiencies(analyse, done), asked, done.stderr) == (right, answers, "")


@pytest.mark.parametrize("header", ["tokens_sec", "samples/s", "GPU hours", "throughput"])
def test_advice_never_makes_a_time_of_a_rate_or_a_cost(analyse, header):
    done = analyse("table", save("runs.csv", f"P,{header}\n2,200\n4,300\n"))
    assert offered_flags(done.stderr) == ["devices=P"]


@pytest.mark.parametrize("noun", ["threads", "cores"])
def test_threads_and_cores_keep_their_names(analyse, noun):
    said = analyse("table", save("runs.csv", FALLING.replace("gpus", noun))).stdout
    assert f"50% at 8 {noun}" in said and "device" not in said


def test_rate_is_shown_as_the_file_has_it(analyse):
    done = analyse("table", save("runs.csv", "gpus,tokens/s\n2,200\n4,300\n"), "--format", "csv")
    found = pd.read_csv(io.StringIO(done.stdout))
    assert list(found["rate"].round(6)) == [200, 300] and set(found["unit"]) == {"tokens"}


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("Total,14,130,done,0:0", "it sums up other rows"),
        ("a,4,1,FAILED,0:0", "its State is FAILED"),
        ("a,16,1,done,0:9", "its ExitCode is 0:9"),
        ("a,serial,90,done,0:0", "gpus 'serial' is not a number"),
    ],
)
def test_row_that_is_no_finished_run_is_named_and_left_out(analyse, line, why):
    runs = [f"\na,{point},done,0:0" for point in ("2,60", "4,40", "8,30")]
    done = analyse("table", save("runs.csv", "code,gpus,s,State,ExitCode\n", line, *runs))
    assert efficiencies(analyse, done) == STRONG and f"line 2 is left out: {why}" in done.stderr


def test_equal_rows_are_repeats():
    runs = analysis.load(save("runs.csv", "gpus,seconds\n", *["2,10\n"] * 3, "2,160\n"))
    [point] = analysis.scaling_table(runs).to_dict("records")
    assert (point["repeats"], point["time"]) == (4, pytest.approx(20e3))


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
def test_each_sheet_of_a_workbook_is_a_section(analyse, suffix):
    path = f"results{suffix}"
    with pd.ExcelWriter(path) as book:
        for name, text in (("Strong scaling", FALLING), ("Weak scaling", FLAT)):
            table = pd.read_csv(io.StringIO(text))
            table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
    assert efficiencies(analyse, analyse("table", path)) == STRONG | WEAK


def test_damaged_workbook_is_refused(analyse):
    assert_refused(analyse("table", save("results.xlsx", FALLING)), "cannot be read")


def test_table_of_something_else_is_refused_for_what_it_is(analyse):
    text = "# Ping-pong, 2 ranks\n# Size    Latency(us)\n1    1.50\n64    1.75\n4096    6.00\n"
    done = analyse("table", save("latency.txt", text))
    assert_refused(done, "names no count")
    assert not offered_flags(done.stderr)
