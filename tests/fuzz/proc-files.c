/* The same bytes as each of the files that are read in /proc and /sys, apart from kallsyms. */
#include "attach/cpus.h"
#include "base/cleanup.h"
#include "decode/procfs.h"
#include "decode/region-list.h"
#include "export/kernel.h"
#include "fuzz.h"
#include "replay/workload.h"
#include "snapshot/pod-logs.h"

/* A few bytes can list 65,536 CPUs, and a longer text would only take the fuzzer's time. */
#define CPU_LIST_SIZE_MAX 64

static void try_cpu_list(const uint8_t *data, size_t size)
{
	cpu_list cpus = { 0 };

	int r = cpus_parse(cursor_over(data, MIN(size, CPU_LIST_SIZE_MAX)), &cpus);
	FUZZ_ASSERT(r == 0 || r == -EBADMSG);
	for (size_t i = 0; i < cpus.n; i++)
		FUZZ_ASSERT(cpus.items[i] >= 0 && cpus.items[i] <= UINT16_MAX);
	free(cpus.items);
}

static void try_kernel_notes(const uint8_t *data, size_t size)
{
	struct object object = { 0 };

	kernel_notes_parse(cursor_over(data, size), &object);
	FUZZ_ASSERT(!object.build_id_size ||
		    memmem(data, size, object.build_id, object.build_id_size));
}

/* They serve as a cgroup's path, and as the kubelet's logs. */
static void try_pods(const uint8_t *data, size_t size)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	_cleanup_(text_unrefp) struct text *text =
		pool_text(pool, (const char *)data, MIN(size, TEXT_SIZE_MAX));
	struct pod_ids ids = { .uid = "7" };
	struct pod_cgroup claimed;

	if (cgroup_pod(text, &claimed) && cgroup_is_kubelets(claimed.root, "/a/b"))
		FUZZ_ASSERT(claimed.uid[0] || memchr(data, 0, size));
	FUZZ_ASSERT(pod_workload(&(struct pod){ .name = text }, text, "a").size <= size);
	memset(ids.container, 'a', CONTAINER_ID_SIZE);
	for (enum pod_logs directory = 0; directory < POD_LOGS_COUNT; directory++) {
		struct pod_strings found = { 0 };

		pod_logs_parse(directory, data, size, &ids, &found);
		FUZZ_ASSERT(!found.name[0] == !found.namespace_name[0]);
	}
}

/* Packed in two pieces, the lines come back as they were parsed. */
static void try_region_list(const uint8_t *data, size_t size)
{
	_cleanup_(region_list_done) struct region_list list = { 0 };
	_cleanup_(buffer_done) struct buffer text = { 0 };
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	struct cursor lines = cursor_over(data, size);
	struct region parsed;

	buffer_append(&text, data, size / 2);
	if (region_list_consume(&list, &text) == 0) {
		buffer_append(&text, data + size / 2, size - size / 2);
		region_list_consume(&list, &text);
	}

	struct region_reader reader = region_list_read(&list);
	for (const struct region *packed; (packed = region_reader_next(&reader));) {
		FUZZ_ASSERT(maps_next(&lines, &scratch, &parsed) > 0);
		FUZZ_ASSERT(memcmp(packed, &parsed, offsetof(struct region, name)) == 0 &&
			    packed->perms == parsed.perms &&
			    packed->name_size == parsed.name_size &&
			    memcmp(packed->name, parsed.name, parsed.name_size) == 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	_cleanup_(buffer_done) struct buffer names = { 0 };
	struct cursor text = cursor_over(data, size);
	struct task_stat stat;
	struct region region;

	for (int r; (r = maps_next(&text, &scratch, &region)) != 0;) {
		if (r < 0)
			continue;
		FUZZ_ASSERT(region.start < region.end && region.name_size <= TEXT_SIZE_MAX);
		buffer_append(&names, region.name, region.name_size);
	}
	if (stat_parse(data, size, &stat) == 0)
		FUZZ_ASSERT(strlen(stat.comm) < sizeof(stat.comm));
	status_inner_pid(data, size);

	struct cursor path = cgroup_file_path(data, size);
	buffer_append(&names, path.at, cursor_left(&path));
	try_region_list(data, size);
	try_cpu_list(data, size);
	try_pods(data, size);
	try_kernel_notes(data, size);
	return 0;
}
