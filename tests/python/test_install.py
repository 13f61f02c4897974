"""Each way of installing, into a folder of the test's."""

import shutil

import pytest

import daemon
from conftest import BUILD
from servers import ROOT, TARGET


def check_installed(run, prefix, library):
    listing = run("clinfo", "-l", OCL_ICD_VENDORS=str(library), ALMACL_BOARDS="virtual")
    assert "almacl virtual board" in listing
    assert f"{prefix}/lib/libalmacl.so, through the OpenCL loader" in run(
        prefix / "bin/almacl", "demo"
    )
    complete = 'source "$0"; COMP_WORDS=(almacl db ro); COMP_CWORD=2; '
    complete += "_almacl almacl ro db; echo $COMPREPLY"
    assert (
        run("bash", "-c", complete, prefix / "share/bash-completion/completions/almacl")
        == "rotate-key\n"
    )


def test_make_install_and_uninstall(run, tmp_path):
    prefix = tmp_path / "a prefix"
    make = ["make", "-C", str(ROOT), f"PREFIX={prefix}", "PROFILE=dev"]
    run(*make, "install")
    vendors = prefix / "etc/OpenCL/vendors"
    assert (vendors / "almacl.icd").read_text() == f"{prefix}/lib/libalmacl.so\n"
    check_installed(run, prefix, vendors)
    assert r"\-\-publish\-tokens" in (prefix / "share/man/man1/almacl-db-serve.1").read_text()
    run(*make, "uninstall")
    assert not [path for path in prefix.rglob("*") if path.is_file()]


def test_the_debian_package(run, tmp_path):
    package, root = run(ROOT / "icd/deb.sh", BUILD, ".").strip(), tmp_path / "root"
    assert "libc6 (>=" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, root)
    assert (root / "etc/OpenCL/vendors/almacl.icd").read_text() == "/usr/lib/libalmacl.so\n"
    check_installed(run, root / "usr", root / "usr/lib/libalmacl.so")
    assert (root / "usr/share/man/man1/almacl.1.gz").exists()
    assert (
        "ExecStart=/usr/bin/almacl db serve"
        in (root / "lib/systemd/system/almacl-db.service").read_text()
    )


def test_the_command_alone_runs_the_demo(run, tmp_path):
    """That is all that `cargo install` puts in place."""
    (tmp_path / "bin").mkdir()
    command = shutil.copy(BUILD / "almacl", tmp_path / "bin")
    run("almacl", "demo", "--out", "expected.png")
    assert "the one inside this command" in run(command, "demo")
    assert (tmp_path / "edges.png").read_bytes() == (tmp_path / "expected.png").read_bytes()
    assert "there is no driver" in run(command, "run", "true", fails=True)


@pytest.mark.long
def test_the_packaged_files_run_under_glibc_2_28(run, tmp_path):
    """tests/long/old-glibc.sh builds them, and fetches that glibc and a loader that suits it."""
    portable, old = TARGET / "portable", TARGET / "tools/old-glibc"
    [libraries] = old.glob("*-conda-linux-gnu/sysroot/lib64")
    (tmp_path / "loader").mkdir()
    shutil.copy(old / "lib/libOpenCL.so.1", tmp_path / "loader")
    [interpreter] = libraries.glob("ld-linux-*")
    under_old = [interpreter, "--inhibit-cache", "--library-path", f"{libraries}:loader"]
    assert "version 2.28" in run(*under_old, libraries / "libc.so.6")
    assert "virtual" in run(*under_old, portable / "almacl", "boards", ALMACL_BOARDS="virtual")

    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/CL").symlink_to("/usr/include/CL")
    zig = [TARGET / "tools/zig/bin/python", "-m", "ziglang", "cc", "-Iheaders"]
    sources = [ROOT / "examples/c/add.c", "loader/libOpenCL.so.1"]
    cache = str(TARGET / "tools/zig/cache")
    run(*zig, "-target", "x86_64-linux-gnu.2.28", *sources, "-o", "add", XDG_CACHE_HOME=cache)

    def add(build, board, **settings):
        library = str(build / "libalmacl.so")
        return run(*under_old, "./add", OCL_ICD_VENDORS=library, ALMACL_BOARDS=board, **settings)

    assert add(portable, "virtual") == "11 22 33 44\n"
    with daemon.running(BUILD / "almacl", tmp_path, **run.variables | {"ALMACL_BOARDS": "virtual"}):
        assert add(portable, "daemon,socket=almacl.sock") == "11 22 33 44\n"
    # The usual build shows that this glibc really is too old for some drivers.
    add(BUILD, "virtual", fails=True)
