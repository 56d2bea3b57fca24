/*
 * aarch64 SCENE: spends CPU time in code that no unwind table describes, below main(), outer() and
 * inner(). It first says whether its return addresses are signed.
 */
#include <time.h>

#include "workload.h"

#define FRAME __attribute__((noinline))
#define COUNT_DOWN "1: subs x0, x0, 1; b.ne 1b;"
#define LABEL(name) ".globl " name "; " name ": "
#define FUNCTION(name, code) \
	".type " name ", %function;" LABEL(name) code ".size " name ", .-" name ";"
/* The assembler keeps no symbol of such a label. */
#define NAMELESS(name, code) FUNCTION(name, "b .L" name ";") ".L" name ": " code

typedef void countdown(long turns);
countdown leaf, pushes, calls_without_record, shrink_wrapped, realigns, nameless;
extern const char leaf_start[], framed_start[], generated_end[];

/* clang-format off */
__asm__(".text;"
	FUNCTION("leaf", COUNT_DOWN "ret;")
	FUNCTION("pushes", "stp x29, x19, [sp, -32]!; sub sp, sp, 1, lsl 12; mov x29, 0;" COUNT_DOWN
		 "add sp, sp, 1, lsl 12; ldp x29, x19, [sp], 32; ret;")
	FUNCTION("calls_without_record", "paciasp; str x30, [sp, -16]!; bl leaf; ldr x30, [sp], 16;"
		 "autiasp; ret;")
	FUNCTION("shrink_wrapped", "cbz x0, 2f; stp x29, x30, [sp, -48]!; mov x29, sp; mov x1, x0;"
		 "bl leaf; mov x0, x1; ldp x29, x30, [sp], 48; 2:" COUNT_DOWN "ret;")
	FUNCTION("realigns", "stp x29, x30, [sp, -16]!; mov x29, sp; sub x1, sp, 100; and sp, x1, -64;"
		 "bl leaf; mov sp, x29; ldp x29, x30, [sp], 16; ret;")
	NAMELESS("nameless", "sub sp, sp, 64; nop; nop;" COUNT_DOWN "add sp, sp, 64; ret;")
	".section .rodata; .balign 4;"
	LABEL("leaf_start") COUNT_DOWN "ret;"
	LABEL("framed_start") "stp x29, x30, [sp, -16]!; mov x29, sp;" COUNT_DOWN
	"ldp x29, x30, [sp], 16; ret;"
	LABEL("generated_end") ".text");
/* clang-format on */

static countdown *generate(const char *start)
{
	char *page = map_anonymous(1, PROT_READ | PROT_WRITE | PROT_EXEC);

	memcpy(page, start, (uintptr_t)generated_end - (uintptr_t)start);
	__builtin___clear_cache(page, page + PAGE);
	return (countdown *)page;
}

/* Any one signature may be zero. */
FRAME static bool is_signed(int tries) /* NOLINT(misc-no-recursion) */
{
	void *const *record = __builtin_frame_address(0);

	return record[1] != __builtin_return_address(0) || (tries > 1 && is_signed(tries - 1));
}

FRAME static void inner(countdown *function)
{
	function(1000000);
}

FRAME static void outer(countdown *function)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
		inner(function);
}

int main(int argc, char **argv)
{
	const struct {
		const char *name;
		countdown *function;
	} scenes[] = {
		{ "leaf", leaf },
		{ "pushes", pushes },
		{ "calls_without_record", calls_without_record },
		{ "shrink_wrapped", shrink_wrapped },
		{ "realigns", realigns },
		{ "nameless", nameless },
		{ "generated_leaf", generate(leaf_start) },
		{ "generated_frame", generate(framed_start) },
	};

	for (size_t i = 0; argc > 1 && i < COUNT(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			say("%s", is_signed(16) ? "signed" : "plain");
			outer(scenes[i].function);
			return 0;
		}
	}
	errx(2, "no such scene");
}
