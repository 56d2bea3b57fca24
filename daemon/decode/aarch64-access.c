#include "decode/aarch64-access.h"

#include "base/macro.h"

#define LOADS (1U << 22) /* In most classes. */

/* The first match decides. */
static const struct {
	uint32_t mask, value;
	enum memory_access access;
} classes[] = {
	{ 0xffffffe0, 0xd50b7420, ACCESS_WRITE },   /* dc zva */
	{ 0xfe000000, 0xe4000000, ACCESS_WRITE },   /* SVE's stores */
	{ 0x9e000000, 0x84000000, ACCESS_READ },    /* SVE's loads */
	{ 0x3b200c00, 0x19000400, ACCESS_UNKNOWN }, /* A whole memcpy can fault at either end. */
	{ 0x3fa00000, 0x08a00000, ACCESS_WRITE },   /* cas */
	{ 0xbfa00000, 0x08200000, ACCESS_WRITE },   /* casp */
	{ 0x3b000000, 0x18000000, ACCESS_READ },    /* ldr of a literal */
	{ 0x3f20fc00, 0x3820c000, ACCESS_READ },    /* ldapr */
	{ 0x3f200c00, 0x38200000, ACCESS_WRITE },   /* ldadd, swp and the other atomics */
	{ 0x3f200400, 0x38200400, ACCESS_READ },    /* ldraa */
	{ 0x1e800000, 0x18800000, ACCESS_READ },    /* Loads that extend a sign */
	{ 0x0a000000 | LOADS, 0x08000000 | LOADS, ACCESS_READ },
	{ 0x0a000000 | LOADS, 0x08000000, ACCESS_WRITE },
};

enum memory_access aarch64_access(uint32_t instruction)
{
	for (size_t i = 0; i < ARRAY_SIZE(classes); i++)
		if ((instruction & classes[i].mask) == classes[i].value)
			return classes[i].access;
	return ACCESS_UNKNOWN;
}
