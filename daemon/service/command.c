#include "service/command.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "util/say.h"

static _Noreturn void run_when_released(int gate, char **argv, const sigset_t *mask)
{
	char byte;

	/* These are meant for mmapd. */
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_PID");
	unsetenv("WATCHDOG_USEC");

	if (TEMP_FAILURE_RETRY(read(gate, &byte, 1)) != 1)
		_exit(EXIT_OWN_FAILURE);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(argv[0], argv);
	say_error("cannot run %s: %m", argv[0]);
	_exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int command_hold(struct child_command *command, char **argv, const sigset_t *mask,
		 struct mmapd_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, errno, "cannot start %s: %m", argv[0]);
	_cleanup_close_ int ours = ends[0], theirs = ends[1];

	pid_t pid = fork();
	if (pid < 0)
		return error_set(err, errno, "cannot start %s: %m", argv[0]);
	if (pid == 0) {
		closep(&ours);
		run_when_released(theirs, argv, mask);
	}
	*command = (struct child_command){ .pid = pid, .gate = take_fd(&ours), .held = true };
	return 0;
}

void command_release(struct child_command *command)
{
	if (!command->held)
		return;
	/* This fails only if the child is dead, which command_reap() finds out. */
	send(command->gate, "", 1, MSG_NOSIGNAL);
	closep(&command->gate);
	command->held = false;
}

static void wait_for(struct child_command *command, int flags)
{
	struct rusage usage;
	int status;

	if (!command->pid || command->ended || wait4(command->pid, &status, flags, &usage) <= 0)
		return;
	command->ended = true;
	command->wait_status = status;
	command->peak_bytes = (uint64_t)usage.ru_maxrss * KIB;
	command->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void command_cancel(struct child_command *command)
{
	if (!command->held)
		return;
	/* Closing would not do: the broker has inherited this end. */
	shutdown(command->gate, SHUT_RDWR);
	closep(&command->gate);
	command->held = false;
	wait_for(command, 0);
}

void command_reap(struct child_command *command)
{
	wait_for(command, WNOHANG);
}
