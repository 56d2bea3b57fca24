mmapd(8)

# NAME

mmapd - record what processes map and unmap, and where their CPU time goes

# SYNOPSIS

*mmapd* [_OPTION_...] *--pid* _N_[,_N_...]++
*mmapd* [_OPTION_...] *--cgroup* _PATH_++
*mmapd* [_OPTION_...] *--all*++
*mmapd* [_OPTION_...] *--* _COMMAND_ [_ARG_...]

# DESCRIPTION

*mmapd* is a flight recorder for address spaces. It writes every change to the
mappings of the chosen processes, and samples of their call stacks, to a
rotating log. *mmapctl*(1) reads the log, also while it is being written. The
processes are not restarted, preloaded or stopped.

An event is normally readable, and safe from a kill, within one second.
Whatever may have hidden a change is logged as a gap, and each answer that a gap
touches says so.

It is tested on Linux 6.1 and later. Without privilege it records the user's own
processes, where _kernel.perf_event_paranoid_ is at most 2, and polls for
unmaps. *--check* says what a host allows.

# OPTIONS

A _SIZE_ is written as 4096, 64K, 1.5G or 10MiB; every unit is a power of 1024.
A _SPAN_ is written as 500ms, 90s, 5min, 2h, 7d or "1h 30min"; a lone number
counts seconds.

## Whom to record

*-p*, *--pid* _N_[,_N_...]
	These processes, all their threads, and the children that they start. A
	thread's id stands for its process. Ends when the last is gone.

*-a*, *--all*
	Every process in the PID namespace of *mmapd*.

*--cgroup* _PATH_
	A cgroup v2 subtree, named as in _/proc/PID/cgroup_ or by its directory.

*--* _COMMAND_ [_ARG_...]
	Starts it with the caller's credentials, streams, signal mask and limits,
	and records it and its children from its first instruction until it ends.

## What to record

*-F*, *--frequency* _HZ_
	Samples for each second of CPU time; 0 for none. Default: 99, or 19 with
	*--all* or *--cgroup*.

*--stack-size* _SIZE_
	How much of the stack a sample copies for unwinding, up to 64K. Beyond it,
	frames are found by frame pointer only. Default: 16K.

*--map-stacks*[=_SIZE_]
	Record the call stack of each mapping of at least _SIZE_, or of every one.
	Needs tracing. Default: off.

*--faults* _N_
	Sample one page fault in _N_, with its address. Default: off.

*--no-data*
	Write executable mappings only, live and synthesized alike.

*--duration* _SPAN_
	Stop after this long, as on SIGTERM. A _COMMAND_ is sent that signal.

## At what cost

*--unmaps* *auto*|*trace*|*poll*
	*trace* takes removals from BPF programs in the kernel. It is exact, and needs
	root or *CAP_BPF* with *CAP_PERFMON*, and a kernel with BTF. *poll* finds them
	by reading _/proc_ again, so it knows only between which two times they
	happened. *auto*, the default, traces where it can, and otherwise polls and
	says why. With *poll*, no BPF program is loaded unless *--faults* or *--config*
	is given.

*--attach* *auto*|*task*|*cpu*
	Which kind of event serves *--pid* and _COMMAND_. Events for each *task*
	spare other processes, but take threads × CPUs descriptors and slow the
	creation of threads. Events for each *cpu* need privilege. *auto*, the
	default, uses the first kind while it stays cheap.

*--budget* _PERCENT_
	The share of all the host's CPUs that *mmapd* may use; 0 for no limit. See
	*BUDGET*. Default: with *--all* or *--cgroup* 1, but at least 5% of one
	core; else no limit.

*--buffer-size* _SIZE_
	The size of each CPU's two rings, for mappings and for samples, rounded up to
	a power of two; the second has at least 128K. Rings are locked memory.
	Default: by the number of CPUs.

## The log

*-D*, *--log-dir* _DIR_
	Created if need be. An existing log is continued, and other files are left
	alone. Default: *$LOGS_DIRECTORY*, else _./mmapd.data_. If root records into
	another user's directory, the log belongs to that user.

*--rotate-size* _SIZE_, *--rotate-interval* _SPAN_
	When a new segment is begun. Defaults: 16M and 1h.

*--max-size* _SIZE_, *--max-age* _SPAN_
	The oldest segments are removed to keep the whole log, active segment and
	symbol store included, within these. Defaults: 1G and 14d.

## Other

*--config* _FILE_
	Read options from this file; see *mmapd.conf*(5). Flags win. No file is read
	without it.

