"""AWS's settings and credentials, and S3's refusals. Every service here is the test's own."""

import base64
import hashlib
import json
import stat

import pytest

from object_store import Reply, s3_error, serving

KEYS = "aws_access_key_id = PROFILE\naws_secret_access_key = profile-secret\n"
BASE = f"region = eu-west-1\n{KEYS}"
IN_ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "ENVIRONMENT", "AWS_SECRET_ACCESS_KEY": "secret"}
ROLE = "role_arn = arn:aws:iam::000000000000:role/reader\n"
ROLE_KEY = "ROLE000000000000"
NEVER = "2999-01-01T00:00:00Z"
PUBLISH = "build --shell virtual --db s3://db --key secret --version 2.0.0 pocl.add.i32"


@pytest.fixture(autouse=True)
def elsewhere(run, stack, tmp_path):
    """Stands for every host that must not be asked. As the proxy, it would get any request that
    was meant for Amazon, and it is the metadata service too."""
    store = stack.enter_context(serving(tmp_path / "nothing"))
    proxies = ["http_proxy", "https_proxy", "all_proxy"]
    run.variables |= dict.fromkeys(proxies + [name.upper() for name in proxies], store.url)
    run.variables |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": store.url, "HOME": str(tmp_path)}
    yield store
    assert store.requests == []


@pytest.fixture
def s3(key, run, stack, tmp_path):
    """A store whose bucket `db` holds the database. It is every AWS service's endpoint."""
    store = stack.enter_context(serving(tmp_path))
    run.variables |= {"AWS_ENDPOINT_URL": store.url, "ALMACL_DB": "s3://db", "ALMACL_DB_KEY": key}
    return store


@pytest.fixture
def configure(run, tmp_path):
    """Writes AWS's config file, and selects a profile."""

    def write(text, profile="lab"):
        (tmp_path / "aws-config").write_bytes(text.encode())
        run.variables |= {"AWS_CONFIG_FILE": "aws-config", "AWS_PROFILE": profile}

    return write


@pytest.fixture
def service(stack, tmp_path):
    """Starts a service that gives every request the same answer."""

    def start(body):
        store = stack.enter_context(serving(tmp_path / "nothing"))
        store.intercept = lambda request: Reply(200, body)
        return store

    return start


def signers(store):
    return {request.key_id for request in store.requests}


def sts_answer(action):
    keys = f"<AccessKeyId>{ROLE_KEY}</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>"
    keys += f"<SessionToken>role-token</SessionToken><Expiration>{NEVER}</Expiration>"
    result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
    return f"<{action}Response>{result}</{action}Response>"


LAYOUTS = {
    "CRLF": f"\ufeff[profile lab]\n{BASE}endpoint_url = RIGHT\n".replace("\n", "\r\n"),
    "comments": f"[profile lab] # rack 2\n; old\n{BASE}endpoint_url = RIGHT # ours\n",
    "indented": f"[profile lab]\n{BASE}endpoint_url = RIGHT".replace("\n", "\n  "),
    "double quotes": f'[profile "lab"]\n{BASE}endpoint_url = RIGHT\n',
    "single quotes": f"[profile 'lab']\n{BASE}endpoint_url = RIGHT\n",
    "tuning": f"[profile lab]\ns3 =\n  addressing_style = path\n{BASE}endpoint_url = RIGHT\n",
    "nested for S3": f"[profile lab]\n{BASE}endpoint_url = WRONG\ns3 =\n  endpoint_url = RIGHT\n",
    "nested for another service": (
        f"[profile lab]\n{BASE}endpoint_url = RIGHT\ndynamodb =\n  endpoint_url = WRONG\n"
    ),
    "services": (
        f"[profile lab]\n{BASE}endpoint_url = WRONG\nservices = own\n\n"
        "[services own]\nsqs =\n  endpoint_url = WRONG\ns3 =\n  endpoint_url = RIGHT\n"
    ),
    "other profiles": (
        '[default]\nendpoint_url = WRONG\n[profile x]\ncredential_process = "/a b/c" "d e"\n'
        f"[profile lab]\n{BASE}endpoint_url = RIGHT\n"
    ),
}


def test_a_profile_is_read_as_aws_reads_it(s3, elsewhere, configure, almacl):
    for name, text in LAYOUTS.items():
        configure(text.replace("RIGHT", s3.url).replace("WRONG", elsewhere.url))
        s3.requests.clear()
        almacl("db list s3://db", AWS_ENDPOINT_URL="")
        assert {(it.key_id, it.region) for it in s3.requests} == {("PROFILE", "eu-west-1")}, name


