"""Shipping over OTLP. No collector can be installed, so Google's protobuf decodes the requests."""

import json
import os
import re
import shutil
import signal
import time
from collections import Counter

import pytest
from google.protobuf import descriptor_pb2, message_factory
from harness import SOURCE, ask, run, wait_until, workload
from harness.conda import conda
from harness.fleet import count_samples, ship, simulate
from harness.standins import StandIn
from kubelet import Node
from stacks import Stacks

PATH = "/v1development/profiles"


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    path = tmp_path_factory.mktemp("schema") / "otlp.pb"
    run("protoc-c", "-I", SOURCE / "ctl/fleet", f"--descriptor_set_out={path}", "otlp.proto")
    return descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file[0]


@pytest.fixture(scope="module")
def messages(schema):
    return {name.removeprefix("otlp."): kind
            for name, kind in message_factory.GetMessages([schema]).items()}


class Collector(StandIn):
    def __init__(self, messages):
        super().__init__(self.take)
        self.messages, self.taken = messages, []

    def take(self, request):
        assert request.headers["Content-Type"] == "application/x-protobuf"
        if request.path != PATH:
            return 404, b"404 page not found"
        self.taken.append(request.body)
        return 200, b""

    def profiles(self):
        """Each with its resource's attributes and its dictionary, which it checks."""
        for body in self.taken:
            request = self.messages["ExportProfilesServiceRequest"].FromString(body)
            tables = self.messages["ProfilesDictionary"].FromString(request.dictionary)
            assert len(tables.ListFields()) == 7 and tables.string_table[0] == b""
            for field, entries in tables.ListFields():
                packed = [each if isinstance(each, bytes) else each.SerializeToString()
                          for each in entries]
                assert len(set(packed)) == len(packed)
                assert packed[0] == b"" or field.name == "link_table"
            for owned in request.resource_profiles:
                resource = self.messages["Resource"].FromString(owned.resource)
                attributes = {each.key.decode(): value_of(each.value)
                              for each in resource.attributes}
                assert len(attributes) == len(resource.attributes)
                [[profile]] = (scoped.profiles for scoped in owned.scope_profiles)
                yield attributes, self.messages["Profile"].FromString(profile), tables

    def locations(self):
        return [(tables, location) for _, _, tables in self.profiles()
                for location in tables.location_table[1:]]

    def folded(self):
        stacks = Stacks()
        for _, profile, tables in self.profiles():
            for sample in profile.samples:
                names = [name for index in tables.stack_table[sample.stack_index].location_indices
                         for name, _, _ in lines_of(tables, tables.location_table[index])]
                [count] = sample.values
                stacks[";".join([attributes_of(tables, sample)["thread.name"],
                                 *reversed(names)])] += count
        return stacks


def value_of(value):
    return value.string_value.decode() or value.int_value


def attributes_of(tables, message):
    return {tables.string_table[each.key_strindex].decode(): value_of(each.value)
            for each in (tables.attribute_table[index] for index in message.attribute_indices)}


def lines_of(tables, location):
    functions = [tables.function_table[line.function_index] for line in location.lines]
    return [(tables.string_table[function.name_strindex].decode(),
             tables.string_table[function.filename_strindex].decode(), line.line)
            for function, line in zip(functions, location.lines)]


@pytest.fixture
def collector(messages):
    server = Collector(messages)
    yield server
    server.close()


def test_the_stacks_are_those_of_the_log(collector, specimen, tmp_path):
    log = simulate(specimen, tmp_path / "log", seconds=150, rate=10)
    (tmp_path / "token").write_text("Bearer s3cret\n")
    options = "--otlp", collector.url + "/", "--label", "release=2"
    options += "--credentials", tmp_path / "token"
    ship(log, *options)
    assert "sent 0 samples" in ship(log, *options).stderr
    assert {request.headers["Authorization"] for request in collector.requests} == {"Bearer s3cret"}

    assert collector.folded().keys() == Stacks.of(log).keys()
    seconds = sum(sample.values[0] * profile.period / 1e9
                  for _, profile, _ in collector.profiles() for sample in profile.samples)
    assert seconds == pytest.approx(
        sum(event["weight"] for event in log.events("sample")) / 1e9, rel=0.02)
    ids = [profile.profile_id for _, profile, _ in collector.profiles()]
    assert len(set(ids)) == len(ids) >= 3 and {len(each) for each in ids} == {16}
    for resource, profile, tables in collector.profiles():
        assert (resource["host.name"], resource["release"]) == ("host-1", "2")
        assert resource["process.pid"] in {row["pid"] for row in log.json("ps")}
        assert [tables.string_table[index] for kind in (profile.sample_type, profile.period_type)
                for index in (kind.type_strindex, kind.unit_strindex)] == [
                    b"samples", b"count", b"cpu", b"nanoseconds"]
        assert 0 < time.time_ns() - profile.time_unix_nano < 600e9 and profile.duration_nano <= 60e9


