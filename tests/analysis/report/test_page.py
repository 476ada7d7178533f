"""report.html in a real browser."""

import pytest
from synthetic import cluster_study, row, write

from analysis._commands.cli import main

HOSTILE = "</td><script>document.title='hacked'</script><img src=x> {{ 7 * 7 }} $a^$"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    machine = {
        "device_kind": "NVIDIA H200",
        "jax_version": "0.10.2",
        "samples": 10,
        "function": HOSTILE,
    }
    counts = {
        "model_flops": 1e9,
        "model_bytes": 1e9,
        "argument_size": 1e6,
        "output_size": 1e6,
        "temp_size": 0,
    }
    rows = [
        row(
            time,
            pdims=pdims,
            compute_time=0.6 * time,
            comm_time=0.4 * time,
            warnings="noisy" * (time == 9),
            **machine | counts,
        )
        for pdims, time in {(1, 1): 100, (2, 1): 60, (1, 2): 70, (16, 1): 9}.items()
    ]
    rows.append(row(None, 32, status="oom", reason=HOSTILE, function=HOSTILE))
    assert main(["report", str(write(folder / "runs.csv", rows)), "-o", str(folder / "out")]) == 0
    # Alone in another folder, as it would arrive by mail.
    return (folder / "out/report.html").rename(folder / "sent.html")


@pytest.fixture
def page(browser, report):
    browser.get(report.as_uri())
    return browser


def texts(page, selector):
    return [element.text for element in page.find_elements("css selector", selector)]


def test_findings_come_first_and_every_figure_shows_offline(page):
    assert texts(page, "h2") == [
        *(
            "Findings",
            "Strong scaling",
            "Process grids",
            "Where the time goes",
            "Memory",
            "Roofline",
        ),
        *("Jobs with no result", "Flagged jobs", "Methods"),
    ]
    assert "Efficiency falls to 69% at 16 devices" in " ".join(texts(page, ".findings li"))
    assert (
        page.execute_script("return Array.from(document.images, image => image.naturalWidth > 500)")
        == [True] * 5
    )
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert all(
        words in texts(page, "#methods + p")[0]
        for words in ("NVIDIA H200", "JAX 0.10.2", "10 calls", "single run")
    )
    assert page.get_log("browser") == []


def test_users_text_stays_text(page):
    assert page.title.endswith(HOSTILE)
    assert texts(page, "#problems-1 + div td.long")[:1] == [HOSTILE]


def test_tables_sort_by_number_both_ways(page):
    table = page.find_element("css selector", "table")
    column = [text.split()[0] for text in texts(table, "th")].index("Time") + 1
    for expected in (["9.00", "60.0", "100"], ["100", "60.0", "9.00"]):
        table.find_element("css selector", f"th:nth-child({column}) button").click()
        assert texts(table, f"td:nth-child({column})") == expected


def test_narrow_screen_needs_no_sideways_scrolling(page):
    page.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": False},
    )
    assert page.execute_script("return document.documentElement.scrollWidth") <= 375


def test_no_table_is_clipped_on_a_laptop(browser, tmp_path, analyse):
    options = '{"solver": "conjugate_gradient", "preconditioner": "multigrid_v_cycle"}'
    rows = [each | {"options": options} for each in cluster_study(sizes=1, series=2, repeats=2)]
    analyse("report", write(tmp_path / "runs.csv", rows), "-o", tmp_path)
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": 1200, "height": 700, "deviceScaleFactor": 1, "mobile": False},
    )
    browser.get((tmp_path / "report.html").as_uri())
    hidden = """
        for (const details of document.querySelectorAll("details")) details.open = true;
        return Array.from(
            document.querySelectorAll(".scroll"),
            box => box.scrollWidth - box.clientWidth + box.scrollHeight - box.clientHeight
        );
    """
    assert browser.execute_script(hidden) == [0, 0]


def test_sweep_with_no_result_still_gets_a_page_with_the_reasons(tmp_path, analyse):
    assert (
        analyse(
            "report",
            write(tmp_path / "runs.csv", [row(None, status="error", reason="it broke")]),
            "-o",
            tmp_path,
        ).returncode
        == 0
    )
    assert "it broke" in (tmp_path / "report.html").read_text()


def test_page_name_in_place_of_a_folder_is_refused(analyse, tmp_path):
    done = analyse("report", write(tmp_path / "runs.csv", [row(1)]), "-o", tmp_path / "study.html")
    assert (done.returncode, "names the folder" in done.stderr) == (2, True)
