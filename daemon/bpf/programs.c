/*
 * Before Linux 6.14 the lock's tracepoint builds a cgroup path each time, under a global lock, and
 * on 6.1 it fires for every page fault on the host. There, fentry programs on the semaphore's own
 * functions stand in for it. But the kernel skips a program while another run of it is preempted
 * on the same CPU, and it never preempts a tracepoint's on those versions. So a kernel that
 * preempts itself keeps the tracepoint.
 */
#include "bpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "bpf/skeleton.h"
#include "sandbox/sandbox.h"

enum variant {
	ALWAYS,
	WITH_TRACEPOINT,
	WITH_FENTRY,
};

/* They are attached in this order, so a hook that leaves notes comes before their reader. */
static const struct hook {
	const char *program;
	enum hook_group group;
	enum variant variant;
} hooks[] = {
	{ "on_new_task", HOOKS_TASKS },
	{ "on_cgroup_move", HOOKS_TASKS },
	{ "on_room_found", HOOKS_CHANGES },
	{ "on_release", HOOKS_CHANGES, WITH_TRACEPOINT },
	{ "on_up_write", HOOKS_CHANGES, WITH_FENTRY },
	{ "on_downgrade", HOOKS_CHANGES, WITH_FENTRY },
	{ "on_task_exit", HOOKS_CHANGES },
	{ "on_locking", HOOKS_CALL_STACKS },
	{ "on_user_fault", HOOKS_FAULTS },
	{ "on_kernel_fault", HOOKS_FAULTS },
};

struct programs {
	struct mmapd *skeleton;
	int program_fds[ARRAY_SIZE(hooks)]; /* Negative if it is not loaded. */
	uint32_t loaded_groups;

	pthread_mutex_t lock; /* Guards the rest. */
	int link_fds[ARRAY_SIZE(hooks)];
	uint32_t groups;
	enum lock_hook lock_hook;
};

DEFINE_CLEANUP(struct btf *, btf__free)
DEFINE_CLEANUP(struct mmapd *, mmapd__destroy)

static bool kernel_preempts_itself(void)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	struct utsname system = { 0 };

	uname(&system);
	read_file_at(AT_FDCWD, "/proc/cmdline", 64 * KIB, &text);

	const char *arguments = buffer_string(&text) ?: "";
	return strstr(arguments, "preempt=full") || strstr(arguments, "preempt=lazy") ||
	       strstr(system.version, " PREEMPT ") || strstr(system.version, " PREEMPT_RT ");
}

static enum lock_hook choose_lock_hook(const struct btf *types)
{
	int id = btf__find_by_name_kind(types, "btf_trace_mmap_lock_released", BTF_KIND_TYPEDEF);
	if (id < 0)
		return LOCK_HOOK_TRACEPOINT; /* Loading will fail, and say so. */

	/* It names a pointer to a function of (data, mm, [path,] write). */
	const struct btf_type *pointer = btf__type_by_id(types, btf__type_by_id(types, id)->type);
	if (btf_vlen(btf__type_by_id(types, pointer->type)) < 4)
		return LOCK_HOOK_TRACEPOINT;
	if (kernel_preempts_itself() ||
	    btf__find_by_name_kind(types, "up_write", BTF_KIND_FUNC) < 0 ||
	    btf__find_by_name_kind(types, "downgrade_write", BTF_KIND_FUNC) < 0)
		return LOCK_HOOK_SLOW_TRACEPOINT;
	return LOCK_HOOK_FENTRY;
}

static int survey_kernel(struct programs *programs, struct mmapd_error *err)
{
	_cleanup_(btf__freep) struct btf *types = btf__parse_raw(KERNEL_BTF_PATH);

	if (!types)
		return error_set(err, errno,
				 "cannot read the kernel's BTF in " KERNEL_BTF_PATH
				 ": %m; use Linux 6.1 or "
				 "later with CONFIG_DEBUG_INFO_BTF, and mount /sys");
	programs->lock_hook = choose_lock_hook(types);
	programs->loaded_groups = HOOKS_TASKS | HOOKS_CHANGES | HOOKS_CALL_STACKS;
	if (btf__find_by_name_kind(types, "btf_trace_page_fault_user", BTF_KIND_TYPEDEF) > 0)
		programs->loaded_groups |= HOOKS_FAULTS;
	return 0;
}

static int explain_load(int code, struct mmapd_error *err)
{
	if (code == -EPERM || code == -ENOSYS)
		return error_set(
			err, code,
			"the kernel refuses to load BPF programs: %m; let the seccomp profile "
			"or security module allow bpf(), outside any user namespace");
	return error_set(err, code,
			 "cannot load the BPF programs: %m; they need Linux 6.1 or later, with "
			 "CONFIG_BPF_EVENTS and CONFIG_CGROUPS");
}

static int load(struct programs *programs, struct mmapd_error *err)
{
	_cleanup_(mmapd__destroyp) struct mmapd *skeleton = mmapd__open();
	struct bpf_program *found[ARRAY_SIZE(hooks)];

	if (!skeleton)
		return explain_load(-errno, err);
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		found[i] = bpf_object__find_program_by_name(skeleton->obj, hooks[i].program);
		bpf_program__set_autoload(found[i],
					  (hooks[i].group & programs->loaded_groups) &&
						  (hooks[i].variant != WITH_FENTRY ||
						   programs->lock_hook == LOCK_HOOK_FENTRY));
	}
	int r = mmapd__load(skeleton);
	if (r == 0)
		r = bpf_prog_test_run_opts(
			bpf_program__fd(skeleton->progs.locate_self),
			&(struct bpf_test_run_opts){ .sz = sizeof(struct bpf_test_run_opts) });
	if (r < 0)
		return explain_load(r, err);

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		programs->program_fds[i] = bpf_program__fd(found[i]);
		programs->link_fds[i] = -1;
	}
	programs->skeleton = take_ptr(&skeleton);
	return 0;
}

