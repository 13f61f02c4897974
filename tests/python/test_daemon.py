"""The daemon against clients that break its rules, under systemd, and over HTTP."""

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
import threading
import urllib.error
import urllib.request

import pytest

import daemon
from conftest import BUILD
from daemon import COPY, FILL, LAUNCH, PING, PREFETCH, READ, WRITE, Session
from servers import ROOT, eventually, running


@pytest.fixture
def start(stack, tmp_path, run):
    def start_daemon(*options, boards="virtual"):
        variables = run.variables | {"ALMACL_BOARDS": boards}
        run.variables["ALMACL_BOARDS"] = f"daemon,socket={tmp_path}/almacl.sock"
        return stack.enter_context(
            daemon.running(BUILD / "almacl", tmp_path, *options, **variables)
        )

    return start_daemon


@pytest.fixture
def add(run):
    """Runs a sound client."""
    run("cc", ROOT / "examples/c/add.c", "-o", "add", "-lOpenCL")
    return lambda **variables: run("./add", **variables).split() == ["11", "22", "33", "44"]


def log_of(tmp_path):
    return (tmp_path / "daemon.log").read_text()


def launch(session, items, size=64, origin=0, rings=True):
    buffer = [0, 1, size, origin]
    kernel = session.kernels.index("pocl.add.i8")
    session.ask(LAUNCH, kernel, items, 1, 1, 0, 3, *buffer * 3, rings=rings)


def flood_the_window(session):
    for _ in range(300):
        launch(session, 1 << 20, 1 << 20, rings=False)
    session.publish(session.written)


def flood_the_socket(session):
    with contextlib.suppress(OSError):
        session.stream.sendall(bytes(1 << 24))


def shrink_then_babble(session):
    with pytest.raises(PermissionError):
        os.ftruncate(session.file, 0)
    session.put(struct.pack("<3I", 3, 0, 0) + b"\xff\xff\xff")


def resize_a_buffer(session):
    session.ask(FILL, 1, 64, 0, 64, 1, 7, rings=False)
    session.ask(READ, 1, 128, 64, 0, 0, 0, 64, 1, 1)


def launch_a_refused_kernel(session):
    session.ask(daemon.DEFINE_KERNEL, 1, 1, 4, *b"\x7fELF", 0)
    eventually("the refusal", lambda: session.memory.find(b"not made by almacl") > 0)
    session.ask(daemon.LAUNCH_COMPILED, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0)


BREACHES = [
    (shrink_then_babble, "cannot be read"),
    (lambda it: it.put(struct.pack("<3I", 1 << 30, 0, 0)), "past the limits"),
    (lambda it: it.publish(1 << 31), "claims to hold"),
    (lambda it: it.ask(READ, 1, 64, 1, 0, 0, 0, 64, 1, 1), "outside its buffer"),
    (lambda it: it.ask(WRITE, 8 << 20, 1, 64, 0, 0, 0, 64, 1, 1), "outside the arena"),
    (lambda it: it.ask(COPY, 1, 64, 0, 0, 0, 1, 64, 8, 0, 0, 32, 1, 1), "onto itself"),
    (lambda it: it.ask(FILL, 1, 1 << 28, 0, 1 << 28, 1, 7), "too large"),
    (lambda it: it.ask(PREFETCH, 99), "not on offer"),
    (lambda it: launch(it, 65), "needs 65 bytes"),
    (lambda it: launch(it, 1, origin=1), "misplaced"),
    (launch_a_refused_kernel, "has not defined"),
    (lambda it: it.ask(daemon.ASSEMBLED), "cannot be read"),
    (lambda it: it.ask(daemon.OUTPUT_TAKEN), "output that was not sent"),
    (resize_a_buffer, "another size"),
    (flood_the_window, "more than 256 requests"),
    (flood_the_socket, "floods the socket"),
]


