"""The catalogue in headless Chromium. Its screenshots are left in the build folder."""

import contextlib
import html
import json
import os
import re
import shutil
import sys
import time

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from servers import TARGET, eventually
from signing import change_shell_index, resign

HOSTILE = """<script>document.title='owned'</script><img src=x onerror="alert(1)"> &amp; " '"""
ALVEO = "xilinx_u280_gen3x16_xdma_custom"


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["background-networking", "component-update", "sync", "gpu", "quic", "dev-shm-usage"]
    for flag in [
        "headless",
        "no-first-run",
        "no-proxy-server",
        *(f"disable-{each}" for each in quiet),
    ]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(
        service=Service(shutil.which("chromedriver")), options=options
    ) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    resize(chromium, 1280)
    yield chromium
    assert chromium.get_log("browser") == []


@pytest.fixture
def stocked(key, run, almacl, tmp_path):
    (tmp_path / "image.bin").write_bytes(bytes.fromhex("aa995566") + os.urandom(49_996))
    publish = "db publish db image.bin --key secret --shell-build any --region 0 --kernel"
    canny = f"{publish} pocl.canny.u8 --shell {ALVEO} --licence MIT --part xcu280-fsvh2892-2L-e"
    almacl(f"{canny} --version 1.9.0 --speed 9.5e8")
    almacl(
        f"{canny} --version 1.10.0 --speed 2.4e9 --area luts=16396,brams=12 --limit max-width=4480"
    )
    run("almacl", *canny.split(), "--version", "2.0.0", "--notes", HOSTILE)
    run(
        "almacl",
        *f"db yank db pocl.canny.u8 2.0.0 --key secret --shell {ALVEO}".split(),
        "--reason",
        HOSTILE,
    )
    almacl(f"{publish} pocl.phase.u8 --shell arria10 --version 0.3.0 --inexact pocl.phase.u8")
    run(
        "almacl",
        *f"{publish} pocl.add.i32 --shell zynq --version 1.0.0".split(),
        "--licence",
        HOSTILE,
    )
    return key


def resize(browser, width, scheme="light"):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width < 600}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def find(browser, selector):
    return [each for each in browser.find_elements("css selector", selector) if each.is_displayed()]


def texts(browser, selector):
    return [each.text for each in find(browser, selector)]


def search(browser, words):
    [box] = find(browser, "#search")
    box.clear()
    box.send_keys(words)
    return texts(browser, "#matrix th a")


def test_search_the_matrix_and_a_kernels_page(stocked, almacl, serve, browser):
    browser.get(serve()[0])
    assert texts(browser, "#matrix thead th") == ["Kernel", "arria10", "virtual", ALVEO, "zynq"]
    assert len(texts(browser, "#matrix th a")) == len(json.loads(almacl("kernels --json")))
    assert search(browser, "MUL i16") == ["pocl.mul.i16"]
    assert search(browser, "arria") == ["pocl.phase.u8"]
    assert texts(browser, "#matrix td") == ["0.3.0 inexact", "1.0.0", "–", "–"]
    assert (search(browser, "teapot"), texts(browser, "#nothing")) == ([], ["No kernel matches."])
    assert (search(browser, "edges u280"), texts(browser, "#nothing")) == (["pocl.canny.u8"], [])
    assert texts(browser, "#matrix td") == ["–", "1.0.0", "1.10.0", "–"]

    find(browser, "#matrix th a")[0].click()
    _, out, lower, upper = (text.splitlines() for text in texts(browser, "#arguments li"))
    assert [upper[0], upper[-1]] == ["ushort upper", "Value: 0 to 65535"]
    assert "lower threshold" in lower[1] and "upper threshold" in upper[1]
    assert "255 for a strong edge, 127 for a weak edge" in out[1]
    assert texts(browser, ".release .status") == ["in use", *["in use", "not in use"] * 2]
    assert texts(browser, ".release .badge") == ["1.0.0", "1.0.0", "2.0.0", "1.10.0", "1.9.0"]
    facts = ["2.4 billion items/s", "12 brams, 16,396 luts", "width at most 4480", "MIT"]
    assert texts(find(browser, ".release")[3], "dd")[:4] == facts


