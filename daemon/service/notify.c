#include "service/notify.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "util/work-queue.h"

#define LAST_MESSAGES_WAIT_MAX SECOND

enum message_kind {
	MESSAGE_STARTED, /* The first READY=1, which nothing cancels. */
	MESSAGE_RELOADING,
	MESSAGE_RELOADED,
	MESSAGE_STOPPING,
	MESSAGE_WATCHDOG,
	MESSAGE_STATUS,
	MESSAGE_KIND_COUNT,
};

struct message {
	struct work work;
	bool is_queued;
	char text[512];
};

struct notifier {
	struct work_queue *queue;
	bool has_started;
	/* Of each kind, one may be in sd_notify() while the other waits. */
	struct message messages[MESSAGE_KIND_COUNT][2];
};

static const struct lane_id only_lane;

static void send_message(_unused_ void *context, struct work *work, _unused_ unsigned thread)
{
	/* A manager that has gone is no reason to stop recording. */
	sd_notify(0, ((const struct message *)work)->text);
}

int notifier_new(struct notifier **ret)
{
	static const struct work_queue_setup setup = {
		.name = "mmapd-notify",
		.threads = 1,
		.threads_per_lane = 1,
		.drains_on_close = true,
		.run = send_message,
	};

	if (!getenv("NOTIFY_SOCKET")) {
		*ret = NULL;
		return 0;
	}
	_cleanup_free_ struct notifier *notifier = calloc(1, sizeof(*notifier));
	if (!notifier)
		return -ENOMEM;

	int r = work_queue_new(&setup, &notifier->queue);
	if (r == 0)
		*ret = take_ptr(&notifier);
	return r;
}

void notifier_free(struct notifier *notifier)
{
	if (!notifier)
		return;
	work_queue_close(notifier->queue);
	if (!work_queue_join(notifier->queue, LAST_MESSAGES_WAIT_MAX))
		return; /* The thread still reads its message. */
	work_queue_free(notifier->queue);
	free(notifier);
}

static void cancel_waiting(struct notifier *notifier, enum message_kind kind)
{
	for (size_t i = 0; i < ARRAY_SIZE(notifier->messages[kind]); i++) {
		struct message *message = &notifier->messages[kind][i];

		if (work_queue_withdraw(notifier->queue, &message->work, only_lane))
			message->is_queued = false;
	}
}

static void post(struct notifier *notifier, enum message_kind kind, const char *key,
		 const char *value)
{
	if (!notifier)
		return;

	/* In this order: what could not be cancelled has been sent, or is the one being sent. */
	cancel_waiting(notifier, kind);
	for (struct work *sent = work_queue_collect(notifier->queue); sent; sent = sent->next)
		((struct message *)sent)->is_queued = false;

	struct message *pair = notifier->messages[kind], *message = &pair[pair[0].is_queued];
	assert(!message->is_queued);
	snprintf(message->text, sizeof(message->text), "%s=%s", key, value);
	message->is_queued =
		work_queue_submit(notifier->queue, &message->work, only_lane, false) == 0;
}

void notify_ready(struct notifier *notifier)
{
	if (!notifier)
		return;
	post(notifier, notifier->has_started ? MESSAGE_RELOADED : MESSAGE_STARTED, "READY", "1");
	notifier->has_started = true;
}

/*
 * Reloads that wait together are reported as one. If the earlier RELOADING=1 has gone out already,
 * the later READY=1 answers both.
 */
void notify_reloading(struct notifier *notifier)
{
	char value[48];

	snprintf(value, sizeof(value), "1\nMONOTONIC_USEC=%" PRIu64, clock_now() / USEC);
	post(notifier, MESSAGE_RELOADING, "RELOADING", value);
}

void notify_stopping(struct notifier *notifier)
{
	post(notifier, MESSAGE_STOPPING, "STOPPING", "1");
}

void notify_watchdog(struct notifier *notifier)
{
	post(notifier, MESSAGE_WATCHDOG, "WATCHDOG", "1");
}

void notify_status(struct notifier *notifier, const char *format, ...)
{
	va_list arguments;
	char text[480];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	post(notifier, MESSAGE_STATUS, "STATUS", text);
}

uint64_t notify_watchdog_period(void)
{
	uint64_t usec;

	return sd_watchdog_enabled(0, &usec) > 0 && usec <= UINT64_MAX / USEC ? usec * USEC : 0;
}
