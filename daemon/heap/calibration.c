#include "heap/calibration.h"

#include "base/clock.h"
#include "decode/procfs.h"

#define ROUNDS 5
#define CALLS 100

#ifdef __x86_64__
#define EMULATED "jmp 1f; 1: "
#define STEPPED "mov %rdi, %rax; "
#else
#define EMULATED "b 1f; 1: "
#define STEPPED "mov x1, x0; "
#endif
#define STUB(name, code) ".globl " name "; .hidden " name "; .balign 4; " name ": " code "ret\n"

typedef void stub(uint64_t, uint64_t);
stub mmapd_stub_emulated, mmapd_stub_stepped, mmapd_stub_unsampled, mmapd_stub_returning;

__asm__(".pushsection .text\n" STUB("mmapd_stub_emulated", EMULATED)
		STUB("mmapd_stub_stepped", STEPPED) STUB("mmapd_stub_unsampled", EMULATED)
			STUB("mmapd_stub_returning", EMULATED) ".popsection");

/* Opens the file that has the code at @address, and gives its offset there. */
static int open_own_code(struct broker_channel *channel, const void *address, uint64_t *ret_offset)
{
	_cleanup_(buffer_done) struct buffer maps = { 0 };
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	uint32_t self = (uint32_t)getpid();
	struct region region;

	int r = broker_read_proc(channel, self, 0, PROC_MAPS, &maps);
	for (struct cursor text = cursor_over(maps.data, maps.size);
	     r == 0 && maps_next(&text, &scratch, &region) > 0;) {
		if ((uintptr_t)address - region.start >= region.end - region.start)
			continue;
		*ret_offset = region.offset + ((uintptr_t)address - region.start);
		return broker_open_mapped(channel, self, region.start, region.end);
	}
	return r ?: -ENOENT;
}

static uint16_t time_stub(stub *call)
{
	uint64_t least = UINT16_MAX;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = clock_now();

		for (int i = 0; i < CALLS; i++)
			call(0, 0);
		least = MIN(least, (clock_now() - start) / CALLS);
	}
	return (uint16_t)least;
}

int calibrate_probes(struct broker_channel *channel, struct probe_costs *ret)
{
	static const struct {
		stub *code;
		enum heap_function function;
	} stubs[] = {
		{ mmapd_stub_emulated, HEAP_FREE },
		{ mmapd_stub_stepped, HEAP_FREE },
		{ mmapd_stub_unsampled, HEAP_MALLOC },
		{ mmapd_stub_returning, HEAP_CALLOC },
	};
	struct heap_sites sites = { .n = ARRAY_SIZE(stubs), .period = MIB };
	uint64_t offset = 0;

	_cleanup_close_ int fd = open_own_code(channel, stubs[0].code, &offset);
	if (fd < 0)
		return fd;
	for (size_t i = 0; i < ARRAY_SIZE(stubs); i++) {
		sites.offsets[i] = offset + ((uintptr_t)stubs[i].code - (uintptr_t)stubs[0].code);
		sites.cookies[i] = (union heap_cookie){ { .function = stubs[i].function,
							  .follower = CALIBRATION_FOLLOWER } };
	}
	int r = broker_attach_heap(channel, (uint32_t)getpid(), fd, &sites);
	if (r < 0)
		return r;

	ret->emulated = time_stub(mmapd_stub_emulated);
	ret->stepped = time_stub(mmapd_stub_stepped);
	ret->of_return = (uint16_t)saturating_sub(time_stub(mmapd_stub_returning), ret->emulated);
	ret->spares_returns = time_stub(mmapd_stub_unsampled) < ret->emulated + ret->of_return / 2;
	return 0;
}
