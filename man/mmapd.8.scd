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
memory mappings of the chosen processes to a rotating log, together with samples
of their call stacks. It does not restart or stop the processes, and preloads
nothing into them. *mmapctl*(1) reads the log, even while *mmapd* is writing it.

An event normally reaches the log within one second. From then on it can be
read, and it survives if *mmapd* is killed. Whenever *mmapd* may have missed a
change, it logs a _gap_. If a gap could affect an answer, *mmapctl* warns on
standard error and sets *certain* to false in its JSON.

*mmapd* is tested on Linux 6.1 and later. An unprivileged user can record their
own processes if _kernel.perf_event_paranoid_ is 2 or lower. *mmapd* then finds
removed mappings by polling (see *--unmaps*). Run *mmapd --check* to see what a
host allows. *mmapd* refuses to run in a time namespace that shifts its clocks,
but can record processes in one.

The terms used here are defined in _docs/glossary.md_.

# OPTIONS

A _SIZE_ is written as 4096, 64K, 1.5G or 10MiB. Every unit is a power of 1024.
A _SPAN_ is written as 500ms, 90s, 5min, 2h, 7d or "1h 30min". A _SPAN_ without
a unit is in seconds.

## Which processes to record

Choose one of these four targets.

*-p*, *--pid* _N_[,_N_...]
	Record these processes, all their threads, and their descendants, whether those
	are running already or start later. *mmapd* leaves itself out.
	A thread id selects the thread's whole process. *mmapd* exits when the last
	recorded process has ended.

*-a*, *--all*
	Record every process in the PID namespace of *mmapd*. If that namespace's
	init is outside the cgroup namespace of *mmapd*, as in a container with the
	host's PIDs, *mmapd* joins init's. That takes *CAP_SYS_ADMIN*.

*--cgroup* _PATH_
	Record the processes in a cgroup (v2) and in the cgroups below it. _PATH_ is
	the cgroup's name as in _/proc/PID/cgroup_, or its directory.

*--* _COMMAND_ [_ARG_...]
	Start _COMMAND_, and record it and its children from its first instruction
	until it ends. It gets the caller's credentials, standard streams, signal
	mask and resource limits.

*--no-children*
	With *--pid* or _COMMAND_, record no other process, whether it is running
	already or starts later.

## What to record

*-F*, *--frequency* _HZ_
	Take _HZ_ call stack samples per second of CPU time. 0 turns CPU sampling
	off. Default: 99, or 19 with *--all* or *--cgroup*.

*--stack-size* _SIZE_|auto
	Copy this much of the stack with each CPU sample, for unwinding; at most
	64K. Frames beyond the copy can be found only through frame pointers. The
	default, *auto*, copies as much as each stack has: up to 272K with BPF, and
	64K without. *--map-stacks*, *--heap* and *--faults* copy at most 8K.

*--runtimes* _LIST_|none
	Read the frames of these runtimes: *python*, *java* and *node*, separated by
	commas. The default is all three. See *Python, Java and Node.js* below.

*--map-stacks*[=_SIZE_]
	Record the call stack that creates each mapping of at least _SIZE_. Without
	_SIZE_, do so for every mapping. This requires tracing (see *--unmaps*).
	Default: off.

*--faults* _N_
	Sample one page fault in _N_, with the faulting address. Default: off.

*--heap*[=_SIZE_]
	Follow malloc and its relatives, and record the call stack of one allocation
	for each _SIZE_ bytes; see *The heap*. This slows every allocation. It
	requires BPF, and does not go with *--all*. Default: off; _SIZE_ is 256K.

*--no-data*
	Log executable mappings only. This applies both to mappings that the kernel
	reports and to those read from _/proc_.

*--duration* _SPAN_
	Stop after this long, as if *mmapd* had received SIGTERM. A _COMMAND_ is
	sent SIGTERM.

## Overhead

*--unmaps* *auto*|*trace*|*poll*
	Choose how *mmapd* learns that a mapping was removed.

	*trace* uses BPF programs in the kernel, and is exact. It requires a kernel
	with BTF, and either root or both *CAP_BPF* and *CAP_PERFMON*.

	*poll* reads _/proc/PID/maps_ repeatedly. *mmapd* then knows only that a
	removal happened between two readings. In this mode it loads no BPF program,
	unless *--faults*, *--heap* or *--config* is given.

	*auto*, the default, traces if the host allows it. Otherwise *mmapd* polls,
	and prints the reason.

