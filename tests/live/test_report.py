"""mmapctl report, in a real browser. A browser is slow to start, so each test does much."""

import json
import os
import re
import shutil

import pytest
from harness import BUILD, SOURCE, Log, ask, at, now, parse_time, run, wait_until, workload
from harness.browser import Browser

ODD_FILE = os.fsdecode(b"<img src=x onerror=x>\"'\x1b[31m\xff<!--")
ODD_FILE_SHOWN = "<img src=x onerror=x>\"'\\x1b[31m\\xff<!--"
ODD_SYMBOL = "</script><b>bold</b>"
AXIS_WIDTH = 64


@pytest.fixture
def browser():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def release(record, spawn, tmp_path):
    """A process with odd names runs one function; then, after a gap, another, and it leaks.

    Its program is replaced meanwhile. Returns the log, the pid, and the moments around the gap.
    """
    program = tmp_path / "server"
    run("objcopy", "--redefine-sym", f"open_session={ODD_SYMBOL}", workload("incidents"), program)
    process = spawn(program, "release", tmp_path / ODD_FILE)
    bystander = spawn("cat")
    assert process.stdout.readline() == "ready\n"
    options = ("-F", 499, "--map-stacks", "--pid", f"{process.pid},{bystander.pid}")

    recording = record(*options)
    ask(process)
    before = now()
    recording.stop()
    recording = record(*options)
    after = now()
    ask(process)
    wait_until(lambda: recording.log.json("top", "--since", at(after)), "samples")
    program.unlink()
    shutil.copy("/bin/true", program)
    wait_until(lambda: recording.log.json("objects", "--stale"), "the update to be noticed")
    return recording.stop(), process.pid, before, after


def width_of(browser, function):
    bars = browser.each(".frames div", "[e.textContent, e.offsetWidth]")
    return sum(width for name, width in bars if name == function) / bars[0][1]


def check_overview(browser, log, pid):
    growth = log.json("growth", pid)[0]
    first = browser.each("#top-growth .ranked")[0]
    assert first.startswith("map_anonymous") and f"← {ODD_SYMBOL} ← release ← main" in first
    assert f"+{growth['bytes'] >> 20} MiB" in first and "8 mappings" in first
    assert {"parse_headers", "compress_body"} <= set(browser.each("#top-cpu code")[:3])
    assert re.search(rf"/server\t.*\({pid}\)[\s\S]*still runs", browser.text("#stale"))
    assert "restart" in browser.text("#gaps")
    samples = sum(row["self"] for row in log.json("top"))
    browser.click("#top-cpu .ranked", "compress_body")
    assert f"in {samples} samples" in browser.text("main h2")
    assert browser.each(".frames .found") == ["compress_body"]


def check_flame_graph(browser):
    browser.press("/", "Escape")
    assert 0.2 < width_of(browser, "parse_headers") < 0.8
    browser.hover(browser.point(".frames div", "parse_headers"))
    assert "parse_headers" in browser.text("#tooltip") and "%" in browser.text("#tooltip")
    browser.click(".frames div", "parse_headers")
    assert (width_of(browser, "parse_headers"), width_of(browser, "compress_body")) == (1, 0)
    browser.click("button", "Reset zoom")
    assert width_of(browser, "compress_body") > 0.2
    browser.press("/", *"PARSE_h")
    assert browser.each(".frames .found") == ["parse_headers"]
    assert re.match(r"[2-7]\d\.\d% found", browser.text(".found-share"))
    browser.press("Escape")


def place_of(browser, plot, log, moment):
    """Where a plot of the whole log has that moment."""
    since, until = (parse_time(log.status()[end]) for end in ("since", "until"))
    (left, y), (right, _) = (browser.point(plot, x=x) for x in (0, 1))
    left += AXIS_WIDTH
    return left + (right - left) * (moment - since) / (until - since), y


def check_range(browser, log, before):
    browser.drag(place_of(browser, "#timeline canvas", log, before),
                 browser.point("#timeline canvas", x=0.01))
    assert width_of(browser, "parse_headers") > 0.5 and not width_of(browser, "compress_body")
    browser.click("#tab-overview")
    assert ODD_SYMBOL not in browser.text("#top-growth")
    browser.click("#range-reset")
    assert ODD_SYMBOL in browser.text("#top-growth")


def check_memory(browser, log, before):
    browser.click("#tab-memory")
    sizes, plot = [], "main canvas"
    for point in browser.point(plot, x=0.99), place_of(browser, plot, log, before):
        browser.hover(point)
        sizes.append(re.search(r"anonymous\s+([\d.]+ \w+)", browser.text("#tooltip"))[1])
    assert re.match(r"2\.\d+ MiB", sizes[0]) and "MiB" not in sizes[1]

    picture = "e.toDataURL()"
    with_shared = browser.each("main canvas", picture)[0]
    browser.click(".chip", "shared")
    assert browser.each("main canvas", picture)[0] != with_shared


def check_addresses(browser):
    browser.click("#tab-addresses")
    seen = []
    for row in range(1, 40):
        browser.hover(browser.point("main canvas", x=0.995, y=row / 42))
        seen.append(browser.text("#mapping"))
    assert any(ODD_FILE_SHOWN in text and "r--s" in text for text in seen)
    assert any(ODD_SYMBOL in text and "rw-p" in text and "still mapped" in text for text in seen)