int programs_load(int cgroup_fd, struct programs **ret, struct mmapd_error *err)
{
	struct stat cgroup = { 0 };

	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return error_set(
			err, EPERM,
			"BPF takes CAP_BPF and CAP_PERFMON; run as root or as mmapd.service");
	if (cgroup_fd >= 0 && fstat(cgroup_fd, &cgroup) < 0)
		return error_set(err, errno, "cannot identify the cgroup: %m");

	_cleanup_free_ struct programs *programs = malloc(sizeof(*programs));
	if (!programs)
		return error_no_memory(err);
	*programs = (struct programs){ .lock = PTHREAD_MUTEX_INITIALIZER };

	libbpf_set_print(NULL);
	int r = survey_kernel(programs, err);
	if (r == 0)
		r = load(programs, err);
	malloc_trim(0); /* The kernel's types took megabytes. */
	if (r < 0)
		return r;

	programs->skeleton->bss->settings = (struct hook_settings){
		.cgroup_id = cgroup.st_ino,
		.page_size = (uint64_t)getpagesize(),
	};
	*ret = take_ptr(&programs);
	return 0;
}

void programs_describe(struct programs *programs, struct hook_status *ret)
{
	pthread_mutex_lock(&programs->lock);
	*ret = (struct hook_status){ programs->loaded_groups, programs->lock_hook };
	pthread_mutex_unlock(&programs->lock);
}

static int update_links(struct programs *programs)
{
	enum variant unwanted =
		programs->lock_hook == LOCK_HOOK_FENTRY ? WITH_TRACEPOINT : WITH_FENTRY;

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		int *link = &programs->link_fds[i];

		if (!(hooks[i].group & programs->groups) || hooks[i].variant == unwanted)
			closep(link);
		else if (*link < 0 &&
			 (*link = bpf_raw_tracepoint_open(NULL, programs->program_fds[i])) < 0)
			return *link;
	}
	return 0;
}

int programs_follow(struct programs *programs, const struct hook_plan *plan)
{
	struct hook_settings *settings = &programs->skeleton->bss->settings;

	if (plan->groups & ~programs->loaded_groups)
		return -EOPNOTSUPP;

	pthread_mutex_lock(&programs->lock);
	settings->scope = plan->scope;
	settings->call_stack_size = plan->call_stack_size;
	settings->fault_period = plan->fault_period;
	programs->groups = plan->groups;
	int r = update_links(programs);
	/* fentry takes the function tracer, which a kernel can lack or have switched off. */
	if (r < 0 && programs->lock_hook == LOCK_HOOK_FENTRY) {
		programs->lock_hook = LOCK_HOOK_SLOW_TRACEPOINT;
		r = update_links(programs);
	}
	pthread_mutex_unlock(&programs->lock);
	return r;
}

int programs_set_output(struct programs *programs, bool for_stacks, int cpu, int event_fd)
{
	const struct bpf_map *outputs = for_stacks ? programs->skeleton->maps.stack_output
						   : programs->skeleton->maps.change_output;

	return bpf_map_update_elem(bpf_map__fd(outputs), &cpu, &event_fd, BPF_ANY);
}

int programs_enrol(struct programs *programs, uint32_t pid, bool enrolled)
{
	const uint64_t arguments[] = { pid, enrolled };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return bpf_prog_test_run_opts(bpf_program__fd(programs->skeleton->progs.enrol), &run);
}

bool programs_is_enrolled(struct programs *programs, uint32_t pid)
{
	uint32_t index = pid / 64;
	uint64_t word = 0;

	bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.enrolled), &index, &word);
	return word >> pid % 64 & 1;
}

/* A stack's copy faults within the program for faults, which is skipped then and loses nothing. */
int programs_count_skipped(struct programs *programs, uint64_t *ret)
{
	bool fentry_was_skipped = false;
	uint64_t total = 0;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (programs->program_fds[i] < 0 ||
		    !(hooks[i].group & (HOOKS_TASKS | HOOKS_CHANGES)))
			continue;
		r = bpf_obj_get_info_by_fd(programs->program_fds[i], &info, &size);
		if (r < 0)
			return r;
		total += info.recursion_misses;
		fentry_was_skipped |= hooks[i].variant == WITH_FENTRY && info.recursion_misses;
	}

	/* So the kernel preempts itself after all. The caller's gap covers the change of hooks. */
	pthread_mutex_lock(&programs->lock);
	if (fentry_was_skipped && programs->lock_hook == LOCK_HOOK_FENTRY) {
		programs->lock_hook = LOCK_HOOK_SLOW_TRACEPOINT;
		r = update_links(programs);
	}
	pthread_mutex_unlock(&programs->lock);
	*ret = total;
	return r;
}

int programs_take_lost_birth(struct programs *programs, struct raw_task *ret)
{
	return bpf_map_lookup_and_delete_elem(bpf_map__fd(programs->skeleton->maps.lost_births),
					      NULL, ret);
}
