/* See perf.data-file-format.txt in the kernel's tools/perf/Documentation. */
#include "export/perf-file.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define MAGIC "PERFILE2"
#define KERNEL_NAME "[kernel.kallsyms]"
#define HOST_PID UINT32_MAX
#define PERF_BUILD_ID_SIZE 20
#define MISC_BUILD_ID_SIZE (1 << 15)
#define NAME_SIZE_MAX 4095

/* A reader sorts a round at a time, so this bounds its memory. */
#define ROUND_SIZE MIB

enum {
	RECORD_HEADER_ATTR = 64,
	RECORD_FINISHED_ROUND = 68,
};

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME,
	FEATURE_OSRELEASE,
	FEATURE_VERSION,
	FEATURE_ARCH,
	FEATURE_NRCPUS,
	FEATURE_END,
};

struct section {
	uint64_t offset, size;
};

/* The oldest size that has a clock, so that every reader takes it. */
#define ATTR_SIZE PERF_ATTR_SIZE_VER3

struct file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct section attrs, data, unused;
	uint64_t features[4];
};

#define DATA_OFFSET (sizeof(struct file_header) + ATTR_SIZE + sizeof(struct section))

static void write_bytes(struct perf_file *out, const void *bytes, size_t size)
{
	if (out->error == 0 && size > 0 && fwrite(bytes, size, 1, out->file) != 1)
		out->error = -errno;
}

static void write_buffer(struct perf_file *out, const struct buffer *buffer)
{
	if (buffer->failed && out->error == 0)
		out->error = -ENOMEM;
	write_bytes(out, buffer->data, buffer->size);
}

static void put_u32(struct buffer *buffer, uint32_t value)
{
	buffer_put_le(buffer, value, sizeof(value));
}

static void put_u64(struct buffer *buffer, uint64_t value)
{
	buffer_put_le(buffer, value, sizeof(value));
}

/* Padded with at least one NUL, to a multiple of 8 bytes. */
static size_t name_size(const char *name)
{
	return align_up(strnlen(name, NAME_SIZE_MAX) + 1, 8);
}

static void put_name(struct buffer *buffer, const char *name)
{
	size_t length = strnlen(name, NAME_SIZE_MAX);

	buffer_append(buffer, name, length);
	buffer_put_le(buffer, 0, name_size(name) - length);
}

static struct buffer *begin_record(struct perf_file *out, uint32_t type, uint16_t misc)
{
	out->record.size = 0;
	buffer_append(&out->record, &(struct perf_event_header){ type, misc },
		      sizeof(struct perf_event_header));
	return &out->record;
}

static void write_record(struct perf_file *out)
{
	static const struct perf_event_header round = { RECORD_FINISHED_ROUND, 0, sizeof(round) };
	uint16_t size = (uint16_t)out->record.size;

	if (!out->record.failed)
		memcpy(out->record.data + offsetof(struct perf_event_header, size), &size,
		       sizeof(size));
	write_buffer(out, &out->record);
	out->data_size += size;
	if (out->data_size - out->round_start >= ROUND_SIZE) {
		write_bytes(out, &round, sizeof(round));
		out->round_start = out->data_size += sizeof(round);
	}
}

static void end_record(struct perf_file *out, struct perf_stamp stamp)
{
	buffer_append(&out->record, &stamp, sizeof(stamp));
	write_record(out);
}

static struct perf_event_attr describe_event(const struct perf_file *out)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.size = ATTR_SIZE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_freq = out->frequency,
		.freq = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
		.mmap = 1,
		.mmap2 = 1,
		.mmap_data = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.sample_id_all = 1,
		/* Else perf takes the lack of a kernel map for a sign that it was hidden. */
		.exclude_kernel = !out->has_kernel_frames,
		.exclude_guest = 1,
		.use_clockid = 1,
		.clockid = CLOCK_REALTIME,
	};
}

static void write_header(struct perf_file *out)
{
	struct perf_event_attr attr = describe_event(out);
	struct file_header header = {
		.magic = MAGIC,
		.size = sizeof(header),
		.attr_size = ATTR_SIZE + sizeof(struct section),
		.attrs = { sizeof(header), ATTR_SIZE + sizeof(struct section) },
		.data = { DATA_OFFSET, out->data_size },
		.features = { (1 << FEATURE_END) - (1 << FEATURE_BUILD_ID) },
	};

	write_bytes(out, &header, sizeof(header));
	write_bytes(out, &attr, ATTR_SIZE);
	write_bytes(out, &(struct section){ 0 }, sizeof(struct section));
}

