#include "symbols/content-hash.h"

#include <xxhash.h>

#include "base/io.h"

#define HASH_STEP (128 * KIB)

DEFINE_CLEANUP(XXH3_state_t *, XXH3_freeState)

int content_hash_file(int fd, uint64_t size, bool (*is_cancelled)(const void *context),
		      const void *context, uint8_t hash[CONTENT_HASH_SIZE])
{
	_cleanup_(XXH3_freeStatep) XXH3_state_t *state = XXH3_createState();
	_cleanup_free_ uint8_t *bytes = malloc(HASH_STEP);

	if (!state || !bytes)
		return -ENOMEM;
	if (size > CONTENT_SIZE_MAX)
		return -EFBIG;
	XXH3_128bits_reset(state);
	for (uint64_t at = 0; at < size; at += HASH_STEP) {
		size_t step = MIN(size - at, HASH_STEP);

		if (is_cancelled && is_cancelled(context))
			return -ECANCELED;
		ssize_t n = pread_all(fd, bytes, step, at);
		if (n != (ssize_t)step)
			return n < 0 ? (int)n : -ESTALE;
		XXH3_128bits_update(state, bytes, step);
	}
	XXH128_canonicalFromHash((XXH128_canonical_t *)hash, XXH3_128bits_digest(state));
	return 0;
}
