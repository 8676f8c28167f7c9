"""What shows that the cluster works, is still the same one, and is as the stack file asks."""

import base64
from contextlib import suppress

import httpx

from tests.support.stack import eventually
from tests.support.witness import accepted, flag

from .edits import FILES, FLAGS

SECRETS = "/api/v1/namespaces/default/secrets"
APPS = "/apis/apps/v1/namespaces/default"


def _authority(stack, key):
    return stack.config.get("rotate", {}).get("authority", {}).get(key, 1)


class Witnesses:
    def __init__(self, stack):
        self._stack, self._secrets, self._identity = stack, [], None
        # By the authority's generation, the first kubeconfig that was handed out under it.
        self._kubeconfigs = {}

    def check(self):
        outputs = self._stack.outputs()
        self._same_cluster(outputs)
        self._secret()
        self._deployment()
        self._old_kubeconfigs(outputs)
        self._as_asked(outputs)

    def _same_cluster(self, outputs):
        etcd = self._stack.etcd(self._stack.names("etcd")[0], "maintenance/status")["header"]["cluster_id"]
        self._identity = self._identity or (outputs["clusterId"], etcd)
        assert (outputs["clusterId"], etcd) == self._identity, "it is another cluster"

    def _secret(self):
        masters = self._stack.names("master")
        self._secrets.append(f"witness-{len(self._secrets)}")
        self._stack.put(masters[-1], self._secrets[-1], "secrets")
        for name in masters:
            items = self._stack.api(name).get(SECRETS).raise_for_status().json()["items"]
            values = {item["metadata"]["name"]: base64.b64decode(item["data"]["value"]).decode() for item in items}
            assert values == {key: key for key in self._secrets}, f"{name} does not serve every Secret as written"

    def _deployment(self):
        api, labels = self._stack.api(self._stack.names("master")[0]), {"witness": str(len(self._secrets))}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "none", "image": "none"}]}}
        spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
        api.post(f"{APPS}/deployments", json={"metadata": {"name": self._secrets[-1]}, "spec": spec}).raise_for_status()

        def has_replica_set():
            selector = {"labelSelector": f"witness={labels['witness']}"}
            with suppress(httpx.TransportError):
                return api.get(f"{APPS}/replicasets", params=selector).raise_for_status().json()["items"]

        try:
            eventually(has_replica_set, 90)
        except AssertionError:
            raise AssertionError("a new Deployment gets no ReplicaSet") from None

    def _old_kubeconfigs(self, outputs):
        stack = self._stack
        self._kubeconfigs.setdefault(_authority(stack, "generation"), outputs["kubeconfig"])
        assert accepted(stack.client(outputs["kubeconfig"])), "the kubeconfig in the outputs does not work"
        for generation, kubeconfig in self._kubeconfigs.items():
            for name in stack.names("master"):
                works = accepted(stack.client(kubeconfig, f"https://{stack.address(name)}:6443"))
                trusted = generation >= _authority(stack, "trustFrom")
                assert works == trusted, (
                    f"{name} {'accepts' if works else 'rejects'} generation {generation}'s kubeconfig"
                )

    def _as_asked(self, outputs):
        stack, config = self._stack, self._stack.config
        for part, (service, option, values) in FLAGS.items():
            wanted = config.get("flags", {}).get(part, {}).get(option)
            for name in stack.names("etcd" if part == "etcd" else "master"):
                found = flag(stack, name, service, option)
                assert found == str(wanted) if wanted else found not in map(str, values), f"{name} has {option}={found}"
        contents = {entry["path"]: entry["content"] for entry in config.get("files", ())}
        for path, role in FILES.items():
            for name in stack.names(role):
                found = stack.path(name, path).read_text() if stack.path(name, path).exists() else None
                assert found == contents.get(path), f"{path} on {name} is not as asked"
        for name in stack.names("master"):
            assert stack.api(name).get("/version").json()["gitVersion"].startswith(f"v{config['kubernetes']}")
        for name in stack.names("etcd"):
            assert stack.etcd(name, "maintenance/status")["version"] == config["etcd"]
        for name in (*stack.names("master"), *stack.names("client")):
            assert stack.path(name, "/usr/local/bin/kubectl").exists(), f"{name} lacks kubectl"
        for name in set(stack.living) - set(stack.listed()):
            assert not list(stack.path(name, "/etc").rglob("*.key")), f"{name} was removed, and still has keys"
        assert outputs["endpoint"] == config.get("endpoint", outputs["endpoint"])
        for client in config.get("certificates", {}).get("clients", ()):
            assert accepted(stack.client(outputs["clientKubeconfigs"][client["name"]]))
