"""The device plugin and the daemon's grants, against a mock kubelet and a mock API server.

test_kubernetes.py has the real ones.
"""

import concurrent.futures
import contextlib
import http.server
import json
import os
import queue
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import grpc
import pytest

import daemon
from conftest import BUILD
from servers import ROOT, eventually, running

PLUGIN = "device-plugin --operator-socket operator.sock --icd almacl.icd --kubelet-folder ."
SHARES = [f"board{board}-share{number}" for board in range(2) for number in range(3)]


def field(number: int, *values: str | bytes) -> bytes:
    """Encodes a repeated field of strings or messages, in protobuf's wire format."""
    contents = [value.encode() if isinstance(value, str) else value for value in values]
    return b"".join(daemon.varints(number << 3 | 2, len(it)) + it for it in contents)


def fields(message: bytes, wanted: int) -> list:
    """The values of one field of a message that has only strings, messages and numbers."""
    found, rest = [], iter(message)

    def varint(first: int) -> int:
        return first if first < 128 else first & 127 | varint(next(rest)) << 7

    for first in rest:
        key, value = varint(first), varint(next(rest))
        if key & 7 == 2:
            value = bytes(next(rest) for _ in range(value))
        if key >> 3 == wanted:
            found.append(value)
    return found


@contextlib.contextmanager
def kubelet(folder):
    """Gives a queue of the registrations that the kubelet gets."""
    registrations = queue.Queue()

    def register(request, _):
        registrations.put(request)
        return b""

    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
    methods = {"Register": grpc.unary_unary_rpc_method_handler(register)}
    handler = grpc.method_handlers_generic_handler("v1beta1.Registration", methods)
    server.add_generic_rpc_handlers([handler])
    server.add_insecure_port(f"unix:{folder}/kubelet.sock")
    server.start()
    try:
        yield registrations
    finally:
        server.stop(0).wait()


class Plugin:
    def __init__(self, socket):
        options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(f"unix:{socket}", options)

    def call(self, method, request):
        return self.channel.unary_unary(f"/v1beta1.DevicePlugin/{method}")(request, timeout=60)

    def watch(self):
        """Yields the names of the healthy devices, each time that the plugin lists all of them."""
        stream = self.channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b"", timeout=120)
        for listing in stream:
            health = {fields(it, 1)[0].decode(): fields(it, 2) for it in fields(listing, 1)}
            assert list(health) == SHARES
            yield [name for name in SHARES if health[name] == [b"Healthy"]]

    def start_container(self, *shares):
        """Returns the socket that the container would have at the usual place."""
        [answer] = fields(self.call("Allocate", field(1, field(1, *shares))), 1)
        assert all(fields(mount, 3) == [1] for mount in fields(answer, 2))
        mounts = {fields(it, 1)[0].decode(): fields(it, 2)[0].decode() for it in fields(answer, 2)}
        library = str(BUILD / "libalmacl.so")
        assert mounts.pop(library) == library
        assert mounts.pop("/etc/OpenCL/vendors/almacl.icd").endswith("/almacl.icd")
        self.call("PreStartContainer", field(1, *shares))
        return mounts["/run/almacl"] + "/almacl.sock"


@pytest.fixture
def folder(run, tmp_path_factory):
    """A folder for sockets, whose paths must be short. The daemon has its own below it."""
    folder = tmp_path_factory.mktemp("node")
    (folder / "almacl.icd").write_text(f"{BUILD / 'libalmacl.so'}\n")
    (folder / "users").mkdir()
    return folder


@pytest.fixture
def start_daemon(run, folder):
    def start(boards="virtual,memory=48MiB virtual,regions=3,memory=96MiB"):
        options = ["--operator-socket", str(folder / "operator.sock")]
        variables = run.variables | {"ALMACL_BOARDS": boards}
        return daemon.running(BUILD / "almacl", folder / "users", *options, **variables)

    return start


@pytest.fixture
def start_plugin(stack, folder):
    def start(options="", **variables):
        settings = [f"{name}={value}" for name, value in variables.items()]
        line = f"{PLUGIN} --shares 3 {options}".split()
        command = ["env", "-i", *settings, BUILD / "almacl", *line]
        return stack.enter_context(running(command, folder, "plugin.log"))

    return start


@pytest.fixture
def hold(run, stack, tmp_path):
    """Starts a program that asks for buffers. Returns its process, and what became of each."""
    run("cc", ROOT / "tests/c/hold.c", "-o", "hold", "-lOpenCL")

    def start(socket, *sizes):
        command = ["env", f"ALMACL_BOARDS=daemon,socket={socket}", "./hold", *map(str, sizes)]
        process = stack.enter_context(running(command, tmp_path, "hold.log"))
        return process, [process.stdout.readline().strip() for _ in sizes]

    return start