def test_frames_have_types_lines_and_build_ids(collector, record, compile_c):
    program = compile_c("""#include <time.h>
        static inline void inner(void) { for (volatile int i = 0; i < 99999; i++); }
        int main(void) { while (clock() < 200000) inner(); }""", "-O2", "-g")
    log = record("-F", 499, "--", "sh", "-c", '"$0"; /usr/bin/python3 "$1" 0.3', program,
                 workload("interpreter.py")).wait()
    ship(log, "--otlp", collector.url + PATH, "--label", "service_name=shop")
    assert collector.folded() == Stacks.of(log)
    assert {resource["service.name"] for resource, _, _ in collector.profiles()} == {"shop"}

    by_name = {lines_of(tables, location)[0][0]: (tables, location)
               for tables, location in collector.locations()}
    tables, location = by_name["inner"]
    mapping = tables.mapping_table[location.mapping_index]
    assert [(name, line) for name, _, line in lines_of(tables, location)] == [
        ("inner", 2), ("main", 3)]
    assert attributes_of(tables, location) == {"profile.frame.type": "native"}
    assert tables.string_table[mapping.filename_strindex] == os.fsencode(program)
    assert attributes_of(tables, mapping) == {"process.executable.build_id.gnu": re.search(
        r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]}
    assert run("addr2line", "-fe", program, hex(location.address)).stdout.startswith("inner\n")

    tables, location = by_name["fibonacci"]
    assert attributes_of(tables, location) == {"profile.frame.type": "cpython"}
    assert lines_of(tables, location)[0][1].endswith("interpreter.py")
    assert not location.mapping_index


def test_a_growing_log_with_odd_names_is_sent_once(collector, record, tmp_path):
    program = shutil.copy(workload("service"), os.fsencode(tmp_path) + b"/\xffodd")
    recording = record("-F", 999, "--", "sh", "-c", '"$0" 1 50; read _; "$0" 1 50', program)
    wait_until(lambda: ship(recording.log, "--otlp", collector.url) and collector.taken,
               "the first samples")
    ship(recording.finish(), "--otlp", collector.url)
    assert collector.folded().total() == count_samples(recording.log)
    assert "\ufffdodd" in {resource["service.name"] for resource, _, _ in collector.profiles()}


def test_cpu_time_is_right_when_the_frequency_rises(collector, record, tmp_path):
    config = tmp_path / "mmapd.conf"
    config.write_text("frequency = 7\n")
    recording = record("--config", config, "--", workload("crowd"))
    ask(recording.process, "spin 400")
    config.write_text("frequency = 499\n")
    recording.signal(signal.SIGHUP)
    recording.wait_notified("READY=1", 2)
    ask(recording.process, "execs 30")
    ask(recording.process, "calls 500000")
    log = recording.finish()
    ship(log, "--otlp", collector.url)

    assert set(collector.folded()) == set(Stacks.of(log))
    assert sum(profile.period * sample.values[0] for _, profile, _ in collector.profiles()
               for sample in profile.samples) \
        == pytest.approx(sum(event["weight"] for event in log.events("sample")), rel=0.02)


def test_a_large_chunk_is_split(collector, record):
    log = record("-F", 1999, "--", "/usr/bin/python3", "-c", """if True:
        import time
        time.sleep(0.3)
        for n in range(120):
            names = [f"f{n}_{depth}_{'x' * 990}" for depth in range(20)]
            scope = {"time": time}
            exec("".join(f"def {a}(): {b}()\\n" for a, b in zip(names, names[1:])) +
                 f"def {names[-1]}():\\n end = time.process_time() + 0.003\\n"
                 " while time.process_time() < end: pass", scope)
            scope[names[0]]()""").wait()
    ship(log, "--otlp", collector.url)
    assert sum(map(len, collector.taken)) > 2.2e6 > max(map(len, collector.taken))
    assert collector.folded() == Stacks.of(log)


