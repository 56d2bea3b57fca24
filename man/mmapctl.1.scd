mmapctl(1)

# NAME

mmapctl - query the mappings and CPU profiles that mmapd recorded

# SYNOPSIS

*mmapctl* [*-D* _DIR_] _COMMAND_ [_OPTION_...] [_ARGUMENT_...]

# DESCRIPTION

*mmapctl* reads the log that *mmapd*(8) writes. It needs only read access to the
log directory, and no running daemon. The log may still be in use, or may be a
copy from another machine. Results go to standard output, and messages to
standard error.

This page uses these terms:

_window_
	The time range that *--since* and *--until* select.

_gap_
	A period in which *mmapd* may have missed events. See *CERTAINTY*.

_snapshot_
	A reading of _/proc/PID/maps_, with which *mmapd* fills in or corrects its
	record of a process. A snapshot is _exact_ if it left no range in doubt.

_checkpoint_
	A copy of the state of all recorded processes, which *mmapd* writes to the
	log from time to time. Reading can start at any checkpoint.

# OPTIONS

Options may come before or after the command. *mmapctl* _COMMAND_ *--help* lists
those that a command accepts. If several filters are given, a process must match
all of them.

*-D*, *--log-dir* _DIR_
	The log directory. The default is _./mmapd.data_ if that exists, and
	otherwise _/var/log/mmapd_.

*-p*, *--pid* _PID_[,_PID_...]
	Select these processes. May be repeated. A command that takes a _PID_
	argument accepts this option in its place.

*--comm* _NAME_
	Select processes by name or shell pattern. The kernel keeps only 15 bytes of
	a name, so a longer _NAME_ is matched by its first 15.

*--unit* _UNIT_
	Select a systemd unit by name or shell pattern. The suffix *.service* is
	optional. A slice selects every unit below it.

*--cgroup* _PATH_
	Select this cgroup (v2) and those below it. The prefix _/sys/fs/cgroup_ is
	optional.

*--container* _ID_
	Select one container. For Docker, Podman, containerd and CRI-O, give a
	prefix of its id. For LXC and systemd-nspawn, give its name. With this
	option, a _PID_ is the pid inside the container.

*--pod* _NAME_; *--namespace* _NAME_
	Select Kubernetes pods, or their namespace, by name or shell pattern.

*-S*, *--since* _TIME_; *-U*, *--until* _TIME_
	Set the window. Both ends are inclusive, and may lie outside the log. If the
	window ends just after the end of a log that is still being written,
	*mmapctl* waits about a second for *mmapd* to write the rest.

*-j*, *--json*
	Print JSON; see *JSON* below.

*-h*, *--help*; *-V*, *--version*
	Show help with examples, or the version.

# ARGUMENTS

_PID_ is a pid, the tid of any thread of the process, or a *process* id from the
JSON output. The kernel reuses pids, so a number can match several processes:

- As a command's argument, it means the process that had the number at *--at*.
  Without *--at*, it means the last process that had it.
- As a filter, it selects every process that had the number in the window. A tid
  selects its whole process, but only while that thread is alive.

_ADDR_ is a hexadecimal address, with or without *0x*.

_TIME_ has one of these forms. Letter case does not matter.