*--metrics-file* _FILE_
	Keep Prometheus metrics in this file; see *METRICS*.

*--check*
	Try the other options against this host, print what is *ok*, what is
	*limited* and what *FAILED*, each with its remedy, and record nothing. Exits
	with 1 if recording would fail. With no target it tries a _COMMAND_.

*-q*, *--quiet*
	Print only warnings and errors.

*-h*, *--help*, *-V*, *--version*

# WHAT IS RECORDED

## Mappings

The kernel reports each new mapping, each change of permissions, and the growth
of heaps and stacks. By itself it reports executable mappings only. *mmapd* also
sets _mmap_data_, which adds all the others: files mapped for reading or writing,
anonymous memory, heaps and stacks, SysV and POSIX shared memory, and memfds. It
says nothing of what is in them, or of which pages are resident.

The kernel has no record for a removal. Tracing adds a BPF program that runs when
a thread releases its process's mmap lock. It reports *munmap*, *mremap*, *brk*,
*shmdt*, *io_destroy*, *MAP_FIXED*, the holes that the ELF loader leaves, and
what *fork* copies, for 32-bit processes too. System calls that do not take that
lock are not slowed. The costs are measured in _docs/performance.md_.

Before Linux 6.14, the lock's tracepoint takes a global lock each time it fires,
and on 6.1 it fires for every page fault on the host. On those kernels *mmapd*
hooks the functions that release a semaphore instead, which adds a little to
each write to a file. It has to use the tracepoint if the kernel preempts itself
(_preempt=full_) or has no function tracer, and for *--map-stacks*. *--check*
says which hook is in use.

At its start, *mmapd* makes a few calls of its own and checks their records. If
they are wrong, it treats the kernel as one without BPF.

## Processes

With BPF, the kernel decides at each fork whether the child is recorded. So a gap
cannot lose a descendant, or hide that a pid has been used again. A process's
cgroup is logged at its birth and at each move.

Without BPF, the cgroup is read from _/proc_ after an exec and about once a
second. A process that lives for less than about 0.2 s can then keep its
parent's.

## Exactness

With tracing, a *certain* answer has the same pages, permissions, shared or
private flag, file and offset as _/proc/PID/maps_ had. It does not promise where
the kernel splits two like neighbours; which anonymous range it labels _[heap]_,
_[stack]_ or _[anon:...]_; or the new name of a file that was renamed or
deleted while it was mapped.

Each BPF record carries the kernel's count of mapped pages, and *mmapd* compares
its own with that. If they differ, the process is uncertain from the last time
that they agreed until a reading of _/proc_ has settled it, normally within half
a second. A path longer than 4088 bytes, a stack that another process made grow,
and an *mremap* across more than 64 mappings and holes also take such a reading.
Any process that has changed is compared with _/proc_ every ten minutes. What
that finds is logged with a gap that reaches back to the last comparison.

With events for each task, a thread that is born while *mmapd* attaches may lack
them. So the threads are listed again 20 ms later. If one may have been missed,
the process is uncertain, and *mmapd* keeps attaching until each thread is known
to have its events. That lasts as long as threads start one another in a chain,
each within 20 ms of its own start. This takes for granted that no thread needs
over 20 ms to be created; if one did, a check would find what it changed.
*--attach=cpu* has no such race.

With polling, a process that maps is read again five times a second, and a quiet
one every three seconds; less often beyond 100 processes. No answer is certain.
A removal carries the interval in which it happened, and a move shows as a
removal and a new mapping.

## Synthesized events

What was there before the recording, or changed in a gap, is read from _/proc_
and marked *synthesized*. Such an event has the right addresses, permissions,
file and offset. It cannot know when the mapping was made, by which thread or
call, or from which stack; like neighbours come as one; and whatever came and
went in between is missing. A path that holds the four characters _\\012_ is
taken to hold a line break.

A process's resident size is read about once a second while it runs, and more
seldom among many.

A step of the wall clock is noticed within a second; events until then keep the
old clock's time.

## Gaps

