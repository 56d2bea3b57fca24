libmmapd(3)

# NAME

libmmapd - read the logs of mmapd

# SYNOPSIS

```
#include <mmapd.h>

cc program.c $(pkg-config --cflags --libs libmmapd)
```

# DESCRIPTION

libmmapd gives C programs the *events*, *maps*, *resolve*, *usage* and *why*
queries of *mmapctl*(1). Both use the same code, so the results mean the same. _mmapd.h_
documents every field.

```
int  mmapd_log_open(const char *dir, struct mmapd_log **ret,
                    struct mmapd_error *err);
int  mmapd_log_span(const struct mmapd_log *log, struct mmapd_time *ret_since,
                    struct mmapd_time *ret_until, struct mmapd_error *err);
void mmapd_log_close(struct mmapd_log *log);
```

*mmapd*(8) may append to an open log, rotate it and delete its old segments.
Each query has its own cursor, and sees the log as it is when the query is made.

[[ *Cursor*
:[ *Returns*
:< *Once for each*
|  *mmapd_events*
:  *mmapd_event*
:  selected event, in order
|  *mmapd_maps*
:  *mmapd_mapping*
:  line of _/proc/PID/maps_ at one instant
|  *mmapd_resolve*
:  *mmapd_occupant*
:  address, with the mapping that covers it or last covered it
|  *mmapd_usage*
:  *mmapd_usage_point*
:  interval in the life of a process
|  *mmapd_endings*
:  *mmapd_ending*
:  process that *mmapctl why* would list, with how it ended

Every cursor has four functions, shown here for maps:

```
int  mmapd_maps_open(const struct mmapd_log *log,
                     const struct mmapd_query *query,
                     struct mmapd_maps **ret, struct mmapd_error *err);
int  mmapd_maps_next(struct mmapd_maps *maps, const struct mmapd_mapping **ret,
                     struct mmapd_error *err);
const struct mmapd_coverage *mmapd_maps_coverage(struct mmapd_maps *maps);
void mmapd_maps_close(struct mmapd_maps *maps);
```

*mmapd_resolve_open*() also takes an array of addresses and its length.
*mmapd_usage_trend*() returns the rates at which memory and mappings are growing.
*mmapd_events_next_frame*() returns the frames of the last event's stack, one at
a time and innermost first. A frame in Python, Java or JavaScript has its source
file and line.

*Always check the coverage.* A call succeeds even if its result may be wrong or
incomplete. The coverage says whether lost events (a gap), damage to the log or
polling for unmaps affects the result. It also says whether only executable
mappings were recorded. For events, the coverage is final only after
*mmapd_events_next*() has returned 0.

# QUERIES

Zero a *struct mmapd_query*, set its _size_, and then set the fields you need.

_pid_, _comm_, _unit_, _cgroup_, _container_, _pod_, _pod_namespace_
	Filters, as in the options of *mmapctl*(1). _pid_ must name a single
	process, except in a query for events or endings.

_since_, _until_, _at_
	Give a time in one of three ways. Set only _wall_, for a wall-clock time.
	Set only _monotonic_, for CLOCK_MONOTONIC. Or copy the _time_ of an event or
	usage point, which is unambiguous even if the wall clock was set back.
	If a running *mmapd* is about to write the
	requested time, *\_open*() waits up to 2.5 s for it.

_interval_
	The time between usage points, in nanoseconds.

_flags_
	*MMAPD_QUERY_HISTORY* returns every mapping that covered an address, not
	just the last. *MMAPD_QUERY_FOLLOW* allows a query for events to start after
	the current end of the log. With *MMAPD_QUERY_KERNEL_STAMPS*, a _monotonic_
	that is given alone is a timestamp from the kernel log, whose clock drifts.

To follow a log, call *mmapd_events_next*() again after it has returned 0. It
then returns the events written in the meantime. This works with or without
*MMAPD_QUERY_FOLLOW*.

# RETURN VALUE

*\_open*() returns 0. *\_next*() returns 1 for a result, and 0 at the end. On
failure, both return a negative errno and leave their outputs unchanged. Unless
_err_ is NULL, they also store a message there that gives the cause and the
remedy. If *\_next*() fails, close the cursor.

The cursor owns the results that it returns, including their strings. They are
valid until the next call on that cursor.

Paths, names, symbols and error messages can contain any bytes that a recorded
process chose. Escape them before using them in a terminal, a web page or a
database query.

# ERRORS

*ENOENT*
	The directory does not exist.

*EACCES*
	The directory cannot be read.

*ENODATA*
	The directory holds no log.

*EPROTONOSUPPORT*
	The log's format is newer than the library.

*EOPNOTSUPP*
	The query uses a flag or field that is newer than the library.

*EINVAL*
	The query is malformed.

*EDOM*
	_at_ is outside the range from _since_ to _until_.

*E2BIG*
	_interval_ would give more than 100,000 points.

*ESRCH*
	The log has no such process. A query for events returns no events instead.

*ERANGE*
	The time is outside the log.

*ENOMSG*
	The requested data was not recorded.

Other errors, such as *ENOMEM* and *EIO*, come from the system.

# THREADS

Threads can share a log. Use each cursor from one thread at a time. A cursor
stays usable after its log is closed.

The library prints nothing, starts no threads and does not use the network. It
takes function names only from the symbol store in the log directory.

# COMPATIBILITY

The library's symbols are versioned, and released functions keep working. A
struct whose first field is _size_ may gain fields at its end. Before reading a
newer field of a returned struct, check that its _size_ covers that field. Skip
event types that you do not know, and expect new values in _kind_, _call_ and
_detail_.

# EXAMPLE

This fragment prints a process's executable mappings as they were five minutes
ago. For a complete program, see _examples/crash.c_, which is installed with the
documentation.

```
struct mmapd_query query = { .size = sizeof(query), .pid = "4242" };
struct mmapd_log *log = NULL;
struct mmapd_maps *maps = NULL;
const struct mmapd_mapping *mapping;
struct mmapd_error err;

query.at.wall = (time(NULL) - 300) * UINT64_C(1000000000);
int r = mmapd_log_open("/var/log/mmapd", &log, &err);
if (r == 0)
	r = mmapd_maps_open(log, &query, &maps, &err);
if (r == 0)
	while ((r = mmapd_maps_next(maps, &mapping, &err)) > 0)
		if (mapping->perms & MMAPD_PERM_EXEC)
			printf("%" PRIx64 " %s\\n", mapping->start, mapping->path);
if (r < 0)
	fprintf(stderr, "%s\\n", err.message);
else if (!mmapd_maps_coverage(maps)->certain)
	fputs("a gap or polling may have changed this\\n", stderr);
mmapd_maps_close(maps);
mmapd_log_close(log);
```

# SEE ALSO

*mmapctl*(1), *mmapd*(8), *mmapd-log*(5)
