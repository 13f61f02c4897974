"""Where tokens and credentials go, and where not. Every server here is the test's own."""

import json
import stat
import urllib.parse

import pytest


def tokens_in(requests):
    return {request.headers["Authorization"] for request in requests}


@pytest.mark.parametrize("other_host", ["127.0.0.1", "localhost"])
def test_a_token_follows_a_redirect_only_within_its_origin(key, almacl, recorder, other_host):
    other, seen_by_other = recorder()
    other = other.replace("127.0.0.1", other_host)

    def redirect(path):
        moved = (
            path.replace("/old/", "/new/")
            if "/old/" in path
            else other + path.replace("/new/", "/db/")
        )
        return 302, {"Location": moved}, ""

    first, seen_by_first = recorder(redirect)
    assert "pocl.add.i32" in almacl(
        "kernels", ALMACL_DB=f"{first}/old", ALMACL_DB_KEY=key, ALMACL_DB_TOKEN="sesame"
    )
    assert (len(seen_by_first), tokens_in(seen_by_first)) == (4, {"Bearer sesame"})
    assert (len(seen_by_other), tokens_in(seen_by_other)) == (2, {None})


def test_a_token_never_leaves_the_machine_over_plain_http(key, run, almacl, recorder):
    """The proxy stands for the network: whatever is sent beyond loopback ends there."""
    proxy, seen = recorder(lambda path: (404, {}, ""))
    run.variables |= {"ALMACL_DB_KEY": key, "no_proxy": "", "NO_PROXY": ""}
    run.variables |= dict.fromkeys(["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"], proxy)
    assert "404" in almacl("kernels", fails=True, ALMACL_DB="http://db.invalid")
    assert len(seen) == 1
    for settings in [
        {"ALMACL_DB": "http://db.invalid", "ALMACL_DB_TOKEN": "sesame"},
        {"ALMACL_DB": "http://me:sesame@db.invalid"},
    ]:
        said = almacl("kernels", fails=True, **settings)
        assert "never sent over plain HTTP" in said and "sesame" not in said
    local, seen_locally = recorder()
    almacl("kernels", ALMACL_DB=f"{local}/db", ALMACL_DB_TOKEN="sesame")
    assert (len(seen), tokens_in(seen_locally)) == (1, {"Bearer sesame"})


def test_a_token_goes_only_to_the_database_that_it_is_for(key, run, almacl, recorder, tmp_path):
    (private, seen_privately), (public, seen_publicly) = recorder(), recorder()
    (tmp_path / "token").write_text("\ufeffsesame\r\n")
    run.variables["ALMACL_CONFIG"] = "config.toml"
    almacl(f"db add {private}/db --key {key} --token-file token")
    almacl(f"db add {public}/db --key {key}")
    assert "sesame" not in (tmp_path / "config.toml").read_text()
    almacl("cache prefetch pocl.add.i32")
    almacl("kernels", ALMACL_DB=f"{public}/db", ALMACL_DB_TOKEN="")
    almacl(f"db list {public}/db", ALMACL_DB_TOKEN="sesame")
    assert (tokens_in(seen_privately), tokens_in(seen_publicly)) == ({"Bearer sesame"}, {None})


def modes(*files):
    return {stat.S_IMODE(file.stat().st_mode) for file in files}


@pytest.mark.parametrize("form", ["http://me:sesame@{}/db", "http://{}/db?signature=sesame"])
def test_a_config_file_with_a_secret_is_only_its_owners(key, run, recorder, tmp_path, form):
    host = recorder()[0].removeprefix("http://")
    config = tmp_path / "config.toml"
    for url, mode in [(f"http://{host}/db", 0o644), (form.format(host), 0o600)]:
        command = f"umask 022 && almacl db add '{url}' --key {key}"
        said = run("sh", "-c", command, ALMACL_CONFIG="config.toml")
        assert modes(config) == {mode} and "sesame" not in said
    config.chmod(0o644)
    assert "chmod 600" in run("almacl", "doctor", ALMACL_CONFIG="config.toml")


def test_a_private_database_is_cached_only_for_its_reader(key, run, recorder, tmp_path):
    url = f"{recorder()[0]}/db"
    for name, variables, mode in [
        ("public", {"ALMACL_DB": url}, 0o644),
        ("token", {"ALMACL_DB": url, "ALMACL_DB_TOKEN": "sesame"}, 0o600),
        ("password", {"ALMACL_DB": url.replace("//", "//me:sesame@")}, 0o600),
    ]:
        command = "umask 022 && almacl cache prefetch pocl.add.i32"
        run("sh", "-c", command, ALMACL_CACHE=name, ALMACL_DB_KEY=key, **variables)
        cache = tmp_path / name
        assert modes(*cache.rglob("*.zst"), *cache.rglob("index.json")) == {mode}


def test_a_key_that_cannot_be_written_leaves_nothing_in_the_way(run, almacl, tmp_path):
    (tmp_path / "keys").mkdir()
    for line, file in [
        ("db init db --key keys/first", "first"),
        ("db rotate-key db --key keys/first --new-key keys/second", "second"),
    ]:
        before = set((tmp_path / "keys").iterdir())
        # As on a full disk, files can be made but not written.
        said = run("sh", "-c", f"trap '' XFSZ && ulimit -f 0 && almacl {line}", fails=True)
        assert f"cannot write keys/{file}" in said and set((tmp_path / "keys").iterdir()) == before
        almacl(line)
        assert modes(tmp_path / "keys" / file) == {0o600}
    (tmp_path / "empty").touch()
    almacl("db init other --key empty")


def test_the_instance_role_is_used_only_when_the_config_asks(key, run, almacl, recorder, tmp_path):
    role = {"AccessKeyId": "role-id", "SecretAccessKey": "role-secret", "Token": "role-token"}
    role |= {"Code": "Success", "Expiration": "2999-01-01T00:00:00Z"}
    answers = {"token": "session", "": "a-role", "a-role": json.dumps(role)}
    metadata, asked = recorder(lambda path: (200, {}, answers[path.rsplit("/", 1)[1]]))
    endpoint, seen = recorder()
    run.variables |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata, "AWS_ENDPOINT_URL": endpoint}
    run.variables["ALMACL_CONFIG"] = "config.toml"
    almacl(f"db add s3://db --key {key}")
    almacl("cache prefetch pocl.add.i32")
    assert not asked and not any("?" in request.path for request in seen)

    with open(tmp_path / "config.toml", "a") as config:
        config.write("s3-instance-role = true\n")
    almacl("cache prefetch pocl.mul.i32")
    assert [request.headers["x-aws-ec2-metadata-token"] for request in asked] == [
        None,
        "session",
        "session",
    ]
    query = dict(urllib.parse.parse_qsl(seen[-1].path.split("?")[1]))
    assert query["X-Amz-Credential"].startswith("role-id/")
    assert query["X-Amz-Security-Token"] == "role-token"
