/* Sends a user stack page by page, where perf's own copy of it will not do. */
#pragma once

#include "bpf/maps.h"

struct stack_copier {
	void *context, *output;
	struct raw_stack_page *page; /* It has the next address. */
	__u64 end;
	bool stops_at_hole;
};

/*
 * A step for bpf_loop(). A page that was never touched cannot be read, and after an overflow nor
 * can the first ones.
 */
static long send_stack_page(__u64 step, struct stack_copier *copier)
{
	struct raw_stack_page *page = copier->page;

	if (page->address > copier->end)
		return 1;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	if (bpf_probe_read_user(page->bytes, sizeof(page->bytes), (void *)page->address) == 0) {
		send(copier->context, copier->output, &page->header, sizeof(*page));
		page->header.flags = 0;
	} else if (copier->stops_at_hole) {
		return 1;
	}
	page->address += RAW_STACK_PAGE_SIZE;
	return 0;
}