def test_a_profile_that_cannot_be_used_is_an_error_and_nothing_is_sent(s3, configure, almacl):
    for text, words in [
        ("[profile lab]\nregion\n", "aws-config: invalid AWS shared configuration on line 2"),
        ("[lab]\nregion = eu-west-1\n", "expected [profile lab] in aws-config"),
        ("[profile lab]\nservices = own\n", "[services own]"),
        ("[profile lab]\nregion = a.invalid/\n", "not the name of an AWS region"),
        ("[profile lab]\naws_access_key_id = A\n", "need both"),
        ("[profile lab]\nsso_session = work\n", "SSO session not found"),
        (f"[profile lab]\n{ROLE}source_profile = base\n", "missing source profile 'base'"),
        (f"[profile lab]\n{ROLE}credential_source = Ec2InstanceMetadata\n", "s3-instance-role"),
        ("[profile lab]\ncredential_process = absent-program\n", "absent-program failed"),
        ('[profile lab]\ncredential_process = sh -c "echo log in >&2 && false"\n', "log in"),
        ("[profile lab]\ncredential_process = yes\n", "more than 1 MiB"),
    ]:
        configure(text)
        assert words in almacl("db list s3://db", fails=True)
    assert s3.requests == []


def test_a_credential_process_runs_once(s3, configure, almacl, tmp_path):
    keys = {"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "s", "Expiration": NEVER}
    (tmp_path / "my tool").write_text(f"echo run >>runs\necho '{json.dumps(keys)}'\n")
    configure('[profile lab]\ncredential_process = sh "my tool"\n')
    almacl("cache prefetch pocl.add.i32")
    assert (signers(s3), (tmp_path / "runs").read_text()) == ({"PROCESS"}, "run\n")


def test_a_role_is_assumed_at_the_configured_endpoint(s3, service, configure, run):
    sts = service(sts_answer("AssumeRole"))
    configure(f"[profile lab]\n{ROLE}source_profile = base\n[profile base]\n{KEYS}")
    command = "ALMACL_LOG=debug almacl cache prefetch pocl.add.i32 2>&1"
    log = run("sh", "-c", command, AWS_ENDPOINT_URL_STS=sts.url)
    [asked] = sts.requests
    assert "Credential=PROFILE/" in asked.headers["Authorization"]
    assert (signers(s3), s3.requests[0].query["X-Amz-Security-Token"]) == ({ROLE_KEY}, "role-token")
    assert not any(secret in log for secret in ["profile-secret", "role-secret", "role-token"])


def test_a_web_identity_assumes_its_role(s3, service, run, almacl, tmp_path):
    sts = service(sts_answer("AssumeRoleWithWebIdentity"))
    (tmp_path / "token").write_text("pod-token")
    run.variables |= {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": ROLE.split()[-1]}
    almacl("db list s3://db", AWS_ENDPOINT_URL_STS=sts.url)
    assert (signers(s3), len(sts.requests)) == ({ROLE_KEY}, 1)


def test_single_sign_on_uses_the_token_of_the_last_login(s3, service, configure, almacl, tmp_path):
    keys = {"accessKeyId": "SSO", "secretAccessKey": "s", "sessionToken": "t", "expiration": 10**14}
    portal = service(json.dumps({"roleCredentials": keys}))
    configure(
        "[profile lab]\nsso_session = work\nsso_account_id = 1\nsso_role_name = Dev\n"
        "[sso-session work]\nsso_region = eu-west-1\nsso_start_url = https://start.invalid/\n"
    )
    assert "login" in almacl("db list s3://db", fails=True, AWS_ENDPOINT_URL_SSO=portal.url)
    cache = tmp_path / ".aws/sso/cache"
    cache.mkdir(parents=True)
    token = {"accessToken": "login-token", "expiresAt": NEVER}
    (cache / f"{hashlib.sha1(b'work').hexdigest()}.json").write_text(json.dumps(token))
    almacl("db list s3://db", AWS_ENDPOINT_URL_SSO=portal.url)
    assert signers(s3) == {"SSO"}
    assert portal.requests[0].headers["x-amz-sso_bearer_token"] == "login-token"


def test_a_containers_role_is_used_only_when_asked_for(s3, service, run, almacl):
    keys = {"AccessKeyId": "TASK", "SecretAccessKey": "s", "Token": "t", "Expiration": NEVER}
    agent = service(json.dumps(keys))
    run.variables["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = agent.url
    almacl("db list s3://db")
    assert (signers(s3), agent.requests) == ({None}, [])
    almacl("db list s3://db --s3-instance-role")
    assert s3.requests[-1].key_id == "TASK"


def test_a_database_can_be_anonymous_whatever_the_profile(s3, key, configure, run, almacl):
    configure("[profile lab]\ncredential_process = false\n")
    run.variables |= {"ALMACL_DB": "", "ALMACL_CONFIG": "config.toml"}
    almacl(f"db add s3://db --key {key} --s3-anonymous")
    almacl("cache prefetch pocl.add.i32")
    assert signers(s3) == {None}
    almacl(PUBLISH, **IN_ENVIRONMENT)
    assert s3.requests[-1].key_id == "ENVIRONMENT"


def test_only_what_was_signed_for_is_cached_privately(s3, run, tmp_path):
    for variables, mode in [({}, 0o644), (IN_ENVIRONMENT, 0o600)]:
        run("sh", "-c", "umask 022 && almacl cache prefetch pocl.add.i32", **variables)
        files = (tmp_path / "cache/v1/blobs").iterdir()
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {mode}


@pytest.mark.parametrize("status", [301, 400])
def test_a_bucket_in_another_region_is_followed(s3, almacl, status):
    moved = s3_error(status, "PermanentRedirect", x_amz_bucket_region="eu-north-1")
    s3.intercept = lambda request: None if request.region == "eu-north-1" else moved
    almacl(PUBLISH, **IN_ENVIRONMENT)
    assert [it.region for it in s3.requests].count("us-east-1") == 1


def test_every_refusal_shows_its_code_and_who_was_refused(s3, almacl):
    for status, code in [
        (400, "ExpiredToken"),
        (403, "RequestTimeTooSkewed"),
        (404, "NoSuchBucket"),
    ]:
        refusal = s3_error(status, code)
        s3.intercept = lambda request, refusal=refusal: refusal
        assert code in almacl("db list s3://db", fails=True, **IN_ENVIRONMENT)
    # The first request for a blob is a HEAD, whose answer has no body.
    denied = s3_error(403, "AccessDenied")
    s3.intercept = lambda request: denied if "blobs" in request.path else None
    said = almacl("db list s3://db", fails=True)
    assert "AccessDenied" in said and "anonymous, since no AWS credentials were found" in said
    assert "credentials from the environment" in almacl(PUBLISH, fails=True, **IN_ENVIRONMENT)


def test_a_refusal_is_not_taken_for_being_offline(s3, run):
    def warnings():
        """Three programs, so that one of them waits for the answer however busy the machine is."""
        return run("sh", "-c", "for _ in 1 2 3; do almacl kernels 2>&1 >/dev/null; done")

    assert warnings() == ""
    s3.intercept = lambda request: s3_error(400, "ExpiredToken")
    assert "ExpiredToken" in warnings()
    s3.intercept = lambda request: s3_error(500, "InternalError")
    assert warnings() == ""


def test_the_permission_to_list_is_named_where_it_is_needed(s3, run, almacl):
    def hide_absence(request):
        if request.method != "PUT" and not s3.file_of(request).is_file():
            return s3_error(403, "AccessDenied")

    s3.intercept = hide_absence
    run.variables |= IN_ENVIRONMENT
    almacl(PUBLISH)
    assert "s3:ListBucket" in almacl("db init s3://new --key secret", fails=True)


def test_every_upload_has_a_checksum(s3, almacl):
    almacl(PUBLISH, **IN_ENVIRONMENT)
    uploads = [request for request in s3.requests if request.method == "PUT"]
    assert uploads[-1].path == "/db/index.json"
    for upload in uploads:
        assert base64.b64decode(upload.headers["Content-MD5"]) == hashlib.md5(upload.body).digest()


def test_a_gateway_that_matches_only_unquoted_etags_takes_a_publisher(s3, almacl):
    def require_no_quotes(request):
        if etag := request.headers["If-Match"]:
            request.headers.replace_header("If-Match", f'"{etag}"')

    s3.intercept = require_no_quotes
    almacl(PUBLISH, **IN_ENVIRONMENT)
    assert "2.0.0" in almacl("db list db")


def test_a_refused_condition_with_an_unchanged_root_is_no_lost_race(s3, almacl):
    refusal = s3_error(412, "PreconditionFailed")
    s3.intercept = lambda request: refusal if "If-Match" in request.headers else None
    said = almacl(PUBLISH, fails=True, **IN_ENVIRONMENT)
    assert "PreconditionFailed" in said and "If-Match" in said
    assert sum(it.method == "PUT" and it.path == "/db/index.json" for it in s3.requests) == 2