void perf_file_start(struct perf_file *out, uint32_t frequency, bool has_kernel_frames)
{
	out->frequency = frequency;
	out->has_kernel_frames = has_kernel_frames;
	out->seekable = ftello(out->file) == 0 && !(fcntl(fileno(out->file), F_GETFL) & O_APPEND);
	if (out->seekable) {
		write_header(out);
		return;
	}

	struct perf_event_attr attr = describe_event(out);
	uint64_t header_size = 16;

	write_bytes(out, MAGIC, strlen(MAGIC));
	write_bytes(out, &header_size, sizeof(header_size));
	buffer_append(begin_record(out, RECORD_HEADER_ATTR, 0), &attr, ATTR_SIZE);
	/* Some versions of perf expect an attribute of their own size. The rest passes for ids. */
	buffer_append(&out->record, (uint8_t[ATTR_SIZE]){ 0 }, ATTR_SIZE);
	write_record(out);
}

static void put_feature(const struct perf_file *out, const struct recording *recording,
			enum feature feature, struct buffer *buffer)
{
	const char *const texts[FEATURE_END] = {
		[FEATURE_HOSTNAME] = recording->host,
		[FEATURE_OSRELEASE] = recording->kernel,
		[FEATURE_VERSION] = ("mmapctl " MMAPD_VERSION),
		[FEATURE_ARCH] = recording->machine,
	};

	if (feature == FEATURE_BUILD_ID) {
		buffer_append(buffer, out->build_ids.data, out->build_ids.size);
		buffer->failed |= out->build_ids.failed;
	} else if (feature == FEATURE_NRCPUS) {
		put_u32(buffer, recording->cpus); /* Available, and online. */
		put_u32(buffer, recording->cpus);
	} else {
		put_u32(buffer, (uint32_t)name_size(texts[feature]));
		put_name(buffer, texts[feature]);
	}
}

static void write_features(struct perf_file *out, const struct recording *recording)
{
	struct section sections[FEATURE_END - FEATURE_BUILD_ID];
	_cleanup_(buffer_done) struct buffer contents = { 0 };
	uint64_t base = DATA_OFFSET + out->data_size + sizeof(sections);

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		size_t start = contents.size;

		put_feature(out, recording, FEATURE_BUILD_ID + i, &contents);
		sections[i] = (struct section){ base + start, contents.size - start };
	}
	write_bytes(out, sections, sizeof(sections));
	write_buffer(out, &contents);
}

int perf_file_finish(struct perf_file *out, const struct recording *recording)
{
	/* It also keeps the data from being empty, which perf takes for an aborted recording. */
	begin_record(out, RECORD_FINISHED_ROUND, 0);
	write_record(out);
	if (out->seekable) {
		write_features(out, recording);
		if (out->error == 0 && fseeko(out->file, 0, SEEK_SET) < 0)
			out->error = -errno;
		write_header(out);
	}
	buffer_done(&out->record);
	buffer_done(&out->build_ids);
	return out->error;
}

static void write_task(struct perf_file *out, uint32_t type, uint16_t misc, struct perf_stamp stamp,
		       uint32_t parent_pid, uint32_t parent_tid)
{
	struct buffer *record = begin_record(out, type, misc);

	put_u32(record, stamp.pid);
	put_u32(record, parent_pid);
	put_u32(record, stamp.tid);
	put_u32(record, parent_tid);
	put_u64(record, stamp.time);
	end_record(out, stamp);
}

void perf_file_fork(struct perf_file *out, struct perf_stamp stamp, uint32_t parent_pid,
		    uint32_t parent_tid, bool inherits_mappings)
{
	write_task(out, PERF_RECORD_FORK, inherits_mappings ? 0 : PERF_RECORD_MISC_FORK_EXEC, stamp,
		   parent_pid, parent_tid);
}

void perf_file_exit(struct perf_file *out, struct perf_stamp stamp, uint32_t parent_pid)
{
	write_task(out, PERF_RECORD_EXIT, 0, stamp, parent_pid, parent_pid);
}

static void put_task(struct buffer *record, struct perf_stamp stamp)
{
	put_u32(record, stamp.pid);
	put_u32(record, stamp.tid);
}

void perf_file_comm(struct perf_file *out, struct perf_stamp stamp, const char *comm, bool is_exec)
{
	struct buffer *record =
		begin_record(out, PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);

	put_task(record, stamp);
	put_name(record, comm);
	end_record(out, stamp);
}