def test_a_pod_has_the_conventional_attributes(collector, record, cgroup, pid_namespace):
    node = Node(pid_namespace, cgroup)
    recording = record(*node.options, "-F", 499, place=node.place)
    container = node.container("shop", "cart-7d9f8b6c54-x2k9p", "app").link()
    container.start(workload("burner"), "user", 0, 100).wait()
    ship(recording.stop(), "--otlp", collector.url)
    keys = ("k8s.namespace.name", "k8s.pod.name", "k8s.container.name", "service.name",
            "container.id")
    assert {tuple(map(resource.get, keys)) for resource, _, _ in collector.profiles()
            if resource.get("process.executable.name") == "burner"} == {
                (*container.names, "cart", container.id)}


def test_a_partial_rejection_is_reported_and_not_sent_again(collector, messages, real_log):
    reply = messages["ExportProfilesServiceResponse"]()
    reply.partial_success.rejected_profiles = 1
    reply.partial_success.error_message = b"over\nquota \x1b[31m"
    collector.handle = lambda _: (200, reply.SerializeToString())
    said = ship(real_log, "--otlp", collector.url, status=1).stderr
    assert "rejected 1 of the profiles in a request: over quota" in said and "\x1b" not in said
    assert "sent 0 samples" in ship(real_log, "--otlp", collector.url).stderr


def test_only_what_the_protocol_allows_is_tried_again(collector, real_log):
    options = "--otlp", collector.url
    for reply, complaint in [((401, b""), "wants credentials"), ((404, b""), "feature-gates"),
                             ((200, b"<html>"), "not in OTLP"), ((500, b"bug"), "HTTP 500: bug\n")]:
        collector.handle = lambda _: reply
        assert complaint in ship(real_log, *options, status=1).stderr
    assert len(collector.requests) == 4

    replies = [(503, b""), (429, b"", {"Retry-After": "2"})]
    collector.handle = lambda request: replies.pop() if replies else collector.take(request)
    assert re.search(r"HTTP 429.*again in 2", ship(real_log, *options).stderr)
    assert collector.folded().total() == count_samples(real_log)


@pytest.mark.parametrize("code", [400, 500])
def test_a_refused_request_does_not_block_the_rest(collector, messages, real_log, code):
    collector.handle = lambda _: (code, messages["Status"](message=b"no").SerializeToString())
    said = ship(real_log, "--otlp", collector.url, status=1).stderr
    assert f"did not take {count_samples(real_log)} " in said
    assert "sent 0 samples" in ship(real_log, "--otlp", collector.url).stderr


PUBLISHED = """
import json, sys
from google.protobuf import json_format
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service
fields, queue = {}, [*service.DESCRIPTOR.message_types_by_name.values()]
for message in queue:
    if message.name not in fields:
        fields[message.name] = {f.name: [f.number, f.type] for f in message.fields}
        queue += [f.message_type for f in message.fields if f.message_type]
body = sys.stdin.buffer.read()
request = service.ExportProfilesServiceRequest.FromString(body)
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size
print(json.dumps([fields, json_format.MessageToDict(request)]))
"""


@pytest.mark.slow
def test_the_published_schema_has_the_same_fields_and_reads_a_request(collector, schema, real_log):
    ship(real_log, "--otlp", collector.url)
    fields, request = json.loads(run(conda("opentelemetry-proto=1.45") / "bin/python", "-c",
                                     PUBLISHED, input=collector.taken[0], text=False).stdout)
    kinds = descriptor_pb2.FieldDescriptorProto
    alike = {kinds.TYPE_BYTES: (kinds.TYPE_BYTES, kinds.TYPE_STRING, kinds.TYPE_MESSAGE)}
    for message in schema.message_type:
        for field in message.field if message.name != "Status" else []:
            number, kind = fields[message.name][field.name]
            assert number == field.number and kind in alike.get(field.type, [field.type])
    counts = Counter(value for owned in request["resourceProfiles"]
                     for sample in owned["scopeProfiles"][0]["profiles"][0]["samples"]
                     for value in sample["values"])
    assert sum(int(value) * n for value, n in counts.items()) > 0
    assert "render_page" in request["dictionary"]["stringTable"]
