"""A real cluster of one node. tests/long/kubernetes.sh makes the namespaces that it must run in."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

import daemon
from conftest import BUILD
from servers import ROOT, eventually, running
from test_containers import make_root

pytestmark = pytest.mark.long

# The API server and the kubelet refuse 127.0.0.1, so the loopback interface gets this address too.
ADDRESS = "192.0.2.1"
MANIFESTS = ROOT / "icd/kubernetes"
BASE, PROGRAM = "localhost/debian:bookworm-slim", "localhost/opencl-program:latest"
PLUGIN = "localhost/almacl-device-plugin:latest"
PODMAN = (
    "podman --runtime crun --storage-driver vfs --cgroup-manager cgroupfs --events-backend none"
)

CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.monitor.v1.cgroups"]
no_prometheus = true
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BASE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni.conf_dir = "/run/cni"
containerd.snapshotter = "native"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.BinaryName = "/run/runtime"
"""
# crun refuses a mix of both versions of cgroups, even to leave them alone. So it sees only one.
RUNTIME = """#!/bin/sh
exec unshare --mount sh -c '
    [ -d /sys/fs/cgroup/unified ] && mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
    exec crun --cgroup-manager disabled "$@"' crun "$@"
"""
# The kubelet is ready only with a network plugin, though pods on the host's network use none.
NETWORK = {"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
    "nodeStatusUpdateFrequency": "1s",
    "volumePluginDir": "/run/volume-plugins",
}
KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "clusters": [
        {
            "name": "it",
            "cluster": {"server": f"https://{ADDRESS}:6443", "certificate-authority": "tls.pem"},
        }
    ],
    "users": [{"name": "it", "user": {"token": "administrator"}}],
    "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    "current-context": "it",
}
CERTIFY = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
    -addext subjectAltName=IP:{ADDRESS} -addext basicConstraints=CA:FALSE
    -keyout tls.key -out tls.pem"""
API_SERVER = f"""kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address {ADDRESS}
    --tls-cert-file tls.pem --tls-private-key-file tls.key --cert-dir . --token-auth-file tokens
    --authorization-mode RBAC --service-cluster-ip-range 198.51.100.0/24
    --service-account-key-file tls.pem --service-account-signing-key-file tls.key
    --service-account-issuer almacl"""
CONTROLLERS = (
    "--controllers daemonset-controller,serviceaccount-controller,node-lifecycle-controller"
)
CONTROLLERS += ",root-ca-certificate-publisher-controller --root-ca-file tls.pem"
CLIENT = "--kubeconfig kubeconfig --leader-elect=false --secure-port 0"


class Cluster:
    def __init__(self, run, stack, folder):
        self.run, self.stack, self.folder = run, stack, folder

    def start(self, line):
        name = line.split()[0]
        return self.stack.enter_context(running(line.split(), self.folder, f"{name}.log"))

    def start_kubelet(self):
        options = f"--hostname-override node --node-ip {ADDRESS} --node-labels almacl/daemon=true"
        return self.start(f"kubelet --config kubelet.json --kubeconfig kubeconfig {options}")

    def kubectl(self, *arguments):
        return self.run("kubectl", "--kubeconfig", "kubeconfig", *arguments)

    def get(self, what):
        """An object, or an empty one if it cannot be had."""
        line = f"kubectl --kubeconfig kubeconfig get --output json {what}".split()
        done = subprocess.run(line, cwd=self.folder, capture_output=True, check=False)
        return json.loads(done.stdout) if done.returncode == 0 else {}

    def read(self, manifest):
        text = self.kubectl("apply", "--dry-run=client", "-o", "json", "-f", MANIFESTS / manifest)
        return json.loads(text)

    def create(self, manifest):
        (self.folder / "manifest.json").write_text(json.dumps(manifest))
        self.kubectl("create", "-f", "manifest.json")

    def offered_shares(self):
        return self.get("node/node").get("status", {}).get("allocatable", {}).get("almacl/fpga")

    def output_of(self, pod):
        """The lines that a pod's container has written to standard output."""
        logs = self.folder.glob(f"pods/default_{pod}_*/program/*.log")
        lines = [line.split(" ", 3) for log in logs for line in log.read_text().splitlines()]
        return [line[3] for line in lines if line[1] == "stdout"]