def check_picker(browser, pid):
    browser.click("#tab-mapped")
    browser.click("button[aria-pressed]", "Growth")
    assert "2 MiB in 8 mappings" in browser.text("main h2")
    browser.click("#picker-button")
    browser.click("#subjects li", "cat")
    assert "0 B" in browser.text("main h2")
    browser.click("#picker-button")
    browser.click("#subjects li", f"pid {pid}")
    assert ODD_SYMBOL in browser.each(".frames div")
    assert browser.text("#picker-button").startswith(ODD_FILE_SHOWN[:15])


def check_keyboard(browser):
    browser.press("p", *"cat", "Enter")
    assert browser.text("#picker-button").startswith("cat")
    browser.press("p", "ArrowUp", "ArrowUp", "Enter", "4", "ArrowDown", "ArrowDown", "Enter")
    assert len(browser.each(".frames .caller")) == 2
    browser.press("Escape", "3", "ArrowUp")
    lowest = browser.text("#mapping")
    browser.press("ArrowUp")
    assert "Protection" in lowest and browser.text("#mapping") != lowest

    whole = browser.text("#range-text")
    browser.press("]", "ArrowLeft")
    assert browser.text("#range-text") != whole
    browser.press("0", "?")
    assert browser.text("#range-text") == whole and browser.each("#help", "e.open") == [True]
    browser.press("Escape")

    background = "getComputedStyle(e).backgroundColor"
    light = browser.each("body", background)
    browser.press("t")
    assert browser.each("body", background) != light


def check_difference(browser):
    def redness(function):
        return browser.evaluate(f"""(() => {{
            const bar = [...document.querySelectorAll('.frames div')]
                .find(e => e.textContent == '{function}');
            return Number(getComputedStyle(bar).backgroundColor.split(' ')[1]);
        }})()""")  # The second axis of Oklab runs from green to red.

    browser.click("#tab-cpu")
    assert redness("compress_body") > 0.05 and not width_of(browser, "parse_headers")
    browser.click("button[aria-pressed]", "Baseline")
    assert redness("parse_headers") < 0 and not width_of(browser, "compress_body")


def test_every_view_by_pointer_and_keyboard(release, browser, tmp_path):
    log, pid, before, after = release
    page = tmp_path / "page.html"
    log.run("report", "-o", page)
    browser.open(page)

    check_overview(browser, log, pid)
    check_flame_graph(browser)
    check_range(browser, log, before)
    check_memory(browser, log, before)
    check_addresses(browser)
    check_picker(browser, pid)
    check_keyboard(browser)
    assert not browser.each("img, b > b, body > b") and len(browser.each("script")) == 2

    log.run("report", "-o", page, "--baseline", f"..{at(before)}", "--since", at(after))
    browser.open(page, dark=True)
    assert browser.each("html", "e.className") == ["dark"]
    check_difference(browser)

    for command in ["objects"], ["growth", pid]:
        text = log.run(*command, text=False).stdout.decode()
        assert (ODD_SYMBOL in text or ODD_FILE_SHOWN in text) and "\x1b" not in text


def test_pages_say_what_they_lack(record, browser, tmp_path):
    page = tmp_path / "page.html"
    (tmp_path / "empty").mkdir()
    assert "empty" in Log(tmp_path / "empty").run("report", "-o", page).stderr
    browser.open(page)
    assert "This log is empty" in browser.text("main")

    log = record("-F", 0, "--", "true").wait()
    assert "--frequency" in log.run("report", "-o", page, "--baseline", "-1h..", status=3).stderr
    assert "-o FILE" in log.run("report", status=2).stderr
    assert "No such file" in log.run("report", "-o", tmp_path / "no/page.html", status=1).stderr
    log.run("report", "-o", page)
    browser.open(page)
    assert "--frequency" in browser.text("#top-cpu")
    assert "--map-stacks" in browser.text("#top-growth")

    # The browser is the linter of the style sheets: it has to know every declaration.
    styles = "".join(path.read_text() for path in (SOURCE / "ctl/report/web").glob("*.css"))
    declarations = re.findall(r"^ +([a-z-]+):\s([^;{]+);", styles.replace(" !important", ""), re.M)
    assert len(declarations) > 300
    assert browser.evaluate(f"{json.dumps(declarations)}.filter(d => !CSS.supports(...d))") == []
    used, defined = (set(re.findall(pattern, styles)) for pattern in (r"var\((--[\w-]+)",
                                                                      r"(--[\w-]+):"))
    assert used - defined == {"--color", "--part"}  # Scripts set these.


def test_a_large_log_is_aggregated_and_its_sums_hold(browser, tmp_path):
    log, page = Log(tmp_path / "log"), tmp_path / "page.html"
    run(BUILD / "tests/synthetic/synthesize", log.directory, 450_000)
    log.run("report", "-o", page)
    assert page.stat().st_size < 10_000_000
    browser.open(page)

    notes = browser.text("#notes")
    assert "minor ones" in notes and "drawn at random" in notes
    browser.press("4")
    shown = int(re.search(r"in ([\d,]+) samples", browser.text("main h2"))[1].replace(",", ""))
    assert shown == pytest.approx(sum(row["self"] for row in log.json("top")), rel=0.001)
    browser.press("p", *"pid 1000,", "Enter", "3")
    assert "Aggregated" in browser.text(".caption")

    browser.press("5")
    browser.click("button[aria-pressed]", "Growth")
    count = sum(row["count"] for row in log.json("growth", 1000) if not row["split"])
    assert f"in {count:,} mappings" in browser.text("main h2")
