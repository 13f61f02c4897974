"""The catalogue in headless Chromium. Its screenshots are left in the build folder."""

import html
import os
import re
import shutil
import sys

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from servers import TARGET, eventually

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


def test_search_the_matrix_and_a_kernels_page(stocked, serve, browser):
    browser.get(serve()[0])
    assert texts(browser, "#matrix thead th") == ["Kernel", "arria10", "virtual", ALVEO, "zynq"]
    assert len(texts(browser, "#matrix th a")) == 19
    assert search(browser, "MUL i16") == ["pocl.mul.i16"]
    assert search(browser, "arria") == ["pocl.phase.u8"]
    assert texts(browser, "#matrix td") == ["0.3.0 inexact", "1.0.0", "–", "–"]
    assert (search(browser, "teapot"), texts(browser, "#nothing")) == ([], ["No kernel matches."])
    assert (search(browser, "edges u280"), texts(browser, "#nothing")) == (["pocl.canny.u8"], [])
    assert texts(browser, "#matrix td") == ["–", "1.0.0", "1.10.0", "–"]

    find(browser, "#matrix th a")[0].click()
    assert texts(browser, "#arguments td")[-4:] == ["upper", "ushort", "value", "0 to 65535"]
    assert texts(browser, ".release .badge") == ["1.0.0", "2.0.0", "1.10.0", "1.9.0"]
    facts = ["2.4 billion items/s", "12 brams, 16,396 luts", "width at most 4480", "MIT"]
    assert texts(find(browser, ".release")[2], "dd")[:4] == facts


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
    for page in ["index", "kernel-pocl.canny.u8", "kernel-org.khronos.openvx.minmaxloc.r1.u8"]:
        browser.get(f"{url}{page}.html")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        browser.save_screenshot(str(TARGET / f"screenshots/{page}-{width}-{scheme}.png"))


def test_every_snippet_compiles_and_runs(key, run, almacl, tmp_path):
    almacl("db catalogue db --out pages")
    pages = sorted((tmp_path / "pages").glob("kernel-*.html"))
    listings = [re.findall(r"<pre[^>]*><code>([^<]*)</code>", page.read_text()) for page in pages]
    python, c = (html.unescape("\n".join(each[place] for each in listings)) for place in [0, 1])
    assert len(pages) == python.count("kernel(queue") == 19
    # As on a user's machine, a companion comes before the board.
    run.variables["OCL_ICD_VENDORS"] = "/etc/OpenCL/vendors"
    assert "[2 2 2 ... 2 2 2]" in run(
        "almacl", "run", "--", sys.executable, "-W", "error::RuntimeWarning", "-c", python
    )
    (tmp_path / "all.c").write_text(
        c
        + """
        int main(void) {
            cl_platform_id platform; cl_device_id device; int data = 21;
            clGetPlatformIDs(1, &platform, NULL);
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, &device, NULL);
            cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
            cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, 0, 0);
            cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4, &data, NULL);
            pocl_add_i32(context, device, queue, 1, buffer, buffer, buffer);
            clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &data, 0, NULL, NULL);
            return data != 42;
        }"""
    )
    run("cc", "-Wall", "-Wextra", "-Werror", "all.c", "-lOpenCL")
    almacl("run ./a.out")
