"""The DaemonSet's pod and two others, as static pods of a real kubelet, on containerd and runc."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import unit
from harness import SOURCE, run, status_of, wait_until
from harness.standins import Pyroscope

NODE = "node-7"
MANIFESTS = Path("/etc/manifests")
PATIENCE = 600


def add_pod(namespace, name, spec):
    # The guest has no network device, so it can give no pod a network of its own.
    (MANIFESTS / ".new").write_text(json.dumps({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name},
        "spec": spec | {"hostNetwork": True}}))
    (MANIFESTS / ".new").rename(MANIFESTS / f"{name}.json")


def program(name, task, **more):
    return {"name": name, "image": "localhost/program", "imagePullPolicy": "Never",
            "args": [task], **more}


def daemonset_pod(url):
    _, daemonset = yaml.safe_load_all((SOURCE / "units/daemonset.yml").read_text())
    spec = daemonset["spec"]["template"]["spec"]
    for container in spec["initContainers"] + spec["containers"]:
        container |= {"image": "localhost/mmapd", "imagePullPolicy": "Never"}
    recorder, shipper = spec["containers"]
    recorder["args"] = ["--budget", "off"]  # Emulation alone would exceed it.
    shipper["args"] = ["--pyroscope", url, "--interval", "5s"]
    return spec


def start_node(spawn, driver):
    run("ip", "link", "set", "lo", "up")
    run("mount", "--make-rshared", "/")
    MANIFESTS.mkdir()
    Path("/etc/resolv.conf").touch()
    Path("/etc/containerd.toml").write_text(f"""
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "localhost/program:latest"
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = {{ SystemdCgroup = {json.dumps(driver == "systemd")} }}""")
    Path("/etc/kubelet.json").write_text(json.dumps({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "staticPodPath": str(MANIFESTS), "cgroupDriver": driver, "enableServer": False,
        "healthzPort": 0, "authentication": {"webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"}, "makeIPTablesUtilChains": False,
        "localStorageCapacityIsolation": False, "runtimeRequestTimeout": "10m",
        "evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100}))

    def start(*argv):
        with open(f"/out/{Path(argv[0]).name}.log", "w") as output:
            spawn(*argv, stdout=output, stderr=subprocess.STDOUT)

    start("containerd", "--config", "/etc/containerd.toml")
    wait_until(lambda: os.path.exists("/run/containerd/containerd.sock"), "containerd")
    for image in "program", "mmapd":
        run("ctr", "--namespace", "k8s.io", "images", "import", f"/out/{image}.tar",
            timeout=PATIENCE)
    start(shutil.copy("/out/kubelet", "/tmp"), "--config", "/etc/kubelet.json",
          "--hostname-override", NODE)


def rows(*arguments):
    return unit.LOG.json("ps", *arguments)


def said():
    return "".join(log.read_text() for log in Path("/var/log/pods").glob("mmapd_*/*/*.log"))


@pytest.fixture
def pyroscope():
    server = Pyroscope()
    yield server
    print(said())
    server.close()


@pytest.mark.slow
@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
def test_node(spawn, pyroscope, driver):
    if driver == "cgroupfs":
        Path("/proc/sys/kernel/perf_event_paranoid").write_text("2")
    start_node(spawn, driver)
    add_pod("mmapd", "mmapd", daemonset_pod(pyroscope.url))
    wait_until(lambda: pyroscope.profiles, "mmapd and its shipper", PATIENCE)
    add_pod("shop", "cart", {
        "initContainers": [program("migrate", "end")],
        "containers": [program("app", "serve", resources={"limits": {"memory": "96Mi"}},
                               securityContext={"runAsUser": 1234})]})

    wanted = {"service_name": "cart", "namespace": "shop", "pod": f"cart-{NODE}",
              "container": "app", "host": NODE}
    wait_until(lambda: any(wanted.items() <= profile.labels.items()
                           and b"serve_customer" in profile.pprof
                           for profile in pyroscope.profiles), "the pod's profile", PATIENCE)

    sandbox, migration, app = rows("--pod", f"cart-{NODE}", "--comm", "pod")
    assert (sandbox["container_name"], app["container_name"]) == (None, "app")
    # An emulated kubelet can take longer over its link than mmapd waits.
    assert migration["state"] == "exited" and migration["container_name"] in ("migrate", None)
    assert app["cgroup"].startswith("/kubepods.slice/" if driver == "systemd" else "/kubepods/")
    assert Path(f"/proc/{app['pid']}/cgroup").read_text() == f"0::{app['cgroup']}\n"
    assert app["inner_pid"] == 1
    assert unit.LOG.json("usage", app["pid"])[-1]["memory_limit_bytes"] == 96 << 20

    # Under emulation the log lags, and an answer about the present would be uncertain.
    mappings = unit.LOG.json("maps", app["pid"], "--at", app["last_seen"])
    assert all(mapping["certain"] for mapping in mappings)
    assert [int(mapping["start"], 16) for mapping in mappings] == [
        int(line.partition("-")[0], 16)
        for line in Path(f"/proc/{app['pid']}/maps").read_text().splitlines()]
    assert any(row["runtime"] == "kernel" and not row["function"].startswith(("0x", "["))
               for row in unit.LOG.json("top"))

    own = {row["comm"]: row["pid"] for row in rows("--namespace", "mmapd")}
    assert os.listdir(f"/proc/{own['mmapd']}/root") == []
    assert int(status_of(own["mmapd"])["CapEff"], 16) == 0
    assert int(status_of(own["mmapctl"])["CapEff"], 16) == 0
    has_admin = int(status_of(own["mmapd-broker"])["CapPrm"], 16) >> 21 & 1
    assert has_admin == (driver == "systemd")
    assert list(Path("/var/lib/mmapd-ship").glob("*.position"))
    assert "warning" not in said()