[[ *Cause*
:[ *What happened*
|  overflow
:  A ring was full. A larger *--buffer-size* helps with bursts.
|  shed
:  Samples were dropped, to keep up with mappings.
|  throttled
:  The kernel held samples back; see _kernel.perf_event_max_sample_rate_.
|  late
:  A record came more than 150 ms after its time, as from a stalled virtual CPU.
|  restart
:  *mmapd* was not running.
|  disk
:  The log could not be written.
|  hotplug
:  A CPU came online, and ran for up to a second unwatched.
|  lost-sight
:  A process left the cgroup, or lacked its events, as after a setuid exec or a race with new threads.
|  untraced
:  A change that no record describes, a size that differs from the kernel's, or a run of a BPF program that the kernel skipped.

A CPU that was not even present at the start ends the recording with an error;
the service then starts again, and covers it.

# BUDGET

*mmapd* measures the CPU time of its two processes once a second. A burst may
use ten seconds' worth of the budget. While it stays above, it goes down one
level every two seconds, and says so:

[[ *Level*
:[ *Records*
|  0
:  what was asked for
|  1
:  a quarter of the CPU and fault samples
|  2
:  a sixteenth of them, and no stacks of mappings
|  3
:  the same, and polls for unmaps, even with *--unmaps=trace*

Level 3 is taken only if events are what costs the time, and not the symbols of
new executables, which are stored once and at every level.

After five seconds below half the budget it goes up one level. That wait
doubles each time the step proves premature, up to about ten minutes. New
mappings are recorded at every level, so a storm of them can exceed the budget.
The time that the kernel spends on events within other processes is not counted.

# METRICS

The file is replaced atomically every five seconds, for the textfile collector
of node_exporter. Anyone can read it. Example alerts are in
_/usr/share/doc/mmapd/examples/alerts.yml_.

*mmapd_events_total*{type}, *mmapd_gaps_total*{cause}, *mmapd_lost_records_total*{cause}
	What was recorded and what was missed since the start.

*mmapd_size_mismatches_total*
	How often a process's recorded size was not the kernel's.

*mmapd_lag_seconds*, *mmapd_updated_timestamp_seconds*
	How far the log is behind the clock, and when the file was written.

*mmapd_cpu_seconds_total*, *mmapd_resident_bytes*
	What the recorder and the broker use together.

*mmapd_log_bytes*, *mmapd_log_writable*
	The size of the log; 0 while writes to it fail.

*mmapd_sample_frequency_hertz*, *mmapd_unmaps_traced*, *mmapd_budget_level*
	What is in force now.

*mmapd_processes*
	The living processes that are being recorded.

*mmapd_process_mappings*{pid,comm}, *mmapd_mappings_limit*
	The five processes with the most mappings, and _vm.max_map_count_.

# SIGNALS

*SIGTERM*, *SIGINT*
	Drain, write everything and close the log. A _COMMAND_ gets the signal too,
	and is recorded for up to a second more. *mmapd* then waits for it to end,
	and passes on further signals of these two kinds.

*SIGUSR1*
	Begin a new segment.

*SIGHUP*
	Read the configuration file again, and apply frequency, unmaps, map stacks,
	faults, budget, rotation and retention, with no gap in mappings. After an
	error the old settings stay.

# THE SERVICE

_mmapd.service_ records the whole host to _/var/log/mmapd_, as _/etc/mmapd.conf_
says. The Debian package starts it. After *meson install*:

```
systemd-sysusers && systemctl enable --now mmapd
```

It runs as the user *mmapd*, and members of the group *mmapd* can read the log.
The log shows every process's addresses, so treat that group like *adm*.

*READY=1* is sent to *$NOTIFY_SOCKET* once events are live and the first
snapshot is in the log. The watchdog is fed only while events keep settling and
the broker answers. If either process dies or hangs, systemd starts both again,
and the pause is a gap with the cause *restart*.

There are two processes. *mmapd-broker* keeps the capabilities that this host
needs, and answers a fixed set of requests. The recorder, which parses what
other processes control, has none. Both run under seccomp, and neither dumps
core.

# EXIT STATUS

0; 1 on failure; 2 for a wrong call or a wrong configuration file.

With a _COMMAND_ it is that command's, or 128 plus the signal that ended it;
125 for a failure of *mmapd*; 126 if the command cannot be run; 127 if it is not
found. A failure of *mmapd* never ends a command that has started.

# EXAMPLES

Record a build, and see where its time went:

```
mmapd -- make -j8
mmapctl top
```

Find out which code makes a running server grow:

```
mmapd --pid 4242 --map-stacks=64K --duration 10min
mmapctl growth 4242
```

Keep a week of one service's mappings, without samples:

```
mmapd --cgroup /system.slice/nginx.service -F 0 --max-age 7d
```

# SEE ALSO

*mmapctl*(1), *mmapd.conf*(5), *mmapd-log*(5), *libmmapd*(3),
*perf_event_open*(2), *proc*(5)