*--attach* *auto*|*task*|*cpu*
	Choose how *mmapd* opens its perf events for *--pid* and _COMMAND_.

	*task* opens events on each recorded thread, so they cost other processes
	nothing. They take threads × CPUs file descriptors, and make thread creation
	slower. They miss some CPU time; see *CPU time*.

	*cpu* opens events on each CPU. This requires privilege.

	*auto*, the default, chooses *task* if *cpu* is not permitted. With privilege,
	it samples on each CPU, so that short-lived threads get their true share. It
	watches mappings on each thread if that needs few events, and otherwise on
	each CPU.

*--budget* _PERCENT_
	Limit *mmapd* to this share of the host's total CPU time; see *BUDGET*. 0
	means no limit. With *--all* or *--cgroup*, the default is 1% of all CPUs or
	5% of one core, whichever is more. Otherwise there is no limit by default.

*--heap-cost* _PERCENT_
	Stop following the heap of a process once that has taken more than this share
	of its CPU time, and more than 5% of a core, for four seconds. *none* never
	stops. Default: 25.

*--buffer-size* _SIZE_
	Set the size of the ring buffers through which the kernel passes records to
	*mmapd*. Each CPU has two: one for mappings and one for samples. _SIZE_ is
	rounded up to a power of two, and the ring for samples gets at least 128K.
	Ring buffers count as locked memory. The default depends on the number of
	CPUs.

## The log

*-D*, *--log-dir* _DIR_
	Write the log in _DIR_, and create _DIR_ if necessary. *mmapd* continues a
	log that is already there, and leaves other files alone. If root records
	into another user's directory, the log belongs to that user. Default:
	*$LOGS_DIRECTORY* if it is set, otherwise _./mmapd.data_.

*--rotate-size* _SIZE_, *--rotate-interval* _SPAN_
	Start a new log file, called a _segment_, when the current one reaches this
	size or this age. Defaults: 16M and 1h.

*--max-size* _SIZE_, *--max-age* _SPAN_
	Delete the oldest segments to keep the log within this size and this age.
	The limits cover the whole log, including the current segment and the stored
	symbol tables. Defaults: 1G and 14d.

## Other options

*--config* _FILE_
	Read options from _FILE_; see *mmapd.conf*(5). Options on the command line
	override it. Without *--config*, *mmapd* reads no configuration file.

*--metrics-file* _FILE_
	Write Prometheus metrics to _FILE_; see *METRICS*.

*--host* _NAME_
	Record _NAME_, up to 64 bytes, as the host's name. The default is its
	hostname, which in a container is the container's.

*--kubelet-root* _CGROUP_
	The kubelet's *--cgroup-root*. *mmapd* names the Kubernetes pods whose
	cgroups are at the top of the hierarchy, below systemd slices, or below
	_CGROUP_. It reads the names from _/var/log/pods_ and _/var/log/containers_.

*--check*
	Test whether this host can record with the other options given, but record
	nothing. Each finding is printed as *ok*, *limited* or *FAILED*, with a
	remedy for each problem. The exit status is 1 if recording would fail.
	Without a target, *mmapd* tests whether it could record a _COMMAND_.

*-q*, *--quiet*
	Print only warnings and errors.

*-h*, *--help*, *-V*, *--version*
	Print a summary of the options, or the version, and exit.

# WHAT IS RECORDED

## Mappings

The kernel's perf events report each new mapping, each change of permissions,
and the growth of heaps and stacks. By default they cover executable mappings
only. *mmapd* sets their _mmap_data_ flag to get all the others as well: files
mapped for reading or writing, anonymous memory, heaps and stacks, SysV and
POSIX shared memory, and memfds. The log does not say what a mapping contains,
or which of its pages are resident.

Perf events do not report removals. To trace those, *mmapd* loads a BPF program
that runs when a thread releases its process's mmap lock. The program reports
*munmap*, *mremap*, *brk*, *shmdt*, *io_destroy*, *MAP_FIXED*, the holes that
the ELF loader leaves, and what *fork* copies. It covers 32-bit processes too.
System calls that do not take the mmap lock are not slowed. The measured costs
are in _docs/performance.md_.

The program is normally attached to the mmap lock's tracepoint. Before Linux
6.14 that tracepoint is slow, because it takes a global lock each time it fires.
On Linux 6.1 it also fires for every page fault on the host. So before 6.14,
*mmapd* hooks the kernel functions that release a semaphore instead, which adds
a little time to each write to a file. It still has to use the tracepoint if the
kernel is fully preemptible (_preempt=full_) or has no function tracer, and for
*--map-stacks*. *--check* shows which hook is in use.

