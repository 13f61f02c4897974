"""That the rtl images which the first release has built still run."""

import json
import os

import pytest

# The first release's registry has this many kernels.
RELEASED_KERNELS = 19


@pytest.mark.long
def test_the_first_releases_rtl_images_pass_the_self_test(run, almacl):
    released = os.environ["RELEASED_COMMAND"]
    run(released, "db", "init", "db", "--key", "secret")
    run(released, "build", "--shell", "rtl", "--db", "db", "--key", "secret")

    report = json.loads(almacl("selftest --json", ALMACL_BOARDS="rtl", ALMACL_DB="db"))
    kernels = [it for it in report["checks"] if "equal the CPU's" in it["detail"]]
    assert [it["status"] for it in kernels] == ["pass"] * RELEASED_KERNELS, report
