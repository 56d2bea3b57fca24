"""mmapctl report, as a reader uses it. test_report_truth.py has its figures."""

import contextlib
import json
import os
import re
import shutil
from collections import Counter

import pytest
from harness import (
    BUILD, SOURCE, Log, Place, Recording, ask, at, now, parse_time, run, wait_until, workload)
from harness.firefox import Firefox

ODD_FILE = os.fsdecode(b"<img src=x onerror=x>\"'\x1b[31m\xff<!--")
ODD_FILE_SHOWN = "<img src=x onerror=x>\"'\\x1b[31m\\xff<!--"
ODD_SYMBOL = "</script><b>bold</b>"
AXIS_WIDTH = 64
NATIVE_SHADES = (0xb7, 0xcf, 0xfb), (0xb4, 0xe1, 0xf0), (0xcd, 0xd9, 0xf2), (0x9f, 0xc4, 0xee)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A process with odd names runs one function; then, after a gap, another, and it leaks.

    Its program is replaced meanwhile. Returns the log, the pid, and the moments around the gap.
    """
    with contextlib.ExitStack() as ends:
        place, directory = Place(), tmp_path_factory.mktemp("release")
        ends.callback(place.close)

        def record(*options):
            recording = Recording(directory / "log", *options, place=place)
            ends.callback(recording.close)
            recording.wait_ready()
            return recording

        return record_release(record, place.spawn, directory)


def record_release(record, spawn, directory):
    program = directory / "server"
    run("objcopy", "--redefine-sym", f"open_session={ODD_SYMBOL}", workload("incidents"), program)
    process = spawn(program, "release", directory / ODD_FILE)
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
    sizes, plot = [], "#kinds canvas"
    for point in browser.point(plot, x=0.99), place_of(browser, plot, log, before):
        browser.hover(point)
        sizes.append(re.search(r"anonymous\s+([\d.]+ \w+)", browser.text("#tooltip"))[1])
    assert re.match(r"2\.\d+ MiB", sizes[0]) and "MiB" not in sizes[1]

    with_shared = browser.each(plot, "e.toDataURL()")
    browser.click("#kinds .chip", "shared")
    assert browser.each(plot, "e.toDataURL()") != with_shared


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
    browser.click("#subjects [role=option]", "cat")
    assert "0 B" in browser.text("main h2")
    browser.click("#picker-button")
    browser.click("#subjects [role=option]", f"pid {pid}")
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
    browser.press("1", "t", "Escape")
    assert browser.text("[role=tab][aria-selected=true]") == "Address space"
    assert browser.each("html", "e.className") == [""]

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

    assert re.search(r"parse_headers\n0.0%\n.*\n−\d\d+.\d% on the", browser.text("#top-cpu"))
    browser.click("#tab-cpu")
    assert redness("compress_body") > 0.05 and redness("parse_headers") < 0
    assert min(width_of(browser, "parse_headers"), width_of(browser, "compress_body")) > 0.1
    browser.click("button[aria-pressed]", "Baseline")
    assert redness("parse_headers") < 0 and not width_of(browser, "compress_body")


def test_every_view_by_pointer_and_keyboard(release, show, browser):
    log, pid, before, after = release
    show(log)

    check_overview(browser, log, pid)
    check_flame_graph(browser)
    check_range(browser, log, before)
    check_memory(browser, log, before)
    check_addresses(browser)
    check_picker(browser, pid)
    check_keyboard(browser)
    assert not browser.each("img, b > b, body > b") and len(browser.each("script")) == 2

    for command in ["objects"], ["growth", pid]:
        text = log.run(*command, text=False).stdout.decode()
        assert (ODD_SYMBOL in text or ODD_FILE_SHOWN in text) and "\x1b" not in text


def test_a_function_that_vanished_is_in_the_difference(release, show, browser):
    log, _, before, after = release
    windows = "--baseline", f"..{at(before)}", "--since", at(after)
    show(log, *windows, dark=True)
    assert browser.each("html", "e.className") == ["dark"]

    rows = log.json("top", *windows, "--limit", 0)
    assert log.json(*browser.each("#commands code")[-1].split()[1:], "--limit", 0) == rows
    changes = browser.each("#top-cpu small data", "[Number(e.value), e.innerText[0] == '~']")
    assert len(changes) >= 2 and [abs(change) for change, _ in changes] == pytest.approx(
        [abs(row["change"]) for row in rows[:len(changes)]], abs=1e-5)
    assert changes[0][1] == rows[0]["change_is_noise"]
    check_difference(browser)
    assert f"in {sum(row['baseline_self'] for row in rows)} samples" in browser.text("main h2")


def test_a_process_is_compared_with_its_namesake_or_with_nothing(record, show, browser, tmp_path):
    def run_as(*names):
        for name in names:
            recording = record("-F", 499, "--", workload("incidents"), "release", tmp_path / name)
            recording.process.communicate("\n\n")
        return recording.wait()

    run_as("veteran")
    edge = at(now())
    show(run_as("veteran", "newcomer"), "--baseline", f"..{edge}")
    browser.press("p", *"veteran", "Enter")
    assert re.search(r"(?s)on the baseline.*other processes of this name", browser.text("#top-cpu"))
    browser.press("p", *"newcomer", "Enter")
    assert "No baseline" in browser.text("#top-cpu") and not browser.each(".more, .less")
    assert "on the baseline" not in browser.text("main")
    browser.press("4")
    browser.hover(browser.point(".frames div", "compress_body"))
    assert "No baseline" in browser.text(".caption") and "Change" not in browser.text("#tooltip")


def test_a_row_of_top_growth_leads_to_its_own_figures(release, show, browser):
    log, pid, before, _ = release
    show(log, link=f"#since={at(before)[1:]}")
    assert "+2 MiB" in browser.each("#top-growth .ranked")[0]
    browser.evaluate("document.querySelector('#top-growth .ranked').focus()")
    browser.press("Enter")
    assert browser.text(".zoomed") == "zoomed to 2 MiB in 8 mappings"
    assert f"pid {pid}" in browser.text("#picker-button")
    assert browser.evaluate("document.activeElement.className") == "flame"

    browser.press("1")
    browser.click("#top-cpu .ranked")
    assert browser.each(".frames .faded")
    for key in "3", "5":
        browser.press(key)
        assert browser.each("main input", "e.value") == [""] and not browser.each(".faded")


def test_a_link_restores_the_whole_view(release, show, browser):
    def view():
        return (browser.text("header, nav, main"), browser.each("main input", "e.value"),
                browser.each("[aria-pressed=true]"), browser.each("main canvas", "e.toDataURL()"))

    def settled_link(part):
        wait_until(lambda: part in browser.evaluate("location.hash"), part)
        return browser.evaluate("location.hash")

    log, pid, _, _ = release
    page = show(log)
    views = {"": view()}
    browser.press("p", *str(pid), "Enter", "]", "ArrowLeft", "3", "/", *"libc", "Enter", "Enter")
    browser.click("[aria-label='Zoom in']")
    browser.click("#tab-mapped")
    browser.click("button[aria-pressed]", "End")
    browser.click(".frames div", "main")
    views[settled_link("mapped.zoom")] = view()
    browser.click("#tab-addresses")
    views[settled_link("view=addresses")] = view()
    start, flame, picture = views
    assert log.json("ps", "--pid", pid)[0]["process"] in picture
    assert "3 of " in views[picture][0] and "Protection" in views[picture][0]

    browser.go(-1)
    assert view() == views[flame]
    browser.go(1)
    assert view() == views[picture]
    for link in flame, picture:
        browser.open(page)
        assert view() == views[start]
        browser.follow(link)
        assert view() == views[link]
        browser.open(page, link=link)
        assert view() == views[link]

    browser.follow("#process=0123456789abcdef-7-1&since=x&cpu.zoom=1e9&view=cpu")
    assert "0123456789abcdef-7-1" in browser.text("#doubts") and browser.each(".frames div")


def test_paper_has_every_view_in_colour(release, show, browser, tmp_path):
    show(release[0], dark=True)
    pdf = tmp_path / "report.pdf"
    pdf.write_bytes(browser.print())
    assert browser.each("html", "e.className") == ["dark"] and len(browser.each("main > *")) == 1

    pages = run("pdftotext", pdf, "-").stdout.split("\f")[:-1]
    for heading in "Top growth", "Resident memory", "Empty stretches", "Live mapped bytes":
        assert heading in "".join(pages)
    number = next(i + 1 for i, text in enumerate(pages) if "Click a function" in text)
    image = run("pdftoppm", "-r", 100, "-f", number, "-l", number, pdf, text=False).stdout
    samples = image.split(b"\n", 3)[3]
    colors = Counter(zip(samples[::3], samples[1::3], samples[2::3]))
    assert number > 1 and colors.most_common(1)[0][0] == (255, 255, 255)
    assert sum(colors[shade] for shade in NATIVE_SHADES) > 5000
    assert sum(count for color, count in colors.items() if max(color) < 110) > 200


def test_a_narrow_page_keeps_its_heading(release, show, browser):
    show(release[0], width=400)
    assert browser.each("#title, #subtitle", "e.clientWidth >= 200") == [True, True]
    assert browser.each("#subtitle", "e.scrollWidth <= e.clientWidth") == [True]
    for key in "12345p":
        browser.press(key)
        assert browser.each("html, #tabs, main", "e.scrollWidth <= e.clientWidth") == [True] * 3


def test_firefox_shows_the_same(release, show, browser):
    log, pid, _, _ = release
    page = show(log)
    with contextlib.closing(Firefox()) as firefox:
        firefox.start()
        firefox.call("Navigate", url=page.as_uri())
        texts = "#summary li, .tile, .ranked", "e.textContent"
        assert firefox.each(*texts) == browser.each(*texts)
        firefox.click("#top-growth .ranked")
        assert firefox.each(".zoomed") == ["zoomed to 2 MiB in 8 mappings"]
        firefox.call("Back")
        wait_until(lambda: firefox.each("#top-growth"), "the view before")

        painted = "e.getContext('2d').getImageData(0, 0, e.width, e.height).data.some(Boolean)"
        for view in "memory", "addresses":
            firefox.click(f"#tab-{view}")
            assert set(firefox.each("main canvas", painted)) == {True}
        firefox.click("#tab-cpu")
        assert "compress_body" in firefox.each(".frames div")


HAYSTACK = r"""
    #include <fcntl.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <sys/mman.h>
    #include <sys/prctl.h>
    #include <unistd.h>
    static char *needle;
    __attribute__((noipa)) void *hide_needle(void *path)
    {
        prctl(PR_SET_NAME, "hider");
        needle = mmap(0, 8192, PROT_READ, MAP_PRIVATE, open(path, O_RDONLY | O_CREAT, 0600), 0);
        printf("%p %d ", needle, gettid());
        return 0;
    }
    void *drop_needle(void *unused)
    {
        prctl(PR_SET_NAME, "dropper");
        munmap(needle, 8192);
        printf("%d ", gettid());
        return 0;
    }
    int main(int argc, char **argv)
    {
        pthread_t thread;
        pthread_create(&thread, 0, hide_needle, argv[1]);
        pthread_join(thread, 0);
        mmap(0, 1 << 30, PROT_READ, MAP_SHARED, open(argv[1], O_RDONLY), 0);
        pthread_create(&thread, 0, drop_needle, 0);
        pthread_join(thread, 0);
        for (int i = 0; i < 40000; i++) {
            char *straw = mmap(0, 4096, i % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (i == 12345) printf("%p %d", straw, getpid());
        }
        puts("");
        fflush(0);
        return getchar() != EOF;
    }"""


def test_one_mapping_is_found_among_40000(record, compile_c, show, browser, tmp_path):
    directory = tmp_path.joinpath(*["W" * 250] * 12)
    directory.mkdir(parents=True)
    recording = record("-F", 0, "--map-stacks=8K", "--", compile_c(HAYSTACK, "-g", "-pthread"),
                       directory / "needle.dat")
    needle, hider, dropper, straw, pid = recording.process.stdout.readline().split()
    wait_until(lambda: any(row["mappings"] > 40000 and row["certain"] for row in
                           recording.log.json("usage", pid, status=None)[-1:]), "all mappings")
    show(recording.finish(), link="#view=addresses")

    def search(text):
        browser.press("/", "Escape", "/")
        browser.call("Input.insertText", text=text)
        return browser.text(".found-share")

    assert search(hex(int(straw, 16) + 1)).startswith("1 of ")
    assert f"Start\n{straw}" in browser.text("#mapping")
    assert search("needle.dat") == "1 of 2 matches"
    browser.press("Enter")
    details = browser.text("#mapping")
    assert browser.text(".found-share") == "2 of 2 matches" and needle in details
    assert f"Mapped by thread\n{hider} hider" in details
    assert f"Unmapped by thread\n{dropper} dropper" in details
    assert re.search(r"hide_needle\n\S+:\d+", details)

    # It is large enough to point at, and a double click on it leaves the range alone.
    assert browser.each(".outline", "e.offsetHeight")[0] >= 10
    browser.press("Tab", "Tab", "]", "ArrowLeft")
    chosen = browser.text("#range-text")
    browser.double_click(browser.point(".outline"))
    assert browser.text("#range-text") == chosen and needle in browser.text("#mapping")

    assert search("no such thing") == "No match" and "Protection" not in browser.text("#mapping")
    assert search("0x1000") == "No match"
    browser.press("Escape", "0")
    check_top_address(browser)

    browser.press("5")
    browser.hover(browser.point(".frames div", "needle.dat"))
    assert "needle.dat" in browser.text("#tooltip h3")
    assert 0 < browser.point("#tooltip dl", y=1)[1] < 800 and browser.point("#tooltip", y=0)[1] > 0


def check_top_address(browser):
    """Each label of an address lies whole on the canvas, and the highest has one."""
    labels = browser.evaluate("""(() => {
        const context = document.querySelector("main canvas").getContext("2d"), labels = [];
        context.fillText = (text, x, y) =>
            labels.push([text, x - context.measureText(text).width, y]);
        dispatchEvent(new Event("resize"));
        delete context.fillText;
        return labels.filter(([text]) => text.startsWith("0x"));
    })()""")
    assert min(left for _, left, _ in labels) >= 0 and 5 <= min(y for _, _, y in labels) < 10


def test_flame_graphs_show_inlined_calls_and_lines(record, compile_c, show, browser, tmp_path):
    source = tmp_path / "mixer.c"
    source.write_text("""#include <time.h>
        static inline __attribute__((always_inline)) void stir(void)
        { for (volatile int i = 0; i < 1000000;) i++; }
        int main(void) { while (clock() < CLOCKS_PER_SEC / 4) stir(); }""")
    show(record("-F", 499, "--", compile_c(source, "-O2", "-g")).wait(), link="#view=cpu")
    assert "stir" in browser.each(".frames .inlined") and "main" not in browser.each(".inlined")
    browser.hover(browser.point(".frames div", "stir"))
    assert "mixer.c:3 · inlined" in browser.text("#tooltip")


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
    assert used - defined == {"--part"}  # A script sets it.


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
    browser.press("p", *"1000", "Enter", "3")
    assert "Aggregated" in browser.text(".caption")

    browser.press("5")
    browser.click("button[aria-pressed]", "Growth")
    count = sum(row["count"] for row in log.json("growth", 1000) if not row["split"])
    assert f"in {count:,} mappings" in browser.text("main h2")