Since Linux 7.0 the kernel can preempt such a program, and then skips it for
other threads on that CPU. So a spare copy runs behind it, and does the work
that was skipped. If both are preempted at once, that is an _untraced_ gap. The
program of *--map-stacks* has no spare: a mapping that it misses has no stack.

At startup, *mmapd* tests tracing: it makes a few mapping calls itself, and
checks the records that they produce. If the records are wrong, it proceeds as
on a kernel without BPF.

## Processes

With BPF, a program in the kernel decides at each fork whether the child is to
be recorded. So even during a gap, *mmapd* neither loses track of a descendant
nor misses the reuse of a pid. It logs a process's cgroup when the process is
created, and whenever the process moves to another cgroup.

Without BPF, *mmapd* reads a process's cgroup from _/proc_ after an exec, and
about once a second. A process that lives for less than about 0.2 s may then be
logged with its parent's cgroup.

## Exactness with tracing

An answer that is marked *certain* matches what _/proc/PID/maps_ showed at that
moment. It has the same pages, permissions, shared or private flag, file and
offset. It may differ in three ways:

- Adjacent mappings with the same attributes may be split into lines
  differently.
- The labels _[heap]_, _[stack]_ and _[anon:...]_ may be on different anonymous
  ranges.
- A file may have another of its names. It keeps the path that it had when it
  was mapped, even if it is renamed or deleted. On overlayfs, some kernels from
  6.8 to 6.17 report the device, inode and path of the file in its layer.

*mmapd* checks its own picture of each process in two ways.

First, each BPF record carries the kernel's count of the process's mapped pages,
and *mmapd* compares its own count with it. If they differ, *mmapd* rereads
_/proc/PID/maps_, normally within half a second. Answers about the process are
uncertain from the last time that the counts agreed until that reading.

Second, *mmapd* compares each process whose mappings have changed with _/proc_
every ten minutes. If it finds a difference, it logs the difference, and a gap
that reaches back to the previous comparison.

The records cannot fully describe three kinds of change, so these also leave a
process uncertain until *mmapd* has reread _/proc_:

- mapping a file whose path is longer than 4088 bytes;
- the growth of a stack, when another process causes it;
- an *mremap* that spans more than 64 mappings and holes.

## Exactness with polling

No answer is certain with polling. *mmapd* rereads the maps of a process five
times a second while the process is creating mappings, and about every three
seconds while it is quiet. It reads less often if there are more than 100
processes, or if a process has so many mappings that reading them would take
more than 5% of a core.

A removal is logged with the interval in which it happened. A mapping that moved
is logged as a removal and a new mapping.

## Threads that start while mmapd attaches

With per-thread perf events, a thread that starts while *mmapd* is attaching
inherits none. *mmapd* finds such threads and attaches to them, however long
their creation takes. The process is uncertain until every thread is known to
have its events. *--attach=cpu* has no such race.

## CPU time

With privilege, *mmapd* samples each CPU, and every thread gets its true share.
Sampling of a running process begins once its mappings have been read.

Without privilege, or with *--attach=task*, each new thread starts a fresh
sampling period, so one that runs for less than a period is never sampled. An
unprivileged user also gets no samples inside the kernel. *mmapd* therefore
compares its samples with the kernel's count of CPU time, and logs the remainder
as a function named *[unsampled]*, one to three seconds after it was used. The
remainder of a process that has exited stands under its parent, below
*[exited children]*.

## Python, Java and Node.js

Stacks have the functions, files and lines of CPython, HotSpot and Node.js among
their native frames. The programs need no flags and no restart, and *mmapd* never
stops them or writes to them.

Python takes BPF. For Java and Node.js, *mmapd* reads the process's memory, which
takes root or the right to trace it. At most 128 such processes are read at a
time.

A runtime that cannot be read keeps its native frames. A *runtime* event gives
the reason, which *mmapctl status* and *mmapctl top* show. _docs/runtimes.md_ in
the source lists the versions and the limits.

## Synthesized events

*mmapd* reads _/proc_ to learn about mappings that existed before the recording
began, or that changed during a gap. It marks the resulting events as
*synthesized*. They have the right addresses, permissions, file and offset, but
these limits:

- They do not say when a mapping was made, or by which thread, system call or
  call stack.
- Adjacent mappings with the same attributes appear as one.
- A mapping that was both created and removed while *mmapd* could not see it is
  missing.

## How processes end

With BPF, *mmapd* logs each process's exit status and peak resident size, and
the signal that ended it. For a crash it unwinds up to 256K of the thread's
stack, or a quarter of *--buffer-size* if that is less. A signal that does not
end the process is not logged. Without BPF, only the status of _COMMAND_ is
known.

