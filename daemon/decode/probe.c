#include "decode/probe.h"

#include <errno.h>
#include <event-parse.h>

/* The filters' numbers: CLONE_VM, CLONE_THREAD, MAP_FIXED, MADV_DONTFORK and MADV_DOFORK. */
const struct probe_kind probe_kinds[PROBE_COUNT] = {
	[PROBE_LOCK] = { "mmap_lock/mmap_lock_acquire_returned",
			 "write == 1 && success == 1",
			 { "mm" } },
	[PROBE_SHARING_TASK] = { "task/task_newtask",
				 "(clone_flags & 256) && !(clone_flags & 65536)" },
	[PROBE_MUNMAP] = { "syscalls/sys_enter_munmap", NULL, { "addr", "len" } },
	[PROBE_MUNMAP_FAILED] = { "syscalls/sys_exit_munmap", "ret != 0", { "ret" } },
	[PROBE_MREMAP] = { "syscalls/sys_enter_mremap",
			   NULL,
			   { "addr", "old_len", "new_len", "flags", "new_addr" } },
	[PROBE_MREMAP_DONE] = { "syscalls/sys_exit_mremap", NULL, { "ret" } },
	[PROBE_BRK] = { "syscalls/sys_enter_brk" },
	[PROBE_BRK_DONE] = { "syscalls/sys_exit_brk", NULL, { "ret" } },
	[PROBE_MMAP_FIXED] = { "syscalls/sys_enter_mmap", "flags & 16", { "addr", "len" } },
	[PROBE_MADVISE] = { "syscalls/sys_enter_madvise",
			    "behavior == 10 || behavior == 11",
			    { "start", "len_in", "behavior" },
			    true },
	[PROBE_SHMDT] = { "syscalls/sys_enter_shmdt", NULL, { "shmaddr" }, true },
	[PROBE_IO_DESTROY] = { "syscalls/sys_enter_io_destroy", NULL, { "ctx" }, true },
	[PROBE_USER_FAULT] = { "exceptions/page_fault_user", NULL, { "address", "error_code" } },
	/*
	 * Not in an interrupt (8) or an NMI (64): there, a sampler's copy runs off the stack's end.
	 */
	[PROBE_KERNEL_FAULT] = { "exceptions/page_fault_kernel",
				 "!(common_flags & 72)",
				 { "address", "error_code" } },
	[PROBE_MMAP_STACK] = { "syscalls/sys_enter_mmap" },
	[PROBE_MREMAP_STACK] = { "syscalls/sys_enter_mremap" },
	[PROBE_BRK_STACK] = { "syscalls/sys_enter_brk" },
	[PROBE_SHMAT_STACK] = { "syscalls/sys_enter_shmat", .optional = true },
};

static int find_fields(const struct probe_kind *kind, struct tep_event *event, struct layout *ret)
{
	struct layout layout = { .id = (uint32_t)event->id };

	for (; layout.n_fields < PROBE_FIELDS_MAX && kind->fields[layout.n_fields];
	     layout.n_fields++) {
		const struct tep_format_field *field =
			tep_find_field(event, kind->fields[layout.n_fields]);

		if (!field || field->size < 1 || field->size > 8 || field->offset < 0 ||
		    field->offset > UINT16_MAX)
			return -ENODATA;
		layout.fields[layout.n_fields].offset = (uint16_t)field->offset;
		layout.fields[layout.n_fields].size = (uint16_t)field->size;
	}
	*ret = layout;
	return 0;
}

int layout_parse(enum probe probe, const char *format, size_t size, struct layout *ret)
{
	struct tep_handle *parser = tep_alloc();
	struct tep_event *event = NULL;

	if (!parser)
		return -ENOMEM;
	/* It fails on a print format that is newer than itself, but has the fields by then. */
	tep_set_loglevel(TEP_LOG_NONE);
	tep_parse_format(parser, &event, format, size, "mmapd");

	int r = event ? find_fields(&probe_kinds[probe], event, ret) : -ENODATA;
	tep_free(parser);
	return r;
}