def test_publishers_text_is_shown_as_text(stocked, serve, browser):
    url, _ = serve("--title", HOSTILE)
    for page, times in [("", 1), ("kernel-pocl.canny.u8.html", 3), ("kernel-pocl.add.i32.html", 2)]:
        browser.get(url + page)
        assert texts(browser, "body")[0].count(HOSTILE) == times
        assert browser.title.endswith(HOSTILE)
        assert browser.execute_script(
            "return [document.images.length, document.scripts.length]"
        ) == [0, 1]


def test_the_copied_lines_point_a_machine_at_the_database(stocked, run, serve, browser):
    url, _ = serve()
    browser.get(url)
    browser.execute_cdp_cmd(
        "Browser.grantPermissions",
        {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]},
    )
    for button, config in zip(
        find(browser, "#setup button"), ["config.toml", os.devnull], strict=True
    ):
        button.click()
        eventually("the copy", lambda button=button: button.text == "Copied")
        lines = browser.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
        assert f'"database": "{url}"' in run(
            "sh", "-ec", f"{lines}\nalmacl kernels --json", ALMACL_CONFIG=config
        )


def test_exported_pages_work_from_any_folder(stocked, run, almacl, browser, tmp_path):
    folder = tmp_path / "it's $(here)"
    almacl("db catalogue db --out db")
    (tmp_path / "db").rename(folder)
    browser.get((folder / "index.html").as_uri())
    assert search(browser, "fir.i32") == ["almacl.fir.i32"]
    find(browser, "#matrix td a")[0].click()
    assert texts(browser, "h1") == ["almacl.fir.i32"]
    assert str(folder) in run(
        "sh", "-ec", texts(browser, "#setup code")[0], ALMACL_CONFIG="config.toml"
    )


def test_the_served_pages_follow_the_database(key, almacl, serve, browser):
    url, _ = serve("--url", "https://images.example/a'b")
    browser.get(url)
    almacl("build --shell virtual --db db --key secret --version 7.0.0 pocl.abs.f32")
    browser.get(url)
    assert texts(browser, "#matrix td").count("7.0.0") == 1
    assert texts(browser, "#setup code")[0].startswith(
        '''almacl db add "https://images.example/a'b/"'''
    )


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "light"), (360, "dark")])
def test_no_page_is_wider_than_the_screen(stocked, serve, browser, width, scheme):
    url, _ = serve()
    resize(browser, width, scheme)
    (TARGET / "screenshots").mkdir(exist_ok=True)
    kernels = ["kernel-pocl.canny.u8", "kernel-org.khronos.openvx.minmaxloc.r1.u8"]
    for page in ["index", *kernels, "shell-virtual", f"shell-{ALVEO}"]:
        browser.get(f"{url}{page}.html")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        browser.save_screenshot(str(TARGET / f"screenshots/{page}-{width}-{scheme}.png"))


@pytest.fixture
def edit(key, tmp_path):
    """Returns a context in which to change the virtual shell's images, as a dictionary by name.
    Entries that are added under other keys become further images."""

    @contextlib.contextmanager
    def images():
        with change_shell_index(tmp_path / "db", tmp_path / "secret", "virtual") as index:
            by_name = {image["name"]: image for image in index["images"]}
            yield by_name
            index["images"] = list(by_name.values())

    return images


def described(summary, *scalars):
    """An image's entry for a kernel that is not in the registry."""
    out = {
        "name": "out",
        "element": "u8",
        "kind": "buffer",
        "access": "write",
        "extent": "per_item",
    }
    arguments = [out] + [
        {"name": name, "element": element, "kind": "scalar", "range": {"start": 0, "end": end}}
        for name, element, end in scalars
    ]
    description = {"name": "user.own", "id": 1 << 31, "summary": summary, "shape": "element_wise"}
    return {"name": "user.own", "description": description | {"arguments": arguments}}


def matrix(browser):
    rows = find(browser, "#matrix tbody tr")
    return {texts(row, "th a")[0]: texts(row, "td")[0] for row in rows}


def test_a_search_finds_kernels_by_their_purpose(key, serve, browser):
    browser.get(serve()[0])
    assert search(browser, "edge detector") == ["pocl.canny.u8", "pocl.sobel3x3.u8"]
    assert search(browser, "hysteresis") == ["almacl.canny.trace.u8"]
    assert {"almacl.conv2d3x3.f32", "almacl.fir.i32"} <= set(search(browser, "convolution"))
    assert search(browser, "multiply") == ["pocl.mul.i16", "pocl.mul.i32", "pocl.mul.i8"]


