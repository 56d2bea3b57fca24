mmapd-log(5)

# NAME

mmapd-log - the format of mmapd's log directory

# DESCRIPTION

A log is a directory of append-only files called _segments_. A segment is a header followed by
checksummed _blocks_. A block holds events, stored in columns and compressed with zstd.

Programs should read a log through *libmmapd*(3). This page is for those that cannot, and for anyone
who needs to know how much data a fault can cost. It describes format 2; see *FORMAT 1* for older
segments.

The directory holds these files:

_NNNNNNNNNN_*.mmapd*
	A segment, with mode 0640. Its sequence number is decimal, has at least ten digits, starts at 1
	and rises by one. The checksums depend on that number, so a renamed segment cannot be read.

*next.mmapd.tmp*
	The next segment. It is renamed once its first checkpoint and first block are written.

*store/*
	The symbol tables of the programs that were recorded. See *THE STORE*.

mmapd never touches other files, and counts them towards its size limit only if they are inside
*store/*. There is one writer, which holds *flock*(2) on the directory itself. It also holds an open file
description read lock on it, which readers test for with *F_OFD_GETLK*. Readers take no lock.
Once a segment is closed, whether normally, by an error or by a kill, it is never written to again.
You may remove the oldest segments by hand, and any segment can be read without the others.

A _checkpoint_ is a run of events that rebuilds the state of all recorded processes. A checkpoint and
the events up to the next one form an _epoch_. An epoch lies within one boot, and has no step of the
wall clock above 1 ms. A new epoch begins with each segment, after such a step, and after 262,144
events, or after twice as many events as its checkpoint has if that is more. So a question about one
moment needs only one epoch to be read, however long the log is.

# RETENTION

Before each write, mmapd removes the oldest segments until the write fits. Segments may use
*--max-size* minus a reserve for the store. The reserve is the store's current size plus 64 MiB, but
at most half of *--max-size*.

mmapd closes a segment when it reaches *--rotate-size*, counted from the end of its first checkpoint,
or a quarter of the space for segments. It also closes one after *--rotate-interval*, or after half of
*--max-age*. A segment expires when its file's modification time is older than *--max-age*.

If one checkpoint is larger than the space for segments, nothing can be written. mmapd treats that
like a full disk, with the error "File too large".

# WHAT A FAULT COSTS

*mmapd is killed*
	The events that were not yet written are lost, which is less than a second of them. If the newest
	segment ends in an incomplete block, readers take that for the end of the log. The next start
	continues the log after a *restart* gap.

*The power fails*
	What was not yet on the disk is lost too. mmapd syncs each segment when it is opened and closed,
	and every 10 seconds in between, so expect to lose about 10 seconds. Bytes that were written
	wrongly count as damage.

*The disk is full, or a write fails*
	All events are lost from the last block that was written until a write succeeds again. mmapd
	counts and drops them; it neither queues them nor removes history to make room. About once a
	second it tries a new segment, which begins with a checkpoint and a *disk* gap. Answers are exact
	again from there on.

*Bytes are damaged*
	The events of that block are lost, and the reader reports a *damage* gap. Until the next
	checkpoint, mappings are uncertain, and the names and frames that the block defined show as
	*[unknown]*, as do later frames that are coded relative to them. Damage to a segment's header or
	seal loses no event. Nor does damage to a checkpoint, as long as the epoch before it exists.

*A segment is deleted or truncated*
	Its events are lost, and the reader reports a *damage* gap. At the start or the end of the log,
	this looks the same as retention or a kill. The log then just starts later or ends earlier.

*Retention overtakes a reader*
	The reader finishes the segment that it has open, reports a *vacuumed* gap, and continues with
	the oldest segment that is left.

*mmapctl verify* checks every byte, and names the file and offset of all damage.

# CONVENTIONS

Times are nanoseconds on CLOCK_MONOTONIC, and wall times are nanoseconds since 1970. Arithmetic is
modulo 2^64, and on pids and tids modulo 2^32. Shifts of signed values are arithmetic.

[[ *Type*
:< *Coding*
|  u8, u32, u64
:  Little-endian.
|  varint
:  Unsigned LEB128, at most 10 bytes.
|  signed
:  A varint _n_, for _n_/2 if that is even, else for -(_n_+1)/2.
|  change
:  A signed difference from the last value of that field in the block, which starts at 0.
|  pages
:  A varint _n_, for _n_ rotated left by 12 bits.
|  signed pages
:  A varint _n_, for its low 52 bits as signed, times 4096, plus its high 12 bits.
|  string
:  A varint size, and the bytes.
|  checksum
:  The low 32 bits of XXH3-64, with seed 0 unless another is given.

# SEGMENTS

[[ *Offset*
:[ *Type*
:< *Field*
|  0
:  8 bytes
:  89 6d 6d 61 70 64 0d 0a
|  8
:  u32
:  Version: 2.
|  12
:  u32
:  Compatible flags. None is defined; a reader ignores them.
|  16
:  u32
:  Incompatible flags. None is defined.
|  20
:  u64
:  Sequence number.
|  28
:  u64
:  If the segment before has no seal, where its whole blocks end; else 0.
|  36
:  checksum
:  Of the bytes before it.

These 40 bytes are the same in every version. Readers and writers refuse a log that has a higher
version, or an incompatible flag that they do not know. A segment without a seal counts as truncated,
which is damage, unless it is the newest or is as long as the next segment's header says.

# BLOCKS

[[ *Type*
:< *Field*
|  4 bytes
:  The marker, b1 0c 6d f5.
|  u8, u8
:  The size of this header, and its complement.
|  checksum
:  Of the rest of the header. The seed is the file's sequence number times 2^40, plus the block's offset.
|  checksum
:  Of the payload, as stored.
|  varint
:  Kind: 0 events, 1 checkpoint, 2 seal.
|  varint
:  Flags: 1 the first block of a checkpoint, 2 the last, 4 the payload is in format 2.
|  varint, varint
:  The payload's size as stored, and raw. Unless they are equal, it is a zstd frame.
|  varint
:  How many bytes before this block its scope began.
|  varint
:  _until_: no event before this time is still to come.
|  varint
:  _until_ less _since_, the time at which the block begins.
|  varint
:  The wall time at _until_.
|  varint, varint, varint
:  Its events, the gaps among them, and the records that those lost.
|  16 bytes
:  A checkpoint's first block only: the boot id.
|  varint
:  The same: the _until_ of the block before, if the log up to there leads to this very state; else 0.
|  varint
:  How long before _until_ its earliest late gap began. It is 0, or left out, if there is none.

The payload follows. A block without events has none: it only moves _until_ on. After damage, a
reader looks for the next marker whose header has the right checksum.

A gap is _late_ if it began more than a second before its event. An answer about a moment must look
at the late gaps that reach back to it, which the headers find without decoding.

A reader can skip a checkpoint if it has followed the log up to the time that the checkpoint continues.
If a checkpoint continues nothing, there is a gap between the previous block and it. That is a *disk* gap
if the checkpoint's first block counts a gap, and otherwise a *restart* gap. A checkpoint's events carry the times at which things were born, and so are not in order.

A *seal* is a segment's last block, and is not compressed. Its counts are the segment's, without
checkpoints but with disk gaps. Its payload is a varint number of epochs; for each, five u64 (offset,
start, wall time then, end, wall time then) and the boot id. Then, unless it is left out, comes a varint number
of spans with late gaps, and for each three varints: an epoch, counted from 0; the earliest start of those
gaps; and the _until_ of the last block with one. Last is a u64, the seal's own offset.

# COLUMNS

A raw payload starts with a directory. For each column that is not empty, in rising order, it has two
varints: its number less that of the one before (-1 for the first), and its size. A 0 ends it, and the
columns' bytes follow. Each field is read from the front of the column that is named for it below.

```
 0 scope         10 unmap-place   20 map-stack     30 text
 1 type          11 size          21 unmap         31 file
 2 task          12 distance      22 fork          32 object
 3 new-task      13 address       23 fork-start    33 branch
 4 time-low      14 slot-low      24 stack         34 node
 5 time-map      15 slot-high     25 weight        35 frame
 6 time-unmap    16 map-shape     26 fault-kind    36 frame-address
 7 time-sample   17 map-call      27 fault-page    37 callee
 8 time-other    18 map-file      28 fault-byte    38 callee-distance
 9 map-place     19 map-offset    29 other         39 definition
```

The format can grow without a new version, in these ways. A reader skips what it does not know.

- New types of event, and new fields at the end of an event's fields. See *EVENTS*.
- New kinds of block outside checkpoints, and new columns. Both state their size.
- New fields at the end of a block's header, and before the last u64 of a seal. The optional fields
  before them are then always written.
- New members of an enumeration. A reader takes them as "unknown", or as the most cautious member.
- New kinds of frame, which are coded like kind 0. A reader shows them as *[unknown]*.

Any change to the packed part of an event, or a new kind of definition, needs a new version.

# EVENTS

Each event starts with a u8 in _type_: its type in the low 6 bits, 64 if it was synthesized from
/proc, and 128 if its pid and tid differ from the last event's, which at first are 0 and 0.

With 128, a varint _n_ in _task_ names the _n_-th newest task of the block. If it is 0, the task is
new, and _new-task_ has its pid as a change and its tid less its pid as signed.

Its time is the last event's, or at first the block's _since_, plus a u8 from _time-low_, plus 256
times a signed from _time-map_, _time-unmap_ or _time-sample_ for those types, else from
_time-other_.

Next come the definitions that stand before the event; see *DEFINITIONS*. Then comes its _packed part_,
which only the types map, unmap, move, fork, sample, fault, object, jit and recording have. Where no
column is named below, it is _other_.

Last come the event's _fields_, each of which is one varint in _other_. In the first event of each type
in a block, they are preceded by a varint that says how many fields that type has, even if it has none.
So a reader can skip types and fields that it does not know. A field that the writer did not have is 0.
A field that refers to a file codes it as a difference from file 0, and does not count as the file last
referred to.

*0 map*
	A u8 in _map-shape_: 1 read, 2 write, 4 execute, 8 shared; 16 and 32, one line of /proc with the
	mapping below, and above; 64 uncertain; 128 with details. A range. Without details, it is anonymous
	memory from mmap, and has no stack.

	The details are a u8 in _map-call_, a file in _map-file_, a stack in _map-stack_, and a u8 in
	_map-offset_: 0 for offset 0; 1 for the offset of the last map with details, plus the distance
	between their starts; 2 for pages that follow there.

*1 unmap*
	A range. A varint in _unmap_: 4 times the call, plus 1 if the range had holes, whose size follows
	as pages, plus 2 if a varint follows that says how much earlier it may have happened.

*2 move*
	A range; the distance that it moved, as signed pages. Field: 1 if the source stays mapped.

*3 fork*
	In _fork_: a u8 (0 a thread; 1 a process with a copy of an address space, 2 sharing one, 3 found
	in mid-life); the parent's pid as a change; the parent's tid and the address space's pid, each
	less the parent's pid, as signed; a u8 for the start on CLOCK_BOOTTIME. That is 0 for none, 1 for
	the event's time plus a change in _fork-start_, or 2 for 10 ms times a change there. Each of the
	two has its own last value.

*4 exec*, *6 comm*
	Field: a text, the new comm.

*5 exit*
	Of one thread. Fields: 0 seen, 1 found to be gone, 2 no longer watched; 1 if it has a status,
	which only the last exit of a process can; the status, as *wait*(2) gives it.

*7 cgroup*
	Fields: a text, the path; the pid in its own PID namespace, or 0; three texts, each of which may
	be absent: the Kubernetes namespace, the pod and the container's name. A child starts with its parent's.

*8 sample*
	A stack in _stack_; the CPU time that it stands for, as a change in _weight_.

*9 fault*
	A stack in _stack_; the faults that it stands for, as a change of its own in _weight_; a u8 in
	_fault-kind_ (0 other, 1 first touch, 2 file read, 3 copy on write, 4 shared write). The address
	is 4096 times a change in _fault-page_, plus a varint in _fault-byte_.

*10 usage*
	Fields, as pages: the resident size; its file part; its shared part; the swapped size; the
	high-water mark. If that is 0, only the first is known. Last, 1 if it was taken at the exit.

*11 object*
	A file, and an object: the content that it had.

*12 jit*
	The start less the end of the last jit event, as signed; a varint size. Fields: a text, the name;
	1 if it does not apply to earlier samples that had no name; 1 if it is from a list that holds for
	one moment only. With no name, or an empty one, the range no longer has names.

*13 recording*
	The boot id; a varint, the wall time at which mmapd started; strings for host, kernel, machine,
	mmapd's version and target; varints for the least size of a mapping with a stack, the fault period,
	the frequency, the page size, CPUs and vm.max_map_count; a u8 for unmaps (0 traced, 1 polled); a
	u8, 1 for *--no-data*. Another boot id ends every process.

*14 clock*
	Fields: the wall time; CLOCK_BOOTTIME less the event's time, as signed; the clock of the kernel's
	log less the event's time, or 0 if that is unknown.

*15 gap*
	Fields: its start and end, each less the event's time, as signed; the records lost, or 0; the
	cause (0 overflow, 1 late, 2 shed, 3 throttled, 4 restart, 5 disk, 6 damage, 7 vacuumed, 8 hotplug,
	9 lost sight, 10 untraced); 1 if only samples were missed. Pid 0 is the whole host.

*16 snapshot*
	The address space was compared with /proc. Field: 1 if that left nothing in doubt.

*17 limits*
	Fields, as pages and 0 for none: the cgroup's memory limit; what others hold in that cgroup;
	RLIMIT_AS. A child starts with its parent's.

*18 signal*
	The one that ends the process. Fields: its number; the reason (0 unknown, 1 sent, 2 kernel, 3 fault,
	4 null pointer, 5 stack overflow, 6 truncated file, 7 abort, 8 cgroup OOM, 9 host OOM); when it came,
	less the event's time, as signed; the signal whose handler raised it, or 0; 1 if it has an address;
	the address; a stack; the sender's pid, or 0; a text, the sender's comm.

*19 refusal*
	Fields: the call; its size, as pages; the limit (0 unknown, 1 RLIMIT_AS, 2 RLIMIT_DATA,
	3 vm.max_map_count); that limit's value; a stack.

*20 heap*
	Fields: the state (1 followed, 2 stopped, 3 too costly); the sampling period, as pages; the start and
	end of the time in which allocations were missed, each less the event's time, as signed. State 1 after
	2 or 3 forgets the process's blocks. A recording with another start puts state 1 to 2.

*21 allocation*
	Fields: the block's address; its size, and the bytes that it stands for, as pages; a stack. A child
	inherits no blocks, and an exec ends them.

*22 free*
	Field: the block's address.

*23 runtime*
	Fields: the runtime (0 python, 1 java, 2 node); a text, its version; the state (0 read, 1 unknown
	version, 2 unknown build, 3 other architecture, 4 no BPF, 5 turned off, 6 no access, 7 stalled,
	8 too many, 9 gone). A child inherits it, and an exec ends it.

The calls are 0 unknown, 1 mmap, 2 munmap, 3 mprotect, 4 mremap, 5 brk, 6 shmat, 7 shmdt, 8 exec,
9 stack growth, 10 fork and 11 io_destroy.

# DEFINITIONS

Texts, files, frames and stacks are defined once, and events refer to them by number.

Texts, files, frames and the nodes of a tree of stacks are each numbered from 0, in the order in which
their definitions end, throughout a _scope_ of blocks. A scope begins with each checkpoint, with the
events after it, and whenever the writer's tables reach about 4 MiB. The column _scope_ has four
varints: how many of each were defined before this block. Nodes 0 and 1 are not among them; they are
the roots of whole and of truncated stacks.

The column _definition_ says where definitions stand. For each, it has a varint: 3 times the number of
events since the previous definition, or since the start of the block, plus 0 for a text, 1 for a file
or 2 for a stack. A reader makes these definitions before it reads the event that they stand before,
whether or not it knows that event.

A reference is a varint: 0 for none, 1 for a new definition, or 2 plus the number. In an event, 1 means
the next of the definitions that stand before that event. Inside a definition, 1 means a nested
definition, which is read at once and is not listed in _definition_.

For a file, a reference is 2 plus a signed difference from the file that was last referred to in the
block, which at first is 0. Events and frames each have their own last file.

*text*
	A string in _text_.

*file*
	In _file_: a text, the path; varints for major, minor, inode, and a version that tells apart the
	contents of one inode; a u8, 1 if an object follows. Zero ids with a name such as *[heap]* are a
	label.

*object*
	In _object_: 16 bytes of XXH3-128 of the content; a u8 size and the build id; a varint, the wall
	time since which the path leads to other content, or 0.

*stack*
	It is known by the node of its leaf. Its definition is two varints in _branch_: a node, and how many
	new ones hang from it in a chain. A node's frame is a _callee_ of its parent's frame; the roots share
	one list of callees. Each new node has a varint in _node_: twice that callee's rank, plus 1 if the
	rank is new. Then _callee_ has a reference to the frame, in which 0 means a new frame with the kind and
	file or function of the callee of the rank before, and its address plus a signed from _callee-distance_.

*frame*
	In _frame_: a u8 (0 an offset in the file, 1 an address in anonymous memory, 2 a kernel address,
	3 a distance into an anonymous copy of the file's code), and a file. The address is a change in
	_frame-address_.

	Kind 4 is a symbolic frame. Instead of a file, it has three texts in _frame_: the runtime, the
	function, and its source file, which may be empty. Its address is a line of that file, or 0, and is
	a plain varint in _frame-address_. Bit 32 of it says that the function was inlined into the next frame's.
	With an empty runtime, it is a label such as *[unsampled]*.

# RANGES

A range is coded by what the block has shown so far. The state starts empty with each block. It has
16,384 _slots_ for mappings, and 64 _spaces_. An event uses the space of its pid modulo 64, after
emptying it if it was another pid's. An exec, and a fork of a process, empty theirs. A space has up to
8 _anchors_, most recent first. An anchor is a range, a _floor_ and a _ceiling_.

A slot is named by a u8 from _slot-low_ plus 256 times one from _slot-high_. It lies that many before
the slot that was last taken or freed, modulo the number of slots ever used.

A range starts with a u8, in _map-place_ for a map and else in _unmap-place_. Unless that is 1, its size
follows, as pages in _size_.

[[ *Place*
:< *The range*
|  0
:  Starts at pages from _address_.
|  1
:  Is that of a slot, which becomes free.
|  2
:  Ends at the start of a slot.
|  3 + 6 _a_
:  Starts signed pages, from _distance_, above the start of anchor _a_.
|  4 + 6 _a_
:  Ends at that anchor's start.
|  5 + 6 _a_
:  Starts at its end.
|  6 + 6 _a_
:  Ends at its floor.
|  7 + 6 _a_
:  Ends at its end.
|  8 + 6 _a_
:  Ends at its ceiling.

Then the state learns the range:

. The first anchor whose start _s_ has the range's start in [_s_ - 16 GiB, _s_ + 16 GiB) is taken
  out. The range becomes the first anchor, and a ninth is dropped. Its floor and ceiling are its start
  and end, or the floor and ceiling of the one taken out where they reach further.
. A map whose call is not mprotect, and whose end is not 0, takes the free slot that was freed last;
  if none is free, the next that was never used, if there is one.

# FORMAT 1

A segment with version 1 has blocks without flag 4. One directory can hold segments of both versions. A
payload in format 1 differs in these ways:

- It does not say how many fields a type has. Each has those that are listed under *EVENTS*,
  except that jit has only the first, and clock the first two.
- It has no column _definition_. A reference of 1 always means a definition that is read at once.
- Events and frames share one last file.
- It has no symbolic frames.

# THE STORE

An _entry_ holds the symbols of one content. Its name is *store/*_HASH_*-*_BUILDID_*.sym*, or
*store/*_HASH_*.sym* without a build id, in lower-case hexadecimal; an *object* event gives both. _HASH_ is the
XXH3-128 of the whole file, most significant byte first; for the kernel, it is of the lines that
were taken from _/proc/kallsyms_. An entry is written under a name that ends in *.tmp*, synced, and
renamed. It is replaced only if it is damaged, or by one with more symbols.

The store takes at most half of *--max-size* at any moment, with each entry rounded up to 4 KiB as it
is on the disk. One entry takes at most half of that. An
entry's modification time is its last use, to within an hour. The least recently used make room,
and those unused for two hours beyond *--max-age* expire. A missing or damaged entry costs only
names. Entries may be removed by hand, or copied in from another log.

An entry is a header, chunks, an index and a trailer, with nothing between them. Here a checksum is
all 64 bits of XXH3-64, as a u64.

[[ *Type*
:< *Field*
|  8 bytes
:  Header: "MMAPDSYM".
|  u32
:  The version, 1. A reader passes over a later one, whose header begins in the same way.
|  u32
:  Flags: 1 made from a full symbol table; 2 it has the functions that only an unwind table knows, with empty names; 4 it holds lines. Unknown ones are ignored.
|  checksum
:  Of the 16 bytes before.
|  ...
:  The chunks, each a zstd frame.
|  16 bytes
:  Index: the hash.
|  u8, bytes
:  The size of the build id, and the build id.
|  u64
:  _base_: the address of the first page of the first segment.
|  u8
:  The number of *PT_LOAD* segments, at most 64. For each:
|  u64, u64, u64, u8
:  Its address, its offset and size in the file, and flags: 1 executable.
|  u32
:  The number of chunks. For each, in order of address:
|  u64, u32, u32, checksum
:  Its first address, its size as stored and raw (at most 1 MiB), and the checksum as stored.
|  ...
:  Later fields, which are skipped.
|  u32, checksum
:  Trailer: the size of the index, and its checksum.

A raw chunk is a varint, the number of its ranges, which is not 0; three varints for each range; and
then each range's name, as in the symbol table, of at most 4,096 bytes and followed by a NUL. The
three are: the distance from the end of the range before, or from the chunk's first address; the
size; and twice the distance from the start of the symbol, plus 1 if it names data. Ranges never
overlap, so a symbol with another inside it comes in parts. An entry has at most 256 MiB.

Addresses are those of link time. A file offset becomes one through the segment that holds it, an
executable one if there are two; a distance from the first mapping, by adding _base_. The kernel's
entry has no segments, and the addresses of the running kernel.

A second entry, whose name ends in *.lines*, holds the source lines of the addresses that recorded
stacks have had. It has no segments, and a range of one byte for each address. That range's name can
be longer than a symbol's. It is empty if nothing is known, and else has a line of text for each
inlined call, innermost first, and a last one for the function that holds them. Each is the line
number, a tab, the source file, a tab, the function's name as the compiler has it, and a line feed.
The last has an empty name. This entry is replaced whenever addresses are added.

# LIMITS

A reader takes anything beyond these for damage, and the writer stays within them.

[[ *What*
:[ *At most*
|  A payload, stored or raw
:  16 MiB
|  Events in a block
:  65,536
|  Texts, files, frames or nodes in a scope
:  262,144 of each
|  A text; all texts in a scope
:  65,535 bytes; 32 MiB
|  Fields of an event; definitions before one
:  255; 256
|  Frames in a stack
:  1,024
|  A build id
:  64 bytes

# SEE ALSO

*mmapd*(8), *mmapctl*(1), *libmmapd*(3)
