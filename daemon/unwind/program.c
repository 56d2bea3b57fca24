/* Runs call frame instructions (DWARF 5, section 6.4.2), in fixed memory. */
#include "unwind/program.h"

#include <dwarf.h>

#define REMEMBERED_MAX 8
#define NO_REGISTER REGISTERS_MAX

struct cfi_row {
	uint8_t cfa_register;
	int32_t cfa_operand;
	struct recovery registers[REGISTERS_MAX];
};

struct machine {
	const struct architecture *target;
	const struct eh_frame *frame;
	const struct eh_entry *entry;
	struct cursor code;
	uint64_t location;
	struct cfi_row row, initial, remembered[REMEMBERED_MAX];
	size_t n_remembered;
};

static int32_t narrow(struct machine *machine, int64_t value)
{
	if (value != (int32_t)value)
		cursor_fail(&machine->code);
	return (int32_t)value;
}

static int32_t read_unsigned(struct machine *machine)
{
	return narrow(machine, (int64_t)cursor_varint(&machine->code));
}

static int32_t read_signed(struct machine *machine)
{
	return narrow(machine, cursor_signed_varint(&machine->code));
}

static int32_t scale(struct machine *machine, int64_t offset)
{
	return narrow(machine, offset * narrow(machine, machine->entry->data_factor));
}

/* Skips an expression, and returns its position. */
static int32_t read_expression(struct machine *machine)
{
	int32_t position = narrow(machine, machine->code.at - machine->frame->bytes.data);

	cursor_take(&machine->code, cursor_varint(&machine->code));
	return position;
}

static uint8_t read_register(struct machine *machine)
{
	uint64_t number = cursor_varint(&machine->code);

	return number < machine->target->n_registers ? (uint8_t)number : NO_REGISTER;
}

/* Vector registers, and others that no sample carries, are of no use in finding a caller. */
static void recover(struct machine *machine, unsigned target, unsigned kind, int32_t operand)
{
	if (target < machine->target->n_registers)
		machine->row.registers[target] =
			(struct recovery){ (uint16_t)target, (uint16_t)kind, operand };
}

static void restore(struct machine *machine, unsigned target)
{
	if (target < machine->target->n_registers)
		machine->row.registers[target] = machine->initial.registers[target];
}

/* The instructions whose first operand is the register that they describe. */
static void describe_register(struct machine *machine, uint8_t instruction)
{
	unsigned target = read_register(machine);

	switch (instruction) {
	case DW_CFA_offset_extended:
		recover(machine, target, RECOVER_AT_OFFSET, scale(machine, read_unsigned(machine)));
		break;
	case DW_CFA_offset_extended_sf:
		recover(machine, target, RECOVER_AT_OFFSET, scale(machine, read_signed(machine)));
		break;
	case DW_CFA_val_offset:
		recover(machine, target, RECOVER_OFFSET, scale(machine, read_unsigned(machine)));
		break;
	case DW_CFA_val_offset_sf:
		recover(machine, target, RECOVER_OFFSET, scale(machine, read_signed(machine)));
		break;
	case DW_CFA_register:
		recover(machine, target, RECOVER_REGISTER, read_register(machine));
		break;
	case DW_CFA_expression:
		recover(machine, target, RECOVER_AT_EXPRESSION, read_expression(machine));
		break;
	case DW_CFA_val_expression:
		recover(machine, target, RECOVER_EXPRESSION, read_expression(machine));
		break;
	case DW_CFA_undefined:
		recover(machine, target, RECOVER_UNDEFINED, 0);
		break;
	case DW_CFA_same_value:
		recover(machine, target, RECOVER_SAME, 0);
		break;
	case DW_CFA_restore_extended:
		restore(machine, target);
		break;
	default:
		cursor_fail(&machine->code);
	}
}

static void describe_cfa(struct machine *machine, uint8_t instruction)
{
	struct cfi_row *row = &machine->row;

	if (instruction == DW_CFA_def_cfa_expression) {
		row->cfa_register = CFA_BY_EXPRESSION;
		row->cfa_operand = read_expression(machine);
		return;
	}
	/* The others that change only one half need a register and an offset to start from. */
	if (instruction != DW_CFA_def_cfa && instruction != DW_CFA_def_cfa_sf &&
	    row->cfa_register == CFA_BY_EXPRESSION)
		cursor_fail(&machine->code);
	if (instruction != DW_CFA_def_cfa_offset && instruction != DW_CFA_def_cfa_offset_sf)
		row->cfa_register = read_register(machine);
	if (instruction == DW_CFA_def_cfa || instruction == DW_CFA_def_cfa_offset)
		row->cfa_operand = read_unsigned(machine);
	else if (instruction != DW_CFA_def_cfa_register)
		row->cfa_operand = scale(machine, read_signed(machine));
}

