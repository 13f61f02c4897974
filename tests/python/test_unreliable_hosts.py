"""Hosts that are slow, silent, throttling or out of date, and clients that are stopped."""

import email.utils
import json
import os
import signal
import subprocess
import threading
import time

import pytest

from object_store import Reply, serving
from servers import eventually

ADD = "pocl.add.i32"
PREFETCH = f"cache prefetch {ADD}"


@pytest.fixture
def host(run, almacl, stack, tmp_path):
    """Serves a database that has version 1.0.0 of one image."""
    key = almacl("db init db --key secret").strip()
    publish(almacl, "1.0.0")
    store = stack.enter_context(serving(tmp_path))
    run.variables |= {"ALMACL_DB": f"{store.url}/db", "ALMACL_DB_KEY": key}
    return store


def publish(almacl, version):
    almacl(f"build --shell virtual --db db --key secret --version {version} {ADD}")


def version_in_use(almacl):
    """Runs a short program, which waits for the server no longer than any other."""
    [kernel] = json.loads(almacl("kernels --json"))
    return kernel["images"][0]["version"]


def set_timeout(run, tmp_path, milliseconds):
    (tmp_path / "config.toml").write_text(f"db-timeout-ms = {milliseconds}\n")
    run.variables["ALMACL_CONFIG"] = "config.toml"


@pytest.mark.parametrize("seconds_per_request", [0.4, 1])
def test_a_yank_takes_effect_within_three_runs_on_a_slow_host(host, almacl, seconds_per_request):
    publish(almacl, "2.0.0")
    assert version_in_use(almacl) == "2.0.0"
    almacl(f"db yank db {ADD} 2.0.0 --key secret --shell virtual")
    host.intercept = lambda request: time.sleep(seconds_per_request)
    assert any(version_in_use(almacl) == "1.0.0" for _ in range(3))


def test_a_silent_host_is_waited_for_once_and_then_left_alone(host, run, almacl, stack, tmp_path):
    version_in_use(almacl)
    test_has_ended = threading.Event()
    stack.callback(test_has_ended.set)
    host.intercept = lambda request: test_has_ended.wait() and Reply(500)
    # The third run waits in vain. A program that waited after it would never end.
    for timeout in [1000] * 3 + [3_600_000] * 3:
        set_timeout(run, tmp_path, timeout)
        run("timeout", "60", "almacl", "kernels")


@pytest.mark.parametrize("status", [429, 503])
def test_a_throttling_host_is_given_the_pause_that_it_asks_for(host, almacl, status):
    until = []

    def throttle(request):
        if not until:
            until.append(time.time() + 1)
        if time.time() < until[0]:
            date = email.utils.formatdate(until[0] + 1, usegmt=True)
            return Reply(status, headers={"Retry-After": "1" if status == 429 else date})

    host.intercept = throttle
    almacl(PREFETCH)
    assert [request.path for request in host.requests].count("/db/index.json") == 2


def test_a_pause_beyond_the_deadline_is_reported_at_once(host, almacl):
    host.intercept = lambda request: Reply(429, headers={"Retry-After": "86400"})
    assert "a pause of 86400 s" in almacl(PREFETCH, fails=True)
    assert len(host.requests) == 1


def test_time_while_the_process_is_stopped_does_not_count(host, run, tmp_path):
    # With all its retries, a small download then has 4 s.
    set_timeout(run, tmp_path, 1000)
    is_running_again = threading.Event()

    def hold_back_blobs(request):
        if "blobs" in request.path:
            is_running_again.wait()

    host.intercept = hold_back_blobs
    command = ["almacl", *PREFETCH.split()]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | run.variables) as process:
        eventually("a request for a blob", lambda: any("blobs" in it.path for it in host.requests))
        process.send_signal(signal.SIGSTOP)
        time.sleep(4.5)
        process.send_signal(signal.SIGCONT)
        is_running_again.set()
    assert process.returncode == 0


def test_gc_counts_from_when_a_file_was_last_needed(host, almacl, tmp_path):
    old_root = (tmp_path / "db/index.json").read_bytes()
    for file in (tmp_path / "db/blobs").iterdir():
        os.utime(file, (0, 0))
    publish(almacl, "2.0.0")
    assert "Deleted 0 files" in almacl("db gc db --key secret --yanked")
    host.intercept = lambda it: Reply(200, old_root) if it.path == "/db/index.json" else None
    assert version_in_use(almacl) == "1.0.0"

    # Later changes to the database do not restart the count.
    time.sleep(2)
    almacl("db refresh db --key secret")
    assert "Deleted 1 file " in almacl("db gc db --key secret --older-than 2s")
    almacl("db verify db")


def test_a_client_reads_the_root_again_if_its_index_is_gone(host, almacl, tmp_path):
    stale_replies = [Reply(200, (tmp_path / "db/index.json").read_bytes())]
    publish(almacl, "2.0.0")
    almacl("db gc db --key secret --older-than 0s")
    host.intercept = lambda request: stale_replies.pop() if stale_replies else None
    assert version_in_use(almacl) == "2.0.0"
