/*
 * Calls for more memory that may have been refused. A call's result is not known under the lock,
 * and a record for every mmap would double their number. So only those are reported that come near
 * a limit, and the tracker tells from the other records whether they were granted.
 */
#pragma once

#include "bpf/scope.h"
#include "bpf/syscall.h"

/* A 32-bit address space that has grown to this may have no gap left that is large enough. */
#define CROWDED_32_BIT_SIZE (1ULL << 31)

/* Supposing that the call has changed nothing. */
static __always_inline void find_limit(struct raw_request *request, struct task_struct *task,
				       bool is_data)
{
	struct mm_struct *mm = task->mm;
	__u64 page_size = SETTING(page_size), max_map_count = SETTING(max_map_count);
	__u64 address_space = task->signal->rlim[RLIMIT_AS].rlim_cur;
	__u64 data = task->signal->rlim[RLIMIT_DATA].rlim_cur;

	/* mremap wants room for a few splits. */
	if (mm->map_count + (request->call == RAW_CALL_MREMAP ? 5 : 0) > max_map_count) {
		request->limit = RAW_LIMIT_MAP_COUNT;
		request->limit_value = max_map_count;
	} else if (mm->total_vm * page_size + request->size > address_space) {
		request->limit = RAW_LIMIT_ADDRESS_SPACE;
		request->limit_value = address_space;
	} else if (is_data && data && mm->data_vm * page_size + request->size > data) {
		request->limit = RAW_LIMIT_DATA;
		request->limit_value = data;
	}
}

static __always_inline void report_request(void *context, struct task_struct *task,
					   enum syscall call, const __u64 *arguments)
{
	struct raw_request request = { .header.kind = RAW_REQUEST };
	__u64 mask = SETTING(page_size) - 1, brk = task->mm->brk;
	/* Without a limit to blame, a call counts only if nothing but memory can make it fail. */
	bool is_plain = false, is_data = true;

	if (call == SYSCALL_MMAP && !(arguments[3] & MAP_FIXED_NOREPLACE)) {
		request.call = RAW_CALL_MMAP;
		request.size = arguments[1];
		request.address = arguments[3] & MAP_FIXED ? arguments[0] : 0;
		is_plain =
			(arguments[3] & (MAP_ANONYMOUS | MAP_FIXED | MAP_HUGETLB)) == MAP_ANONYMOUS;
		is_data = (arguments[2] & PROT_WRITE) && !(arguments[3] & MAP_SHARED);
	} else if (call == SYSCALL_MREMAP &&
		   arguments[MREMAP_NEW_SIZE] > arguments[MREMAP_OLD_SIZE] &&
		   !(arguments[MREMAP_FLAGS] & MREMAP_FIXED)) {
		request.call = RAW_CALL_MREMAP;
		request.size =
			arguments[MREMAP_NEW_SIZE] - ((arguments[MREMAP_OLD_SIZE] + mask) & ~mask);
	} else if (call == SYSCALL_BRK && arguments[0] > brk) {
		request.call = RAW_CALL_BRK;
		request.size = arguments[0] - brk;
	}
	if ((__s64)request.size <= 0)
		return;

	request.size = (request.size + mask) & ~mask;
	request.total_pages = task->mm->total_vm;
	find_limit(&request, task, is_data);

	bool may_lack_room =
		request.size >= SETTING(overcommit_size) ||
		(task->mm->start_stack >> 32 == 0 &&
		 request.total_pages * (mask + 1) + request.size >= CROWDED_32_BIT_SIZE);
	if ((request.limit || (is_plain && may_lack_room)) && is_recorded(task))
		send(context, &change_output, &request.header, sizeof(request));
}
