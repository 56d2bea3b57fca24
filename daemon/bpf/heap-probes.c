#include "bpf/heap-probes.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <linux/version.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/array.h"
#include "base/io.h"
#include "bpf/heap.skel.h"

/* Debian 12's headers are older than these. */
#define ATTACH_UPROBE_MULTI 48
#define ATTACH_UPROBE_SESSION 57
#define UPROBE_MULTI_RETURN 1

struct uprobe_link_attr {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, counter_offsets, cookies;
	uint32_t n, flags, pid;
};

#define UPROBE_PMU_PATH "/sys/bus/event_source/devices/uprobe/type"
#define UPROBE_PMU_RETURN 1

enum uprobe_kind {
	UPROBE_PERF,	/* A perf event for each probe. */
	UPROBE_MULTI,	/* A link for many. Before Linux 6.10, it sees only one thread. */
	UPROBE_SESSION, /* From Linux 6.13 on, an entry can also do without its return. */
};

struct heap_link {
	int fd;
	uint16_t follower;
};

struct heap_probes {
	struct heap_skeleton *skeleton;
	enum uprobe_kind kind;
	int64_t pmu_type;
	pthread_mutex_t lock; /* Guards the links. */
	ARRAY(struct heap_link) links;
};

static enum uprobe_kind best_uprobe_kind(void)
{
	struct utsname system = { 0 };
	char *rest;

	uname(&system);
	unsigned long major = strtoul(system.release, &rest, 10);
	unsigned long version = KERNEL_VERSION(major, strtoul(rest + 1, NULL, 10), 0);
	return version >= KERNEL_VERSION(6, 13, 0)   ? UPROBE_SESSION
	       : version >= KERNEL_VERSION(6, 10, 0) ? UPROBE_MULTI
						     : UPROBE_PERF;
}

static int load(struct heap_probes *probes, const struct programs *programs)
{
	struct heap_skeleton *skeleton = probes->skeleton;
	bool has_sessions = probes->kind == UPROBE_SESSION;
	enum bpf_attach_type pair_type = probes->kind == UPROBE_MULTI ? ATTACH_UPROBE_MULTI : 0;

	bpf_program__set_autoload(skeleton->progs.on_session, has_sessions);
	bpf_program__set_autoload(skeleton->progs.on_entry, !has_sessions);
	bpf_program__set_autoload(skeleton->progs.on_return, !has_sessions);
	bpf_program__set_expected_attach_type(skeleton->progs.on_session, ATTACH_UPROBE_SESSION);
	bpf_program__set_expected_attach_type(skeleton->progs.on_entry, pair_type);
	bpf_program__set_expected_attach_type(skeleton->progs.on_return, pair_type);

	int r = 0;
#define REUSE(map) \
	r = r ?: bpf_map__reuse_fd(skeleton->maps.map, programs_shared_maps(programs)->map);
	SHARED_MAPS(REUSE)
	return r ?: heap_skeleton__load(skeleton);
}

int heap_probes_load(const struct programs *programs, struct heap_probes **ret,
		     struct mmapd_error *err)
{
	_cleanup_free_ struct heap_probes *probes = malloc(sizeof(*probes));
	if (!probes)
		return error_no_memory(err);

	*probes = (struct heap_probes){ .kind = best_uprobe_kind(),
					.lock = PTHREAD_MUTEX_INITIALIZER };
	int r = read_number(UPROBE_PMU_PATH, &probes->pmu_type);
	if (r < 0)
		return error_set(err, r,
				 "the kernel has no uprobes; use one with CONFIG_UPROBE_EVENTS");

	probes->skeleton = heap_skeleton__open();
	r = probes->skeleton ? load(probes, programs) : -errno;
	if (r < 0) {
		heap_skeleton__destroy(probes->skeleton);
		return error_set(err, r, "cannot load its BPF programs: %m");
	}
	*ret = take_ptr(&probes);
	return 0;
}

bool heap_probes_need_admin(const struct heap_probes *probes)
{
	return probes->kind == UPROBE_PERF;
}

