#include "bpf/load.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "bpf/usual.skel.h"
#include "bpf/with_fentry.skel.h"

#ifdef __x86_64__
#define FAULT_PROGRAMS(progs)                                 \
	[PROGRAM_USER_FAULT] = (progs).on_user_fault.prog_fd, \
	[PROGRAM_KERNEL_FAULT] = (progs).on_kernel_fault.prog_fd,
#else
#define FAULT_PROGRAMS(progs)
#endif

#define SKELETON_DESCRIPTOR(map) skeleton->maps.map.map_fd,

/* The two skeletons have these members in common, in types of their own. */
#define DEFINE_LOADER(set)                                                                         \
	static int load_##set(int n_cpus, struct loaded_programs *ret)                             \
	{                                                                                          \
		struct set *skeleton = set##__open();                                              \
		if (!skeleton)                                                                     \
			return -ENOMEM;                                                            \
		skeleton->maps.change_output.max_entries = (__u32)n_cpus;                          \
		skeleton->maps.stack_output.max_entries = (__u32)n_cpus;                           \
		skeleton->maps.page_output.max_entries = (__u32)n_cpus;                            \
		skeleton->maps.alarm.max_entries = (__u32)getpagesize();                           \
		int r = set##__load(skeleton);                                                     \
		if (r < 0) {                                                                       \
			set##__destroy(skeleton);                                                  \
			return r;                                                                  \
		}                                                                                  \
		*ret = (struct loaded_programs){                                                   \
			.programs = { [PROGRAM_LOCATE_SELF] = skeleton->progs.locate_self.prog_fd, \
				      [PROGRAM_ENROL] = skeleton->progs.enrol.prog_fd,             \
				      [PROGRAM_LEARN_RUNTIME] =                                    \
					      skeleton->progs.learn_runtime.prog_fd,               \
				      [PROGRAM_EXEC] = skeleton->progs.on_exec.prog_fd,            \
				      [PROGRAM_FAULT_SAMPLE] =                                     \
					      skeleton->progs.on_fault_sample.prog_fd,             \
				      [PROGRAM_CLOCK_SAMPLE] =                                     \
					      skeleton->progs.on_clock_sample.prog_fd,             \
				      [PROGRAM_NEW_TASK] = skeleton->progs.on_new_task.prog_fd,    \
				      [PROGRAM_CGROUP_MOVE] =                                      \
					      skeleton->progs.on_cgroup_move.prog_fd,              \
				      [PROGRAM_ROOM_FOUND] =                                       \
					      skeleton->progs.on_room_found.prog_fd,               \
				      [PROGRAM_RELEASE] = skeleton->progs.on_release.prog_fd,      \
				      [PROGRAM_TASK_EXIT] = skeleton->progs.on_task_exit.prog_fd,  \
				      [PROGRAM_SIGNAL] = skeleton->progs.on_signal.prog_fd,        \
				      [PROGRAM_LOCKING] = skeleton->progs.on_locking.prog_fd,      \
				      FAULT_PROGRAMS(skeleton->progs) },                           \
			.settings = skeleton->maps.settings.map_fd,                                \
			.enrolled = skeleton->maps.enrolled.map_fd,                                \
			.lost_births = skeleton->maps.lost_births.map_fd,                          \
			.spare_runs = skeleton->maps.spare_runs.map_fd,                            \
			.alarm = skeleton->maps.alarm.map_fd,                                      \
			.shared = { SHARED_MAPS(SKELETON_DESCRIPTOR) },                            \
			.skeleton = skeleton,                                                      \
		};                                                                                 \
		return 0;                                                                          \
	}

DEFINE_LOADER(usual)
DEFINE_LOADER(with_fentry)

static void add_fentry(struct loaded_programs *loaded)
{
	const struct with_fentry *skeleton = loaded->skeleton;

	loaded->programs[PROGRAM_UP_WRITE] = skeleton->progs.on_up_write.prog_fd;
	loaded->programs[PROGRAM_DOWNGRADE] = skeleton->progs.on_downgrade.prog_fd;
	loaded->has_fentry = true;
}

static void add_spares(struct loaded_programs *loaded)
{
	const struct usual *skeleton = loaded->skeleton;

	loaded->programs[PROGRAM_SPARE_NEW_TASK] = skeleton->progs.spare_new_task.prog_fd;
	loaded->programs[PROGRAM_SPARE_ROOM_FOUND] = skeleton->progs.spare_room_found.prog_fd;
	loaded->programs[PROGRAM_SPARE_RELEASE] = skeleton->progs.spare_release.prog_fd;
	loaded->programs[PROGRAM_SPARE_TASK_EXIT] = skeleton->progs.spare_task_exit.prog_fd;
}

int load_programs(bool with_fentry, struct loaded_programs *ret)
{
	int n_cpus = libbpf_num_possible_cpus();
	if (n_cpus < 0)
		return n_cpus;

	int r = with_fentry ? load_with_fentry(n_cpus, ret) : load_usual(n_cpus, ret);
	if (r < 0)
		return r;
	if (with_fentry)
		add_fentry(ret);
	else
		add_spares(ret);
	return 0;
}

void unload_programs(struct loaded_programs *loaded)
{
	if (loaded->has_fentry)
		with_fentry__destroy(loaded->skeleton);
	else
		usual__destroy(loaded->skeleton);
	*loaded = (struct loaded_programs){ 0 };
}