While it traces, *mmapd* also logs each *mmap*, *mremap* or *brk* that
*RLIMIT_AS*, *RLIMIT_DATA* or *vm.max_map_count* refused, and each anonymous
*mmap* that was refused for lack of memory or addresses. It reads
_vm.max_map_count_ and _vm.overcommit_memory_ when it starts or reloads.

## Resident memory

*mmapd* reads the resident memory of a process about once a second while that
changes or the process runs. When it records many processes, it reads each one
less often. At most every five seconds it also reads *RLIMIT_AS* and the memory
limits of the process's cgroups, in cgroup v2 or v1.

## The heap

*--heap* puts uprobes on the malloc family of each recorded process: that of
glibc, musl, jemalloc, tcmalloc and mimalloc, with their operators new and
delete. A static program needs its symbol table, and a 32-bit program is not
followed. Only sampled blocks and their frees reach the log. No other process is
slowed, and the probes end with *mmapd*, however it ends.

*mmapd* says what a malloc costs when it starts, what share of the process's CPU
time that is a moment later, and the total when it ends. The measured cost is in
_docs/performance.md_. At most 1024 processes are followed at a time.

_COMMAND_ is followed from its first instruction. A forked child, and an
allocator that is loaded later, get their probes after some milliseconds. Before
Linux 6.10 that can take a second while other processes are ending.

No C++ exception can pass a return probe. So if the operator new of jemalloc,
tcmalloc or mimalloc throws *bad_alloc*, the program may terminate instead of
catching it. The usual operator new is not affected. For the same reason, a CPU
sample that is taken inside a probed call can have a truncated stack.

## Time

The kernel tells *mmapd* at once when the wall clock is stepped. *mmapd* also
logs how far the clock of the kernel's log has drifted, so that a timestamp from
*dmesg*(1) leads to the right moment.

## Gaps

Each gap in the log has one of these causes:

