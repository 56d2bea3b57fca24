#include "broker/server.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "broker/handlers.h"
#include "sandbox/sandbox.h"

struct channel_server {
	struct handlers *handlers;
	struct request request;
	struct reply_builder answer;
};

/* Returns false once the channel has ended. */
static bool serve_request(struct channel_server *server)
{
	int fds[PASSED_FDS_MAX];

	ssize_t size = receive_with_descriptors(server->answer.socket, &server->request,
						sizeof(server->request), fds);
	if (size <= 0)
		return false;

	int r = handlers_answer(server->handlers, &server->request, (size_t)size, fds,
				&server->answer);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		closep(&fds[i]);
	return r == 0;
}

static void *serve_channel(void *context)
{
	struct channel_server *server = context;

	while (serve_request(server))
		;
	shutdown(server->answer.socket, SHUT_RDWR);
	return NULL;
}

/* Returns a socket to it, or a negative errno. */
static int fork_launcher(const struct broker_setup *setup)
{
	int pair[2];

	if (!setup->launch_readers)
		return -EOPNOTSUPP;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	/* If the fork fails, orders find the socket closed. */
	if (fork() == 0)
		setup->launch_readers(pair[1]);
	close(pair[1]);
	return pair[0];
}

static int start_serving(const int sockets[BROKER_CHANNEL_COUNT], const struct broker_setup *setup,
			 int launcher, struct mmapd_error *err)
{
	static struct channel_server servers[BROKER_CHANNEL_COUNT];
	static struct handlers handlers;

	int r = handlers_init(&handlers, setup, err);
	if (r < 0)
		return r;
	handlers.launcher = launcher;
	r = sandbox_broker(handlers.heap, handlers.heap && heap_probes_need_admin(handlers.heap),
			   err);
	if (r < 0)
		return r;

	for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++) {
		pthread_t thread;

		servers[i].handlers = &handlers;
		servers[i].answer.socket = sockets[i];
		r = pthread_create(&thread, NULL, serve_channel, &servers[i]);
		if (r != 0)
			return error_set(err, r, "cannot start the broker's threads: %m");
		pthread_detach(thread);
	}
	return 0;
}

void broker_serve(int lifeline, const int sockets[BROKER_CHANNEL_COUNT],
		  const struct broker_setup *setup)
{
	struct mmapd_error err = { 0 };
	sigset_t all;
	char byte;

	/*
	 * A Ctrl-C reaches the whole group, and the recorder needs the broker in order to finish.
	 */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);

	int launcher = fork_launcher(setup);
	prctl(PR_SET_NAME, "mmapd-broker");
	/* A thread on a stalled file system can outlive mmapd, and must not keep a pipe open. */
	dup2(lifeline, STDIN_FILENO);
	dup2(lifeline, STDOUT_FILENO);
	dup2(lifeline, STDERR_FILENO);

	int r = start_serving(sockets, setup, launcher, &err);
	if (send(lifeline, &err, sizeof(err), MSG_NOSIGNAL) > 0 && r == 0)
		TEMP_FAILURE_RETRY(recv(lifeline, &byte, 1, 0));
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