def test_a_client_that_breaks_a_rule_is_cut_off_and_the_others_go_on(start, add, almacl, tmp_path):
    start(boards="virtual,kernel-rate=100000")
    with contextlib.closing(Session(tmp_path)) as bystander:
        for breach, words in BREACHES:
            before = len(log_of(tmp_path))
            with contextlib.closing(Session(tmp_path)) as session:
                breach(session)
                session.await_end()
            eventually(words, lambda it=words, start=before: it in log_of(tmp_path)[start:])
            assert add()
        bystander.ask(FILL, 1, 64, 0, 64, 1, 7)
        eventually("its fill", lambda: bystander.memory[384])
        status = json.loads(almacl("top --json"))
    assert status["clients_cut_off"] == len(BREACHES)


def test_a_client_that_reads_no_replies_is_cut_off(start, add, tmp_path):
    start()
    with contextlib.closing(Session(tmp_path)) as session:
        while not log_of(tmp_path).count("stopped reading") and session.serial < 200_000:
            for _ in range(20_000):
                session.ask(PING, rings=False)
            struct.pack_into("<I", session.memory, 0, session.written)
            if session.memory[256]:
                session.publish(session.written)
            taken = struct.pack("<I", session.written)
            eventually(
                "an end",
                lambda it=taken: session.memory[128:132] == it or "reading" in log_of(tmp_path),
            )
        assert "stopped reading" in log_of(tmp_path) and add()


def test_one_clients_handle_is_nothing_to_another(start, tmp_path):
    start()
    arena = daemon.CONTROL + 2 * daemon.RING
    with (
        contextlib.closing(Session(tmp_path)) as one,
        contextlib.closing(Session(tmp_path)) as other,
    ):
        one.ask(FILL, 1, 64, 0, 64, 1, 7)
        for session, expected in [(one, 7), (other, 0)]:
            session.memory[arena : arena + 64] = b"?" * 64
            session.ask(READ, 1, 64, 0, 0, 0, 0, 64, 1, 1)
            eventually("the read", lambda it=session: it.memory[arena + 63] != ord("?"))
            assert set(session.memory[arena : arena + 64]) == {expected}


def test_a_lost_buffer_is_named_by_its_handle_and_stops_counting(start, almacl, tmp_path):
    start(boards="virtual,fault=vanish,vanish-ms=50")
    replies = slice(daemon.CONTROL + daemon.RING, daemon.CONTROL + daemon.RING + 4096)
    size, handle = 1 << 20, 77

    def charged():
        return json.loads(almacl("top --json"))["boards"][0]["users"][0]["bytes"]

    with contextlib.closing(Session(tmp_path)) as session:
        session.ask(FILL, handle, size, 0, size, 1, 7)
        eventually("its fill", lambda: session.memory[384])
        assert charged() == size
        kernel = session.kernels.index("pocl.add.i8")
        session.ask(LAUNCH, kernel, size, 1, 1, 0, 3, *[0, handle, size, 0] * 3)
        # The variants Ended, Err and MemoryLost, with the request's number and the handle.
        lost = daemon.varints(2, session.serial, 1, 6, handle)
        eventually("the loss", lambda: lost in session.memory[replies])
        assert charged() == 4096
    eventually("its leaving", lambda: charged() == 0)


def test_a_bad_greeting_is_refused_and_silent_connections_are_dropped(start, add, stack, tmp_path):
    start()
    silent = [stack.enter_context(daemon.connect(tmp_path, b"alma")) for _ in range(30)]
    for words, expected in [
        (
            daemon.greeting({}, version=7),
            "client speaks version 7 of the protocol and the daemon version 2",
        ),
        (b"GET / HT", "does not speak"),
        (daemon.MAGIC + struct.pack("<2I", 2, 1 << 31), "past the limit"),
        (daemon.greeting({"purpose": "load"}), "unknown variant"),
        (daemon.greeting({"purpose": {"attach": {"board": 5}}}), "numbered 0 to 0"),
    ]:
        with daemon.connect(tmp_path, words) as stream:
            assert expected in daemon.answer_of(stream)
    assert add()
    assert all(stream.recv(1) == b"" for stream in silent)