[[ *Cause*
:[ *What happened*
|  overflow
:  A ring buffer was full. A larger *--buffer-size* helps with bursts.
|  shed
:  *mmapd* dropped samples in order to keep up with mappings.
|  throttled
:  The kernel limited the sampling rate; see _kernel.perf_event_max_sample_rate_.
|  late
:  A record arrived more than 150 ms after its timestamp, for example from a stalled virtual CPU. While *mmapd* starts, stops or falls behind, the limit is 15 ms.
|  restart
:  *mmapd* was not running.
|  disk
:  *mmapd* could not write the log.
|  hotplug
:  A CPU was added or came online, and ran for up to a second before *mmapd* watched it.
|  lost-sight
:  A process left the recorded cgroup, or ran without perf events. The latter happens after a set-user-ID exec, or when a thread starts while *mmapd* attaches.
|  untraced
:  No record described a change, or *mmapd*'s count of mapped pages differed from the kernel's, or the kernel skipped a run of a BPF program.

# BUDGET

Once a second, *mmapd* compares the CPU time of its processes (see *THE
SERVICE*) with *--budget*. A burst may exceed the budget by ten seconds' worth
of it. If usage stays over the budget after that, *mmapd* moves to the next
level every two seconds, and prints a warning. Each level records less:

[[ *Level*
:[ *What mmapd records*
|  0
:  Everything that the options ask for.
|  1
:  A quarter of the CPU samples and page fault samples.
|  2
:  A sixteenth of those samples, and no call stacks for mappings.
|  3
:  As level 2, but it polls for removals, even with *--unmaps=trace*.

*mmapd* skips a level that would change nothing. It enters level 3 only if it
is spending the time on processing events, and not on storing the symbols of new
executables. It stores those once for each executable, at every level.

When usage has stayed below half the budget for five seconds, *mmapd* moves back
one level. Each time that puts it over the budget again, the wait doubles, up to
about ten minutes.

The budget is not a hard limit. *mmapd* records new mappings at every level, so
a flood of them can exceed it. It also does not count the time that the kernel
spends producing records in the context of other processes.

# METRICS

With *--metrics-file*, *mmapd* replaces the file atomically every five seconds.
The file is meant for the textfile collector of node_exporter, and is
world-readable. Example alerts are in
_/usr/share/doc/mmapd/examples/alerts.yml_.

*mmapd_events_total*{type}, *mmapd_gaps_total*{cause}
	The events and the gaps logged since *mmapd* started.

*mmapd_lost_records_total*{cause}
	The records lost since *mmapd* started, where they could be counted.

*mmapd_size_mismatches_total*
	How often *mmapd*'s count of a process's mapped pages differed from the
	kernel's.

*mmapd_lag_seconds*
	How far the log is behind the present.

*mmapd_updated_timestamp_seconds*
	When the metrics file was written.

*mmapd_cpu_seconds_total*, *mmapd_resident_bytes*
	The CPU time and resident memory of the recorder and the broker together.

*mmapd_log_bytes*
	The size of the log.

*mmapd_log_writable*
	1 normally, and 0 while writes to the log fail.

*mmapd_sample_frequency_hertz*, *mmapd_budget_level*
	The current sampling frequency and budget level.

*mmapd_unmaps_traced*
	1 while *mmapd* traces removals, and 0 while it polls for them.

*mmapd_processes*
	The number of live processes being recorded.

*mmapd_process_mappings*{pid,comm}
	The number of mappings of each of the five processes that have the most.

*mmapd_mappings_limit*
	The kernel's limit on that number, _vm.max_map_count_.

*mmapd_process_resident_growth_bytes_per_second*{pid,comm}
	For the five processes whose resident memory grows fastest, the rate over at
	most the last ten minutes.

*mmapd_process_resident_bytes*{pid,comm}
	The resident memory of those.

*mmapd_process_memory_limit_bytes*{pid,comm}, *mmapd_process_memory_limit_seconds*{pid,comm}
	Their cgroup's limit or *RLIMIT_AS*, whichever is nearer, and how long it is
	until they meet it.

*mmapd_fatal_signals_total*{reason}
	The processes that crashed or were killed, by the reasons of *mmapctl why*.

# SIGNALS

*SIGTERM*, *SIGINT*
	Stop recording. *mmapd* empties the ring buffers, writes all pending events
	and closes the log.

	A _COMMAND_ receives the signal too, and is recorded for up to one more
	second. *mmapd* then waits for it to end, and forwards any further SIGTERM
	or SIGINT to it.

*SIGUSR1*
	Start a new segment.

*SIGHUP*
	Reload the file given with *--config*. *mmapd* applies the new values of
	*frequency*, *unmaps*, *map-stacks*, *faults*, *heap*, *heap-cost* and
	*budget*, and the limits for rotation and retention. Reloading causes no gap
	in the mappings. If it fails, *mmapd* keeps the old settings.

# THE SERVICE

_mmapd.service_ reads _/etc/mmapd.conf_, and by default records the whole host
to _/var/log/mmapd_. The Debian package starts the service. After *meson
install*, start it with:

```
systemd-sysusers && systemctl enable --now mmapd
```

The service runs as the user *mmapd*. Members of the group *mmapd* can read the
log. The log shows the addresses of every process, so grant that group as
carefully as *adm*.

*mmapd* sends *READY=1* to *$NOTIFY_SOCKET* once its perf events are enabled and
its first snapshot of _/proc_ is in the log.

*mmapd* runs as several processes. The _broker_, named *mmapd-broker*, keeps the
capabilities that are needed on this host, and answers a fixed set of requests.
The _recorder_ has no capabilities, and parses the files and stacks of other
processes. It can reach no files but those of its own directories. Each Java or
Node.js process has a _reader_, *mmapd-reader*, which can read that process's
memory and nothing else; *mmapd-launcher* starts these. All run under seccomp,
and none dumps core.

The recorder notifies systemd's watchdog only while it is making progress with
events and the broker answers. If either of the two dies or hangs, systemd
restarts the service. The interruption is logged as a gap with the cause *restart*.

# EXIT STATUS

Without a _COMMAND_, the status is 0 on success, 1 on failure, and 2 for an
invalid command line or configuration file.

With a _COMMAND_, *mmapd* exits with the command's status, or with 128 plus the
number of the signal that killed it. The status is 125 if *mmapd* itself failed,
126 if the command could not be run, and 127 if it was not found. Once the
command has started, a failure of *mmapd* never terminates it.

# EXAMPLES

Record a build, and see where its time went:

```
mmapd -- make -j8
mmapctl top
```

Find out which code makes a running server grow:

```
mmapd --pid 4242 --map-stacks=64K --heap --duration 10min
mmapctl growth 4242
```

Keep a week of one service's mappings, without samples:

```
mmapd --cgroup /system.slice/nginx.service -F 0 --max-age 7d
```

# SEE ALSO

*mmapctl*(1), *mmapd.conf*(5), *mmapd-log*(5), *libmmapd*(3),
*perf_event_open*(2), *proc*(5)
