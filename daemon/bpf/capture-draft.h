/* What a runtime's BPF code works with, while it reads one thread's frames. */
#pragma once

#include "bpf/captures.h"
#include "bpf/kernel.h"
#include "bpf/maps.h"

/* The verifier cannot see that an offset and a size add up, so a write may seem to run over. */
#define CAPTURE_SLACK 2048

#define CAPTURE_SCRATCH_WORDS 384

/* The code sets the record's size, which starts at 0, and its bytes. Nothing is sent if it stays 0.
 */
struct capture_draft {
	__u64 is_taken;
	struct raw_runtime runtime;
	__u64 bias; /* What loading has added to the runtime's addresses. */
	__u64 registers[RAW_REGISTER_COUNT];  /* The thread's in user mode, as in struct pt_regs. */
	__u64 scratch[CAPTURE_SCRATCH_WORDS]; /* Not cleared. */
	struct raw_capture record;
	__u8 slack[CAPTURE_SLACK];
};

/* After a failure, @to is zeroed. BPF cannot bring in a page that is not present. */
static __always_inline bool read_user(void *to, __u32 size, __u64 address)
{
	return bpf_probe_read_user(to, size, (void *)address) == 0; /* NOLINT(*-no-int-to-ptr) */
}

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word = 0;

	read_user(&word, sizeof(word), address);
	return word;
}
