/* How to get from the registers at one instruction to those of its caller. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cursor.h"
#include "base/macro.h"
#include "bpf/records.h"
#include "unwind/architecture.h"

/* The CFA, or canonical frame address, is the caller's stack pointer. */
enum recovery_kind {
	RECOVER_SAME,
	RECOVER_UNDEFINED,
	RECOVER_AT_OFFSET,     /* It is stored at the CFA plus @operand. */
	RECOVER_OFFSET,	       /* It is that sum itself. */
	RECOVER_REGISTER,      /* It is in register @operand. */
	RECOVER_AT_EXPRESSION, /* @operand is the expression's position in .eh_frame. */
	RECOVER_EXPRESSION,
};

struct recovery {
	uint16_t target, kind;
	int32_t operand;
};

enum rule_kind {
	RULE_UNKNOWN, /* Only the frame pointer can tell. */
	RULE_CALL,
	RULE_SIGNAL,   /* The "caller" was interrupted, and may be on another stack. */
	RULE_ROOT,     /* There is no caller. */
	RULE_DEAD_END, /* There may be one, but it cannot be found. */
	RULE_GUESS,    /* As RULE_CALL, if that leads to code. */
	RULE_SKIP,     /* The frame pointer leads on, but perhaps past its caller. */
	RULE_LINK, /* The link register has the caller, and the frame pointer is as that left it. */
};

#define CFA_BY_EXPRESSION UINT8_MAX

/* It has no padding, so that equal rules have equal bytes. */
struct rule {
	uint8_t kind;
	uint8_t has_frame_pointer : 1; /* It points at its caller's, then the return address. */
	uint8_t changes_stacks : 7;    /* A flag, as wide as it takes to leave no padding. */
	uint8_t n_recoveries;
	uint8_t cfa_register; /* Or CFA_BY_EXPRESSION, with its position as @cfa_operand. */
	int32_t cfa_operand;
	struct recovery recoveries[]; /* Of the registers that are not the same. */
};

/* Room for any rule. A function that fills a rule expects this much. */
union rule_buffer {
	struct rule rule;
	uint8_t room[sizeof(struct rule) + REGISTERS_MAX * sizeof(struct recovery)];
};

static inline size_t rule_size(const struct rule *rule)
{
	return sizeof(*rule) + rule->n_recoveries * sizeof(struct recovery);
}

static inline void rule_add(struct rule *rule, unsigned target, unsigned kind, int32_t operand)
{
	rule->recoveries[rule->n_recoveries++] =
		(struct recovery){ (uint16_t)target, (uint16_t)kind, operand };
}

/* The rule of a function that has taken @frame_size bytes of stack since it was called. */
static inline void rule_set_frame_size(struct rule *rule, const struct architecture *machine,
				       int32_t frame_size)
{
	*rule = (struct rule){
		.kind = RULE_CALL,
		.cfa_register = machine->stack_pointer,
		.cfa_operand = frame_size + machine->call_size,
	};
	if (machine->call_size)
		rule_add(rule, machine->return_address, RECOVER_AT_OFFSET, -machine->call_size);
}

struct registers {
	uint64_t values[REGISTERS_MAX];
	uint32_t known; /* A bit for each. */
};

static inline bool registers_get(const struct registers *registers, uint64_t number, uint64_t *ret)
{
	if (number >= REGISTERS_MAX || !(registers->known >> number & 1))
		return false;
	*ret = registers->values[number];
	return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= 1U << number;
}

/* The only memory of the process that unwinding can read. */
struct stack_copy {
	uint64_t address;
	const uint8_t *bytes;
	size_t size, word_size;
	const struct raw_stack_page *pages; /* Further ones, perhaps of another stack too. */
	size_t n_pages;
};

static inline const struct raw_stack_page *stack_copy_page(const struct stack_copy *copy,
							   uint64_t address)
{
	/* Most follow one another. */
	size_t i = copy->n_pages ? (address - copy->pages[0].address) / RAW_STACK_PAGE_SIZE : 0;

	for (size_t tried = 0; tried < copy->n_pages; tried++, i++) {
		if (i >= copy->n_pages)
			i = 0;
		if (address - copy->pages[i].address <= RAW_STACK_PAGE_SIZE - copy->word_size)
			return &copy->pages[i];
	}
	return NULL;
}

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - copy->address;
	const uint8_t *from;
	uint32_t narrow;

	if (offset <= copy->size && copy->size - offset >= copy->word_size) {
		from = copy->bytes + offset;
	} else {
		const struct raw_stack_page *page = stack_copy_page(copy, address);
		if (!page)
			return false;
		from = page->bytes + (address - page->address);
	}
	if (copy->word_size == sizeof(*ret)) {
		memcpy(ret, from, sizeof(*ret));
	} else {
		memcpy(&narrow, from, sizeof(narrow));
		*ret = narrow;
	}
	return true;
}

/*
 * Runs the DWARF expression at @block, which starts with its size. @cfa, unless NULL, is pushed
 * first. False if it is damaged, or needs a register or memory that is not at hand.
 */
bool expression_evaluate(struct cursor block, const struct registers *registers,
			 const struct stack_copy *copy, const uint64_t *cfa, uint64_t *ret);
