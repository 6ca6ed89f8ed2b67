"""A real kube-apiserver and etcd in a sandbox, which enforce Pod Security and RBAC."""

import contextlib
import http.client
import json
import os
import secrets
import shutil
import ssl
import subprocess

import pytest
import yaml

from dotnet_apps import UnavailableError, fetch
from harness import BUILD, ROOT, SIDEFLAME
from kubelet import Kubelet
from laptop import Laptop
from live import PATIENCE, wait_until
from sandbox import Sandbox

DEPLOY = ROOT / "deploy"
MANIFESTS = DEPLOY / "kubernetes"
PORT = 6443


def overlay(folder, example, components=(), **more):
    """A kustomization on top of an example, as a user would write one."""
    paths = [os.path.relpath(MANIFESTS / name, folder) for name in (example, *components)]
    text = yaml.safe_dump({"resources": paths[:1], "components": paths[1:], **more})
    (folder / "kustomization.yaml").write_text(text)
    return folder


class Cluster:
    """Its contexts are "admin", and "guest", who has only the rights that a test grants."""

    def __init__(self, tools, folder, cleanup, **options):
        self.tools, self.folder, self.servers = tools, folder, []
        cleanup.callback(lambda: [server.wait() for server in self.servers])
        self.sandbox = Sandbox(folder, cleanup, **options)
        self.command = [*self.sandbox.enter_network, tools / "kubectl"]
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "guest")}
        self.key, self.certificate = folder / "key.pem", folder / "certificate.pem"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
        command = [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        command += ["-keyout", self.key, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self.start_servers("http://127.0.0.1:2379", "http://127.0.0.1:2380")
        self.write_kubeconfig()
        self.env = {
            "PATH": f"{DEPLOY}:{tools}:/usr/bin:/bin",
            "KUBECONFIG": str(folder / "kubeconfig"),
            "HOME": str(folder),
        }
        wait_until(self.is_ready, "the API server is ready")

    def serve(self, program, env=(), **options):
        """It ends with the sandbox."""
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        with (self.folder / f"{program.name}.log").open("w") as log:
            command = self.sandbox.command(program, *flags)
            self.servers.append(
                subprocess.Popen(
                    command, stdout=log, stderr=log, env=dict(env), start_new_session=True
                )
            )
        return self.servers[-1]

    def start_servers(self, clients, peers):
        tokens = self.folder / "tokens.csv"
        tokens.write_text("{admin},admin,1,system:masters\n{guest},guest,2\n".format(**self.tokens))
        self.serve(
            self.tools / "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
        )
        self.server = self.serve(
            self.tools / "kube-apiserver",
            etcd_servers=clients,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=PORT,
            tls_cert_file=self.certificate,
            tls_private_key_file=self.key,
            token_auth_file=tokens,
            authorization_mode="RBAC",
            allow_privileged="true",
            service_account_issuer="https://127.0.0.1",
            service_account_key_file=self.certificate,
            service_account_signing_key_file=self.key,
            service_cluster_ip_range="10.0.0.0/24",
            watch_cache="false",
            kubelet_preferred_address_types="InternalIP",
        )

    def write_kubeconfig(self):
        server = f"https://127.0.0.1:{PORT}"
        cluster = {"server": server, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "admin",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": t}} for user, t in self.tokens.items()],
            "contexts": [
                {"name": user, "context": {"cluster": "test", "user": user}} for user in self.tokens
            ],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))

    def is_ready(self):
        assert self.server.poll() is None, (self.folder / "kube-apiserver.log").read_text()
        with contextlib.suppress(OSError), self.request("GET", "/readyz") as response:
            return response.status == 200

    @contextlib.contextmanager
    def request(self, method, path, body=None):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        headers["Content-Type"] = f"application/{kind}"
        connection = http.client.HTTPSConnection("127.0.0.1", PORT, context=self.tls)
        with contextlib.closing(connection):
            self.sandbox.in_network(connection.connect)
            connection.request(method, path, body and json.dumps(body), headers)
            yield connection.getresponse()

    def call(self, method, path, body=None, *, check=True):
        with self.request(method, path, body) as response:
            answer = json.load(response)
        assert response.status < 300 or not check, answer
        return answer

    def kubectl(self, *args, status=0, **options):
        options = {"text": True, "env": self.env, "capture_output": True, **options}
        command = [*self.command, *map(str, args)]
        done = subprocess.run(command, timeout=PATIENCE, check=False, **options)
        assert status in (None, done.returncode), done.stderr
        return done

    def render(self, folder):
        """The objects that Kustomize makes of a folder."""
        return list(yaml.safe_load_all(self.kubectl("kustomize", folder).stdout))

    def namespace(self, level, name=None):
        """A new one that enforces a Pod Security level, with what the controllers would add."""
        name = name or f"{level}-{secrets.token_hex(3)}"
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.add_service_account(name)
        return name

    def add_service_account(self, namespace):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        self.call("POST", path, {"metadata": {"name": "default"}}, check=False)
        authority = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": ""}}
        self.call("POST", f"/api/v1/namespaces/{namespace}/configmaps", authority, check=False)


def fetch_or_skip(what):
    try:
        return fetch(what)
    except UnavailableError as error:
        pytest.skip(str(error))


@contextlib.contextmanager
def new_cluster(folder, **options):
    if (BUILD / "sideflame").resolve() != SIDEFLAME:
        pytest.skip("pods run the static program or an image's, and not the build under test")
    tools = fetch_or_skip("kubernetes")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder / "var/lib", ignore_errors=True)
        yield Cluster(tools, folder, cleanup, **options)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with new_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="session")
def running_kubelet(cluster, runc_works):
    return Kubelet(cluster, fetch_or_skip("kubernetes-node"))


@pytest.fixture
def kubelet(running_kubelet):
    yield running_kubelet
    running_kubelet.remove_pods()


@pytest.fixture
def laptop(cluster, tmp_path):
    return Laptop(cluster, tmp_path)
