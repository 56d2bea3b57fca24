"""A made-up node: real cgroups, and the kubelet's logs in a private mount."""

import secrets
import uuid

from harness import PidNamespace, inner_pid
from harness.places import Cgroup, Process


class Node:
    def __init__(self, place: PidNamespace, cgroup: Cgroup) -> None:
        self.place, self.cgroup = place, cgroup
        self.options = ("--all", "--budget", "off", "--kubelet-root", cgroup.path)
        place.run("mount", "-t", "tmpfs", "logs", "/var/log")
        self.logs = place.proc.parent / "var/log"
        (self.logs / "containers").mkdir()
        (self.logs / "pods").mkdir()

    def container(self, namespace: str, pod: str, name: str, driver: str = "systemd",
                  uid: str = "") -> "Container":
        return Container(self, namespace, pod, name, driver, uid or str(uuid.uuid4()))

    def start(self, cgroup: str, *argv: object) -> Process:
        directory = self.cgroup.directory / cgroup
        directory.mkdir(parents=True, exist_ok=True)
        process = self.place.spawn(
            "sh", "-c", 'echo $$ >"$0/cgroup.procs" && echo && read _ && exec "$@"', directory,
            *argv)
        assert process.stdout and process.stdout.readline()
        setattr(process, "inner", inner_pid(process.pid))  # While it is still there.
        print(file=process.stdin, flush=True)
        return process


class Container:
    def __init__(self, node: Node, namespace: str, pod: str, name: str, driver: str,
                 uid: str) -> None:
        self.node, self.names, self.id = node, (namespace, pod, name), secrets.token_hex(32)
        self.directory = f"pods/{namespace}_{pod}_{uid}/{name}"
        (node.logs / self.directory).mkdir(parents=True)
        self.cgroup = f"kubepods/burstable/pod{uid}/{self.id}" if driver == "cgroupfs" else (
            f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/"
            f"cri-containerd-{self.id}.scope")

    def link(self) -> "Container":
        namespace, pod, name = self.names
        link = f"{pod}_{namespace}_{name}-{self.id}"[:251] + ".log"
        (self.node.logs / "containers" / link).symlink_to(f"/var/log/{self.directory}/0.log")
        return self

    def start(self, *argv: object) -> Process:
        return self.node.start(self.cgroup, *argv)