@pytest.mark.parametrize("version", [1, 3])
def test_a_client_names_both_versions_to_a_daemon_of_another_release(almacl, tmp_path, version):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "other.sock"))
        listener.listen()

        def answer():
            with listener.accept()[0] as stream:
                stream.sendall(daemon.greeting("whatever", version=version))
                stream.recv(4096)

        threading.Thread(target=answer, daemon=True).start()
        said = almacl("kernels", fails=True, ALMACL_BOARDS="daemon,socket=other.sock")
    assert f"daemon speaks version {version} of the protocol and the client version 2" in said


def test_its_socket_is_for_one_group_and_one_daemon(start, almacl, tmp_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(tmp_path / "almacl.sock"))
    start("--group", str(os.getgid()))
    assert (tmp_path / "almacl.sock").stat().st_mode & 0o777 == 0o660
    (tmp_path / "notes").write_text("kept")
    for options, words in [
        ("--socket almacl.sock", "already"),
        ("--socket notes", "cannot listen"),
        ("--socket other.sock --group no-such-group", "no group"),
        ("--socket other.sock", "another daemon's"),
    ]:
        assert words in almacl(f"daemon {options}", fails=True)
    assert (tmp_path / "notes").read_text() == "kept" and not (tmp_path / "other.sock").exists()


def test_systemd_can_hand_it_its_socket(add, run, tmp_path):
    path = tmp_path / "activated.sock"
    settings = ["--setenv=ALMACL_CONFIG=/dev/null", "--setenv=ALMACL_BOARDS=virtual"]
    with running(
        ["systemd-socket-activate", "-l", path, *settings, BUILD / "almacl", "daemon"],
        tmp_path,
        "log",
    ):
        eventually("the socket", path.exists)
        assert add(ALMACL_BOARDS=f"daemon,socket={path}")
    for unit in ["almacl.service", "almacl.socket"]:
        text = (ROOT / "icd" / unit).read_text()
        (tmp_path / unit).write_text(text.replace("/usr/bin/almacl", str(BUILD / "almacl")))
    verify = (
        "systemd-analyze verify --man=no --recursive-errors=no ./almacl.service ./almacl.socket"
    )
    assert subprocess.getstatusoutput(f"cd {tmp_path} && {verify}") == (0, "")


def test_its_pages_give_the_inventory_the_status_and_the_metrics(start, add):
    [url, _], _ = start("--http", "127.0.0.1:0", boards="virtual,regions=2,fault=fail")
    assert add()

    def page(name):
        with urllib.request.urlopen(url + name) as answer:
            return answer.read().decode()

    [board] = json.loads(page("inventory"))["boards"]
    assert board["regions"] == 2 and "pocl.canny.u8" in board["kernels"]
    state = json.loads(page("status"))["boards"][0]["state"]
    assert [region["image"] for region in state["regions"]] == ["add", None]
    metrics = page("metrics").splitlines()
    assert 'almacl_incidents_total{board="0",kind="failure"} 1.0' in metrics
    assert 'almacl_loads_total{board="0"} 1.0' in metrics and metrics[-1] == "# EOF"
    with pytest.raises(urllib.error.HTTPError, match="405"):
        urllib.request.urlopen(url + "status", b"")


def test_its_pages_need_a_token_beyond_loopback(start, almacl, tmp_path):
    refusal = almacl("daemon --socket other.sock --http 0.0.0.0:0", fails=True)
    assert "needs --http-tokens" in refusal and not (tmp_path / "other.sock").exists()
    (tmp_path / "tokens").write_text("first-token-0123456789\n")
    [url, _], process = start("--http", "127.0.0.1:0", "--http-tokens", "tokens")

    def code(page, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            with urllib.request.urlopen(
                urllib.request.Request(url + page, None, headers)
            ) as answer:
                return answer.status
        except urllib.error.HTTPError as error:
            return error.code

    for page in ["status", "inventory", "metrics"]:
        codes = [code(page, token) for token in [None, "wrong", "first-token-0123456789"]]
        assert codes == [401, 401, 200]
    (tmp_path / "tokens").write_text("second-token-0123456789\n")
    process.send_signal(signal.SIGHUP)
    eventually("the new token", lambda: code("status", "second-token-0123456789") == 200)
    assert code("status", "first-token-0123456789") == 401
