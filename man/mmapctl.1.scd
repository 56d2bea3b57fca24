mmapctl(1)

# NAME

mmapctl - ask a log of address spaces what was mapped, when, and by whom

# SYNOPSIS

*mmapctl* [*-D* _DIR_] _COMMAND_ [_OPTION_...] [_ARGUMENT_...]

# DESCRIPTION

*mmapctl* reads the log that *mmapd*(8) writes. It needs no daemon and no
privilege beyond reading the log's directory, which may be in use or copied from
another machine. Answers go to standard output, and messages to standard error.

# OPTIONS

They may stand before or after the command. *mmapctl* _COMMAND_ *--help* lists
those that a command takes. A process has to meet every filter that is given.

*-D*, *--log-dir* _DIR_
	The log. The default is _./mmapd.data_ if that exists, else _/var/log/mmapd_.

*-p*, *--pid* _PID_[,_PID_...]
	Only these processes. May be repeated. For a command that has a _PID_
	argument, it can stand in for that.

*--comm* _NAME_
	Only processes of this name or shell pattern. The kernel keeps 15 bytes of
	a name; a longer _NAME_ matches by those.

*--unit* _UNIT_
	Only this systemd unit, or those that match a shell pattern. *.service* may
	be left out. A slice takes in every unit below it.

*--cgroup* _PATH_
	Only this cgroup (v2) and those below it, with or without _/sys/fs/cgroup_.

*--container* _ID_
	Only this container: the start of its id under Docker, Podman, containerd
	or CRI-O, or its name under LXC or systemd-nspawn. A _PID_ is then the
	process's number inside the container.

*-S*, *--since* _TIME_; *-U*, *--until* _TIME_
	Only this window, both ends included. It may reach beyond the log. If it
	ends just beyond a log that is being written, *mmapctl* waits for that
	part, which takes about a second.

*-j*, *--json*
	Print JSON; see *JSON* below.

*-h*, *--help*; *-V*, *--version*
	Show help with examples; show the version.

# ARGUMENTS

_PID_ is a pid, the tid of one of the process's threads, or a *process* id from
the JSON. As a command's argument, a number that was reused means its holder at
*--at*, else the latest. As a filter it means every holder in the window, and a tid
means its whole process, for as long as that thread lives.

_ADDR_ is hexadecimal, with or without *0x*.

_TIME_ is one of these, in any letter case:

