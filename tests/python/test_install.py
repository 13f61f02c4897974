"""Each way of installing, into a folder of the test's."""

import shutil

from conftest import BUILD
from servers import ROOT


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
