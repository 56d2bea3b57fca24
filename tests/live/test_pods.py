"""Pods, on a made-up node."""

import secrets
import time
from pathlib import Path

import pytest

from harness import BUILD, SANITIZED, SOURCE, ask, wait_until, workload
from harness.fleet import local_sums, ship, sums
from harness.released import replay
from harness.stalls import stalled
from harness.standins import Pyroscope
from kubelet import Node


@pytest.fixture
def node(cgroup, pid_namespace):
    return Node(pid_namespace, cgroup)


def names(log, process):
    [row] = log.json("ps", "--pid", process.inner)
    return row["namespace"], row["pod"], row["container_name"]


@pytest.mark.parametrize("unmaps", ["trace", "poll"])
def test_pods_are_named_and_the_names_outlast_them(node, record, unmaps):
    containers = [
        node.container("shop", "cart-7d9f8b6c54-x2k9p", "app"),
        node.container("shop", "kafka-0", "broker", "cgroupfs"),
        node.container("kube-system", "etcd-node-1", "etcd", uid=secrets.token_hex(16)),
        node.container("n" * 63, "p" * 90, "c" * 63, "cgroupfs"),
        node.container("odd", "\x1b[2J<b>$(x)", "'\"")]
    processes = [containers[0].link().start("cat")]
    recording = record(*node.options, "--host", "node-1", "--unmaps", unmaps, place=node.place)
    processes += [container.link().start("cat") for container in containers[1:]]
    outsider = node.start("other", "cat")
    log = recording.log
    wait_until(lambda: len(log.json("ps", "--pod", "*")) == 5, "all the names")
    recording.stop()

    node.place.run("rm", "-r", "/var/log/pods", "/var/log/containers")
    record(*node.options, "--host", "node-1", place=node.place).stop()
    for segment in log.segments()[:-1]:
        segment.unlink()
    assert [names(log, process) for process in processes] == [each.names for each in containers]
    assert names(log, outsider) == (None, None, None)

    def workloads(*filters):
        return sorted(row["workload"] for row in log.json("ps", *filters))

    assert workloads("--namespace", "shop") == ["cart", "kafka"]
    assert workloads("--pod", "etcd-*") == ["etcd"]
    assert workloads("--pod", "etcd-*", "--namespace", "shop") == []
    table = log.run("ps").stdout
    assert "kafka-0" in table and "<b>$(x)" in table and "\x1b" not in table


def test_a_process_that_is_gone_by_its_turn_is_named(node, record):
    recording = record(*node.options, place=node.place)
    container = node.container("shop", "backup-29981340-x2k9p", "dump")
    with recording.frozen():
        process = container.start("sh", "-c", "/bin/true; kill -SEGV $$")
        process.wait()
        container.link()
    log = recording.stop()
    assert [(row["comm"], row["container_name"], row["workload"])
            for row in log.json("ps", "--namespace", "shop")] == [
                ("sh", "dump", "backup"), ("true", "dump", "backup")]
    assert [row["pod"] for row in log.json("why", "--namespace", "shop")] == [container.names[1]]
    assert "shop/backup-29981340-x2k9p, container dump\n" in log.run("why", process.inner).stdout


def test_a_container_that_ends_before_its_link_is_named(node, record):
    recording = record(*node.options, place=node.place)
    container = node.container("shop", "cart-0", "migrate")
    process = container.start("true")
    process.wait()
    time.sleep(1.2)  # The kubelet is slow.
    container.link()
    assert names(recording.stop(), process) == container.names


def test_brief_containers_are_named_behind_one_that_keeps_mmapd_waiting(node, record):
    recording = record(*node.options, place=node.place)
    containers = [node.container("shop", f"job-{n}", "main").link() for n in range(3)]
    node.container("shop", "cart-0", "unlinked").start("true").wait()
    processes = [container.start("true") for container in containers]
    for process in processes:
        process.wait()
    log = recording.stop()
    assert [names(log, process) for process in processes] == [each.names for each in containers]


def test_logs_that_hang_do_not_stop_the_recording(node, record):
    log = record(*node.options, place=node.place).log
    container = node.container("shop", "cart-0", "app").link()
    with stalled(str(node.logs / "containers")):
        process = container.start("cat")
        log.wait_past()
        assert names(log, process) == (None, None, None)
    wait_until(lambda: names(log, process) == container.names, "the names")


def test_a_late_link_names_the_container(node, record):
    log = record(*node.options, place=node.place).log
    container = node.container("shop", "cart-0", "app")
    process = container.start("cat")
    wait_until(lambda: log.json("ps", "--pod", "cart-0"), "the pod's name")
    assert names(log, process) == ("shop", "cart-0", None)
    container.link()
    wait_until(lambda: names(log, process) == container.names, "the container's name")


def test_a_cgroup_of_ones_own_does_not_pass_for_a_pod(node, record):
    recording = record(*node.options, place=node.place)
    bank = node.container("bank", "vault-0", "vault").link()
    guest = node.container("guest", "toy-0", "toy").link()
    real = bank.start("true")
    user = node.start(f"user.slice/user@1000.service/{bank.cgroup}", "true")
    nested = node.start(f"{guest.cgroup}/{bank.cgroup}", "true")
    sibling = node.start(f"{Path(guest.cgroup).parent}/{Path(bank.cgroup).name}", "true")
    for process in real, user, nested, sibling:
        process.wait()
    log = recording.stop()
    assert [row["pid"] for row in log.json("ps", "--namespace", "bank")] == [real.inner]
    assert names(log, user) == (None, None, None)
    assert names(log, nested) == guest.names
    assert names(log, sibling) == ("guest", "toy-0", None)


