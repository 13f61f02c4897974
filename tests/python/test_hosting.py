"""The same client and publisher against our server, nginx and two S3 servers, all real."""

import base64
import concurrent.futures
import dataclasses
import json
import random
import shutil
import subprocess
import uuid
from collections.abc import Callable

import pytest

import servers
from signing import resign

IDENTITY = {"AWS_ACCESS_KEY_ID": "publisher", "AWS_SECRET_ACCESS_KEY": "the-secret"}
ADD = "pocl.add.i32"
SEAWEEDFS = pytest.param("seaweedfs", marks=pytest.mark.long)


@dataclasses.dataclass
class Host:
    url: str
    # Where a publisher writes: the same place, unless the server takes no uploads.
    target: str
    # These two go behind almacl's back, as an attacker or a bad disk would.
    read: Callable
    write: Callable
    key: str = ""


def signed_request(url, content=None):
    """By curl, whose signatures owe nothing to ours."""
    command = [
        "curl",
        "-sSf",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-u",
        ":".join(IDENTITY.values()),
    ]
    command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", url]
    if content is not None:
        command += [
            "-X",
            "PUT",
            "-H",
            "content-type: application/octet-stream",
            "--data-binary",
            "@-",
        ]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout


@pytest.fixture(scope="session")
def s3s(tmp_path_factory):
    with servers.s3s(tmp_path_factory.mktemp("s3s"), *IDENTITY.values()) as endpoint:
        signed_request(f"{endpoint}/images", b"")
        yield endpoint


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    credentials = dict(zip(["accessKey", "secretKey"], IDENTITY.values(), strict=True))
    identity = {"name": "publisher", "credentials": [credentials], "actions": ["Admin"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    with servers.seaweedfs(folder, folder / "identities.json") as endpoint:
        signed_request(f"{endpoint}/images", b"")
        yield endpoint


@pytest.fixture(params=["almacl", "nginx", "s3s", SEAWEEDFS])
def host(request, run, almacl, serve, stack, recorder, tls, tmp_path):
    folder = tmp_path / "db"
    files = (
        lambda name: (folder / name).read_bytes(),
        lambda name, data: (folder / name).write_bytes(data),
    )
    run.variables["SSL_CERT_FILE"] = str(tls / "tls.pem")
    if request.param == "almacl":
        (tmp_path / "tokens").write_text("sesame\n")
        certificate = ["--tls-cert", tls / "tls.pem", "--tls-key", tls / "tls.key"]
        url, _ = serve(*certificate, "--publish-tokens", "tokens")
        host = Host(url, f"{url} --token-file tokens", *files)
    elif request.param == "nginx":
        host = Host(stack.enter_context(servers.nginx(tmp_path, tls)), "db", *files)
    else:
        endpoint, place = request.getfixturevalue(request.param), f"images/{uuid.uuid4()}"
        run.variables |= IDENTITY | {"AWS_ENDPOINT_URL": endpoint}
        run.variables["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = recorder()[0]

        def transfer(name, content=None):
            return signed_request(f"{endpoint}/{place}/{name}", content)

        host = Host(f"s3://{place}", f"s3://{place}", transfer, transfer)
    host.key = almacl(f"db init {host.target} --key secret").strip()
    build(almacl, host, "1.0.0", f"{ADD} pocl.mul.i32")
    run.variables |= {"ALMACL_DB": host.url, "ALMACL_DB_KEY": host.key}
    return host


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "add"
    subprocess.run(["cc", servers.ROOT / "examples/c/add.c", "-o", path, "-lOpenCL"], check=True)
    return path


@pytest.fixture
def add(almacl, program, tmp_path):
    """Runs the C example. Returns the version that it loaded, or its errors, after which it must
    have loaded nothing."""

    def run_example(fails=False, **variables):
        said = almacl(f"run {program}", fails=fails, ALMACL_TRACE="trace.json", **variables)
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        loads = [event["args"]["version"] for event in events if event.get("cat") == "load"]
        assert (loads == []) if fails else (said == "11 22 33 44\n")
        return said if fails else loads[0]

    return run_example


def build(almacl, host, version, kernels=ADD):
    almacl(f"build --shell virtual --db {host.target} --key secret --version {version} {kernels}")


def path_of(blob):
    return f"blobs/{blob['sha256']}.zst"


def files_of(almacl, host, name):
    """The paths of an image's bitstream for region 0 and of its firmware."""
    [image] = [
        each for each in json.loads(almacl(f"db list {host.url} --json")) if each["name"] == name
    ]
    return path_of(image["bitstream"]["regions"]["0"]), path_of(image["firmware"])


def test_a_program_runs_and_follows_versions_yanks_and_a_new_key(host, almacl, add):
    assert add() == "1.0.0"
    for change, version in [
        (f"build --shell virtual --db {host.target} --key secret --version 1.1.0 {ADD}", "1.1.0"),
        (f"db rotate-key {host.target} --key secret --new-key next", "1.1.0"),
        (f"db yank {host.target} {ADD} 1.1.0 --key next --shell virtual", "1.0.0"),
    ]:
        almacl(change)
        almacl("cache prefetch")
        assert add() == version
    # Two old indexes. The yanked version has the same files as the other, so they stay.
    assert "Deleted 2 files" in almacl(f"db gc {host.target} --key next --older-than 0s --yanked")
    assert "Sound" in almacl(f"db verify {host.url}")
    almacl("cache clean")
    assert add() == "1.0.0"


def test_a_wrong_key_is_refused(host, almacl, add):
    other_key = almacl("db init other --key other_key").strip()
    assert f"expected a signature by {other_key}" in add(fails=True, ALMACL_DB_KEY=other_key)
    assert "expected a signature by" in almacl(
        f"db refresh {host.target} --key other_key", fails=True
    )


def test_a_changed_byte_in_any_file_is_refused(host, almacl, add, tmp_path):
    root = host.read("index.json")
    envelope = json.loads(root)
    index = path_of(json.loads(base64.b64decode(envelope["payload"]))["shells"]["virtual"])
    rng = random.Random(1)
    fields = [envelope["payloadType"], envelope["payload"], envelope["signatures"][0]["sig"]]
    places = [
        ("index.json", root.index(field.encode()) + rng.randrange(len(field))) for field in fields
    ]
    for name in [index, *files_of(almacl, host, ADD)]:
        places.append((name, rng.randrange(len(host.read(name)))))
    for name, at in places:
        sound = host.read(name)
        host.write(name, sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        assert ("is refused" if name == "index.json" else "expected SHA-256") in add(fails=True)
        host.write(name, sound)
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    assert add() == "1.0.0"


def test_an_image_swapped_for_another_valid_one_is_refused(host, almacl, add):
    for ours, theirs in zip(
        *(files_of(almacl, host, name) for name in [ADD, "pocl.mul.i32"]), strict=True
    ):
        host.write(ours, host.read(theirs))
    assert "expected SHA-256" in add(fails=True)


def test_a_replayed_index_is_refused(host, almacl, add):
    old = host.read("index.json")
    build(almacl, host, "1.1.0")
    assert add() == "1.1.0"
    host.write("index.json", old)
    assert "older than one seen before" in almacl("cache prefetch", fails=True)
    assert add() == "1.1.0"


def test_an_expired_index_is_refused_until_it_is_refreshed(host, almacl, add, tmp_path):
    host.write("index.json", resign(host.read("index.json"), tmp_path / "secret", expires=86400))
    assert "expired at 1970-01-02" in add(fails=True)
    almacl(f"db refresh {host.target} --key secret")
    assert add() == "1.0.0"


def test_a_download_takes_up_what_an_earlier_one_left(host, almacl, add, tmp_path):
    bitstream, _ = files_of(almacl, host, ADD)
    sound, partial = (
        host.read(bitstream),
        tmp_path / "cache/v1" / bitstream.replace("blobs", "partial"),
    )
    partial.parent.mkdir(parents=True)
    partial.write_bytes(sound[:20])
    # Only a request for the rest can succeed now.
    host.write(bitstream, bytes(20) + sound[20:])
    assert add() == "1.0.0"


# s3s-fs checks a PUT's condition and writes the file in two steps, so it cannot decide a race.
@pytest.mark.parametrize("host", ["almacl", "nginx", SEAWEEDFS], indirect=True)
def test_publishers_at_once_lose_nothing(host, almacl):
    versions = [f"2.0.{patch}" for patch in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: build(almacl, host, version), versions))
    listed = [image["version"] for image in json.loads(almacl(f"db list {host.url} --json"))]
    assert sorted(listed) == ["1.0.0", "1.0.0", *versions]
    almacl(f"db verify {host.url}")


def test_a_mirror_goes_out_and_back(host, almacl, add):
    almacl(f"db mirror {host.url} --to copy")
    assert add(ALMACL_DB="copy") == "1.0.0"
    almacl(f"build --shell virtual --db copy --key secret --version 3.0.0 {ADD}")
    almacl(f"db mirror copy --to {host.target.replace('--token-file', '--to-token-file')}")
    assert add() == "3.0.0"


@pytest.mark.parametrize("host", ["almacl", "nginx"], indirect=True)
def test_a_certificate_must_be_one_that_the_system_trusts(host, run, add):
    del run.variables["SSL_CERT_FILE"]
    assert "SSL_CERT_FILE" in add(fails=True)


@pytest.mark.parametrize("host", ["s3s", SEAWEEDFS], indirect=True)
def test_s3_checks_the_credentials_from_variables_or_a_profile(host, run, add, tmp_path):
    assert "SignatureDoesNotMatch" in add(fails=True, AWS_SECRET_ACCESS_KEY="wrong")
    assert "need both" in add(fails=True, AWS_SECRET_ACCESS_KEY="")
    for variable in IDENTITY:
        del run.variables[variable]
    assert "403" in add(fails=True)
    profile = "".join(f"{name.lower()} = {value}\r\n" for name, value in IDENTITY.items())
    (tmp_path / "credentials").write_text(f"\ufeff# Mine.\r\n[work]\r\n{profile}")
    run.variables["AWS_SHARED_CREDENTIALS_FILE"] = "credentials"
    assert "is in no AWS profile file" in add(fails=True, AWS_PROFILE="play")
    assert add(AWS_PROFILE="work") == "1.0.0"


@pytest.mark.parametrize("host", ["s3s", SEAWEEDFS], indirect=True)
def test_a_prefix_with_odd_characters_is_signed_right(host, almacl):
    place = f"'{host.url}/a b+c=é'"
    almacl(f"db init {place} --key secret")
    for version in ["1.0.0", "2.0.0"]:
        almacl(f"build --shell virtual --db {place} --key secret --version {version} {ADD}")
    assert "Deleted 1 file " in almacl(f"db gc {place} --key secret --older-than 0s")
    almacl(f"db verify {place} --key {host.key}")


def test_a_server_that_ignores_conditions_takes_no_publisher(key, almacl, stack, tmp_path):
    url = stack.enter_context(servers.nginx(tmp_path, settings="dav_methods PUT DELETE;"))
    before = (tmp_path / "db/index.json").read_bytes()
    assert "ignores If-Match" in almacl(f"db refresh {url} --key secret", fails=True)
    assert (tmp_path / "db/index.json").read_bytes() == before
