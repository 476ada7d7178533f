"""Choosing rows and columns, and tables for a paper. LaTeX is judged by the real pdflatex."""

import io
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from commands import assert_refused, required_program
from synthetic import cluster_study, row, save, write

pytestmark = pytest.mark.usefixtures("workdir")

AWKWARD = r"a_b & 5% {c} #1 $x$ ~^\ <[*]> --flag"


@pytest.fixture
def study():
    counts = {"model_flops": 1e11, "model_bytes": 1e10, "items": 4096, "unit": "tokens"}
    hardware = {"device_kind": "NVIDIA H200", "jit_time": 9e4}
    rows = [each | counts | hardware for each in cluster_study(sizes=2, series=4)]
    return write(Path("study.csv"), rows)


def printed(analyse, *args):
    done = analyse(*args, "--format", "csv")
    assert done.stdout, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


def test_where_chooses_rows_on_every_command(analyse, study):
    where = "--where", "precision=float64,backend=NCCL", "--where", "grid=256"
    save("campaign.yaml", "runs: [{devices: 8, calls: 1}]")
    for command in (
        ("table", study),
        ("roofline", study),
        ("rank", study),
        ("compare", study, study),
        ("predict", study, "--devices", 512),
    ):
        found = printed(analyse, *command, *where)
        assert set(zip(found["precision"], found["backend"], found["x"], strict=True)) == {
            ("float64", "nccl", 256)
        }
    assert printed(analyse, "budget", "campaign.yaml", study, *where)["problem"][0] == "256³"
    found = printed(analyse, "table", study, "--where", "devices=8,16,pdims=8x1,4x4")
    assert set(found["pdims"]) == {"8x1", "4x4"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--where", "precision=int8"), "choose from float32, float64"),
        (("--where", "colour=red"), "no column 'colour'"),
        (("--where", "float32"), "COLUMN=VALUE"),
        (("--columns", "devices,speed"), "no column 'speed': choose from function"),
    ],
)
def test_choice_that_finds_nothing_says_what_there_is(analyse, study, flags, words):
    assert_refused(analyse("table", study, *flags), words)


def test_where_keeps_the_roofs_that_other_rows_measured(analyse):
    probe = {"function": "fma", "kind": "flops_probe", "model_flops": 1e9, "model_bytes": 1e6}
    kernel = {"function": "mine", "model_flops": 1e8, "model_bytes": 1e5}
    path = write(Path("runs.csv"), [row(10, **probe), row(2, **kernel)])
    for command in ("roofline", "table"):
        assert list(printed(analyse, command, path, "--where", "kernel=mine")["mfu"]) == [0.5]


def test_columns_are_chosen_in_every_format(analyse):
    path = write(Path("runs.csv"), [row(t, n) for n in (1, 2) for t in (9.9 / n, 10.1 / n)])
    flags = "table", path, "--columns", "efficiency,devices,interval"
    assert list(printed(analyse, *flags)) == ["efficiency", "devices", "time_low", "time_high"]
    assert analyse(*flags).stdout.split()[:3] == ["efficiency", "devices", "time_low"]
    header, _, first = analyse(*flags, "--format", "markdown").stdout.splitlines()[:3]
    assert header.replace(" ", "") == "|Efficiency|Devices|95%CI(ms)|"
    assert first.replace(" ", "") == "|100%|1|8.81–11.4|"
    assert r"Efficiency & Devices & 95\% CI \\" in analyse(*flags, "--format", "latex").stdout


def test_table_has_units_percentages_few_digits_and_a_caption(analyse):
    rows = [
        row(123456.7, device_kind="50% GPU", warnings="inflated_mean"),
        row(67890.1, 2, device_kind="50% GPU", warnings="noisy"),
    ]
    latex = analyse("table", write(Path("runs.csv"), rows), "--format", "latex").stdout
    assert latex.partition("\\toprule\n")[2].splitlines()[:6] == [
        r"Devices & Layout & Time & Speedup & Efficiency \\",
        r" &  & (s) &  &  \\",
        r"\midrule",
        r"1 & 1$\times$1 & 123 & 1.00 & 100\% \\",
        r"2 & 2$\times$1 & 67.9\rlap{$^\dagger$} & 1.82 & 91\% \\",
        r"\bottomrule",
    ]
    assert r"\caption{Strong scaling of fft3d, float32, cpu, 50\% GPU, 64$^3$." in latex
    assert "against 1 device" in latex and "noisy: the samples vary" in latex
    assert "inflated" not in latex
    markdown = analyse("table", "runs.csv", "--format", "markdown").stdout
    assert "Time (s)" in markdown and "67.9†" in markdown and "\n\nTable: Strong" in markdown


