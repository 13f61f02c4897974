"""Publishers' keys: what each may sign, and what a thief with one can make clients believe."""

import base64
import json
import os
import re
import shutil
import subprocess
import time
import urllib.error
import urllib.request

import pytest

import signing
from servers import ROOT, eventually

ADD, MUL, COPY = "pocl.add.i32", "pocl.mul.i32", "pocl.copy.i8"
PUBLISH = "build --shell virtual --db db --key"


def payload_of(envelope):
    return json.loads(base64.b64decode(envelope["payload"]))


class Database:
    """`db`, in which the root key has published COPY, ada ADD and bob MUL. A web server that checks
    nothing serves it, and whoever has a key can also write its files."""

    def __init__(self, run, almacl, folder, url):
        self.run, self.almacl, self.folder, self.url = run, almacl, folder, f"{url}/db"
        self.file = folder / "db/index.json"
        self.key = almacl("db init db --key root").strip()
        almacl(f"{PUBLISH} root {COPY}")
        self.delegate("ada", "--name 'pocl.add.*'")
        self.delegate("bob", f"--shell virtual --name {MUL},pocl.mul.i8")
        almacl(f"{PUBLISH} ada {ADD}")
        almacl(f"{PUBLISH} bob {MUL}")
        self.log = ""

    def delegate(self, name, options, file=None):
        public = self.almacl(f"db keygen {file or name}").strip()
        return self.almacl(f"db delegate db {name} --key root --to {public} {options}")

    def offered(self, cache="cache"):
        """The version that a client with this cache gets of each kernel."""
        variables = {"ALMACL_DB": self.url, "ALMACL_DB_KEY": self.key, "ALMACL_CACHE": cache}
        done = subprocess.run(
            ["almacl", "kernels", "--json"],
            cwd=self.folder,
            env=os.environ | self.run.variables | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.log = done.stderr
        kernels = json.loads(done.stdout or "[]")
        return {it["name"]: it["images"][0]["version"] for it in kernels if it.get("images")}

    def index(self):
        return json.loads(self.file.read_text())

    def id_of(self, name):
        return next(
            it["id"] for it in payload_of(self.index())["delegations"] if it["name"] == name
        )

    def publication(self, name):
        return self.index()["publications"][self.id_of(name)]

    def put(self, name, envelope):
        """Replaces a publisher's publication, or with `None` removes it."""
        index = self.index()
        index["publications"].pop(self.id_of(name), None)
        index["publications"] |= {self.id_of(name): envelope} if envelope else {}
        self.file.write_text(json.dumps(index))

    def forge(self, name, secret, **changes):
        file = json.dumps(self.publication(name)).encode()
        self.put(name, json.loads(signing.resign(file, self.folder / secret, **changes)))

    def shells_with(self, *images):
        index = {"format": 1, "shell": "virtual", "images": images}
        return {"virtual": signing.store(self.folder / "db", json.dumps(index).encode())}

    def image(self, name):
        return next(it for it in json.loads(self.almacl("db list db --json")) if it["name"] == name)


@pytest.fixture
def db(run, almacl, recorder, tmp_path):
    return Database(run, almacl, tmp_path, recorder()[0])


ALL = dict.fromkeys([ADD, MUL, COPY], "1.0.0")


def without(*names):
    return {name: version for name, version in ALL.items() if name not in names}


def test_publishers_share_a_database_and_each_keeps_to_its_own(db, almacl, run):
    assert db.offered() == ALL and db.log == ""
    run("cc", ROOT / "examples/c/add.c", "-o", "add", "-lOpenCL")
    client = {
        "ALMACL_DB": db.url,
        "ALMACL_DB_KEY": db.key,
        "ALMACL_BOARDS": "virtual,fallback=never",
    }
    assert almacl("run ./add", **client) == "11 22 33 44\n"
    assert db.image(ADD)["publisher"] == "ada" and "publisher" not in db.image(COPY)
    assert [it["names"] for it in json.loads(almacl("db publishers db --json"))][0] == [
        "pocl.add.*"
    ]

    before = db.file.read_bytes()
    public = almacl("db keygen eve").strip()
    for line, refusal in [
        (f"{PUBLISH} ada {MUL}", f"and not {MUL}"),
        (f"build --shell rtl --db db --key bob {MUL}", "and not for the shell rtl"),
        (f"{PUBLISH} eve {ADD}", "expected a signature by"),
        (f"db yank db {MUL} 1.0.0 --shell virtual --key ada", "not this publisher's"),
        (f"db yank db {COPY} 1.0.0 --shell virtual --key ada", "not this publisher's"),
        (f"db delegate db eve --key ada --to {public} --name '*'", "only the database's root key"),
        ("db revoke db bob --key ada", "only the database's root key"),
        ("db gc db --key ada", "only the database's root key"),
        ("db rotate-key db --key ada --new-key eve", "only the database's root key"),
        ("db rotate-key db --key root --new-key ada", "a publisher's already"),
        (f"db delegate db eve --key root --to {db.key} --name '*'", "signed this database"),
        (f"db delegate db eve --key root --to {public} --name 'a*b'", "not a valid name"),
        ("db revoke db eve --key root", "no publisher"),
        (f"build --shell virtual --db {db.url} --key ada {ADD}", "--root-key"),
    ]:
        assert refusal in almacl(line, fails=True), line
    assert db.file.read_bytes() == before

    almacl(f"{PUBLISH} ada {ADD} --version 2.0.0")
    assert db.offered()[ADD] == "2.0.0"
    almacl(f"db yank db {ADD} 2.0.0 --shell virtual --key ada")
    almacl(f"db yank db {MUL} 1.0.0 --shell virtual --key root")
    assert db.offered() == without(MUL)

    # What the root key has signed for a publisher survives a new root key, and a collection.
    almacl("db rotate-key db --key root --new-key next")
    almacl("db gc db --key next --older-than 0s")
    almacl(f"db yank db {MUL} 1.0.0 --shell virtual --key bob --undo")
    assert db.offered() == db.offered("fresh") == ALL
    assert "Sound" in almacl("db verify db")


def test_clients_ignore_what_a_key_signs_outside_its_scope(db, almacl):
    own, other = db.image(ADD), db.image(MUL)
    newer = other | {"version": "9.0.0"}
    program = {"fingerprint": "0" * 64, "binary": own["firmware"]}
    with_program = own | {"version": "9.0.0", "programs": [program]}
    renamed = newer | {"name": "pocl.add.x"}
    db.forge("ada", "ada", shells=db.shells_with(own, newer, renamed, with_program))
    assert db.offered() == ALL

    # Ada's key signs neither for Bob nor for the root.
    good = db.file.read_bytes()
    db.forge("bob", "ada", shells=db.shells_with(newer))
    assert db.offered("fresh") == without(MUL) and "publisher bob is refused" in db.log
    assert db.offered() == ALL
    assert "bob is refused" in almacl("db verify db", fails=True)
    db.file.write_bytes(signing.resign(good, db.folder / "ada", shells=db.shells_with(newer)))
    assert db.offered("another") == {} and "expected a signature" in db.log

    # An index that cannot be read takes only its own publisher's images away.
    db.file.write_bytes(good)
    shells = db.shells_with(own, own | {"version": "3.0.0"})
    db.forge("ada", "ada", shells=shells)
    stored = db.folder / f"db/blobs/{shells['virtual']['sha256']}.zst"
    stored.rename(db.folder / "aside")
    assert db.offered() == without(ADD) and "publisher ada are left out" in db.log
    (db.folder / "aside").rename(stored)
    assert db.offered() == ALL | {ADD: "3.0.0"}

    db.delegate("ada", "--shell rtl")
    assert db.offered() == without(ADD)


def test_a_publication_counts_only_in_its_own_database(db, almacl, tmp_path):
    public = almacl("db keygen ada").strip()
    almacl("db init staging --key root")
    almacl(f"db delegate staging ada --key root --to {public} --name '*'")
    almacl(f"build --shell virtual --db staging --key ada {ADD} --version 2.0.0")
    shutil.copytree(tmp_path / "staging/blobs", tmp_path / "db/blobs", dirs_exist_ok=True)
    [staged] = json.loads((tmp_path / "staging/index.json").read_text())["publications"].values()
    db.put("ada", staged)
    assert db.offered() == without(ADD) and "another delegation" in db.log


def test_a_client_keeps_a_publishers_index_that_a_server_takes_back(db, almacl):
    almacl(f"{PUBLISH} bob {MUL} --version 2.0.0")
    unyanked = db.publication("bob")
    almacl(f"db yank db {MUL} 2.0.0 --shell virtual --key bob")
    assert db.offered() == ALL
    db.put("bob", unyanked)
    assert db.offered() == ALL and "bob is older than one seen before" in db.log
    db.put("bob", None)
    # Other publishers' changes still arrive.
    almacl(f"{PUBLISH} ada {ADD} --version 2.0.0")
    assert db.offered() == ALL | {ADD: "2.0.0"} and "bob is missing" in db.log


def test_a_key_cannot_sign_after_its_expiry(db, almacl):
    assert db.offered() == ALL
    almacl("db mirror db --to copy")
    db.delegate("ada", "--name 'pocl.add.*' --expires-in 0s")
    for line in [f"{PUBLISH} ada {ADD} --version 2.0.0", "db refresh db --key ada"]:
        assert "ada expired at" in almacl(line, fails=True)
    assert "publisher ada expired" in almacl("db verify db", fails=True)

    genuine = db.publication("ada")
    late = db.shells_with(db.image(ADD) | {"version": "2.0.0"})
    db.forge("ada", "ada", shells=late, sequence=1 << 40)
    assert db.offered("fresh") == without(ADD) and "ada expired at" in db.log
    assert db.offered() == ALL
    client = {"ALMACL_DB": db.url, "ALMACL_DB_KEY": db.key, "ALMACL_CACHE": "cache"}
    assert "publisher ada in" in almacl(f"cache prefetch {ADD}", fails=True, **client)
    almacl(f"cache prefetch {MUL}", **client)
    # Neither a cache without its server nor a mirror has taken it in.
    db.file.rename(db.folder / "aside")
    assert db.offered("fresh") == without(ADD) and db.offered() == ALL
    (db.folder / "aside").rename(db.file)
    almacl("db mirror db --to copy")
    assert "2.0.0" not in almacl("db list copy") and ADD in almacl("db list copy")

    db.put("ada", genuine)
    db.delegate("ada", "--name 'pocl.add.*'")
    assert db.offered("fresh") == ALL
    # A publisher's own index expires too, and its key renews that.
    db.forge("ada", "ada", expires=int(time.time()) - 1)
    assert db.offered("another") == without(ADD)
    almacl("db refresh db --key ada")
    assert db.offered("another") == ALL


def test_a_key_cannot_sign_after_it_is_revoked(db, almacl):
    assert db.offered() == ALL
    before, publications = db.file.read_bytes(), db.index()["publications"]
    almacl("db revoke db ada --key root")
    assert db.offered() == without(ADD)
    assert "has been revoked" in almacl(f"{PUBLISH} ada {ADD} --version 2.0.0", fails=True)
    public = almacl("db keygen ada").strip()
    again = f"db delegate db ada --key root --to {public} --name '*'"
    assert "signed this database before" in almacl(again, fails=True)

    db.file.write_text(json.dumps(db.index() | {"publications": publications}))
    assert db.offered("fresh") == without(ADD)
    db.file.write_bytes(before)
    assert db.offered() == without(ADD) and "older than one seen before" in db.log


def test_the_revocation_of_a_shells_only_publisher_is_remembered(db, almacl):
    shutil.rmtree(db.folder / "db")
    almacl("db init db --key root")
    db.delegate("ada", "--shell virtual")
    almacl(f"{PUBLISH} ada {ADD}")
    assert db.offered() == {ADD: "1.0.0"}
    before = db.file.read_bytes()
    almacl("db revoke db ada --key root")
    assert db.offered() == {}
    db.file.write_bytes(before)
    assert db.offered() == {} and "older than one seen before" in db.log


def test_a_shell_that_may_be_misspelt_is_pointed_out(db):
    said = db.delegate("ada", "--shell 'virtaul,pynq-*,rtl'")
    assert said.count("Check the spelling") == 1 and 'spelling of "virtaul"' in said


def test_a_new_key_takes_over_the_images_whatever_the_old_one_counted_to(db, almacl):
    db.forge("ada", "ada", sequence=2**64 - 1)
    assert db.offered() == ALL
    db.delegate("ada", "--name 'pocl.add.*'", file="second")
    assert db.offered() == db.offered("fresh") == ALL
    assert "has been revoked" in almacl("db refresh db --key ada", fails=True)
    almacl(f"{PUBLISH} second {ADD} --version 2.0.0")
    assert db.offered()[ADD] == "2.0.0"


def test_the_root_key_can_work_on_a_copy_without_a_network(db, almacl):
    almacl("db mirror db --to carried")
    almacl(f"{PUBLISH} bob {MUL} --version 2.0.0")
    almacl("db revoke carried ada --key root")
    almacl("db mirror carried --to db")
    assert db.offered() == without(ADD) | {MUL: "2.0.0"}


def test_the_server_logs_uploads_and_refuses_what_clients_would(db, almacl, serve, tmp_path):
    (tmp_path / "tokens").write_text("# One for each job.\ntoken-of-ada\n")
    (tmp_path / "token").write_text("token-of-ada\n")
    url, _ = serve("--publish-tokens", "tokens")

    def refusal(method, path, body=None, token="token-of-ada"):
        headers = {"Authorization": f"Bearer {token}"}
        with pytest.raises(urllib.error.HTTPError) as error:
            urllib.request.urlopen(urllib.request.Request(url + path, body, headers, method=method))
        return error.value.read().decode()

    def offering(change):
        """The refusal of the index as `change` leaves it."""
        good = db.file.read_bytes()
        change()
        changed = db.file.read_bytes()
        db.file.write_bytes(good)
        return refusal("PUT", "index.json", changed)

    old = db.publication("ada")
    upload = f"build --shell virtual --db {url} --token-file token --key ada {ADD} --version 2.0.0"
    assert "expected a signature" in almacl(
        f"{upload} --root-key {almacl('db keygen eve').strip()}", fails=True
    )
    almacl(f"{upload} --root-key {db.key}")
    assert "older than one seen" in offering(lambda: db.put("ada", old))
    assert "bob is missing" in offering(lambda: db.put("bob", None))
    assert "bob is refused" in offering(lambda: db.forge("bob", "ada", sequence=1 << 40))
    bobs_file = f"blobs/{db.image(MUL)['firmware']['sha256']}.zst"
    assert "root key" in refusal("DELETE", bobs_file)
    assert "token" in refusal("DELETE", bobs_file, token="wrong")
    metrics = urllib.request.urlopen(url + "metrics").read().decode()
    assert 'almacl_db_publisher_expiry_timestamp_seconds{publisher="bob"}' in metrics

    unrevoked = db.file.read_bytes()
    almacl(f"db revoke {url} ada --key root --token-file token")
    assert "older than the one here" in refusal("PUT", "index.json", unrevoked)
    almacl(f"db gc {url} --key root --token-file token --older-than 0s")
    assert "Sound" in almacl("db verify db") and ADD not in almacl("db list db")

    log = tmp_path / "almacl.log"
    eventually("the log", lambda: ": deleted" in log.read_text())
    for line in [
        r"Z 127\.0\.0\.1:\d+ token 2: PUT /blobs/\w{64}\.zst: stored \d+ bytes",
        r"token 2: PUT /index\.json: a new index of the publisher ada",
        r"token 2: PUT /index\.json: index \d+, signed by the root key",
        r"another token: DELETE /blobs/\w{64}\.zst: refused with 401",
    ]:
        assert re.search(line, log.read_text()), line
    assert "token-of-ada" not in log.read_text()


def test_a_key_comes_from_a_pipe_or_a_variable_and_is_never_repeated(db, run, almacl, tmp_path):
    secret = (tmp_path / "ada").read_text()
    for source in ["--key - < ada", "--key <(cat ada)", "--key env:KEY"]:
        assert "expires" in run("bash", "-c", f"almacl db refresh db {source}", KEY=secret.strip())
    assert run("bash", "-c", "cat root | almacl db init other --key /dev/stdin").strip() == db.key
    for source, words in [
        ("env:ABSENT", "ABSENT is empty or not set"),
        ("env:KEY", "not a signing key"),
        (secret.strip(), "the secret key itself"),
        (f"env:{secret.strip()}", "the secret key itself"),
    ]:
        for command in ["db refresh db --key", "db init third --key"]:
            said = almacl(f"{command} {source}", fails=True, KEY=secret[:-9])
            assert words in said and secret[30:60] not in said
    said = almacl(f"db delegate db eve --key root --name x --to {secret}", fails=True)
    assert "secret signing key" in said and secret[30:60] not in said


def test_a_database_of_format_1_takes_publishers(almacl, tmp_path):
    shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "v1")
    before = json.loads(almacl("db list v1/db --json"))
    root, file = "--key v1/test-only.key", tmp_path / "v1/db/index.json"
    almacl(f"db refresh v1/db {root}")
    assert payload_of(json.loads(file.read_text()))["format"] == 1

    public = almacl("db keygen ada").strip()
    almacl(f"db delegate v1/db ada {root} --to {public} --shell virtual")
    almacl("build --shell virtual --db v1/db --key ada pocl.abs.f32")
    almacl(f"db gc v1/db {root} --older-than 0s")
    assert payload_of(json.loads(file.read_text()))["format"] == 2
    after = json.loads(almacl("db list v1/db --json"))
    assert [image for image in after if "publisher" not in image] == before
    assert len(after) == len(before) + 1 and "Sound" in almacl("db verify v1/db")


def test_the_recipe_for_ci(run, serve, tmp_path):
    """Runs the page's set-up, and then the commands of its job against a server."""
    page = (ROOT / "docs/publishers.md").read_text()
    [setup] = [it for it in re.findall(r"```sh\n(.*?)```", page, re.S) if "db init" in it]
    key = run("sh", "-ec", setup.replace(" images", " db").replace("rtl", "virtual")).split()[0]
    (tmp_path / "tokens").write_text("a-token\n")
    url, _ = serve("--publish-tokens", "tokens")
    job = re.search(r"run: \|\n(.*?)```", page, re.S)[1]
    job = job.replace("--shell rtl --source kernels.cl", f"--shell virtual {ADD}")
    secret = (tmp_path / "ci.key").read_text()
    variables = {"DB": url, "ROOT_KEY": key, "PUBLISHER_KEY": secret, "UPLOAD_TOKEN": "a-token"}
    assert "1 new" in run("bash", "-ec", job, **variables)
    assert "(by ci)" in run("almacl", "db", "list", "db")
