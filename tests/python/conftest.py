"""Points this process at the built driver and three kinds of board, before it uses OpenCL."""

import os
import pathlib
import subprocess

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "debug"

for variable in [name for name in os.environ if name.startswith("ALMACL_")]:
    del os.environ[variable]
os.environ.update(
    ALMACL_CONFIG=os.devnull,
    ALMACL_BOARDS="virtual virtual,dialect=afocl,wipe=true virtual,addressing=relative,regions=2",
    OCL_ICD_VENDORS=str(BUILD / "libalmacl.so"),
)


@pytest.fixture
def run(tmp_path):
    """Runs a program that must succeed, with no board configured, and returns its output."""

    def run_program(*command, **variables):
        unset = {"ALMACL_BOARDS": "", "ALMACL_CACHE": str(tmp_path / "cache")}
        path = {"PATH": f"{BUILD}:{os.environ['PATH']}"}
        environment = os.environ | unset | path | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_program