def test_the_matrix_shows_what_a_board_gets(edit, almacl, serve, browser):
    with edit() as images:
        add, canny, fir = images["add"], images["pocl.canny.u8"], images["almacl.fir.i32"]
        images["newer add"] = add | {"version": "2.0.0", "kernels": add["kernels"][:1]}
        inexact = [canny["kernels"][0] | {"inexact": True}]
        images["newer canny"] = canny | {"version": "2.0.0", "kernels": inexact}
        del images["blur-canny"]
        images["trial fir"] = fir | {"version": "2.0.0-rc1"}
        images["pocl.abs.f32"]["yanked"] = "it is wrong"
    url, _ = serve()
    browser.get(url)
    shown = matrix(browser)
    assert {name: text for name, text in shown.items() if text != "1.0.0"} == {
        "pocl.add.i32": "2.0.0",
        "pocl.add.i16": "dropped",
        "pocl.add.i8": "dropped",
        "pocl.canny.u8": "2.0.0 inexact",
        "pocl.abs.f32": "yanked",
    }
    ready = [name for name, text in shown.items() if text in ["1.0.0", "2.0.0"]]
    assert texts(browser, "header p")[0].startswith(f"{len(ready)} kernels for 1 shell, ready to")
    # A real board agrees.
    listed = almacl("kernels --json", ALMACL_DB="db", ALMACL_BOARDS="virtual,allow-inexact=true")
    assert {kernel["name"]: kernel["images"][0]["version"] for kernel in json.loads(listed)} == {
        name: text.split()[0] for name, text in shown.items() if text[0].isdigit()
    }

    for kernel, reason in [
        ("pocl.add.i8", "add 2.0.0 no longer has it"),
        ("pocl.abs.f32", "yanked"),
    ]:
        browser.get(f"{url}kernel-{kernel}.html")
        assert texts(browser, ".notice") == ["No board gets this kernel from this database."]
        assert reason in texts(browser, ".reason")[0]
        assert find(browser, "#snippets") == []
    browser.get(f"{url}kernel-pocl.canny.u8.html")
    assert "allow-inexact=true" in texts(browser, ".notice")[0]


def test_each_build_of_a_shell_has_its_own_version(edit, serve, browser):
    with edit() as images:
        build = images["pocl.abs.f32"]["shell_build"]
        images["other abs"] = images["pocl.abs.f32"] | {"version": "2.0.0", "shell_build": "zz"}
    browser.get(serve()[0])
    shown = matrix(browser)
    assert shown["pocl.abs.f32"].splitlines() == ["1.0.0", f"build {build}", "2.0.0", "build zz"]
    assert shown["pocl.copy.i8"].splitlines() == ["1.0.0", f"build {build}"]


def test_a_publishers_kernel_is_described_by_the_version_in_use(edit, serve, browser):
    scalars = [("bias", "i8", 255), ("gain", "f32", 0xFFFFFFFF), ("mix", "f32", 0x3F800000)]
    with edit() as images:
        own = images["pocl.abs.f32"] | {"name": "own"}
        images["in use"] = own | {"kernels": [described("is the good one", *scalars)]}
        bad = [described("is the bad one")]
        images["yanked"] = own | {"version": "2.0.0", "yanked": "no", "kernels": bad}
    browser.get(f"{serve()[0]}kernel-user.own.html")
    assert texts(browser, "header p") == ["Is the good one."]
    ranges = ["Value: -128 to 127", "Value: any float", "Value: 0.0 to 1.0"]
    assert texts(browser, "#arguments small")[1:] == ranges
    python, c = texts(browser, "#snippets pre")
    assert "mix_value = np.float32(1.0)" in python and "cl_float mix_value = 1.0;" in c


def test_an_expired_index_is_not_called_ready(key, almacl, serve, browser, tmp_path):
    url, _ = serve()
    browser.get(url)
    assert "ready to call" in texts(browser, "header")[0] and texts(browser, "#expired") == []

    # A page that was made in time, and is read a year later.
    later = {"source": f"Date.now = () => {int(time.time() + 366 * 86400) * 1000}"}
    clock = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", later)
    browser.get(url)
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", clock)
    assert "ready" not in texts(browser, "header")[0] and "expired" in texts(browser, "#expired")[0]

    index = tmp_path / "db/index.json"
    index.write_bytes(resign(index.read_bytes(), tmp_path / "secret", expires=86400))
    almacl("db catalogue db --out db")
    assert "ready to call" not in (tmp_path / "db/index.html").read_text()
    browser.get(f"{url}kernel-pocl.canny.u8.html")
    assert "expired on 1970-01-02" in texts(browser, "#expired")[0]


