libmmapd(3)

# NAME

libmmapd - read the logs of mmapd

# SYNOPSIS

```
#include <mmapd.h>

cc program.c $(pkg-config --cflags --libs libmmapd)
```

# DESCRIPTION

The library answers the questions of *mmapctl*(1)'s *events*, *maps*, *resolve* and
*usage*, with the same code and the same meaning. _mmapd.h_ describes every field.

```
int  mmapd_log_open(const char *dir, struct mmapd_log **ret, struct mmapd_error *err);
int  mmapd_log_span(const struct mmapd_log *log, struct mmapd_time *ret_since,
                    struct mmapd_time *ret_until, struct mmapd_error *err);
void mmapd_log_close(struct mmapd_log *log);
```

A log may be written, rotated and vacuumed while it is open. Each question sees
it as it is when asked, through a cursor of its own:

[[ *Cursor*
:[ *Lends*
:< *For*
|  *mmapd_events*
:  *mmapd_event*
:  each selected event, in order
|  *mmapd_maps*
:  *mmapd_mapping*
:  each line of _/proc/PID/maps_ at one instant
|  *mmapd_resolve*
:  *mmapd_occupant*
:  each address: what was there, or was there last
|  *mmapd_usage*
:  *mmapd_usage_point*
:  each step of a process's life

Every cursor has four functions, shown here for maps:

```
int  mmapd_maps_open(const struct mmapd_log *log, const struct mmapd_query *query,
                     struct mmapd_maps **ret, struct mmapd_error *err);
int  mmapd_maps_next(struct mmapd_maps *maps, const struct mmapd_mapping **ret,
                     struct mmapd_error *err);
const struct mmapd_coverage *mmapd_maps_coverage(struct mmapd_maps *maps);
void mmapd_maps_close(struct mmapd_maps *maps);
```

*mmapd_resolve_open*() also takes an array of addresses and its length.
*mmapd_usage_trend*() says where the number of mappings is heading.

*Look at the coverage.* It says whether a gap, damage or polling touches the
answer, or data mappings were left out. None of these is an error. The coverage
of events is complete once *mmapd_events_next*() has returned 0.

# QUERIES

Zero a *struct mmapd_query*, set its _size_, and then what you need.

_pid_, _comm_, _unit_, _cgroup_, _container_
	As the options of *mmapctl*(1). Except for events, _pid_ has to name one process.

_since_, _until_, _at_
	Set _wall_ alone; or _monotonic_ alone, as for a stamp from the kernel's log;
	or copy the _time_ of an event or point, which stays exact where the wall
	clock was set back. Opening waits up to 2.5 s for a time that a running
	*mmapd* is about to write.

_interval_
	The step between points of usage, in nanoseconds.

_flags_
	*MMAPD_QUERY_HISTORY* gives every occupant of an address. *MMAPD_QUERY_FOLLOW*
	lets a window of events start after the present end of the log. With or
	without it, *mmapd_events_next*() can be called again after it returned 0, and
	then returns what was written since.

# RETURN VALUE

*\_open*() returns 0, and *\_next*() 1 or, at the end, 0. On failure they return a
negative errno, leave their outputs alone, and put a sentence with the cause and
the remedy in _err_, unless that is NULL. After *\_next*() has failed, close the cursor.

What a cursor lends, strings included, is valid until the next call on it. Paths,
names, symbols and messages can hold any bytes that an observed process chose:
escape them before they reach a terminal, a page or a query.

# ERRORS

*ENOENT*, *EACCES*, *ENODATA*
	The directory is missing, cannot be read, or holds no log.

*EPROTONOSUPPORT*, *EOPNOTSUPP*
	The log, or a flag or field of the query, is newer than the library.

*EINVAL*, *EDOM*, *E2BIG*
	The query is malformed; its _at_ is outside its window; its interval makes
	more than 100,000 points.

*ESRCH*, *ERANGE*, *ENOMSG*
	The log has no such process, the time is outside it, or that was not
	recorded. Events of a process that it lacks are none, and no error.

Others, such as *ENOMEM* and *EIO*, come from the system.

# THREADS

Threads can share a log. A cursor belongs to one thread at a time, and may outlive
its log. The library prints nothing, starts no thread and uses no network: symbols
come from the log's own store.

# COMPATIBILITY

Symbols are versioned, and a released function keeps working. A struct that leads
with _size_ may grow at its end: a program that needs a newer field checks that the
_size_ it was lent covers that. Skip event types that you do not know, and expect new
words in _kind_, _call_ and _detail_.

# EXAMPLE

Prints a process's executable mappings as they were five minutes ago.
_examples/crash.c_, installed with the documentation, is a whole program.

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