def make_images(run, folder):
    """The plugin's image comes from its Containerfile, over a stand-in for its base."""
    root = folder / "root"
    make_root(run, root)
    run("cc", ROOT / "tests/c/hold.c", "-o", root / "bin/hold", "-lOpenCL")
    shutil.copy(shutil.which("busybox"), root / "bin/sleep")
    run("tar", "-cf", "root.tar", "-C", root, ".")
    (folder / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    podman = PODMAN.split()
    policy = ["--signature-policy", "policy.json"]
    run(*podman, "import", *policy, "--change", 'CMD ["/bin/sleep", "9999"]', "root.tar", BASE)
    run(*podman, "tag", BASE, PROGRAM)
    (folder / "context").mkdir()
    run("strip", "-o", "context/almacl", BUILD / "almacl")
    options = ["--pull=never", "--tag", PLUGIN, "--file", MANIFESTS / "Containerfile"]
    run(*podman, "build", *policy, *options, "context")
    run(*podman, "save", *policy, "-m", "-o", "images.tar", BASE, PROGRAM, PLUGIN)
    run(*"ctr --namespace k8s.io images import --snapshotter native images.tar".split())


@pytest.fixture
def cluster(run, stack, tmp_path):
    is_isolated = (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and os.statvfs("/proc/sys/vm").f_flag & os.ST_RDONLY
        and os.path.ismount("/var/lib")
    )
    assert is_isolated, "run this with `make test-long PART=kubernetes`"
    cluster = Cluster(run, stack, tmp_path)
    run("busybox", "ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")
    run(*CERTIFY.split())
    Path("/run/cni").mkdir()
    for path, text in {
        "containerd.toml": CONTAINERD,
        "kubelet.json": json.dumps(KUBELET | {"podLogsDir": str(tmp_path / "pods")}),
        "kubeconfig": json.dumps(KUBECONFIG),
        "tokens": "administrator,administrator,1,system:masters\n",
        "/run/cni/none.conflist": json.dumps(NETWORK),
        "/run/runtime": RUNTIME,
        "/etc/OpenCL/vendors/almacl.icd": "/var/lib/libalmacl.so\n",
    }.items():
        (tmp_path / path).write_text(text)
    Path("/run/runtime").chmod(0o755)
    shutil.copy(BUILD / "libalmacl.so", "/var/lib")

    cluster.start("etcd --data-dir /var/lib/etcd")
    cluster.start("containerd --config containerd.toml")
    cluster.start(API_SERVER)
    eventually("containerd", Path("/run/containerd/containerd.sock").exists)
    make_images(run, tmp_path)
    eventually("the API server", lambda: cluster.get("namespace/default"))
    cluster.start(f"kube-scheduler {CLIENT} --v 2")
    cluster.start(f"kube-controller-manager {CLIENT} {CONTROLLERS}")
    eventually("the controllers", lambda: cluster.get("serviceaccount/default"))
    return cluster


def test_two_pods_of_one_uid_have_separate_quotas_and_a_third_waits_for_a_share(
    cluster, run, almacl, tmp_path
):
    def start_daemon():
        options = ["--operator-socket", "/run/almacl-operator/operator.sock"]
        variables = run.variables | {"ALMACL_BOARDS": "virtual,memory=32MiB"}
        return daemon.running(BUILD / "almacl", tmp_path, *options, **variables)

    def create_pod(name, *command):
        pod = cluster.read("example-pod.yaml")
        pod["metadata"] = {"name": name}
        pod["spec"] |= {"hostNetwork": True, "terminationGracePeriodSeconds": 1}
        if command:
            pod["spec"]["containers"][0]["command"] = command
        cluster.create(pod)

    def await_more_output():
        for pod in ["first", "second"]:
            count = len(output_of(pod)) + 5
            eventually(f"more from {pod}", lambda it=pod, least=count: len(output_of(it)) > least)
            assert output_of(pod)[-1] == "kept"

    output_of = cluster.output_of
    Path("/run/almacl-operator").mkdir()
    kubelet = cluster.start_kubelet()
    with start_daemon():
        # This cluster has no network for pods, and no proxy for the API server's usual address.
        plugin = cluster.read("device-plugin.yaml")
        template = plugin["items"][-1]["spec"]["template"]["spec"]
        template["hostNetwork"] = True
        [container] = template["containers"]
        container["args"][0] = "--shares=2"
        for name, value in [("HOST", ADDRESS), ("PORT", "6443")]:
            container["env"].append({"name": f"KUBERNETES_SERVICE_{name}", "value": value})
        cluster.create(plugin)
        eventually("two shares", lambda: cluster.offered_shares() == "2")

        # Each has 16 MiB. With one quota between them, the second would get nothing.
        for pod in ["first", "second"]:
            create_pod(pod, "/bin/hold", "8", "7", "8")
            eventually(pod, lambda it=pod: len(output_of(it)) > 3)
            assert output_of(pod)[:4] == ["granted", "granted", "refused", "kept"]
        status = json.loads(almacl("top --json --socket /run/almacl-operator/operator.sock"))
        assert [(it["name"], it["bytes"]) for it in status["boards"][0]["users"]] == [
            ("grant:board0-share0", 15 << 20),
            ("grant:board0-share1", 15 << 20),
        ]
        create_pod("third")
        eventually("its wait", lambda: "Insufficient almacl/fpga" in str(cluster.get("pod/third")))

    with start_daemon():
        await_more_output()
        kubelet.terminate()
        kubelet.wait()
        cluster.start_kubelet()
        [log] = tmp_path.glob("pods/kube-system_almacl-*/plugin/0.log")
        eventually("a new registration", lambda: log.read_text().count("registered almacl") > 1)
        await_more_output()
        assert cluster.get("pod/third")["status"]["phase"] == "Pending"

        cluster.kubectl("delete", "pod/first")
        eventually("the third pod", lambda: output_of("third") == ["11 22 33 44"])
        assert output_of("second")[-1] == "kept"
    eventually("the shares' end", lambda: cluster.offered_shares() == "0")
