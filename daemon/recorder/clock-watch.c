#include "recorder/clock-watch.h"

#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "attach/plan.h"
#include "base/clock.h"

/* NTP's slewing moves all three clocks alike, so any difference beyond noise is a step. */
#define STEP_MIN (200 * USEC)
#define READING_TIME_MAX (20 * USEC)
#define READINGS_MAX 16

#define KERNEL_CLOCK_PAUSE (2 * SECOND)
#define KERNEL_SAMPLE_PERIOD (30 * USEC)
#define KERNEL_SAMPLE_WAIT_MAX (5 * MSEC)

static int await_step(int timer_fd)
{
	const struct itimerspec never = { .it_value.tv_sec = INT64_MAX / SECOND };

	return timerfd_settime(timer_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never,
			       NULL) < 0
		       ? -errno
		       : 0;
}

/* No call reads the clock of the kernel's log. But it is perf's too, unless another is asked for.
 */
static void open_kernel_clock(struct ring *ring, struct broker_channel *channel)
{
	struct perf_event_attr attr = dummy_attributes();

	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.sample_period = KERNEL_SAMPLE_PERIOD;
	attr.sample_type = PERF_SAMPLE_TIME;
	attr.use_clockid = 0;
	attr.clockid = 0;
	ring->fd = broker_open_event(channel, &attr, getpid(), -1);
	if (ring->fd >= 0)
		ring_map(ring, (size_t)getpagesize());
}

int clock_watch_init(struct clock_watch *watch, struct broker_channel *channel)
{
	open_kernel_clock(&watch->kernel_clock, channel);
	watch->step_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	return watch->step_fd < 0 ? -errno : await_step(watch->step_fd);
}

void clock_watch_done(struct clock_watch *watch)
{
	ring_unmap(&watch->kernel_clock);
	closep(&watch->kernel_clock.fd);
	closep(&watch->step_fd);
}

/* Spins until this thread is sampled. Every record of this event ends in its time. */
static void read_kernel_clock(struct clock_watch *watch)
{
	struct ring *ring = &watch->kernel_clock;

	watch->kernel_read_at = clock_now();
	if (!ring->control || ioctl(ring->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return;

	for (uint64_t before = clock_now(), now;
	     before < watch->kernel_read_at + KERNEL_SAMPLE_WAIT_MAX; before = now) {
		uint64_t stamp;

		ring_consume(ring, ring_unread(ring));
		while ((now = clock_now()) < before + KERNEL_SAMPLE_PERIOD)
			;

		size_t unread = ring_unread(ring);
		now = clock_now();
		if (unread == 0 || now - before > 2 * STEP_MIN)
			continue;
		ring_copy(ring, unread - sizeof(stamp), &stamp, sizeof(stamp));
		watch->kernel_offset = (stamp - (before + (now - before) / 2)) ?: 1;
		break;
	}
	ioctl(ring->fd, PERF_EVENT_IOC_DISABLE, 0);
}

static struct event read_clocks(const struct clock_watch *watch)
{
	struct event best = { .type = EVENT_CLOCK };
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < READINGS_MAX && least > READING_TIME_MAX; i++) {
		uint64_t boottime = clock_read(CLOCK_BOOTTIME), before = clock_now();
		uint64_t realtime = clock_read(CLOCK_REALTIME), after = clock_now();
		uint64_t spread = clock_read(CLOCK_BOOTTIME) - boottime;

		if (spread < least) {
			least = spread;
			best.time = before + (after - before) / 2;
			best.clock = (struct event_clock){ realtime, boottime + spread / 2,
							   watch->kernel_offset };
		}
	}
	return best;
}

const struct event *clock_watch_start(struct clock_watch *watch, uint64_t time)
{
	struct event *event = &watch->logged;

	read_kernel_clock(watch);
	*event = read_clocks(watch);
	event->clock.realtime -= event->time - time;
	event->clock.boottime -= event->time - time;
	event->time = time;
	return event;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MIN(a - b, b - a);
}

const struct event *clock_watch_check(struct clock_watch *watch)
{
	const struct event_clock *logged = &watch->logged.clock;
	uint64_t expirations;

	/* The read fails with ECANCELED after a step, and the timer then has to be set again. */
	bool has_stepped =
		read(watch->step_fd, &expirations, sizeof(expirations)) < 0 && errno == ECANCELED;
	if (has_stepped)
		await_step(watch->step_fd);
	else if (clock_now() >= watch->kernel_read_at + KERNEL_CLOCK_PAUSE)
		read_kernel_clock(watch);

	struct event now = read_clocks(watch);
	uint64_t elapsed = now.time - watch->logged.time;
	if (distance(now.clock.realtime - logged->realtime, elapsed) <= STEP_MIN &&
	    distance(now.clock.boottime - logged->boottime, elapsed) <= STEP_MIN &&
	    distance(now.clock.kernel_log_offset, logged->kernel_log_offset) <= 2 * STEP_MIN)
		return NULL;
	if (has_stepped)
		watch->kernel_read_at = 0; /* It may have been a suspend. */
	watch->logged = now;
	return &watch->logged;
}