[[ *2026-03-01 14:05:07.25*
:< Local time. The fraction, the seconds or the whole time of day may be
   omitted.
|  *14:05*, *2:05 pm*
:  That time today.
|  *Mar 01 14:05:07*
:  The journal's format, which means the most recent such date. The output of
   *date*(1) is accepted too.
|  *now*, *today*, *yesterday 14:05*
:  A day without a time means the start of that day.
|  *-5min*, *1h 30min ago*, *+10s*
:  Relative to now, in the units of *systemd.time*(7).
|  *2026-03-01T14:05:07+01:00*
:  RFC 3339. In the other forms too, a date or time of day may be followed by an
   offset, *UTC*, the local zone's abbreviation, or a zone name such as
   *Europe/Berlin*.
|  *@1772370307.123456789*
:  Seconds since 1970, exact to the nanosecond.
|  *[8123.456789]*
:  A timestamp from the kernel log. Quote it in the shell.

*mmapctl* rejects an ambiguous time and says why. Examples are *01/03/2026*, a
bare number, and a local time in the hour that repeats when summer time ends.

*mmapctl* looks for a kernel timestamp in the most recent recorded boot that
covers it. The kernel log's clock drifts, and *mmapctl* corrects for that to
within a millisecond, except in a log in format 1. A number with more than six
decimals, which the kernel never prints, is CLOCK_MONOTONIC, like *monotonic* in
the JSON of an event.

To examine a crash, omit *--at*, which defaults to the last moment of the
process. A timestamp up to a second after the process ended also selects that
moment. For a timestamp up to a second before it ended, *mmapctl* answers as
asked and suggests omitting *--at*.

Times are printed as the wall clock showed them during the recording. If the
clock was set back and showed _TIME_ twice, *mmapctl* uses the first occurrence
and says so. Use a kernel timestamp to select the second.

# COMMANDS

## ps

Lists the processes seen in the window, in order of their start. A process is
listed if it matched the filters at any time, and appears under its last name.
Its state at the end of the window is one of:

[[ *alive*
:< Still running, or still being recorded when *mmapd* stopped
|  *exited*
:  *mmapd* saw it exit
|  *missed*
:  *mmapd* found it gone after a gap or a reboot
|  *detached*
:  *mmapd* no longer records it

If the log has no process that matches *--pid*, *ps* prints an empty list. The
other commands exit with status 3.

JSON: *ppid*, *inner_pid* (the pid inside its container), *comm*, *cgroup*,
*unit*, *container*, *state*, *started*, *exited* (null unless the process is
known to be gone), *first_seen*, *last_seen*, *exit_code* and *signal* (such as
"SIGSEGV"). The last two are the STATUS column, and are null where they do not
apply or are unknown. A process in a pod also has *namespace*, *pod*, *workload*
(its Deployment or the like) and *container_name*, which is the NAME column.

## why [PID]

Says how a process ended. Without a _PID_, it lists each selected process that a
signal ended, or that was refused memory, in the window. If that is only one, it
gets the same full account.

For a crash, *why* shows the thread, the address with what *resolve* knows of
it, and the stack. A frame in Python, Java or JavaScript has its line. If a signal handler crashed too, or raised a signal, they
are those of the first fault. For a kill, it shows the sender. For an OOM kill,
it shows the cgroup's limit, the peak, the trend, and the first rows of *growth*
for the last five minutes. It also lists the last four calls for memory that
were refused, with the limit that each met.

All of this takes BPF. Without it, *mmapd* knows only the exit status of its own
_COMMAND_, and *why* says what is unknown.

JSON: *time* (of the end), *comm*, *cgroup*, *exit_code*, *signal*, and these,
each of which is null where it does not apply or is unknown:

[[ *cause*
:< *exit*, *signal*, *stack-overflow*, *oom*, *alive* or *unknown*
|  *reason*
:  Why the signal came: *sent* (by a process), *kernel* (such as from a terminal
   or a timer), *null-pointer*, *stack-overflow*, *truncated-file*, *fault* (any
   other), *abort*, *cgroup-oom* or *host-oom*
|  *tid*, *address*, *stack*
:  Of a crash. The stack is a list of function names, innermost first.
|  *stack_lines*
:  The same list, with " at _FILE_:_LINE_" after each name whose line is known
|  *cgroup*, *namespace*, *pod*
:  Where the process ran
|  *fault_signal*
:  The signal whose handler raised the fatal one
|  *address_path*, *address_symbol*, *address_unmapped_at*
:  What was at the address, as in *resolve*. A list of over 32 rows has none.
|  *sender_pid*, *sender_comm*
:  The pid is null for a sender outside the PID namespace of *mmapd*.
|  *peak_resident_bytes*
:  The kernel's high-water mark for the process's last program
|  *refused_bytes*, *refused_by*
:  Of the last refused call. The limit is *RLIMIT_AS*, *RLIMIT_DATA* or
   *vm.max_map_count*; null if the host lacked memory, or the process addresses.
|  *memory_limit_bytes*
:  The limit that killed it or refused that call, or else its cgroup's

## events [--type TYPE[,TYPE...]] [--follow]

Prints the recorded events in order, each with its time, pid, tid, thread name,
type and details. A *?* after the type marks an uncertain event. Some events
concern the whole host rather than one process. A process filter hides those,
except for gaps.

*-t*, *--type* _TYPE_[,_TYPE_...]
	Show only these types. May be repeated.

*-f*, *--follow*
	Keep waiting for new events until interrupted, or until *--until* has
	passed. This continues across log rotations and restarts of *mmapd*. Add
	*--since now* to see only new events.

JSON: *time*, *monotonic* (nanoseconds), *boot*, *type*, *tid*, *comm*,
*synthesized*. An event is synthesized if *mmapd* derived it from _/proc_
instead of seeing it happen. In a host-wide event, *pid*, *process* and *tid*
are null. Each type adds these keys:

[[ *map*
:< *start*, *end*, *perms*, *offset*, *path*, *device*, *inode*, *kind* (as in
   *usage*), *call*
|  *unmap*
:  *start*, *end*, *bytes* (how much of the range was mapped), *call*, *since*.
   If *since* is set, a comparison with _/proc_ found the removal, which
   happened between *since* and *time*.
|  *move*
:  *start*, *end*, *to*, *keeps_source*
|  *fork*
:  *ppid*, *ptid*, *kind*. The kind is *thread*, *process*, *shared* (a process
   that shares the address space) or *found* (already running when first seen).
|  *exec*, *comm*
:  No further keys; *comm* holds the new name
|  *exit*
:  *kind* (a state, as in *ps*), *last* (the process ends with this thread),
   *exit_code*, *signal*
|  *cgroup*
:  *cgroup*, *unit*, *container*, *inner_pid*, *namespace*, *pod*, *container_name*
|  *sample*
:  *weight* (the CPU time that it represents, in nanoseconds)
|  *fault*
:  *address*, *kind*, *weight* (the number of faults that it represents)
|  *usage*
:  *resident_bytes* and the next five keys of the *usage* command; *final* (it
   was taken at the exit)
|  *object*
:  *path*, *build_id*, *replaced_at*
|  *jit*
:  *start*, *end*, *name* (null if the event clears the names of the range)
|  *recording*
:  *host*, *kernel*, *machine*, *version*, and the options of *mmapd*: *target*,
   *unmaps*, *no_data*, *frequency*, *faults*, *map_stacks* (the minimum mapping
   size). Each of the last three is 0 if it is off.
|  *clock*
:  *boottime* (nanoseconds)
|  *gap*
:  *cause*, *scope* (*host* or *process*), *samples_only*, *lost* (a number of
   records; 0 if they could not be counted), *since*, *until*
|  *snapshot*
:  *exact*
|  *limits*
:  *cgroup_limit_bytes*, *others_bytes* (the anonymous and shared memory of other
   processes in that cgroup), *address_space_limit_bytes*. 0 means no limit.
|  *signal*
:  The fatal one: *signal*, *since* (when it was sent), and *reason*,
   *fault_signal*, *address*, *sender_pid* and *sender_comm* as in *why*
|  *refusal*
:  *call*, *bytes*, *limit*, *limit_value*
|  *heap*
:  *state* (*followed*, *stopped* or *too-costly*), *period*, and *missed_since*
   and *missed_until* (the time that it took to attach the probes)
|  *allocation*
:  *address*, *bytes*, *weight* (the bytes that the sample stands for)
|  *free*
:  *address*
|  *runtime*
:  *runtime*, *version* and *state*, as in *status*

*call* names the operation behind a change: *mmap*, *munmap*, *mprotect*,
*mremap*, *brk*, *shmat*, *shmdt*, *io_destroy*, *exec*, *stack* (the stack
grew), *fork* (the child did not inherit the range) or *unknown*.

*mmapd*(8) explains the causes of gaps. *mmapctl* adds three of its own: *damage*,
for an unreadable part of the log; *vacuumed*, for a part that retention deleted
before *mmapctl* could read it; and *log-end*, in warnings about a log that stops
early.

An event with a call stack also has *depth*, *truncated* and *leaf*. *leaf* is
an object with the *function*, *path* and *offset* of the innermost frame. For a
frame in the kernel or in anonymous memory, *offset* is the address.

## maps PID [--at TIME]

Prints the mappings of the process in the format of _/proc/PID/maps_, byte for
byte. On a terminal, and only there, control characters and invalid UTF-8 are
escaped as \\xNN. *mmapd*(8) lists the ways in which the recorded mappings can
differ from what _/proc_ showed.

*-a*, *--at* _TIME_
	The moment to show. The default is the last moment in the window at which
	the process was alive.

JSON: the keys of a *map* event, plus *mapped_at* and *mapped_at_exact*. *time*
is the moment shown. If the kernel merged several mappings into one line,
*mapped_at*, *tid* and *call* describe the oldest of them. If *mapped_at_exact*
is false, *mapped_at* is only the time at which *mmapd* first saw the mapping.

## resolve PID ADDR... [--at TIME] [--history]

Shows the file, offset, build id and symbol at each address, and the thread that
mapped it. This works for data as well as code. If the address was not mapped,
*resolve* shows the last mapping that covered it, and the thread that removed
that mapping. For example, after the kernel has logged
*app[4250]: segfault at 7f3a1c2b4119 ip ...*:

```
$ mmapctl resolve 4250 7f3a1c2b4119
0x7f3a1c2b4119: nothing: /opt/libfoo.so+0x1119 (foo_tick+0x9) was here until thread 4242 unmapped it 3 ms earlier
  mapping   7f3a1c2b4000-7f3a1c2b5000 r-xp 4K
  build id  9c1f0e52a7d3b8464e0a51c2f7d9b3e8a6c40d17
  mapped    2026-03-01 14:02:11.480112 by thread 4242 (mmap)
  unmapped  2026-03-01 14:05:07.247031 by thread 4242 (munmap)
```

A mapped address needs no search. For an unmapped one, *resolve* reads the log
backwards until it finds a mapping, or reaches *--since* or the start of the
process. It reports an unmapped address below 4096 as a null pointer, and does
not search for it.

*-a*, *--at* _TIME_
	As for *maps*.

*--history*
	List every mapping that covered the address up to that time, oldest first. A
	change of permissions does not count as a new mapping. Neither does mapping
	the same page of a file again.

JSON: *time*, *address*, *mapped*. The other keys describe the mapping at the
address, or the last one if *mapped* is false. They are null if there was none:
*start*, *end*, *perms*, *path*, *file_offset*, *build_id*, *symbol*,
*symbol_offset*, *mapped_at*, *mapped_at_exact*, *mapped_by*, *unmapped_at*,
*unmapped_by* (a tid), *unmap_call*.

If *mmapd* did not see the removal, *unmapped_by* is null, and the removal
happened between *unmapped_since* and *unmapped_at*. *start* and *end* cover
what remained of the mapping that one call made. That can be less than the
line in *maps*, because the kernel merges adjacent mappings.

## usage [PID] [--interval SPAN]

With a _PID_, *usage* shows the process's resident memory, the number of its
mappings, and its mapped bytes by kind. There is a row at regular intervals over
its life, and one for its last moment. Resident memory is split into anonymous,
file and shared memory, as in _/proc/PID/status_. The kind of a mapping is the
first of these that applies: *code* (executable), *shared*, *file*, *heap*,
*stack* (of the main thread), *anonymous*.

Below the rows come the peaks and the trends of resident memory, mapped bytes
and mappings. The resident peak is the kernel's own high-water mark. A trend is
the median slope over the second half of the time since the last exec, so
start-up and spikes do not distort it. For a process that died at its cgroup's
limit, the resident trend is that with which it got there.

The last lines predict when the process will meet its cgroup's memory limit,
*RLIMIT_AS* and *vm.max_map_count*. A process that has ended gets no prediction.
The cgroup is the process's own or one above it, whichever has the least room.
For a process that grows, the growth of the cgroup's other processes is added to
its own. Cached files do not count, since the kernel can drop them.
*vm.max_map_count* is as it was when *mmapd* started.

Without a _PID_, or with several, there is one row for each selected process, as
it was last. The one whose resident memory grows fastest comes first.

*-i*, *--interval* _SPAN_
	The time between the rows of one process, such as *500ms* or *5min*. The
	default gives up to about 40 rows. At most 100,000 rows are allowed.

*-n*, *--limit* _ROWS_
	The most processes to print; 0 means all. The default is 20, or all in JSON.

JSON: *time*, *mappings*, *mapped_bytes*, *by_kind*, *max_map_count*, and these,
which are null until they are first read:

[[ *resident_bytes*
:< The sum of the next three
|  *resident_anon_bytes*, *resident_file_bytes*, *resident_shared_bytes*
:  Its parts
|  *swap_bytes*, *peak_resident_bytes*
:  What is swapped out, and the high-water mark since the last exec
|  *memory_limit_bytes*, *memory_limit*
:  The nearer of two limits, and which it is: *cgroup* or *RLIMIT_AS*

The last row of a process has the trends *resident_bytes_per_second*,
*bytes_per_second* (mapped) and *mappings_per_second*, and the predictions
*memory_limit_at* and *limit_at* (for *vm.max_map_count*). With a _PID_, rows
add *peak_mappings* and *peak_bytes*, both since the previous row. Without one,
they add *comm* and *ended*.

## growth [PID] [--sort bytes|count|lines]

Shows the memory that the process mapped or allocated during the window, and
still had at the end of the window or at its exit. Without a _PID_, it does so
for every selected process. The sizes stay exact through splits, moves and
partial unmaps. What a process inherited, or already had when recording began,
does not count. Reserved addresses that *mprotect* makes usable do count.

Each row has one of three kinds:

*mapping*
	Memory that was mapped for one caller, such as a large block from malloc.
	Mappings are grouped by call stack if *mmapd* ran with *--map-stacks*, and
	otherwise by path.

*pool*
	The growth of an allocator's own memory, which many callers share. No caller
	is blamed, because the one that finds no room is seldom the one that leaks.
	*growth* says how to see inside each pool. It always recognizes glibc's heap
	and arenas. With *--map-stacks* it also recognizes jemalloc, tcmalloc,
	mimalloc, pymalloc, Go, the JVM and V8.

*allocations*
	Live blocks from malloc and its relatives, by call stack. These need
	*mmapd --heap*. Their bytes are taken out of the pool, and what is left of
	it comes last. Blocks smaller than the sampling period are estimates.

COUNT is the number of mappings or blocks, where each piece of a split mapping
counts as one. LINES is the number of mappings that the kernel did not merge
with a neighbour, which is what *vm.max_map_count* limits. If mappings from
before the window were split into more pieces, they get a row with 0 bytes. A
stack in the table starts at the call into the allocator or the C library, and
is cut to the width of the terminal.

*--sort* bytes|count|lines
	The column to sort by, largest first. The default is *bytes*.

*-n*, *--limit* _ROWS_
	The most rows to print; 0 means all. The default is 20, or all in JSON.

JSON: *bytes*, *count*, *lines*, *comm*, *kind*, *pool* (its name), *stack*
(function names, innermost first; empty if there is none), *path* (of the
largest mapping), *reserved_bytes* (the part that is *PROT_NONE*), *scaled*
(true for an estimate), *mixed* (the row's mappings have different paths),
*split* (the row counts new pieces of older mappings).

## objects [PATH|BUILD_ID] [--stale]

Shows which processes had a file mapped during the window, with which
permissions, and from when to when. There is a row for each combination of
process, file and permissions. A row's period lasts as long as any page of the
file is mapped with those permissions. Rows that have ended are printed first. A
program or library is listed by its code only, without its private data
segments.

The argument selects files in one of these ways:

- a path, with or without " (deleted)";
- the last components of a path, such as *libssl.so.3*;
- a shell pattern for either of those;
- *memfd:*_NAME_, for a memfd;
- *sysv:*_ID_ or the key that *ipcs*(1) shows, for a SysV segment;
- the first six or more digits of a build id.

If _PATH_ is a symbolic link on the machine where *mmapctl* runs, it also
selects the link's target. The INODE column distinguishes files with the same
name.

*--stale*
	Show only code that has been replaced on disk, so that its path now leads to
	different content. Reinstalling identical content does not count. By
	default, this lists the processes that run such a file at the end of the
	window. With *--since*, it also lists those that ran it earlier, even before
	it was replaced. *mmapd* notices a replacement only while a recorded process
	has the file mapped.

*-n*, *--limit* _ROWS_
	The most rows to print; 0 means all. The default is 10,000, or all in JSON.

JSON: *path*, *build_id*, *device*, *inode*, *comm*, *unit*, *container*,
*namespace*, *pod*, *perms*, *mapped_at*, *unmapped_at* (null while it is mapped), *stale*,
*replaced_at*. For an inherited mapping, *mapped_at* is the time of the fork.
For one that *mmapd* found in _/proc_, it is the time at which it was first
seen.

## faults [--by mapping|function|stack|process]

Counts the page faults of the selected processes and their descendants. It needs
a log recorded with *mmapd --faults* _N_, which samples one fault in _N_. Unless
_N_ is 1, the counts are estimates. BYTES counts one base page for each fault.

This does not find leaks. An allocator hands out the same page many times, so
the code that first touches a page is often not the code that keeps it. Use
*growth* for that.

Each fault has one of these kinds:

[[ *first-touch*
:< An access to an anonymous page that had no contents yet. A page that is read
   and then written takes two such faults.
|  *file-read*
:  A read of a file page that was not yet present
|  *copy-on-write*
:  A write to a page that a fork had shared, or the first write to a page of a
   private file mapping. The kernel skips the copy if the page is no longer
   shared.
|  *shared-write*
:  A write to a shared mapping
|  *other*
:  Any other fault, such as for a page that was swapped out, or one that *mmapd*
   could not classify

*--by* mapping|function|stack|process
	How to group the faults; each kind gets its own row. The default is
	*mapping*.

*--kind* _KIND_
	Count only faults of this kind.

*-n*, *--limit* _ROWS_
	The most rows to print; 0 means all. The default is 30, or all in JSON.

With *--by mapping*, processes share a row if they have the mapping at the same
address, as they do after a fork. Beyond 65,536 rows, the smallest rows are
merged by path. If *mmapd* ran with *--unmaps=poll*, these rows are uncertain,
because a mapping may have moved unnoticed.

A fault inside a system call is attributed to the function that made the call.

JSON: *count*, *bytes*, *kind*, *scaled* (true for an estimate), and for each grouping:

[[ *mapping*
:< *path* and *start* (null if unknown or merged), *pid* and *process* (null if
   several processes share the row)
|  *function*
:  *function*, *object*
|  *stack*
:  *stack*
|  *process*
:  *pid*, *process*, *comm*

## top [--by WHAT] [--baseline SINCE..UNTIL]

Shows the functions that used the most CPU time. SELF counts the samples in the
function itself. TOTAL adds those in its callees, and counts a sample once even
if the function is recursive. Percentages are weighted by CPU time, so they stay
correct if the sampling frequency changed. The TOTAL of *[truncated]* is the
number of samples whose stack could not be unwound to its root. *[unsampled]* is
CPU time that the kernel counted and *mmapd* could not sample; see *mmapd*(8).

Code without a symbol is grouped by function where the file has an unwind table,
and shown as the object and the offset at which that function starts.
*[unknown]* stands where a caller may be missing. If 5% or more of the stacks
are truncated, a message gives the main cause.

A function in Python, Java or JavaScript has its runtime as its object, such as
*[python]*, and the table adds its file's name. Namesakes in different files
have a row each. If a runtime was not read in 1% or more of the stacks, a
message says why.

*--by* function|line|object|process|thread
	What a row is. The default is *function*.

*--no-inlines*
	Count inlined calls as part of the function that holds them. By default they
	are frames of their own, wherever the program has debug information.

*--baseline* _SINCE_.._UNTIL_
	Compare with this time range, using the same filters. Either end may be
	omitted. Rows are sorted by how much their share of the CPU time changed, in
	either direction. Without *--since*, the window starts where the baseline
	ends. CHANGE is the change in share, and CPU-CHANGE that in CPU time, which
	depends on the lengths of the two windows too. A *~* marks a change of less
	than three standard errors, which sampling noise can explain.

*--sort* self|total
	The share to sort by, and to compare with the baseline. The default is
	*self*.

*-n*, *--limit* _ROWS_
	The most rows to print; 0 means all. The default is 30, or all in JSON.

JSON: *self*, *total*, *self_share* and *total_share* (both from 0 to 1), and
these for each kind of row:

*function*, *line*
	*function*, *object*, *runtime* (*native*, *kernel*, *jit*, *python*, *java*
	or *node*; null for a label such as *[truncated]*), *file*, *line* (null for a whole function) and
	*inlined* (true if it was inlined wherever it appears).

*object*
	*object* and *runtime*.

*process*, *thread*
	*pid* and *comm*, and for a thread *tid*.

A baseline adds *baseline_self* and *baseline_total*. It also adds these, for
the share that *--sort* selects: *baseline_share*, *change*, *change_is_noise*,
*cpu_seconds_change* and *cpu_change_is_noise*.

## export --format folded|pprof|perf [--profile WHAT] [-o FILE]

Writes a profile in another tool's format, to _FILE_ or to standard
output. A new file is created with mode 0640. If no samples were recorded,
*folded* and *pprof* exit with status 3; *perf* warns, and writes only tasks and
mappings. *--no-inlines* is as for *top*.

*--profile* cpu|growth|faults
	Which stacks to write. The default is the CPU samples. *growth* has the rows
	of that command, in bytes; a row without a stack is named by its pool or its
	path. *faults* has the page faults, with their kind in place of _comm_. The
	*perf* format has CPU samples only.

*folded*
	Sorted lines of the form _comm_;_root_;…;_leaf_ _count_, where _comm_ is
	the thread's name. Within a name, a semicolon becomes a colon, and a control
	character or invalid byte becomes \\xNN.

*pprof*
	A compressed profile that includes function names, files and lines. Its
	values are samples and CPU nanoseconds. Its labels are *comm* and *pid*. It
	names as its program the one that has most of the time, if there is one.

*perf*
	A perf.data file with thread names, forks, exits, mappings and call chains,
	timestamped by the wall clock. Into a pipe, *mmapctl* writes the variant
	that *perf report -i -* reads. The format cannot express unmaps or mark a
	stack as truncated.

A perf.data file has addresses and build ids but no function names, so the tool
that reads it needs the binaries. If a binary has been replaced, its path gets
the suffix "(replaced _HASH_)", which keeps that tool from using the new file's
symbols. Kernel frames can be named only if the export runs in the boot that
was recorded.

The names of Python, Java and JavaScript functions go into small libraries
beside _FILE_, such as _FILE_*.python*, which must stay at that path. An export
into a pipe leaves those frames without names.

## report -o FILE [--baseline SINCE..UNTIL]

Writes a single HTML page that works offline. It has these views:

[[ Overview
:< Who died and why, whose resident memory grows and when it meets its limit,
   and where the CPU time went. Then come the first rows of *growth* and *top*,
   stale objects and gaps.
|  Memory
:  Resident and mapped bytes by kind, against their limits. With *mmapd --heap*,
   a flame graph of the live blocks.
|  Address space
:  A picture of one process's mappings over time. Each has its stack, and the
   threads that mapped and unmapped it. The search takes a name or an address.
|  CPU
:  A flame graph. Colours tell runtimes apart, and inlined calls are striped.
   A frame shows the file and line at which it has the most samples.
|  Mapped bytes
:  A flame graph of what was mapped at the peak or at the end, or of growth.

The process and time range chosen on the page apply to every view. The figures
are those of *growth*, *usage* and *top* for that choice, and the Overview ends
with those three commands. An answer that they call uncertain is marked, and the
top of the page says why. A mark on the timeline opens what *why* says.

The page's address holds all that is chosen, so a link leads to the same view.
Printing gives every view. Press *?* for the keyboard shortcuts.

The page contains paths, function names and the host's name, so a new file is
created with mode 0640. For an empty log, the page says that it is empty.

*-o*, *--output* _FILE_
	The file to write, or *-* for standard output.

*--baseline* _SINCE_.._UNTIL_
	As for *top*. The Overview and the CPU flame graph then show which functions
	gained or lost share. A process that is not in the baseline is compared with
	others of its name, if there are any.

*--no-inlines*
	As for *top*.

The page stays under 10 MB for a log of any size. To fit, *report* aggregates
the data as follows, and the page says where it did. Use narrower filters to see
more detail.

[[ Time
:< Up to 768 slices. Each shows the moment in it at which the most was mapped.
|  Processes
:  200 are shown individually: the busiest, those that grew the most, and those
   that crashed or were killed. The others are grouped by name.
|  Deaths
:  The 200 gravest.
|  Growth
:  If many mappings come and go, it is given for a somewhat longer range than
   the one chosen. After that, small stacks are merged into *[other]*.
|  Pictures
:  The 48,000 largest and longest-lived mappings are drawn individually. The
   others are drawn as grey areas.
|  CPU
:  Up to 100,000 samples. Beyond that, the busiest processes keep a random
   subset of their samples, which is scaled up.
|  Frames
:  30,000 in the CPU flame graph. Smaller ones are merged into *[other]*, which
   keeps the function that each sample was in.

## status

Shows the log's time span, size and losses, and the settings of its latest
recording. It also lists the runtimes of Python, Java and Node.js that have run
since the last checkpoint, and says why any was not read.

JSON: *since*, *until*, *bytes*, *store_bytes* (the symbol store), *segments*,
*events*, *gaps*, *lost*, *damaged*, *sealed*, *boots*, *boot*, *processes*
(alive at the end), and the keys of a *recording* event. *damaged* counts only
the damage that *status* came across; *verify* finds all of it. *sealed* is
false while the last segment is being written, and after *mmapd* was killed.

*runtimes* is a list, whose items have *runtime*, *version*, *processes*,
*reason* and *state*:

[[ *read*
:< Its frames are in the stacks
|  *unknown-version*, *unknown-build*, *other-architecture*
:  *mmapd* does not know its structures
|  *no-bpf*, *no-access*
:  *mmapd* lacked BPF, or the right to read the process's memory
|  *turned-off*
:  *--runtimes* leaves it out
|  *stalled*, *too-many*, *gone*
:  Some stacks were not read: the reader was too slow or failed, no further reader
   could be started, or the process had ended

## verify

Checks and decodes every byte of the log's segments and symbol store, and lists
each damaged range. It changes nothing. If a crash cut the last block short,
that is treated as the end of the log, not as damage.

JSON: each damaged range is a row of *type* *damage*, with *file*, *offset*,
*bytes* and *reason*. A last row of *type* *summary* has *symbol_tables*, and
the keys of *status* from *bytes* to *sealed*.

# FLEET COMMANDS

*ship* sends one host's log to a server. The *fleet* commands query ClickHouse
about all hosts at once. These options apply to both:

*--clickhouse* _URL_
	The server's HTTP interface, such as _http://db:8123_. With HTTPS, the
	server's certificate is verified.

*--database* _NAME_
	The ClickHouse database. The default is *mmapd*.

*--tenant* _NAME_
	Send this name in the *X-Scope-OrgID* header. For ClickHouse, it also
	changes the default database to *mmapd\_*_NAME_.

*--cluster* _NAME_
	The ClickHouse cluster. Only *fleet init* needs it. If it is given to
	another command, that command fails unless the database was created for this
	cluster.

*--credentials* _FILE_
	Read the credentials from this file. It holds one line, either
	_USER_:_PASSWORD_ or *Bearer* _TOKEN_. Empty lines, lines that start with
	*#*, and leading and trailing spaces are ignored. *mmapctl* rejects a
	password in the URL.

*--ca-file* _FILE_
	Trust these PEM certificates instead of the system's.

*--timeout* _SPAN_
	The time limit for one request. The default is 5min.

The *fleet* queries also accept two filters: *--host* _NAME_, which may be a
shell pattern, and *--label* _KEY_=_VALUE_, which may be repeated. They differ
from the local commands in these ways:

- They report how many hosts have data for the window, and exit with status 3 if
  none has.
- The server stores samples as sums for each process and minute. A query
  includes every sum that overlaps the window, and says so if that widens the
  window.
- *--pid* does not accept tids.
- *certain* is false if any selected host has a gap in the window.

## ship --clickhouse URL | --pyroscope URL | --otlp URL

Follows the log and sends its CPU profiles, with function names. ClickHouse also
receives crashes, memory usage, the stacks of growth, gaps, and the programs and
libraries that ran. Data that is sent twice counts once in ClickHouse, but may
count twice in Pyroscope. Pyroscope accepts nothing older than an hour. Shipping
to Pyroscope is tested only against a mock server.

*--otlp* sends OpenTelemetry's profiles signal over HTTP. A _URL_ with no path
gets */v1development/profiles*. That signal is in alpha, and *ship* writes it as
opentelemetry-proto 1.10 and 1.11 define it. What is sent twice may count twice.
If the receiver rejects a request or a part of one, *ship* says so and goes on;
with *--once* it then exits with status 1.

If the server is down or busy, *ship* retries. Without *--once*, it also waits
for a database of an earlier release to be migrated. The delay starts at 0.5 s
and grows to at most 5 min. *ship* exits with status 1 on wrong credentials, a
bad certificate, a missing or newer schema, or a batch that ClickHouse rejects.
The next run sends whatever is missing. If Pyroscope rejects a profile, or stays
unavailable until the profile is an hour old, *ship* skips that profile and
counts the loss.

At SIGTERM, *ship* sends what the log holds, so that it gets this run's labels,
and exits within 10 s. In ClickHouse, a process that runs on gets the next run's
labels for the whole of that minute. At SIGINT or a second SIGTERM it exits at once.

*--once*
	Send everything that the log holds, then exit.

*--label* _KEY_=_VALUE_
	Attach this label to everything that is sent from now on. May be given up to
	20 times. _KEY_ consists of letters, digits and underscores. For Pyroscope,
	it overrides a built-in label with the same key. For OTLP, it is an attribute
	of the resource, and *service_name* sets *service.name*.

*--host* _NAME_
	The host name to report. The default is the name in the log.

*--state-dir* _DIR_
	Where *ship* saves how far it has got, in one file for each log and server.
	The default is *$STATE_DIRECTORY* if that is set, and otherwise the log
	directory.

*--interval* _SPAN_
	The pause between shipments. With the default of 1min, samples reach the
	server within about two and a half minutes. With a shorter interval, each
	shipment also includes the unfinished current minute.

*--retries* _N_
	How often to retry one request. The default is unlimited, or 3 with
	*--once*.

*mmapd-ship.service* runs *ship* as a user with read-only access to the log. It
takes its options from *SHIP_OPTIONS* in _/etc/mmapd-ship.env_.

## fleet init [--retention SPAN]

Creates or updates the database and its tables, and drops the days that are
older than the retention period. That period defaults to its previous setting,
or to 30d for a new database. With *--cluster*, give *--clickhouse* once for
each node, and run it again after adding a shard.

It migrates a database of an earlier release and keeps all its rows. Hosts that
run that release go on shipping to it. Run it before you use the other *fleet*
commands of a new release.

It is safe to interrupt *fleet init*, and to run it again. ClickHouse before
version 20 cannot expire rows itself, so run it daily on such a server.

## fleet hosts [--silent] [--silent-after SPAN]

Shows the last report of each host. *--silent* shows only the silent hosts:
those whose shipped log ends more than 10 minutes ago, or as set by
*--silent-after*. *--since* and *--until* select which gaps are counted. The gap
cause *vacuumed* means that retention deleted part of the log before it was
shipped.

JSON: *host*, *silent*, *since*, *until*, *reported_at*, *version*, *kernel*,
*machine*, *boot*, *cpus*, *frequency*, *gaps*, *lost*, *causes*, *labels*.

## fleet why [--baseline SINCE..UNTIL] [--baseline-label KEY=VALUE] [-n ROWS]

Shows the processes that crashed or were killed, grouped by cause and stack. The
grouping goes by the names of functions, and leaves out the C library, so it
holds across hosts and builds. A crash in stripped code has a row for each
build. An OOM kill or another end without a stack is grouped by process name and
service. The most frequent come first, but SIGTERM, SIGINT, SIGHUP and SIGPIPE
come last. A table has 40 rows unless you give *-n*.

With a baseline, which is chosen as for *fleet top*, the groups that it lacks
are marked as new and come first. The window is exact, not in whole minutes.

JSON: *signature* (the same for this group in every query), *count*, *hosts* and
*builds* (how many), *first_seen*, *last_seen*, and the lists *host_names*,
*build_ids* (of the programs) and *comms*, with up to 20 items each. With a
baseline, *baseline_count* and *new*. The other keys describe the last process
of the group: *host*, *labels*, *unit*, *namespace*, *pod*, *container_name*,
*workload*, and those of *why* except *time*, *tid* and the three that
describe the address. *certain* is also false if a host ran an earlier release, or could not see how a
process ended.

## fleet top

Like *top* by function. It has no *--by* or *--no-inlines*, and its JSON lacks
*file*, *line* and *inlined*. The *object* of a Python, Java or Node.js function
includes its file's name. It has one more option:

*--baseline-label* _KEY_=_VALUE_
	Use the data that was shipped with this label as the baseline. For the
	baseline, it replaces a *--label* with the same key. It can be combined with
	*--baseline*.

## fleet objects [PATH|BUILD_ID] [--stale] [-n ROWS]

Shows which hosts and units run, or ran, a program or library. There is a row
for each combination of host, unit, container, pod, path and build. The argument
is as for *objects*, but data files are not shipped and cannot be found here.

JSON: *host*, *unit*, *container*, *namespace*, *pod*, *path*, *build_id*,
*processes*, *running*, *lapsed*, *mapped_at*, *unmapped_at*, *stale*,
*replaced_at*. *running* counts the processes that had the file mapped at the
host's last report. *lapsed* counts those whose state is unknown: the host has
stopped confirming the mapping, but never shipped its end.

## fleet export --format folded|pprof [--profile cpu|growth] [-o FILE]

Like *export*, but the output does not distinguish processes.

*--profile growth* is net growth: for each process and stack, what it has at the
end of the window less what it had at the start, where that is positive.
Reserved addresses do not count. Page faults are not shipped.

## fleet report -o FILE.html

Like *report*, but it shows hosts instead of processes, and no individual
mappings. Its growth is as in *fleet export*. It accepts *--baseline* and
*--baseline-label*. The page also lists silent hosts and gaps. A chosen host is
compared with its own samples in the baseline, and the page says if it has none
there.

Up to 200 hosts can be selected on the page. If there are many distinct stacks,
the page uses fewer time slices. If that is not enough, it shows only the sum of
all hosts. Memory usage is shipped once a minute and averaged over each slice,
so the page can miss a peak.

# CERTAINTY

If an answer may be wrong or incomplete, *mmapctl* warns on standard error and
sets *certain* to false in JSON. The mappings of a process are uncertain:

- from the start of a gap until the process's next exact snapshot or exec. Time
  in which *mmapd* was not running counts as a gap.
- if it reaches past the end of a log that did not end cleanly, because *mmapd*
  was killed, is stalled or cannot write. A window without *--until* reaches to
  the present. But if *mmapd* is not running and no time is given at all, the
  question is about the log as it is.
- from a damaged part of the log until the next checkpoint.
- whenever *mmapd* polls for unmaps (*--unmaps=poll*), because a removed mapping
  stays visible until the next poll. The warning says how long that can take.

A profile is also uncertain if it has names from a JVM's perf map, which holds
for one moment only, or if its filters leave out a parent that has time under
*[exited children]*.

The rows of *growth* are uncertain if *mmapd* stopped following that process's
heap. Its allocations are also uncertain if it grew by more than a tenth of them
before the probes were in place.

If none of a process's mappings are known because of a gap, *maps* and *resolve*
exit with status 3.

A log recorded with *mmapd --no-data* holds only executable mappings. *maps*,
*events*, *growth*, *objects* and *faults* show those, and warn that the others
are missing. *usage* exits with status 3. So does *resolve*, for an address that
never held code.

# JSON

The output has one object per line, and is valid UTF-8.

- Addresses and offsets are strings, such as "0x7f3a1c2b4000". Sizes and counts
  are numbers. Times are RFC 3339, in UTC, with nanoseconds.
- Every row has *certain*.
- Every row about a process has *pid* and *process*. *process* is an opaque id
  that is unique across hosts and boots.
- The *path* of anonymous memory is "".
- If a path is not valid UTF-8, *path* has U+FFFD for the invalid bytes, and
  *path_bytes* has the original in hexadecimal.

Existing keys are stable. Later versions may add keys, and new values of *type*,
*kind*, *call*, *state* and *cause*. The text output is meant for people and may
change, except that of *maps*.

# ENVIRONMENT

*TZ*
	The time zone in which times are parsed and printed.

*DEBUGINFOD_URLS*
	Servers that *mmapctl* asks, by build id, for symbols that are neither in
	the log nor in _/usr/lib/debug_. See *debuginfod-client-config*(7).

*http_proxy*, *https_proxy*, *no_proxy*
	Proxy settings for *ship* and *fleet*, as in *curl*(1).

# EXIT STATUS

*0*
	Success, even if nothing was found.

*1*
	A failure: for example, the log is missing, is not an *mmapd* log, or has a
	newer format. *verify* also exits with 1 if it finds damage.

*2*
	A usage error.

*3*
	The log cannot answer the question: it has no such process, the time is
	outside it, or the data was not recorded. In the last case, the message
	names the *mmapd* option that records it.

# SEE ALSO

*mmapd*(8), *libmmapd*(3), *mmapd-log*(5), *proc*(5)