void perf_file_lost(struct perf_file *out, struct perf_stamp stamp, uint64_t count)
{
	struct buffer *record = begin_record(out, PERF_RECORD_LOST, 0);

	put_u64(record, 0);
	put_u64(record, count);
	end_record(out, stamp);
}

static bool has_build_id(const struct object *object)
{
	return object && object->build_id_size > 0 && object->build_id_size <= PERF_BUILD_ID_SIZE;
}

static void put_build_id(struct buffer *buffer, const struct object *object)
{
	uint8_t padded[PERF_BUILD_ID_SIZE] = { 0 };

	memcpy(padded, object->build_id, object->build_id_size);
	buffer_append(buffer, padded, sizeof(padded));
}

static void write_mapping(struct perf_file *out, uint16_t misc, struct perf_stamp stamp,
			  const struct mapping *mapping, const char *path,
			  const struct object *object)
{
	struct file_id id = mapping->file ? mapping->file->id : (struct file_id){ 0 };
	struct buffer *record =
		begin_record(out, PERF_RECORD_MMAP2,
			     misc | (has_build_id(object) ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0) |
				     (mapping->perms & PERM_EXEC ? 0 : PERF_RECORD_MISC_MMAP_DATA));

	put_task(record, stamp);
	put_u64(record, mapping->start);
	put_u64(record, mapping->end - mapping->start);
	put_u64(record, mapping->offset);
	if (has_build_id(object)) {
		put_u32(record, object->build_id_size);
		put_build_id(record, object);
	} else {
		put_u32(record, id.major);
		put_u32(record, id.minor);
		put_u64(record, id.inode);
		put_u64(record, 0);
	}
	put_u32(record, (mapping->perms & PERM_READ ? PROT_READ : 0) |
				(mapping->perms & PERM_WRITE ? PROT_WRITE : 0) |
				(mapping->perms & PERM_EXEC ? PROT_EXEC : 0));
	put_u32(record, mapping->perms & PERM_SHARED ? MAP_SHARED : MAP_PRIVATE);
	put_name(record, path);
	end_record(out, stamp);
}

void perf_file_mapping(struct perf_file *out, struct perf_stamp stamp,
		       const struct mapping *mapping, const char *path)
{
	write_mapping(out, PERF_RECORD_MISC_USER, stamp, mapping, path,
		      mapping->file ? mapping->file->object : NULL);
}

void perf_file_sample(struct perf_file *out, struct perf_stamp stamp, uint64_t period,
		      const uint64_t *addresses, size_t n, size_t n_kernel)
{
	struct buffer *record =
		begin_record(out, PERF_RECORD_SAMPLE,
			     n_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);

	put_u64(record, n > 0 ? addresses[0] : 0);
	put_task(record, stamp);
	put_u64(record, stamp.time);
	put_u64(record, period);
	put_u64(record, n + (n_kernel > 0) + (n > n_kernel));
	for (size_t i = 0; i < n; i++) {
		if (i == 0 || i == n_kernel)
			put_u64(record, i < n_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER);
		put_u64(record, addresses[i]);
	}
	write_record(out);
}

static void list_build_id(struct perf_file *out, uint16_t misc, const char *path,
			  const struct object *object)
{
	if (!has_build_id(object))
		return;

	struct perf_event_header header = {
		.misc = misc | MISC_BUILD_ID_SIZE,
		.size = (uint16_t)(sizeof(header) + 4 + PERF_BUILD_ID_SIZE + 4 + name_size(path)),
	};
	buffer_append(&out->build_ids, &header, sizeof(header));
	put_u32(&out->build_ids, HOST_PID);
	put_build_id(&out->build_ids, object);
	put_u32(&out->build_ids, object->build_id_size);
	put_name(&out->build_ids, path);
}

void perf_file_build_id(struct perf_file *out, const char *path, const struct object *object)
{
	list_build_id(out, PERF_RECORD_MISC_USER, path, object);
}

void perf_file_kernel(struct perf_file *out, uint64_t text, const struct object *object)
{
	struct mapping mapping = { text, UINT64_MAX, text, .perms = PERM_READ | PERM_EXEC };

	write_mapping(out, PERF_RECORD_MISC_KERNEL, (struct perf_stamp){ HOST_PID }, &mapping,
		      KERNEL_NAME "_text", object);
	list_build_id(out, PERF_RECORD_MISC_KERNEL, KERNEL_NAME, object);
}
