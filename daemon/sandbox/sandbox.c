#include "sandbox/sandbox.h"

#include <grp.h>
#include <linux/landlock.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/jail.h"
#include "sandbox/sanitizer.h"
#include "sandbox/syscalls.h"
#include "util/say.h"

#ifndef LANDLOCK_ACCESS_FS_TRUNCATE
#define LANDLOCK_ACCESS_FS_TRUNCATE (1ULL << 14)
#endif

#define CAPABILITY(name) (UINT64_C(1) << (name))

DEFINE_CLEANUP(cap_t, cap_free)

static bool holds(cap_t set, int capability, cap_flag_t flag)
{
	cap_flag_value_t value = CAP_CLEAR;

	return set && cap_get_flag(set, capability, flag, &value) == 0 && value == CAP_SET;
}

bool has_capability(int capability)
{
	_cleanup_(cap_freep) cap_t held = cap_get_proc();

	return holds(held, capability, CAP_EFFECTIVE);
}

int perf_paranoia(void)
{
	int64_t level = 2;

	read_number("/proc/sys/kernel/perf_event_paranoid", &level);
	return (int)level;
}

/* With no_new_privs, not even root gets anything back by executing a program. */
static int keep_capabilities(uint64_t wanted)
{
	_cleanup_(cap_freep) cap_t held = cap_get_proc();
	_cleanup_(cap_freep) cap_t kept = cap_init();
	bool may_bound = holds(held, CAP_SETPCAP, CAP_EFFECTIVE);

	if (!held || !kept)
		return -ENOMEM;
	for (cap_value_t each = 0; each < MIN(cap_max_bits(), 64); each++) {
		if ((wanted & CAPABILITY(each)) && holds(held, each, CAP_PERMITTED)) {
			cap_set_flag(kept, CAP_PERMITTED, 1, &each, CAP_SET);
			cap_set_flag(kept, CAP_EFFECTIVE, 1, &each, CAP_SET);
		} else if (may_bound && cap_drop_bound(each) < 0) {
			return -errno;
		}
	}
	/* Not dumpable: no debugger of the same user, and no core file with others' stack bytes. */
	if (cap_set_proc(kept) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return -errno;
	return 0;
}

#define LANDLOCK_READING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

static int allow_below(int ruleset_fd, int dir_fd, uint64_t access)
{
	struct landlock_path_beneath_attr rule = { access, dir_fd };

	if (dir_fd < 0 || !access)
		return 0;
	return syscall(SYS_landlock_add_rule, ruleset_fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0
		       ? -errno
		       : 0;
}

/* Lets files be opened only below the recorder's directories. Returns 0 without Landlock, or 1. */
static int confine_files(const struct recorder_rights *rights)
{
	struct landlock_ruleset_attr rules = {
		.handled_access_fs = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
				     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
				     LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SYM |
				     LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK |
				     LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
				     LANDLOCK_ACCESS_FS_REFER |
				     (IS_SANITIZED ? 0 : LANDLOCK_READING),
	};

	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	if (version < 1)
		return 0;
	if (version >= 3) /* Linux 6.2. */
		rules.handled_access_fs |= LANDLOCK_ACCESS_FS_TRUNCATE;

	_cleanup_close_ int fd =
		(int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);
	if (fd < 0)
		return -errno;
	int r = allow_below(fd, rights->log_dir_fd, rules.handled_access_fs)
			?: allow_below(fd, rights->metrics_dir_fd, rules.handled_access_fs & ~LANDLOCK_READING)
			?: allow_below(fd, rights->cgroup_fd, rules.handled_access_fs & LANDLOCK_READING);
	if (r < 0)
		return r;
	return syscall(SYS_landlock_restrict_self, fd, 0) < 0 ? -errno : 1;
}

/* Takes no Landlock rules: they would deny it other processes' /proc files. */
int sandbox_broker(bool attaches_probes, bool needs_admin, struct mmapd_error *err)
{
	uint64_t wanted = CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_SYS_PTRACE) |
			  CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_CHECKPOINT_RESTORE) |
			  CAPABILITY(CAP_SYSLOG);

	/* Debian's level 3 takes nothing less. It also stands in for the two that split off it. */
	if (needs_admin || perf_paranoia() > 2 || !has_capability(CAP_PERFMON) ||
	    !has_capability(CAP_CHECKPOINT_RESTORE))
		wanted |= CAPABILITY(CAP_SYS_ADMIN);

	int r = keep_capabilities(wanted);
	if (r < 0)
		return error_set(err, r, "cannot drop the broker's capabilities: %m");
	r = syscalls_limit_broker(attaches_probes);
	if (r < 0)
		return error_set(err, r, "cannot put the broker under seccomp: %m");
	return 0;
}

int sandbox_launcher(void)
{
	return keep_capabilities(0) ?: syscalls_limit_launcher();
}

/* Root without capabilities could not even write there. */
static int become_owner(const struct recorder_rights *rights)
{
	struct stat dir;

	if (fstat(rights->log_dir_fd, &dir) < 0)
		return -errno;
	if (geteuid() != 0 || dir.st_uid == 0 || !has_capability(CAP_SETUID))
		return 0;

	/* Signalling root's COMMAND takes root's real id, which seccomp makes useless otherwise. */
	uid_t real = rights->command_pid ? getuid() : dir.st_uid;
	if (setgroups(0, NULL) < 0 || setresgid(dir.st_gid, dir.st_gid, dir.st_gid) < 0 ||
	    setresuid(real, dir.st_uid, dir.st_uid) < 0)
		return -errno;
	return 0;
}

void sandbox_detach_directories(struct recorder_rights *rights)
{
	rights->is_detached =
		geteuid() == 0 && jail_detach_directory(rights->log_dir_fd, false) == 0 &&
		(rights->metrics_dir_fd < 0 ||
		 jail_detach_directory(rights->metrics_dir_fd, false) == 0) &&
		(rights->cgroup_fd < 0 || jail_detach_directory(rights->cgroup_fd, true) == 0);
}

int sandbox_recorder(const struct recorder_rights *rights, struct mmapd_error *err)
{
	bool is_jailed = rights->is_detached && jail_enter() == 0;

	int r = become_owner(rights);
	if (r < 0)
		return error_set(err, r, "cannot become the owner of the log directory: %m");
	r = keep_capabilities(0);
	if (r < 0)
		return error_set(err, r, "cannot drop the recorder's capabilities: %m");
	r = confine_files(rights);
	if (r < 0)
		return error_set(err, r, "cannot confine the recorder to the log directory: %m");
	if (r == 0 && !is_jailed && geteuid() == 0)
		say_warning(
			"the recorder can reach root's files, since mmapd may not mount and the "
			"kernel has no Landlock; give the log directory to another user");
	r = syscalls_limit_recorder(rights->command_pid);
	if (r < 0)
		return error_set(err, r, "cannot put the recorder under seccomp: %m");
	return 0;
}
