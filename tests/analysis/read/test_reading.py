"""Files of every layout, as tools wrote them and as people saved them again."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from synthetic import jhp_line, row, save, write

import analysis
from analysis._read.sheet import MAX_BYTES
from analysis.records.directory import write_row
from analysis.records.errors import InputError
from analysis.records.schema import Row

pytestmark = [pytest.mark.usefixtures("workdir"), pytest.mark.filterwarnings("error")]
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

HEADER = (
    "function,precision,x,y,z,px,py,backend,nodes,jit_time,min_time,max_time,mean_time,std_div,last_time,"
    "generated_code,argument_size,output_size,temp_size\n"
)
LINES = [
    jhp_line(1234.5, size=1024, function="FFT é"),
    jhp_line(0.625, 2),
    jhp_line(3.25, 2, 2, memory=["N/A"] * 4),
]
R19 = "".join(LINES)
C19 = HEADER + R19


def load(content, name="runs.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return analysis.load(name)


def cellwise(text, change):
    return "".join(
        ",".join(change(line.split(","), n)) + "\n" for n, line in enumerate(text.splitlines())
    )


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED_AGAIN = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "decimal commas": european,
    "thousands": lambda text: european(text).replace("1024", "1.024").replace("1234,", "1.234,"),
    "quoted thousands": lambda text: text.replace("1024", '"1,024"'),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: cellwise(text, lambda cells, n: [f'"{cell}"' for cell in cells]),
    "index": lambda text: cellwise(
        text, lambda cells, n: ["" if cells[0] == "function" else str(n), *cells]
    ),
    "empty columns": lambda text: text.replace("\n", ",,,\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
    "no last line end": str.rstrip,
    "None": lambda text: text.replace("N/A", "None"),
}
WITH_A_HEADER = {
    "header's case": lambda text: HEADER.replace("_", " ").title() + R19,
    "reordered": lambda text: cellwise(text, lambda cells, n: cells[::-1]),
    "title": lambda text: "FFT runs, May 2024\n\n" + text,
    "repeated header": lambda text: HEADER.join(["", *LINES]),
    "no header": lambda text: R19,
    "C20": lambda text: text.replace("temp_size", "temp_size,flops").replace("4096\n", "4096,\n"),
}


@pytest.mark.parametrize(
    ("text", "change"),
    [pytest.param(R19, change, id=f"R19 {name}") for name, change in SAVED_AGAIN.items()]
    + [
        pytest.param(C19, change, id=f"C19 {name}")
        for name, change in (SAVED_AGAIN | WITH_A_HEADER).items()
    ],
)
def test_file_that_was_saved_again_gives_the_same_rows(text, change):
    clean = load(C19)
    assert list(clean["min_time"]) == [1234.5, 0.625, 3.25]
    pd.testing.assert_frame_equal(load(change(text)), clean)


def test_our_own_format_survives_a_spreadsheet():
    rows = [
        row(1.5, options='{"a": 1, "b": "x;y"}', pgle=True),
        row(None, 2, status="error", reason="=one\ntwo"),
    ]
    clean = analysis.load(write(Path("runs.csv"), rows))
    pd.read_csv("runs.csv").to_csv("runs.csv", sep=";", decimal=",", encoding="utf-16")
    pd.testing.assert_frame_equal(analysis.load("runs.csv"), clean)
    assert (clean["kernel.b"][0], clean["reason"][1], list(clean["pgle"])) == (
        "x;y",
        "=one\ntwo",
        [True, False],
    )


def test_extra_column_is_kept_for_grouping():
    runs = load(cellwise(C19, lambda cells, n: ["Site" if n == 0 else f"site {n}", *cells]))
    assert (list(runs["Site"]), list(runs["px"])) == (["site 1", "site 2", "site 3"], [1, 2, 2])


@pytest.mark.parametrize("order", [1, -1])
def test_19_and_20_columns_in_one_file(order):
    runs = load("".join([LINES[0], LINES[1].replace("\n", ",512.0\n")][::order]))[::order]
    assert (list(runs["flops"].fillna(-1)), list(runs["temp_size"])) == ([-1, 512], [4096, 4096])


@pytest.mark.parametrize(
    "header", ["", "rank,FFT_type," + HEADER.split(",", 1)[1].split(",gen")[0] + "\n"]
)
def test_ranks_are_folded_by_the_slowest(header):
    def line(rank, time, px=2):
        return f"{rank}," + ",".join(jhp_line(time, px).split(",")[:15]) + "\n"

    with pytest.warns(UserWarning, match=f"line {5 + bool(header)}: some ranks"):
        runs = load(header + line(1, 7) + line(0, 5) + line(0, 9) + line(1, 8) + line(2, 1, px=4))
    assert runs[["min_time", "processes", "warnings"]].to_numpy().tolist() == [
        [7, 2, ""],
        [9, 2, ""],
        [1, 1, "missing_ranks"],
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("0,FFT,float32,64,64,64,2,1,NCCL,1,0.25\n", "P11"),
        (
            "rank,FFT_type,precision,x,y,z,px,py,backend,nodes,time\n0,FFT,float32,64,64,64,2,1,NCCL,1,0.25\n",
            "P11",
        ),
        ("0,64,64,64,2,1,NCCL,1,0.25\n", "P9"),
        ("", "is empty"),
        (HEADER, "has no rows"),
        ("a,b\n1,2\n", "has the columns a, b"),
        ("1,2\n3,4\n", "has no header"),
        (b"PK\x03\x04", "save it as CSV"),
        (C19.replace("py,", "q,"), "line 1: the header lacks py"),
        (C19.replace("max_time", "Min Time"), "min_time 2 times"),
        (
            HEADER.replace("\n", ",format\n") + LINES[0].replace("\n", ",2,more\n"),
            "upgrade scalesweep",
        ),
    ],
)
def test_unusable_file_is_refused_with_the_cause(content, words):
    with pytest.raises(ValueError, match=f"runs.csv.*{words}"):
        load(content)


def test_file_above_the_limit_is_refused_unread():
    with Path("big.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 200 MB"):
        analysis.load("big.csv")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (LINES[1][:48], "cut short"),
        (LINES[1][:8] + LINES[1], "x 'float32' is not a number"),
        ("a,b," + LINES[1], "21 values"),
        (LINES[1].replace("0.6250", "-0.6250", 1), "min_time is -0.625"),
        (LINES[1].replace("0.6250", "inf", 1), "min_time is inf"),
        (LINES[1].replace(",2,1,", ",2.5,1,"), "px is 2.5"),
        (LINES[1].replace("FFT", ""), "function is empty"),
        ("Total,,192,192,192,5,4,,3" + ",9" * 10, "summary"),
        ("\0" * 50, "cut short"),
    ],
)
def test_damaged_line_is_named_and_costs_no_other(line, words):
    with pytest.warns(UserWarning, match=f"runs.csv, line 4 is left out: .*{words}"):
        assert list(load(R19 + line)["min_time"]) == [1234.5, 0.625, 3.25]


def test_number_that_reads_two_ways_is_not_guessed():
    with pytest.warns(UserWarning, match="line 4 .*'1,250' .* thousands"):
        assert (
            len(
                load(
                    european(LINES[0])
                    + R19.replace(",", ";").split("\n", 1)[1]
                    + european(LINES[1]).replace("0,6250", "1,250")
                )
            )
            == 3
        )


def test_last_value_that_looks_cut_is_named():
    with pytest.warns(UserWarning, match="line 2 .*temp_size"):
        load(LINES[0] + LINES[1][:-3])


def test_inflated_mean_is_flagged_and_a_report_gives_the_median():
    def report(name, *samples):
        save(
            f"runs/{name}_NCCL_float32_FFT.md",
            *(f"| Run {n} | {ms} |\n" for n, ms in enumerate(samples)),
        )

    report("64_1_1", 100, *[2] * 9)
    report("64_2_1", 55, *[7] * 9)  # another run's
    runs = load(jhp_line(2, slowest=100) + jhp_line(1, 2, slowest=1.2))
    assert runs[["warnings", "median_time", "samples"]].fillna(0).to_numpy().tolist() == [
        ["inflated_mean", 2, 10],
        ["", 0, 0],
    ]
    with pytest.warns(UserWarning, match="some rows have no median_time"):
        table = analysis.scaling_table(runs)
    assert table[["time", "metric"]].to_numpy().tolist() == [[2, "min_time"], [1, "min_time"]]
    runs = runs[1:]
    assert analysis.plot_strong(runs).axes[0].get_ylabel() == "Minimum time (ms)"


def test_sweeps_files_folders_and_globs_mix_and_keep_their_source():
    for n in (1, 2):
        Path(f"all/sweep/jobs/{n}").mkdir(parents=True)
        write_row(Path(f"all/sweep/jobs/{n}"), Row(**row(8 / n, n)))
        save(f"all/a100/{n}/fft.csv", jhp_line(4 / n, n))
    save("all/sweep/jobs/3/row.csv", "function,precision\n")
    save("all/notes.csv", "a,b\n")
    save("v100/fft.csv", jhp_line(9))
    with pytest.warns(UserWarning) as said:
        runs = analysis.load("all", Path("all/a100/1/fft.csv"), ["v1*/*.csv"])
    assert sorted(str(each.message).split()[0] for each in said) == [
        "all/notes.csv",
        "all/sweep/jobs/3/row.csv",
    ]
    assert runs[["source", "series"]].to_numpy().tolist() == [
        ["all/a100/1/fft.csv", "all/a100/fft"],
        ["all/a100/2/fft.csv", "all/a100/fft"],
        *[["all/sweep", ""]] * 2,
        ["v100/fft.csv", "v100/fft"],
    ]


def test_row_of_each_process_is_not_a_repeat_but_a_rerun_is():
    with pytest.warns(UserWarning, match="1 row with exactly"):
        table = analysis.scaling_table(load(jhp_line(2) * 2 + jhp_line(8)))
    assert (table["repeats"][0], table["time"][0]) == (2, pytest.approx(4))


def test_analysis_imports_neither_jax_nor_hydra():
    code = "import sys, analysis.jhp; analysis.load; assert not {'jax', 'hydra'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


names = st.text(
    st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff"), min_size=1
).filter(lambda text: text == text.strip())


@seeded
@given(
    st.lists(
        st.tuples(
            names | st.sampled_from(["=1", "'=1", "N/A", "#", '"', "1", "a,b"]),
            st.floats(1e-6, 1e9),
            st.integers(1, 10**6),
        ),
        min_size=1,
    )
)
def test_what_is_written_is_read(values):
    runs = analysis.load(
        write(Path("runs.csv"), [row(time, px, function=name) for name, time, px in values])
    )
    assert list(zip(runs["function"], runs["px"], strict=True)) == [
        (name, px) for name, _, px in values
    ]
    assert list(runs["median_time"]) == pytest.approx([time for _, time, _ in values], rel=1e-11)


@seeded
@given(
    st.integers(0, 7),
    st.integers(0, 110),
    st.integers(0, 110),
    st.text(',;"\t\0x1.-# ', max_size=4),
    st.booleans(),
)
def test_damage_to_a_line_spoils_no_other_and_is_never_silent(at, start, length, noise, header):
    lines = [jhp_line(n + 1, n + 1).rstrip() for n in range(8)]
    lines[at] = lines[at][:start] + noise + lines[at][start + length :]
    # A null among a file's first bytes is the sign of UTF-16.
    assume(header or "\0" not in lines[0][:16])
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        runs = load(HEADER * header + "\n".join(lines) + "\n")
    assert {(n + 1, n + 1) for n in range(8) if n != at} <= set(
        zip(runs["px"], runs["min_time"], strict=True)
    )
    if (
        len(runs) < 8
        and re.search(r"\w", lines[at])
        and not lines[at].strip(', \t"').startswith("#")
    ):
        assert any(f"line {at + 1 + header} is left out" in str(each.message) for each in said)


@seeded
@given(st.binary(max_size=30), st.integers(0, len(C19)))
def test_any_bytes_give_rows_or_a_message(noise, at):
    with warnings.catch_warnings(action="ignore"):
        try:
            assert len(load(C19.encode()[:at] + noise + C19.encode()[at:])) <= 4
        except InputError as error:
            assert "runs.csv" in str(error)


def test_empty_columns_can_be_filled_one_by_one():
    runs = load(R19)
    runs.loc[0, ["device_kind", "model_flops"]] = "A100", 5.0
    assert (runs["cpu_model"][0], runs["model_bytes"].count()) == ("", 0)


def test_spreadsheets_total_of_the_format_column_is_no_newer_format():
    total = row(3, function="Total", precision="", format=2)
    with pytest.warns(UserWarning, match="summary"):
        assert len(analysis.load(write(Path("runs.csv"), [row(1), row(2), total]))) == 2


def test_writing_to_one_empty_column_changes_no_other(workdir):
    runs = analysis.load(save("old.csv", jhp_line(1)))
    runs.loc[0, ["hosts", "comm_time"]] = "node1", 5.0
    assert (runs["reason"][0], pd.isna(runs["wait_time"][0])) == ("", True)
