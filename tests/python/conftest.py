"""Points this process at the built driver and at every kind of board, before it uses OpenCL."""

import contextlib
import functools
import http.server
import os
import shlex
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

import rtl
import servers

BUILD = servers.TARGET / "debug"
BOARDS = [
    "virtual",
    "virtual,dialect=afocl,wipe=true",
    "virtual,addressing=relative,regions=2",
    "virtual,slots=3,slice-items=61",
    "rtl,regions=2,stall=40,latency=7",
    "rtl,width=64,channels=4,stripe=64,stall=20,slice-items=251",
]
DATABASE = tempfile.TemporaryDirectory()

for variable in list(os.environ):
    if variable.startswith(("ALMACL_", "AWS_")):
        del os.environ[variable]
os.environ.update(
    ALMACL_CONFIG=os.devnull,
    # Neither a retry nor the CPU may hide a fault of a board that is under test.
    ALMACL_BOARDS=" ".join(f"{board},protect=none,fallback=never" for board in BOARDS),
    ALMACL_DB=f"{DATABASE.name}/db",
    ALMACL_LOCK="none",
    ALMACL_ROOT=f"{DATABASE.name}/root",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    OCL_ICD_VENDORS=str(BUILD / "libalmacl.so"),
    no_proxy="127.0.0.1,localhost",
    NO_PROXY="127.0.0.1,localhost",
)


def in_database(line: str) -> None:
    command = [BUILD / "almacl", *line.split(), "--key", "secret"]
    variables = os.environ | {"ALMACL_CACHE": str(rtl.CACHE)}
    subprocess.run(command, cwd=DATABASE.name, env=variables, check=True)


def publish(shell: str) -> None:
    """Builds images into this process's database. Options may follow the shell's name."""
    in_database(f"build --db db --shell {shell}")


@pytest.fixture(scope="session")
def database():
    """Fills this process's database: every kernel for `virtual`, and the quick ones for `rtl`."""
    in_database("db init db")
    publish("virtual")
    publish(f"rtl --family {rtl.QUICK_FAMILIES}")
    publish(f"rtl --width 64 --channels 4 --family {rtl.QUICK_FAMILIES},{rtl.WIDE_FAMILIES}")
    with DATABASE as folder:
        yield Path(folder) / "db"


@pytest.fixture
def run(tmp_path):
    """Runs a program with no board configured, and returns its output. One that is expected to
    fail must do so, and gives its errors instead. `run.variables` go to every program."""

    def run_program(*command, fails=False, **variables):
        environment = os.environ | run_program.variables | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == int(fails), done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    run_program.variables = {
        "ALMACL_BOARDS": "",
        "ALMACL_DB": "",
        "ALMACL_CACHE": str(tmp_path / "cache"),
        "PATH": f"{BUILD}:{os.environ['PATH']}",
    }
    return run_program


@pytest.fixture
def almacl(run):
    """Runs `almacl` as `run` does, with its arguments given as one line."""
    return lambda line, **settings: run("almacl", *shlex.split(line), **settings)


@pytest.fixture
def key(almacl):
    """The public key of `db`, which has every kernel and is signed by `secret`."""
    key = almacl("db init db --key secret").strip()
    almacl("build --shell virtual --db db --key secret")
    return key


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, tmp_path):
    """Starts `almacl db serve db`. Returns its URL and its process."""
    return lambda *options: stack.enter_context(
        servers.almacl(BUILD / "almacl", tmp_path, *options)
    )


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A folder with a certificate for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("tls")
    servers.certify(folder)
    return folder


@pytest.fixture
def recorder(stack, tmp_path):
    """Starts a web server for the test's folder. Returns its URL and the list of its requests.
    `answer` may turn a request's path into a status, headers and a body."""

    def start(answer=lambda path: None):
        requests = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                requests.append(self)
                if not (reply := answer(self.path)):
                    return super().do_GET()
                status, headers, body = reply
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body.encode())

            do_PUT = do_GET

        handler = functools.partial(Handler, directory=tmp_path)
        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", requests

    return start