static void execute(struct machine *machine, uint8_t instruction)
{
	struct cursor *code = &machine->code;
	unsigned low_bits = instruction & 0x3f;

	switch (instruction) {
	case DW_CFA_advance_loc ... DW_CFA_advance_loc + 0x3f:
		machine->location += low_bits * machine->entry->code_factor;
		break;
	case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
		machine->location +=
			cursor_le(code, (size_t)1 << (instruction - DW_CFA_advance_loc1)) *
			machine->entry->code_factor;
		break;
	case DW_CFA_offset ... DW_CFA_offset + 0x3f:
		recover(machine, low_bits, RECOVER_AT_OFFSET,
			scale(machine, read_unsigned(machine)));
		break;
	case DW_CFA_restore ... DW_CFA_restore + 0x3f:
		restore(machine, low_bits);
		break;
	case DW_CFA_def_cfa ... DW_CFA_def_cfa_expression:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_offset_sf:
		describe_cfa(machine, instruction);
		break;
	case DW_CFA_remember_state:
		if (machine->n_remembered < REMEMBERED_MAX)
			machine->remembered[machine->n_remembered++] = machine->row;
		else
			cursor_fail(code);
		break;
	case DW_CFA_restore_state:
		if (machine->n_remembered > 0)
			machine->row = machine->remembered[--machine->n_remembered];
		else
			cursor_fail(code);
		break;
	case DW_CFA_GNU_args_size:
		cursor_varint(code);
		break;
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* Every return address is stripped anyway. */
		break;
	default:
		describe_register(machine, instruction);
	}
}

static bool run(struct machine *machine, struct cursor code, uint64_t address)
{
	machine->code = code;
	while (cursor_left(&machine->code) > 0 && machine->location <= address)
		execute(machine, cursor_byte(&machine->code));
	return !machine->code.failed;
}

static bool has_frame_pointer(const struct architecture *target, const struct cfi_row *row)
{
	const struct recovery *link = &row->registers[target->frame_pointer];
	const struct recovery *caller = &row->registers[target->return_address];

	if (link->kind != RECOVER_AT_OFFSET || caller->kind != RECOVER_AT_OFFSET ||
	    caller->operand != (int64_t)link->operand + target->word_size)
		return false;
	/* Where calls push nothing, the ABI asks for the pointer, though tables need not use it. */
	return target->call_size == 0 || (row->cfa_register == target->frame_pointer &&
					  row->cfa_operand == -(int64_t)link->operand);
}

void eh_frame_rule(const struct eh_frame *frame, const struct architecture *target,
		   const struct eh_entry *entry, uint64_t address, struct rule *ret)
{
	struct machine machine = {
		.target = target,
		.frame = frame,
		.entry = entry,
		.location = entry->start,
		.row.cfa_register = NO_REGISTER,
	};
	const struct cfi_row *row = &machine.row;

	*ret = (struct rule){ .kind = RULE_DEAD_END };
	if (entry->return_address != target->return_address ||
	    !run(&machine, entry->common_program, address))
		return;
	machine.initial = *row;
	if (!run(&machine, entry->program, address))
		return;

	unsigned caller = row->registers[target->return_address].kind;
	if (caller == RECOVER_UNDEFINED) {
		ret->kind = RULE_ROOT;
		return;
	}
	if (row->cfa_register == NO_REGISTER || (caller == RECOVER_SAME && target->call_size))
		return;
	/* One column cannot have both the interrupted pc and the link register. */
	if (entry->is_signal && !target->call_size)
		return;

	ret->kind = entry->is_signal ? RULE_SIGNAL : RULE_CALL;
	ret->has_frame_pointer = has_frame_pointer(target, row);
	ret->cfa_register = row->cfa_register;
	ret->cfa_operand = row->cfa_operand;
	for (unsigned i = 0; i < target->n_registers; i++)
		if (row->registers[i].kind != RECOVER_SAME)
			ret->recoveries[ret->n_recoveries++] = row->registers[i];
}
