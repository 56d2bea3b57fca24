/* mmapd: does what takes privilege, in the order that keeps it short, and then runs the service. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "runtimes/reader-process.h"
#include "sandbox/sandbox.h"
#include "service/cgroup-namespace.h"
#include "service/check.h"
#include "service/resolve-targets.h"
#include "service/service.h"
#include "util/say.h"

/* Else a file opened later would take a closed one's place. COMMAND still finds it closed. */
static void fill_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
			_exit(EXIT_FAILURE);
}

static void raise_limit(int resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	if (setrlimit(resource, &limit) == 0 || getrlimit(resource, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
}

/* COMMAND is forked before anything that it would inherit has changed. */
static int prepare_process(struct service *service, struct mmapd_error *err)
{
	sigset_t handled = service_signals(), blocked = handled, callers;

	/* A closed stderr or a file size limit is an error to cope with, not the end. */
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &blocked, &callers);
	if (service->options.command) {
		int r = command_hold(&service->command, service->options.command, &callers, err);
		if (r < 0)
			return r;
	}

	signal(SIGCHLD, SIG_DFL);
	umask(022); /* Each file is created with the mode that it should have. */
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	service->signal_fd = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
	return service->signal_fd < 0 ? error_set(err, errno, "cannot take signals: %m") : 0;
}

static int find_target(struct service *service, struct mmapd_error *err)
{
	const struct options *options = &service->options;

	if (options->target == TARGET_CGROUP) {
		int fd = open_cgroup(options->cgroup, err);
		if (fd < 0)
			return fd;
		service->cgroup_fd = fd;
	}
	if (options->target == TARGET_ALL)
		cgroup_namespace_leave();
	/* The broker can load its programs only now, and a reload may come to want them. */
	bool wants_heap = options->settings.heap_period ||
			  (options->config_file && options->target != TARGET_ALL);
	const struct broker_setup setup = {
		.cgroup_fd = service->cgroup_fd,
		.wants_bpf = options->settings.unmaps != OPTION_UNMAPS_POLL ||
			     options->settings.fault_period || options->config_file || wants_heap,
		.wants_heap = wants_heap,
		.records_all = options->target == TARGET_ALL,
		.config_file = options->config_file,
		.launch_readers =
			options->languages & ~(1U << LANGUAGE_PYTHON) ? launch_readers : NULL,
	};
	int r = broker_start(&setup, &service->broker, err);
	return r < 0 ? r : resolve_pids(service->broker, &service->options, err);
}

static int open_directories(struct service *service, struct mmapd_error *err)
{
	int fd;

	if (service->options.metrics_file) {
		fd = open_metrics_dir(service->options.metrics_file, err);
		if (fd < 0)
			return fd;
		service->metrics_dir_fd = fd;
	}
	fd = open_log_dir(service->options.log_dir, err);
	if (fd < 0)
		return fd;
	service->log_dir_fd = fd;
	return 0;
}

static struct recorder_setup setup_of(const struct service *service)
{
	return (struct recorder_setup){
		.options = &service->options,
		.broker = service->broker,
		.log_dir_fd = service->log_dir_fd,
		.cgroup_fd = service->cgroup_fd,
		.command_pid = (uint32_t)service->command.pid,
	};
}

static int record(struct service *service, struct mmapd_error *err)
{
	int r = open_directories(service, err);
	if (r < 0)
		return r;

	const struct recorder_setup setup = setup_of(service);
	struct recorder_rights rights = {
		.log_dir_fd = service->log_dir_fd,
		.metrics_dir_fd = service->metrics_dir_fd,
		.cgroup_fd = service->cgroup_fd,
		.command_pid = service->command.pid,
	};
	sandbox_detach_directories(&rights);
	r = recorder_new(&setup, &service->recorder, err);
	if (r == 0)
		r = sandbox_recorder(&rights, err);
	if (r == 0)
		r = recorder_start(service->recorder, err);
	if (r == 0)
		r = service_run(service, err);
	if (service->recorder)
		recorder_free(take_ptr(&service->recorder));
	return r;
}

static int run(struct service *service)
{
	static char *stand_in[] = { "true", NULL };
	struct options *options = &service->options;
	struct mmapd_error err;

	/* With nothing else to try, --check tries a command, which it never releases. */
	if (options->target == TARGET_NONE) {
		options->target = TARGET_COMMAND;
		options->command = stand_in;
	}

	int r = prepare_process(service, &err);
	if (r == 0)
		r = find_target(service, &err);
	if (r == 0 && options->check) {
		const struct recorder_setup setup = setup_of(service);

		return check_host(&setup) ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	if (r == 0)
		r = record(service, &err);
	if (r < 0)
		say_error("%s", err.message);

	broker_free(take_ptr(&service->broker));
	service_await_command(service);
	if (!options->command || options->check)
		return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	if (r < 0)
		return EXIT_OWN_FAILURE;
	return service->command.ended ? service->command.status : 128 + service->stop_signal;
}

static void service_done(struct service *service)
{
	command_cancel(&service->command);
	broker_free(service->broker);
	closep(&service->signal_fd);
	closep(&service->log_dir_fd);
	closep(&service->cgroup_fd);
	closep(&service->metrics_dir_fd);
	options_done(&service->options);
}

static int finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	say_error("cannot write to standard output: %m");
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	_cleanup_(service_done) struct service service = {
		.argc = argc,
		.argv = argv,
		.signal_fd = -1,
		.log_dir_fd = -1,
		.cgroup_fd = -1,
		.metrics_dir_fd = -1,
	};
	struct mmapd_error err;

	fill_standard_streams();
	say_setup();
	if (getuid() != geteuid() || getgid() != getegid()) {
		say_error("must not be set-user-ID or set-group-ID; use sudo or mmapd.service");
		return EXIT_FAILURE;
	}

	int r = options_parse(argc, argv, NULL, &service.options, &err);
	if (r < 0) {
		say_error("%s", err.message);
		return r == -ENOMEM ? EXIT_FAILURE : EXIT_WRONG_CALL;
	}
	if (service.options.help || service.options.version) {
		fputs(service.options.help ? options_help : "mmapd " MMAPD_VERSION "\n", stdout);
		return finish_output(EXIT_SUCCESS);
	}
	if (service.options.quiet)
		say_less();
	return finish_output(run(&service));
}
