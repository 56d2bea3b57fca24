/* The DWARF operations that unwind tables use. There is no branch among them, so all end. */
#include <dwarf.h>

#include "base/macro.h"
#include "unwind/rule.h"

#define EXPRESSION_SIZE_MAX 256

struct operands {
	uint64_t values[16];
	size_t n;
	bool failed;
};

static void push(struct operands *operands, uint64_t value)
{
	if (operands->n < ARRAY_SIZE(operands->values))
		operands->values[operands->n++] = value;
	else
		operands->failed = true;
}

static uint64_t peek(struct operands *operands, size_t depth)
{
	if (depth < operands->n)
		return operands->values[operands->n - 1 - depth];
	operands->failed = true;
	return 0;
}

static uint64_t pop(struct operands *operands)
{
	uint64_t value = peek(operands, 0);

	if (operands->n > 0)
		operands->n--;
	return value;
}

static bool apply_binary(uint8_t operation, uint64_t a, uint64_t b, uint64_t *ret)
{
	switch (operation) {
	case DW_OP_plus:
		*ret = a + b;
		return true;
	case DW_OP_minus:
		*ret = a - b;
		return true;
	case DW_OP_mul:
		*ret = a * b;
		return true;
	case DW_OP_and:
		*ret = a & b;
		return true;
	case DW_OP_or:
		*ret = a | b;
		return true;
	case DW_OP_shl:
		*ret = b < 64 ? a << b : 0;
		return true;
	case DW_OP_shr:
		*ret = b < 64 ? a >> b : 0;
		return true;
	case DW_OP_ge:
		*ret = (int64_t)a >= (int64_t)b;
		return true;
	case DW_OP_lt:
		*ret = (int64_t)a < (int64_t)b;
		return true;
	default:
		return false;
	}
}

/* Gives the value that @operation pushes. */
static bool apply(uint8_t operation, struct cursor *code, struct operands *operands,
		  const struct registers *registers, const struct stack_copy *copy, uint64_t *ret)
{
	switch (operation) {
	case DW_OP_lit0 ... DW_OP_lit31:
		*ret = operation - DW_OP_lit0;
		return true;
	case DW_OP_const1u ... DW_OP_const8s: {
		unsigned form = operation - DW_OP_const1u;
		size_t size = (size_t)1 << form / 2;

		*ret = form % 2 ? (uint64_t)cursor_signed_le(code, size) : cursor_le(code, size);
		return true;
	}
	case DW_OP_constu:
		*ret = cursor_varint(code);
		return true;
	case DW_OP_consts:
		*ret = (uint64_t)cursor_signed_varint(code);
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		if (!registers_get(registers, operation - DW_OP_breg0, ret))
			return false;
		*ret += (uint64_t)cursor_signed_varint(code);
		return true;
	case DW_OP_plus_uconst:
		*ret = pop(operands) + cursor_varint(code);
		return true;
	case DW_OP_deref:
		return stack_copy_read(copy, pop(operands), ret);
	case DW_OP_dup:
		*ret = peek(operands, 0);
		return true;
	case DW_OP_over:
		*ret = peek(operands, 1);
		return true;
	default: {
		uint64_t b = pop(operands), a = pop(operands);

		return apply_binary(operation, a, b, ret);
	}
	}
}

bool expression_evaluate(struct cursor block, const struct registers *registers,
			 const struct stack_copy *copy, const uint64_t *cfa, uint64_t *ret)
{
	uint64_t size = cursor_varint(&block);
	const uint8_t *bytes = cursor_take(&block, size);
	if (block.failed || size > EXPRESSION_SIZE_MAX)
		return false;

	struct cursor code = cursor_over(bytes, size);
	struct operands operands = { 0 };
	if (cfa)
		push(&operands, *cfa);
	while (cursor_left(&code) > 0) {
		uint8_t operation = cursor_byte(&code);
		uint64_t value;

		if (operation == DW_OP_drop)
			pop(&operands);
		else if (apply(operation, &code, &operands, registers, copy, &value))
			push(&operands, value);
		else
			return false;
	}
	*ret = pop(&operands);
	return !operands.failed && !code.failed;
}