[[ *2026-03-01 14:05:07.25*
:< Local time. The fraction, the seconds or the time of day may be left out.
|  *14:05*, *2:05 pm*
:  Today.
|  *Mar 01 14:05:07*
:  As in the journal: the last such day. The output of *date*(1) works too.
|  *now*, *today*, *yesterday 14:05*
:  Without a time of day, a day means its start.
|  *-5min*, *1h 30min ago*, *+10s*
:  From now, with the units of *systemd.time*(7).
|  *2026-03-01T14:05:07+01:00*
:  RFC 3339. Any date or time of day can be followed by an offset, *UTC*, the
   local zone's abbreviation, or a name such as *Europe/Berlin*.
|  *@1772370307.123456789*
:  Seconds since 1970, exact to the nanosecond.
|  *[8123.456789]*
:  A stamp from the kernel's log. Quote it, for the shell's sake.

A spelling that could mean two times is refused, with the cause: *01/03/2026*, a
bare number, or a local time in the hour that repeats when summer time ends.

A stamp is taken as CLOCK_MONOTONIC, in the latest boot of the log that has it.
The kernel's log has a clock of its own, which is not corrected by NTP, and can
be off by milliseconds or, after weeks, by seconds. So for a crash it is best to
leave out *--at*: the default is the process's last moment. A stamp up to a second
after the process's end means that moment too, and one up to a second before it
gets a reminder.

Times are shown as the wall clock stood then. If it was set back and showed
_TIME_ twice, the first counts, and *mmapctl* says so; a stamp reaches the other.

# COMMANDS

## ps

Lists the processes that were seen in the window, in the order of their start,
each under the name that it had last. A process is listed if it met the filters
at any time. Its state at the end of the window is *alive*, *exited*, *missed*
(found to be gone, after a gap or a reboot) or *detached* (no longer watched).
When *mmapd* stops, the processes that it was watching stay *alive*. A *--pid* that
the log lacks gives an empty list here, and status 3 in the other commands.

JSON: *ppid*, *inner_pid*, *comm*, *cgroup*, *unit*, *container*, *state*, *started*,
*exited* (null unless it is known to be gone), *first_seen*, *last_seen*.

## events [--type TYPE[,TYPE...]] [--follow]

Prints what happened, in order: time, pid, tid, thread name, type and details.
A *?* after the type marks an uncertain event. With a process filter, the only
events of the host that are shown are its gaps.

*-t*, *--type* _TYPE_[,_TYPE_...]
	Only these types. May be repeated.

*-f*, *--follow*
	At the end of the log wait for more, through rotations and restarts of
	*mmapd*, until interrupted or past *--until*. Add *--since now* to see new
	events only.

JSON: *time*, *monotonic* (nanoseconds), *boot*, *type*, *tid*, *comm*, and
*synthesized*, which is true for what was read from _/proc_ and not seen to happen.
For an event of the host, *pid*, *process* and *tid* are null. Further, by type:

[[ *map*
:< *start*, *end*, *perms*, *offset*, *path*, *device*, *inode*, *kind*, *call*
|  *unmap*
:  *start*, *end*, *bytes* really removed, *call*; *since*, if it was found by
   comparing with _/proc_ and happened between then and *time*
|  *move*
:  *start*, *end*, *to*, *keeps_source*
|  *fork*
:  *kind* (*thread*, *process*, *shared* address space, or *found* in mid-life),
   *ppid*, *ptid*
|  *exec*, *comm*
:  *comm* is the new name
|  *exit*
:  *kind* (as the state in *ps*); *last*, if the process ends with this thread
|  *cgroup*
:  *cgroup*, *unit*, *container*, *inner_pid*
|  *sample*
:  *weight* in nanoseconds of CPU time
|  *fault*
:  *address*, *kind*, *weight* in faults
|  *usage*
:  *resident_bytes*
|  *object*
:  *path*, *build_id*, *replaced_at*
|  *jit*
:  *start*, *end*, *name* (null if the range loses its names)
|  *recording*
:  *host*, *kernel*, *machine*, *version*, and *mmapd*'s options: *target*, *unmaps*,
   *frequency*, *faults*, *map_stacks* (the least size; each 0 if off), *no_data*
|  *clock*
:  *boottime* (nanoseconds)
|  *gap*
:  *cause*, *scope* (*host* or *process*), *samples_only*, *lost* (0 if it could not
   be counted), *since*, *until*
|  *snapshot*
:  *exact*, if the comparison with _/proc_ left nothing in doubt

*call* is *mmap*, *munmap*, *mprotect*, *mremap*, *brk*, *shmat*, *shmdt*, *io_destroy*, *exec*,
*stack* (the stack grew), *fork* (a range was left out of the child) or *unknown*. The
*kind* of a mapping is as for *usage*. *mmapd*(8) explains the causes of gaps; a reader
adds *damage*, and *vacuumed* where retention overtook it.

An event with a stack also has *depth*, *truncated* and *leaf*, an object of the
*path* and *offset* of its first frame. In the kernel and in anonymous memory, *offset*
is the address. *top*, *growth* and *faults* name frames.

## maps PID [--at TIME]

Prints the process's mappings in the format of _/proc/PID/maps_, byte for byte.
Only on a terminal are control characters and invalid UTF-8 shown as \\xNN.
*mmapd*(8) says in which respects a replay can differ from _/proc_.

*-a*, *--at* _TIME_
	The default is the last moment in the window at which it was alive.

JSON: the keys of a map event, where *time* is the moment asked about, and
*mapped_at*. A line that the kernel merged from several calls has the *mapped_at*,
*tid* and *call* of its oldest part. *mapped_at_exact* is false where that is only
when the mapping was first seen.

## resolve PID ADDR... [--at TIME] [--history]

Says what was at each address: file, offset, build id and symbol, of code and
data alike, and who mapped it. If there was nothing, it says what was there last
and who removed it. For the kernel's line
*app[4250]: segfault at 7f3a1c2b4119 ip ...*:

```
$ mmapctl resolve 4250 7f3a1c2b4119
0x7f3a1c2b4119: nothing: /opt/libfoo.so+0x1119 (foo_tick+0x9) was here until thread 4242 unmapped it 3 ms earlier
  mapping   7f3a1c2b4000-7f3a1c2b5000 r-xp 4K
  build id  9c1f0e52a7d3b8464e0a51c2f7d9b3e8a6c40d17
  mapped    2026-03-01 14:02:11.480112 by thread 4242 (mmap)
  unmapped  2026-03-01 14:05:07.247031 by thread 4242 (munmap)
```

A mapped address is answered at once. For another, the log is read backwards
until an occupant is found, or the process's start or *--since* is reached. An
unmapped address below 4096 is called a null pointer, without that search.

*-a*, *--at* _TIME_
	As for *maps*.

*--history*
	List every occupant up to that time, oldest first. A change of permissions
	makes no new occupant, nor does mapping the same page of a file again.

JSON: *time*, *address*, *mapped*, and of the occupant, or of the last one if
*mapped* is false, or else null: *start*, *end*, *perms*, *path*, *file_offset*, *build_id*,
*symbol*, *symbol_offset*, *mapped_at*, *mapped_at_exact*, *mapped_by*, *unmapped_at*,
*unmapped_by* (a tid), *unmap_call*. If the removal was not seen, *unmapped_by* is
null, and it happened between *unmapped_since* and *unmapped_at*. *start* and *end*
bound what was left of one call's mapping, which may be part of a line of *maps*.

## usage PID [--interval SPAN]

Shows the number of mappings, the mapped bytes by kind and the resident size,
at even steps over the process's life and at its last moment; then their peaks,
with sparklines on a terminal. A mapping's kind is the first that fits of: *code*
(executable), *shared*, *file*, *heap*, *stack* (the main thread's) and *anonymous*.

The trend is the median slope in the second half of the rows since the last
exec, so that neither start-up nor a spike counts; it takes seven rows. If the
number of mappings grows, the last line says when it will meet
*vm.max_map_count*, as that was when *mmapd* started.

*-i*, *--interval* _SPAN_
	The step, such as *500ms* or *5min*. The default makes up to about 40 rows, and
	the limit is 100,000.

JSON: *time*, *mappings*, *mapped_bytes*, *by_kind*, *resident_bytes* (null until it was
sampled), *peak_mappings* and *peak_bytes* since the row before, *max_map_count*; and,
null except in the last row, *mappings_per_second*, *bytes_per_second* and *limit_at*.

## growth PID [--sort bytes|count|lines]

Shows what the process mapped in the window and still has at its end, or had at
its exit, to the byte through splits, moves and partial unmaps. What it inherited,
or had when recording began, is no growth. A row is a call stack, where *mmapd* ran
with *--map-stacks*, and else a name. COUNT counts each part of a split mapping;
LINES, those that the kernel did not merge with a neighbour, which is what
*vm.max_map_count* limits. Older mappings that were split into more parts get a row
too, with no bytes.

*--sort* bytes|count|lines
	What orders the rows, largest first. The default is *bytes*.

*-n*, *--limit* _ROWS_
	The default is 20, or all in JSON; 0 means all.

JSON: *bytes*, *count*, *lines*, *stack* (function names, leaf first; empty if there is
none), *path* (of the largest mapping), *mixed* (others have another path), *split* (the
row is about older mappings).

## objects [PATH|BUILD_ID] [--stale]

Shows who had a file mapped in the window, with which permissions, and from when
to when: first what has ended, then what lasts. A row stands for one process, file
and set of permissions, for as long as any page is mapped so. The private data
segments of a program or library are left out, since its code stands for them.

_PATH_ is a path, with or without " (deleted)"; its last parts, as in *libssl.so.3*;
or a shell pattern for either. A symbolic link on this machine also stands for its
target. A memfd is *memfd:*_NAME_. A SysV segment is *sysv:*_ID_, or its key as *ipcs*(1)
shows it. INODE tells namesakes apart. Six digits of a _BUILD_ID_ are enough.

*--stale*
	Only code whose path has since come to lead to other content. Installing the
	same content again does not count. It shows who runs such a file at the end of
	the window; with *--since*, also who did so earlier, even before it was replaced.
	*mmapd* notices a replacement only while a process that it watches has the file
	mapped.

*-n*, *--limit* _ROWS_
	The default is 10,000, or all in JSON; 0 means all.

JSON: *path*, *build_id*, *device*, *inode*, *comm*, *unit*, *container*, *perms*, *mapped_at*
(for an inherited mapping, the fork; for one that was found, when it was first
seen), *unmapped_at* (null while it lasts), *stale*, *replaced_at*.

## faults [--by mapping|function|stack|process]

Sums the page faults that *mmapd --faults* _N_ sampled, for the selected processes
and their descendants. Unless _N_ is 1, the counts are estimates. The kinds are:

[[ *first-touch*
:[ An anonymous page, not yet present
|  *file-read*
:  A file's page, not yet present, read
|  *copy-on-write*
:  A write to a present page of a private mapping, or the first write to a private
   file's page. The kernel spares the copy if nobody else has the page any more.
|  *shared-write*
:  A write to a shared mapping
|  *other*
:  The rest, or not enough evidence

*--by* mapping|function|stack|process
	What a row is, along with the kind. The default is *mapping*, where processes that
	have it at one address, as after a fork, share the row. Beyond 65,536 rows, the
	smallest are summed by name. Under *mmapd --unmaps=poll* these rows are uncertain,
	since a mapping may have moved unseen. A fault within a system call counts for the
	function that made the call.

*--kind* _KIND_
	Only faults of this kind.

*-n*, *--limit* _ROWS_
	The default is 30, or all in JSON; 0 means all.

JSON: *count*, *kind*, *scaled* (true for an estimate). By mapping: *path* and *start* (null
where unknown or summed), *pid* and *process* (null for several). By function: *function*,
*object*. By stack: *stack*. By process: *pid*, *process*, *comm*.

## top [--baseline SINCE..UNTIL]

Shows the hottest functions. SELF counts the samples in a function itself, and
TOTAL those anywhere below it too, once for each sample. Shares go by CPU time,
so they hold even if the frequency changed. The TOTAL of *[truncated]* counts the
stacks that do not reach their root.

*--baseline* _SINCE_.._UNTIL_
	Compare with this window, under the same filters; either end may be left out.
	Rows are ordered by the change in their share, up or down. Without *--since*,
	the window starts where the baseline ends.

*--sort* self|total
	Which share orders the rows, and is compared. The default is *self*.

*-n*, *--limit* _ROWS_
	The default is 30, or all in JSON; 0 means all.

JSON: *function*, *object*, *self*, *total*, *self_share* and *total_share* (0 to 1). With a
baseline also *baseline_self*, *baseline_total*, and for the share that *--sort* names,
*baseline_share* and *change*.

## export --format folded|pprof|perf [-o FILE]

Writes the CPU samples for another tool, to _FILE_ or stdout. A new file is closed
to other users. If no samples were recorded, *folded* and *pprof* exit with 3, and
*perf* says so and writes tasks and mappings alone.

*folded*
	Sorted lines of _comm_;_root_;…;_leaf_ _count_, with the thread's comm. In a name, a
	semicolon becomes a colon, and a control or invalid byte \\x_NN_.

*pprof*
	A compressed profile that carries its own names. Its values are samples and
	CPU nanoseconds; its labels, *comm* and *pid*.

*perf*
	A perf.data with comms, forks, exits, mappings and call chains, in wall time;
	into a pipe, it is written for *perf report -i -*. It has addresses and build
	ids but no names, so its reader needs the binaries. The path of one that was
	replaced gets the suffix "(replaced _HASH_)", so that it cannot take its
	successor's names. Kernel frames can be named only if it is exported in the
	boot that was recorded. The format knows neither unmaps nor truncated stacks.

## report -o FILE [--baseline SINCE..UNTIL]

Writes one HTML page that works offline. It opens with the top growth, the hottest
functions, stale objects and gaps. Its other views are memory over time, each
address space as a picture, and flame graphs of CPU time and of live mapped bytes.
All follow the chosen process and time range. The key *?* lists the other keys. The
page tells paths, function names and the host's name, so a new file is closed to
other users. An empty log gives a page that says so.

*-o*, *--output* _FILE_
	The page; *-* for standard output.

*--baseline* _SINCE_.._UNTIL_
	As for *top*. The CPU flame graph then shows which shares grew and shrank.

The page stays under 10 MB whatever the size of the log, and says where it has
aggregated. Narrower filters bring the detail back.

[[ Time
:[ Up to 768 slices, each with the moment at which most was mapped
|  Processes
:  200 singly, the busiest and longest-lived; the others by name
|  Pictures
:  16,000 mappings singly, the largest and longest-lived; the others as grey areas
|  CPU
:  Up to 100,000 samples, drawn at random from the busiest processes and scaled
|  Flame graphs
:  30,000 frames each; lighter ones are merged into *[other]*

## status

Shows the log's span and size, its losses, and what was recorded last.

JSON: *since*, *until*, *bytes*, *store_bytes*, *segments*, *events*, *gaps*, *lost*,
*damaged* (the places that it noticed; *verify* finds all), *sealed* (false while the
last segment is being written, or after a kill), *boots*, *boot*, *processes* alive at
the end, and the keys of a recording event.

## verify

Checks and decodes every byte of the segments and the symbol store, lists each
damaged place, and changes nothing. A last block that a crash cut short is the
end of the log, and no damage.

JSON: rows of *type* *damage*, with *file*, *offset*, *bytes* and *reason*; then one of
*type* *summary*, with *symbol_tables* and the counts of *status*.

# FLEET COMMANDS

*ship* sends a host's log to a server, and the *fleet* commands ask ClickHouse about
all hosts at once. They share these options:

*--clickhouse* _URL_
	The server's HTTP interface, such as _http://db:8123_. HTTPS is verified.

*--database* _NAME_
	The default is *mmapd*.

*--tenant* _NAME_
	Sent as *X-Scope-OrgID*. For ClickHouse, it also makes the default database
	*mmapd\_*_NAME_.

*--cluster* _NAME_
	Only *fleet init* needs it. The others fail unless the schema was made for it.

*--credentials* _FILE_
	One line: _USER_:_PASSWORD_, or *Bearer* _TOKEN_. Empty lines, lines that start with
	*#*, and spaces at either end are ignored. A URL with a password is refused.

*--ca-file* _FILE_
	Trust these PEM certificates instead of the system's.

*--timeout* _SPAN_
	For one request. The default is 5min.

The commands that ask also take *--host* _NAME_, which may be a shell pattern, and
*--label* _KEY_=_VALUE_, which may be repeated. They say how many hosts answered, and exit
with 3 if none did. Samples are kept by process and minute: a window takes every
such sum that it touches, and says so if that widens it. *--pid* takes no tids.
*certain* is false if any of the chosen hosts has a gap in the window.

## ship --clickhouse URL | --pyroscope URL

Follows the log and sends its profiles, with names. ClickHouse also gets which
programs and libraries ran, memory usage and gaps, and counts once what it is
sent twice. Pyroscope may count that twice, and takes nothing older than an
hour; that path is tested against a stand-in only.

A server that is down or busy is tried again, after 0.5 s at first and 5 min at
most. Wrong credentials, a bad certificate, a missing or newer schema and a batch
that ClickHouse rejects end it with status 1, and the next run sends what is
missing. A profile that Pyroscope rejects, or fails on 11 times, is counted and
left out.

*--once*
	Send all that the log holds, and end.

*--label* _KEY_=_VALUE_
	Attach this to all that is sent from now on; up to 20 times. _KEY_ is letters,
	digits and underscores. For Pyroscope, it replaces a label of the same name.

*--host* _NAME_
	The default is the name that the host had when it was recorded.

*--state-dir* _DIR_
	Where the position is kept, in a file for each log and server. The default is
	*$STATE_DIRECTORY*, else the log directory.

*--interval* _SPAN_
	The pause between shipments. The default is 1min, at which samples arrive
	within about two and a half minutes. A shorter one also sends the current
	minute each time.

*--retries* _N_
	For one request. The default is no limit, or 3 with *--once*.

*mmapd-ship.service* runs it as a user who can only read the log, with the options
in *SHIP_OPTIONS*, which _/etc/mmapd-ship.env_ sets.

## fleet init [--retention SPAN]

Creates the database and its tables, or brings them up to date, and drops the
days that are older than the retention (30d, or as set before). It is safe to
repeat; on a server older than version 20, which cannot expire rows itself, repeat
it daily. With *--cluster*, give *--clickhouse* once for each node.

## fleet hosts [--silent] [--silent-after SPAN]

Shows each host's last report. A host is silent if its shipped log ends more than
10 minutes ago. *--since* and *--until* choose which gaps are counted; cause *vacuumed*
means that retention removed a part of the log before it was shipped.

JSON: *host*, *silent*, *since*, *until*, *reported_at*, *version*, *kernel*, *machine*, *boot*,
*cpus*, *frequency*, *gaps*, *lost*, *causes*, *labels*.

## fleet top

As *top*, with its options and keys. *--baseline-label* _KEY_=_VALUE_ compares with
what was shipped under that label, which takes the place of a *--label* with the
same key. It can be combined with *--baseline*.

## fleet objects [PATH|BUILD_ID] [--stale] [-n ROWS]

Shows which hosts and units run, or ran, a program or library, in a row for each
host, unit, container, path and build. The argument is as for *objects*; data files
are not shipped. *running* is as of the host's last report. *lapsed* counts the
processes that their host has stopped confirming, though it shipped no end.

JSON: *host*, *unit*, *container*, *path*, *build_id*, *processes*, *running*, *lapsed*,
*mapped_at*, *unmapped_at*, *stale*, *replaced_at*.

## fleet export --format folded|pprof [-o FILE]

As *export*. Processes are not told apart.

## fleet report -o FILE.html

As *report*, with hosts in the place of processes, and without mappings. It takes
*--baseline* and *--baseline-label*. Up to 200 hosts can be chosen on the page. With
many stacks it has fewer slices of time, and then only the sum of all hosts.
Memory is read once a minute, and a slice shows the mean, so a peak can be missed.
The page tells of silent hosts and of gaps.

# CERTAINTY

Every command says on standard error when its answer may be wrong or
incomplete, and in JSON *certain* is then false. For mappings that is:

- from the start of a gap, which includes the time in which *mmapd* did not run,
  until the process's next exact snapshot or exec;
- from damage to the log until its next checkpoint;
- under *mmapd --unmaps=poll*, where a mapping shows until the next poll after its
  removal. The message says how long that can be.

If a gap leaves none of a process's mappings known, *maps* and *resolve* exit with 3.

A log made with *mmapd --no-data* has executable mappings only. *maps*, *events*,
*growth*, *objects* and *faults* show those and say so. *usage*, and *resolve* of an
address that never held code, exit with 3.

# JSON

One object a line, in valid UTF-8. Addresses and offsets are strings such as
"0x7f3a1c2b4000", times are RFC 3339 in UTC with nanoseconds, and sizes and counts
are numbers. Every row has *certain*. A row about a process has *pid* and *process*,
an opaque id that is unique among hosts and boots. The *path* of anonymous memory
is "". A path that is not UTF-8 has U+FFFD in *path*, and also *path_bytes*, in
hexadecimal.

Keys stay as they are. New keys, and new values of *type*, *kind*, *call*, *state* and
*cause*, may appear. The text forms, except that of *maps*, are for people and may
change.

# ENVIRONMENT

*TZ*
	The zone in which times are read and shown.

*DEBUGINFOD_URLS*
	Servers to ask, by build id, for symbols that neither the log nor
	_/usr/lib/debug_ has. See *debuginfod-client-config*(7).

*http_proxy*, *https_proxy*, *no_proxy*
	For *ship* and *fleet*, as in *curl*(1).

# EXIT STATUS

*0*
	An answer, "none found" included.

*1*
	A failure, such as a missing, foreign or newer log; or *verify* found damage.

*2*
	A wrong call.

*3*
	The log cannot answer: it has no such process, the time is outside it, or
	that was not recorded. The message names the option that would record it.

# SEE ALSO

*mmapd*(8), *libmmapd*(3), *mmapd-log*(5), *proc*(5)
