"""The CDI specification, and a container that gets the daemon's board through it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import daemon
from conftest import BUILD
from servers import ROOT, TARGET

PODMAN = TARGET / "tools/podman/bin"
# Runtimes never add root's group to a container.
GROUP = os.getegid() or 60010
GENERATE = "cdi generate --icd almacl.icd --socket-folder sockets"

# It runs in namespaces of its own, with an empty /run and /var/lib, so the machine is unchanged.
RUN_CONTAINER = """
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/lib
mount -t tmpfs tmpfs /dev/shm
mount --bind -o ro /proc/sys /proc/sys
mount -t cgroup2 -o ro cgroup2 /sys/fs/cgroup
mkdir /run/cdi
cp almacl.json /run/cdi
exec podman --runtime crun --storage-driver vfs --cgroup-manager cgroupfs --events-backend none \
    run --rm --timeout 120 --interactive --read-only --cgroups disabled \
    --network host --ulimit host "$@"
"""


@pytest.fixture
def start(run, tmp_path):
    """Installs the driver in the test's folder. Gives a context manager that runs a daemon."""
    (tmp_path / "sockets").mkdir()
    (tmp_path / "almacl.icd").write_text(f"{BUILD / 'libalmacl.so'}\n")
    variables = run.variables | {"ALMACL_BOARDS": "virtual"}
    options = ["--group", str(GROUP)]
    return lambda: daemon.running(BUILD / "almacl", tmp_path / "sockets", *options, **variables)


def test_the_specification_mounts_the_driver_its_icd_file_and_the_sockets_folder(
    start, almacl, tmp_path
):
    assert "start the daemon first" in almacl(GENERATE, fails=True)
    with start():
        spec = json.loads(almacl(GENERATE))
        with_group = json.loads(almacl(f"{GENERATE} --add-group"))
        assert "not installed" in almacl("cdi generate --icd absent.icd", fails=True)
        (tmp_path / "almacl.icd").write_text("libalmacl.so\n")
        assert "not the full path" in almacl(GENERATE, fails=True)
    [device] = spec["devices"]
    assert (spec["cdiVersion"], spec["kind"], device["name"]) == ("0.5.0", "almacl/fpga", "all")
    mounts = device["containerEdits"]["mounts"]
    assert {mount["containerPath"]: mount["hostPath"] for mount in mounts} == {
        str(BUILD / "libalmacl.so"): str(BUILD / "libalmacl.so"),
        "/etc/OpenCL/vendors/almacl.icd": str(tmp_path / "almacl.icd"),
        "/run/almacl": str(tmp_path / "sockets"),
    }
    assert all("ro" in mount["options"] for mount in mounts)
    assert with_group["devices"][0]["containerEdits"]["additionalGids"] == [GROUP]


def test_a_folder_that_has_the_operators_socket_too_is_refused(start, run, almacl, tmp_path):
    options = ["--operator-socket", str(tmp_path / "sockets/operator.sock")]
    variables = run.variables | {"ALMACL_BOARDS": "virtual"}
    with daemon.running(BUILD / "almacl", tmp_path / "sockets", *options, **variables):
        assert "containers would get the operators' socket" in almacl(GENERATE, fails=True)


def make_root(run, root: Path) -> None:
    """Makes a file system with a shell, the example program and an OpenCL loader, but no driver."""
    (root / "bin").mkdir(parents=True)
    run("cc", ROOT / "examples/c/add.c", "-o", root / "bin/add", "-lOpenCL")
    shutil.copy("/bin/sh", root / "bin/sh")
    # The libraries that the driver needs are those of any image with glibc.
    listing = run("ldd", root / "bin/add", "/bin/sh", BUILD / "libalmacl.so")
    for library in set(re.findall(r"(/\S+) \(0x", listing)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


@pytest.mark.long
def test_podman_runs_an_unmodified_program_before_and_after_a_restart(start, run, almacl, tmp_path):
    make_root(run, tmp_path / "root")

    def podman(*arguments):
        as_root = [] if os.geteuid() == 0 else ["sudo"]
        variables = ["env", "-i", f"PATH={PODMAN}:/usr/bin:/usr/sbin", f"HOME={tmp_path}"]
        isolated = [
            "unshare",
            "-mnpuf",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-ec",
            RUN_CONTAINER,
            "sh",
        ]
        return subprocess.Popen(
            [*as_root, *variables, *isolated, *arguments],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    root = ["--rootfs", f"{tmp_path}/root"]
    with start():
        (tmp_path / "almacl.json").write_text(almacl(f"{GENERATE} --add-group"))
        without_device = podman(*root, "/bin/sh", "-c", "add || echo failed")
        assert without_device.communicate()[0] == "failed\n"
        script = "add && read -r line && add"
        container = podman(
            "--device", "almacl/fpga=all", "--user", "1234:1234", *root, "/bin/sh", "-c", script
        )
        assert container.stdout.readline() == "11 22 33 44\n"
    with start():
        assert container.communicate("\n") == ("11 22 33 44\n", None)
    assert "(1234) runs pocl.add.i32" in (tmp_path / "sockets/daemon.log").read_text()