def test_exported_pages_know_where_the_database_is(key, run, almacl, serve, browser, tmp_path):
    for outside in ["pages", "db/../pages", "db/new/../../pages"]:
        assert "--url" in almacl(f"db catalogue db --out {outside}", fails=True)
    assert not (tmp_path / "pages").exists()
    url, _ = serve()
    for out, line, database in [
        ("db/site/en", "db", tmp_path / "db"),
        ("given", "db --url db", tmp_path / "db"),
        ("remote", f"{url} --key {key}", url),
    ]:
        almacl(f"db catalogue {line} --out {out}")
        browser.get((tmp_path / out / "index.html").as_uri())
        lines = texts(browser, "#setup code")[1]
        listed = json.loads(run("sh", "-ec", f"cd /\n{lines}\nalmacl kernels --json"))
        assert listed[0]["images"][0]["database"].rstrip("/") == str(database).rstrip("/")


def test_a_shells_page_has_the_speed_and_area_of_what_a_board_gets(stocked, serve, browser):
    resize(browser, 360)
    browser.get(serve()[0])
    browser.find_element("link text", ALVEO).click()
    assert texts(browser, ".release h4") == ["1.10.0 pocl.canny.u8"]
    facts = dict(zip(texts(browser, "dt"), texts(browser, "dd"), strict=True))
    assert facts["Speed"] == "2.4 billion items/s" and facts["Area"] == "12 brams, 16,396 luts"
    find(browser, ".kernel a")[0].click()
    assert texts(browser, "h1") == ["pocl.canny.u8"]


def test_every_snippet_runs_within_its_limits_and_prints_results(edit, run, almacl, tmp_path):
    with edit() as images:
        for name, limits in [
            (
                "pocl.canny.u8",
                {"width_multiple": 64, "min_height": 9, "max_arguments": {"upper": 70}},
            ),
            ("pocl.sobel3x3.u8", {"max_width": 11, "width_multiple": 5}),
            ("almacl.fir.i32", {"max_arguments": {"count": 2}}),
            ("almacl.wordcount.u8", {"max_arguments": {"length": 2}}),
        ]:
            images[name]["kernels"][0]["limits"] = limits
    almacl("db catalogue db --out db")
    pages = sorted((tmp_path / "db").glob("kernel-*.html"))
    kernels = json.loads(almacl("kernels --json"))
    assert len(pages) == len(kernels)
    # As on a user's machine, a companion comes before the board. The CPU may not step in.
    run.variables |= {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors", "ALMACL_DB": "db"}
    run.variables["ALMACL_BOARDS"] = "virtual,fallback=never"
    python, c = ["import numpy; numpy.set_printoptions(threshold=9999)"], []
    for number, page in enumerate(pages):
        listings = re.findall(r"<pre[^>]*><code>([^<]*)</code>", page.read_text())
        python.append(html.unescape(listings[0]))
        renamed = html.unescape(listings[1]).replace("check(", f"check{number}(")
        c.append(renamed.replace("int main(", f"int main{number}("))
    calls = "".join(f"main{number}();" for number in range(len(pages)))
    (tmp_path / "all.c").write_text("".join(c) + f"int main(void) {{ {calls} }}")
    run("cc", "-Wall", "-Wextra", "-Werror", "all.c", "-lOpenCL")

    def outputs(*command):
        blocks = re.split(r"(?m)^\w+:", run("almacl", "run", "--", *command))[1:]
        return [[float(word) for word in re.findall(r"[-+.\de]+", block)] for block in blocks]

    from_python = outputs(sys.executable, "-W", "error::RuntimeWarning", "-c", "\n".join(python))
    # C prints six digits of a float, and NumPy eight.
    assert outputs("./a.out") == [pytest.approx(it, 1e-5, 1e-7) for it in from_python]
    accesses = [argument.get("access") for it in kernels for argument in it["arguments"]]
    assert len(from_python) == accesses.count("write") + accesses.count("read_write")
    assert all(any(numbers) for numbers in from_python), from_python