/* Takes over @fd, or returns it if it is an error. */
static int keep_link(struct heap_probes *probes, int fd, union heap_cookie cookie)
{
	if (fd < 0)
		return fd;

	pthread_mutex_lock(&probes->lock);
	int r = array_push(&probes->links, (struct heap_link){ fd, cookie.follower });
	pthread_mutex_unlock(&probes->lock);
	if (r < 0)
		close(fd);
	return r;
}

static int open_perf_link(const struct heap_probes *probes, const struct uprobe_link_attr *link,
			  uint64_t offset, uint64_t cookie)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = (uint32_t)probes->pmu_type,
		.config = link->flags & UPROBE_MULTI_RETURN ? UPROBE_PMU_RETURN : 0,
		.uprobe_path = link->path,
		.probe_offset = offset,
	};
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);

	/* It fires for every thread of the address space. To be inherited, it would fail each fork.
	 */
	_cleanup_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attr, link->pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno
		      : bpf_link_create((int)link->program_fd, fd, BPF_PERF_EVENT, &options);
}

/* The sites from @first on. */
static int attach_program(struct heap_probes *probes, struct uprobe_link_attr link,
			  const struct bpf_program *program, const struct heap_sites *sites,
			  uint32_t first)
{
	int r = 0;

	link.program_fd = (uint32_t)bpf_program__fd(program);
	link.attach_type = bpf_program__expected_attach_type(program);
	link.offsets = (uintptr_t)(sites->offsets + first);
	link.cookies = (uintptr_t)(sites->cookies + first);
	link.n = sites->n - first;
	if (probes->kind != UPROBE_PERF && link.n > 0) {
		int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &link,
				      offsetof(struct uprobe_link_attr, pid) + sizeof(link.pid));

		return keep_link(probes, fd < 0 ? -errno : fd, sites->cookies[0]);
	}
	for (uint32_t i = first; r == 0 && i < sites->n; i++)
		r = keep_link(
			probes,
			open_perf_link(probes, &link, sites->offsets[i], sites->cookies[i].number),
			sites->cookies[0]);
	return r;
}

int heap_probes_attach(struct heap_probes *probes, uint32_t pid, int file_fd,
		       const struct heap_sites *sites)
{
	const struct heap_skeleton *skeleton = probes->skeleton;
	uint32_t n_freeing = 0;
	char path[32];

	/* Without a pid, the probes would be in every process of the host. */
	if (pid == 0 || pid > INT32_MAX || sites->n == 0 || sites->n > HEAP_SITES_MAX)
		return -EINVAL;
	int r = bpf_map_update_elem(bpf_map__fd(skeleton->maps.heap_period), &(uint32_t){ 0 },
				    &sites->period, BPF_ANY);
	if (r < 0)
		return r;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
	struct uprobe_link_attr entries = { .path = (uintptr_t)path, .pid = pid },
				returns = entries;
	if (probes->kind == UPROBE_SESSION)
		return attach_program(probes, entries, skeleton->progs.on_session, sites, 0);

	while (n_freeing < sites->n && sites->cookies[n_freeing].function == HEAP_FREE)
		n_freeing++;
	returns.flags = UPROBE_MULTI_RETURN;
	return attach_program(probes, returns, skeleton->progs.on_return, sites, n_freeing)
		       ?: attach_program(probes, entries, skeleton->progs.on_entry, sites, 0);
}

/* The newest, so that frees are the last to go. -1 if there is none. */
static int take_link(struct heap_probes *probes, uint16_t follower)
{
	struct heap_link *links;
	int fd = -1;

	pthread_mutex_lock(&probes->lock);
	links = probes->links.items;
	for (size_t i = probes->links.n; fd < 0 && i-- > 0;) {
		if (links[i].follower != follower)
			continue;
		fd = links[i].fd;
		memmove(links + i, links + i + 1, (--probes->links.n - i) * sizeof(*links));
	}
	pthread_mutex_unlock(&probes->lock);
	return fd;
}

int heap_probes_detach(struct heap_probes *probes, uint16_t follower)
{
	const uint64_t argument = follower;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

	for (int fd; (fd = take_link(probes, follower)) >= 0;)
		close(fd);
	return bpf_prog_test_run_opts(bpf_program__fd(probes->skeleton->progs.forget_blocks), &run);
}