def test_flags_of_different_rows_get_different_marks(analyse):
    flags = {1: "", 2: "busy_cores noisy", 4: "busy_cores noisy oversubscribed"}
    path = write(Path("runs.csv"), [row(12 / n, n, warnings=text) for n, text in flags.items()])
    markdown = analyse("table", path, "--columns", "time", "--format", "markdown").stdout
    assert markdown.replace(" ", "").splitlines()[2:5] == ["|12.0|", "|6.00†|", "|3.00†‡|"]
    assert all(text in markdown for text in ("†busy_cores:", "†noisy:", "‡oversubscribed:"))


def test_narrow_budget_keeps_what_its_total_is_made_of(analyse, study):
    save("campaign.yaml", "runs: [{name: all, grid: 512, devices: 1024, calls: 1e8, count: 20}]")
    command = "budget", "campaign.yaml", study, "--where", "precision=float32,backend=nccl"
    line = printed(analyse, *command).iloc[0]
    latex = analyse(*command, "--format", "latex", "--label", "tab:cost").stdout
    heading, cells = latex.split("\\midrule\n")[1].splitlines()
    assert r"\emph{all, 512$^3$, predicted}" in heading
    assert (
        cells.startswith(f"{line['nodes']:.0f} & 20 & ") and f" {line['run_hours']:.3g} " in cells
    )
    assert latex.count(r"\label{tab:cost}") == 1


def test_every_table_compiles_and_fits_a_column(analyse, study):
    one = "--where", "precision=float32,backend=nccl"
    odd = [row(t, n, function=f"{AWKWARD}{k}") for k in "12" for n in (1, 2) for t in (3, 4)]
    doubts = ["noisy", "busy_cores", "unchecked", "shared_node", "few_cores"]
    doubted = [row(t, 2**n, warnings=" ".join(doubts[:n])) for n in range(6) for t in (3, 4)]
    messages = [row(n / 1e3, 4, n, function="all_reduce") for n in (8, 64, 512)]
    flags = [row(n, xla=f'{{"xla_gpu_enable_latency_hiding_scheduler": {n}}}') for n in (1, 2)]
    save(
        "campaign.yaml",
        "runs:\n",
        "- {name: production at the full size, grid: 512, devices: 1024, calls: 1e8, count: 200}\n",
        "- {name: tests_1, grid: 128, devices: 8, calls: 1e5}\n",
    )
    tables = [
        analyse(*command, "--format", "latex").stdout
        for command in (
            ("table", study),
            ("table", study, *one, "--baseline", 8),
            ("table", study, *one, "--scaling", "weak"),
            ("table", study, *one, "--metric", "jit_time"),
            ("table", write(Path("odd.csv"), odd)),
            ("table", write(Path("doubted.csv"), doubted), "--label", "tab:doubted"),
            ("table", "doubted.csv", "--columns", "devices,time"),
            ("table", write(Path("messages.csv"), messages)),
            ("roofline", study, *one, "--where", "devices=4"),
            ("compare", study, "--by", "backend", "--where", "devices=256"),
            ("compare", "odd.csv", "odd.csv"),
            ("rank", study, "--where", "devices=16"),
            ("rank", write(Path("flags.csv"), flags)),
            ("predict", study, *one, "--devices", 512, 4096, "--calls", 1e6),
            ("budget", "campaign.yaml", study, *one),
        )
    ]
    for table in tables:
        assert r"\begin{table}" in table, table
    log = typeset(tables)
    assert "Overfull" not in log and "too large" not in log, log


def test_any_text_compiles(analyse):
    characters = [chr(code) for code in (*range(32, 0x500), *range(0x2000, 0x2300))] + [*"中😀"]
    names = ["".join(characters[start : start + 40]) for start in range(0, len(characters), 40)]
    rows = [row(8 / n, n, function=f"f{name}") for name in names for n in (1, 2)]
    latex = analyse("table", write(Path("runs.csv"), rows), "--format", "latex").stdout
    assert latex.isascii() and "Missing character" not in typeset([latex])


def test_greek_stays_greek_and_what_latex_lacks_is_not_dropped(analyse):
    rows = [row(8 / n, n, function="ΛCDM μ≥0.8 Müller 中") for n in (1, 2)]
    latex = analyse("table", write(Path("runs.csv"), rows), "--format", "latex").stdout
    assert all(text in latex for text in (r"\Lambda", r"\mu", r"\geq", r"\"u", "U+4E2D"))


def test_label_that_would_break_latex_is_refused(analyse, study):
    assert_refused(analyse("table", study, "--format", "latex", "--label", "tab:5%_a}"), "--label")


def typeset(tables):
    """Return what pdflatex logs for a paper with these tables."""
    preamble = "\\documentclass[twocolumn]{article}\\usepackage{booktabs}\\begin{document}\n"
    # A caption is prose, whose line breaks are the author's matter.
    save("paper.tex", preamble, "\\sloppy\n", "\\clearpage\n".join(tables), "\\end{document}\n")
    command = [required_program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return Path("paper.log").read_text(errors="replace")