def test_paths_are_the_nodes_from_inside_a_cgroup_namespace(node, record):
    container = node.container("shop", "cart-0", "app").link()
    process = container.start("cat")
    own = node.cgroup.directory / "own"
    own.mkdir()
    log = record(*node.options, place=node.place, wrapper=(
        "sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec unshare --cgroup "$@"', own)).stop()
    assert names(log, process) == container.names


def test_missing_logs_are_reported(node, record):
    process = node.container("shop", "cart-0", "app").start("cat")
    assert ask(process, "up") == "up"
    node.place.run("rm", "-r", "/var/log/pods")
    recording = record(*node.options, place=node.place)
    assert names(recording.stop(), process) == (None, None, None)
    assert recording.stderr.count("cannot list /var/log/pods") == 1


def test_the_page_finds_a_process_by_its_pod(node, record, browser, show):
    node.container("shop", "<b>cart-0", "app").link().start("cat")
    node.container("shop", "kafka-0", "broker").link().start("cat")
    show(record(*node.options, place=node.place).stop())
    browser.press("p", *"cart", "Enter")
    assert browser.text("#picker-button").endswith(", shop/<b>cart-0, app")


READER = """
#include <mmapd.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    struct mmapd_query query = { .size = sizeof(query), .pod = "cart-*", .pod_namespace = "shop" };
    const struct mmapd_event *event;
    struct mmapd_events *events;
    struct mmapd_log *log;
    if (mmapd_log_open(argv[1], &log, NULL) || mmapd_events_open(log, &query, &events, NULL))
        return 1;
    while (mmapd_events_next(events, &event, NULL) > 0)
        if (event->type == MMAPD_EVENT_CGROUP)
            printf("%s %s %s\\n", event->pod_namespace, event->pod, event->container_name);
    mmapd_events_close(events);
    mmapd_log_close(log);
}
"""


def test_pyroscope_and_the_library_have_the_names(node, record, compile_c, here):
    recording = record(*node.options, "-F", 499, place=node.place)
    for namespace in "shop", "test":
        container = node.container(namespace, "cart-7d9f8b6c54-x2k9p", "app").link()
        container.start(workload("burner"), "user", 0, 100).wait()
    log = recording.stop()

    server = Pyroscope()
    try:
        ship(log, "--pyroscope", server.url)
    finally:
        server.close()
    assert {tuple(profile.labels[key] for key in ("service_name", "namespace", "pod", "container"))
            for profile in server.profiles if "pod" in profile.labels} == {
                ("cart", space, "cart-7d9f8b6c54-x2k9p", "app") for space in ("shop", "test")}
    assert "burner" not in [profile.labels["service_name"] for profile in server.profiles]

    library = BUILD / "lib/public"
    reader = compile_c(READER, f"-I{SOURCE}/include", f"-L{library}", f"-Wl,-rpath,{library}",
                       "-lmmapd", *["-fsanitize=address,undefined"] * SANITIZED)
    assert here.run(reader, log.directory).stdout == "shop cart-7d9f8b6c54-x2k9p app\n"


def test_the_fleet_selects_and_shows_pods(node, record, any_db):
    recording = record(*node.options, "-F", 499, place=node.place)
    for namespace, pod in ("shop", "cart-7d9f8b6c5d-x2k4p"), ("shop", "db-0"), ("test", "db-0"):
        container = node.container(namespace, pod, "main").link()
        process = container.start("sh", "-c", 'read _; "$0" 1 50; exec "$1" give_up',
                                  workload("service"), workload("deaths"))
        wait_until(lambda: recording.log.json("ps", "--pod", pod, "--namespace", namespace),
                   "the pod's name")
        process.communicate("\n")
    recording.log.wait_past()
    log = recording.stop()
    ship(log, *any_db.options)

    for filters in (("--pod", "db-*"), ("--namespace", "shop"),
                    ("--pod", "*", "--namespace", "test")):
        assert sums(any_db.json("top", *filters)) == local_sums(log, filters=filters)
        assert any_db.json("why", *filters)[0]["count"] == len(log.json("why", *filters))
    [row] = any_db.json("why", "--pod", "cart*")
    assert (row["namespace"], row["pod"], row["container_name"], row["workload"]) \
        == ("shop", "cart-7d9f8b6c5d-x2k4p", "main", "cart")
    assert [row["pod"] for row in any_db.json("objects", "service", "--namespace", "test")] \
        == ["db-0"]
    assert any_db.sql("SELECT DISTINCT workload FROM rollups WHERE pod != '' ORDER BY workload") \
        == "cart\ndb\n"


def test_the_page_says_that_old_hosts_have_no_pods(node, record, empty_db, browser, tmp_path):
    replay("init", empty_db)
    replay("ship early", empty_db)
    empty_db.fleet("init")
    recording = record(*node.options, "-F", 499, place=node.place)
    process = node.container("shop", "db-0", "main").link().start(
        "sh", "-c", 'read _; exec "$0" 1 50', workload("service"))
    wait_until(lambda: recording.log.json("ps", "--pod", "db-0"), "the pod's name")
    process.communicate("\n")
    ship(recording.stop(), *empty_db.options)

    def page(namespace, part):
        empty_db.fleet("report", "-o", tmp_path / "fleet.html", "--namespace", namespace,
                       "--since", "-3650d", "--baseline", "-3650d..-1s")
        browser.open(tmp_path / "fleet.html")
        return browser.text(part)

    lack = "lacks the pods of 1 host that ran an earlier release of mmapd."
    doubts = page("shop", "#doubts")
    assert f"The window {lack}" in doubts and f"The baseline {lack}" in doubts
    assert f"The window {lack}" in page("unknown", "#view")