def test_each_container_is_a_user_of_its_own_through_restarts_until_its_share_is_reused(
    folder, start_daemon, start_plugin, hold, almacl, stack
):
    def status(socket):
        return json.loads(almacl(f"top --json --socket {socket}"))

    registrations = stack.enter_context(kubelet(folder))
    with start_daemon():
        start_plugin("--weight 2")
        registrations.get(timeout=60)
        plugin = Plugin(folder / "almacl.sock")
        small = plugin.start_container("board0-share1")
        large = plugin.start_container("board1-share2", "board1-share0")
        first, answers = hold(small, 10, 10)
        assert answers == ["granted", "refused"]
        second, answers = hold(large, 24, 24, 24)
        assert answers == ["granted", "granted", "refused"]

        def terms(board):
            return [(it["name"], it["weight"], it["quota"] >> 20) for it in board["users"]]

        assert [terms(board) for board in status(folder / "operator.sock")["boards"]] == [
            [("grant:board0-share1", 2, 16)],
            [("grant:board1-share0", 4, 64)],
        ]
        listing = almacl("boards --json", ALMACL_BOARDS=f"daemon,socket={large}")
        assert len(json.loads(listing)["boards"]) == 1

        # This process is root, or the daemon's own user, and is still no operator on these sockets.
        [own] = status(small)["clients"]
        [other] = status(large)["clients"]
        assert (own["board"], other["board"]) == (0, 1)
        assert status(folder / "users/almacl.sock")["clients"] == []
        request = {"purpose": {"grant": {"shares": ["board1-share0"], "boards": []}}}
        for socket in [small, str(folder / "users/almacl.sock")]:
            assert "has no client" in almacl(f"abort --socket {socket} {other['id']}", fails=True)
            parent = Path(socket).parent
            with daemon.connect(parent, daemon.greeting(request)) as stream:
                assert "only on the operators' socket" in daemon.answer_of(stream)
        modes = [(folder / name).stat().st_mode & 0o777 for name in ["operator.sock", "grants"]]
        assert modes == [0o600, 0o700]

    with start_daemon():
        eventually("both", lambda: len(status(folder / "operator.sock")["clients"]) == 2)
        assert hold(small, 10)[1] == ["refused"]
        again = plugin.start_container("board1-share2")
        assert second.communicate()[0].endswith("kept\nlost\n") and not os.path.exists(large)
        assert hold(again, 24, 24)[1] == ["granted", "refused"]
        assert first.poll() is None


def test_it_reports_health_prefers_one_board_and_registers_with_each_new_kubelet(
    folder, start_daemon, start_plugin, run
):
    process = start_plugin()
    run("cc", ROOT / "examples/c/add.c", "-o", "add", "-lOpenCL")
    boards = "virtual virtual,fault=vanish,vanish-ms=600000"
    with start_daemon(boards):
        eventually("a complaint", lambda: "cannot register" in (folder / "plugin.log").read_text())
        for removes_sockets in [False, True, False]:
            if removes_sockets:
                (folder / "almacl.sock").unlink()
            with kubelet(folder) as registrations:
                registration = registrations.get(timeout=60)
                assert [fields(registration, number)[0] for number in [1, 2, 3, 4]] == [
                    b"v1beta1",
                    b"almacl.sock",
                    b"almacl/fpga",
                    Plugin(folder / "almacl.sock").call("GetDevicePluginOptions", b""),
                ]
    with kubelet(folder) as registrations:
        with start_daemon(boards):
            registrations.get(timeout=60)
            plugin = Plugin(folder / "almacl.sock")
            health = plugin.watch()
            assert SHARES in health

            def prefer(available, required, count):
                choice = field(1, *available) + field(2, *required) + daemon.varints(3 << 3, count)
                [answer] = fields(plugin.call("GetPreferredAllocation", field(1, choice)), 1)
                return [name.decode() for name in fields(answer, 1)]

            assert prefer(SHARES[1:], [], 2) == SHARES[3:5]
            assert prefer(SHARES[1:], SHARES[2:3], 2) == [SHARES[2], SHARES[1]]
            for method, request in [
                ("Allocate", field(1, field(1, "../x"))),
                ("PreStartContainer", field(1, "board7-share0")),
            ]:
                with pytest.raises(grpc.RpcError, match="not one of almacl's|no board 7"):
                    plugin.call(method, request)

            run("./add", ALMACL_BOARDS=f"daemon,socket={plugin.start_container(SHARES[3])}")
            assert next(health) == SHARES[:3]
        assert next(health) == []
        with start_daemon(boards):
            assert next(health) == SHARES
    process.terminate()
    assert process.wait() == 0


def test_it_labels_its_node_with_the_shells_that_it_has_now(
    folder, start_daemon, start_plugin, stack, tls
):
    labels = {"almacl/shell-gone": "true", "almacl/daemon": "true", "almacl/shell-rtl": "true"}
    patches = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_allowed = self.headers["Authorization"] == "Bearer right"
            assert self.path == "/api/v1/nodes/rack-1"
            self.send_response(200 if is_allowed else 403)
            body = json.dumps({"metadata": {"labels": labels}, "message": "not you"}).encode()
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_PATCH(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            patches.put((self.headers["Content-Type"], body))
            self.do_GET()

    server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls / "tls.pem", tls / "tls.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(server.shutdown)
    shutil.copy(tls / "tls.pem", folder / "ca.crt")
    (folder / "token").write_text("wrong")

    options = "--node rack-1 --service-account ."
    command = [BUILD / "almacl", *f"{PLUGIN} {options}".split()]
    outside = subprocess.run(command, cwd=folder, env={}, capture_output=True, check=False)
    assert b"works only in a pod" in outside.stderr
    stack.enter_context(start_daemon("virtual rtl virtual"))
    start_plugin(
        options, KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=server.server_port
    )
    eventually("the refusal", lambda: "Forbidden: not you" in (folder / "plugin.log").read_text())
    (folder / "token").write_text("right\n")
    assert patches.get(timeout=60) == (
        "application/merge-patch+json",
        {"metadata": {"labels": {"almacl/shell-gone": None, "almacl/shell-virtual": "true"}}},
    )
