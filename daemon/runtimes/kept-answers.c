#include "runtimes/kept-answers.h"

#include <stdlib.h>

struct kept_answer {
	struct question_key key;
	size_t size;
	uint8_t bytes[];
};

void kept_answers_done(struct kept_answers *kept)
{
	idmap_free_values(&kept->set.by_hash);
	kept->size = 0;
}

static uint64_t hash_of(const struct question_key *key)
{
	return hash_bytes(key, sizeof(*key), 0);
}

static bool has_key(const void *answer, const void *key)
{
	return memcmp(answer, key, sizeof(struct question_key)) == 0;
}

/* Takes over @answer. */
static void insert(struct kept_answers *kept, struct kept_answer *answer)
{
	if (hashset_add(&kept->set, hash_of(&answer->key), answer) < 0)
		free(answer);
	else
		kept->size += sizeof(*answer) + answer->size;
}

void kept_answers_add(struct kept_answers *kept, struct question_key key, struct cursor answer)
{
	size_t size = cursor_left(&answer);
	struct kept_answer *copy =
		kept->size + size < KEPT_ANSWERS_SIZE_MAX ? malloc(sizeof(*copy) + size) : NULL;

	if (!copy)
		return;
	*copy = (struct kept_answer){ key, size };
	cursor_copy(&answer, copy->bytes, size);
	insert(kept, copy);
}

bool kept_answers_find(const struct kept_answers *kept, struct question_key key, struct cursor *ret)
{
	const struct kept_answer *answer = hashset_find(&kept->set, hash_of(&key), has_key, &key);

	if (answer)
		*ret = cursor_over(answer->bytes, answer->size);
	return answer;
}

void kept_answers_drop_before(struct kept_answers *kept, uint64_t time)
{
	struct kept_answers rest = { 0 };
	struct kept_answer *answer;

	HASHSET_FOREACH(&kept->set, answer) {
		if (answer->key.time < time)
			free(answer);
		else
			insert(&rest, answer);
	}
	hashset_done(&kept->set);
	*kept = rest;
}
