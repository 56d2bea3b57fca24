#include "runtimes/v8/layout.h"

#include <stdio.h>

#include "base/macro.h"

/* tools/v8-bytecode-sizes prints the strings. */
static const struct v8_version versions[] = {
	{
		.major = 11, /* Node.js 20 */
		.minor = 3,
		.code_data = 16,
		.code_positions = 24,
		.code_start = 40,
		.code_flags = 48,
		.code_size = 56,
		.bytecode_positions = 32,
		.function_scope = 2,
		.initializer_kinds = 1,
		.bytecode_sizes =
			"111112345562121111124422232221112333422442443443334445453333333333333333"
			"333333332222111222455456534555644553333333322221541241434233331114222222"
			"222222222222222242335211112112454412211111111111111111",
		.wide_bytecode_sizes =
			"111113579793131111137733353331112555733773774775557778785555555555555555"
			"55555555333311133379979b957997966995555555533331761361656355551117333333"
			"333333333333333373559311113113797713311111111111111111",
	},
	{
		.major = 12, /* Node.js 22 */
		.minor = 4,
		.code_data = 8,
		.code_positions = 16,
		.code_start = 40,
		.code_flags = 48,
		.code_size = 52,
		.bytecode_positions = 24,
		.function_scope = 2,
		.initializer_kinds = 1,
		.bytecode_sizes =
			"111112345562121111124422232221112333424224424434435334445453333333333333"
			"333333333332222111222455456534555644553333333331222115412414342333311142"
			"22222222222222222222242335211112112454412211111111111111111",
		.wide_bytecode_sizes =
			"111113579793131111137733353331112555737337737747759557778785555555555555"
			"55555555555333311133379979b957997966995555555551333117613616563555511173"
			"33333333333333333333373559311113113797713311111111111111111",
	},
	{
		.major = 13, /* Node.js 24 */
		.minor = 6,
		.code_data = 8,
		.code_positions = 16,
		.code_start = 40,
		.code_flags = 52,
		.code_size = 56,
		.bytecode_positions = 24,
		.function_scope = 4,
		.initializer_kinds = 1,
		.has_fixed_scope_head = true,
		.bytecode_sizes =
			"111112345562121111124442222322211123334242244424443443533444545333333333"
			"333333333333333222211222245545653455564455333333333122211541241434233331"
			"1142222222222422222222222244235211112112454412211111111111111111",
		.wide_bytecode_sizes =
			"111113579793131111137773333533311125557373377737774775955777878555555555"
			"555555555555555333311333379979b95799796699555555555133311761361656355551"
			"1173333333333733333333333377359311113113797713311111111111111111",
	},
	{
		.major = 14, /* Node.js 26 */
		.minor = 6,
		.code_data = 8,
		.code_positions = 16,
		.code_start = 40,
		.code_flags = 52,
		.code_size = 56,
		.bytecode_positions = 24,
		.function_scope = 4,
		.initializer_kinds = 2,
		.has_fixed_scope_head = true,
		.has_unsigned_offsets = true,
		.bytecode_sizes =
			"111112345562121111124442222322211123334242244424443443533444545333333333"
			"333343333333333332222112222455456534555644553444444331222115412414342333"
			"33111422222222224222222222222442352511112112454412211111111111111111",
		.wide_bytecode_sizes =
			"111113579793131111137773333533311125557373377737774775955777878555555555"
			"55556555555555555333311333379979b957997966995555555551333117613616563555"
			"55111733333333337333333333333773593911113113797713211111111111111111",
	},
};

#define CONSTANT_NAMES_MAX 3

/* Some have been renamed between versions. */
struct v8_constant {
	size_t member;
	uint32_t max;
	const char *names[CONSTANT_NAMES_MAX];
};

#define NUMBER(member, ...)                                     \
	{                                                       \
		offsetof(struct v8_layout, member), UINT16_MAX, \
		{                                               \
			__VA_ARGS__                             \
		}                                               \
	}
#define OFFSET(member, ...)                                                    \
	{                                                                      \
		offsetof(struct v8_layout, member), (V8_OBJECT_WORDS - 1) * 8, \
		{                                                              \
			__VA_ARGS__                                            \
		}                                                              \
	}

static const struct v8_constant constants[] = {
	NUMBER(type.bytecode, "type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
	NUMBER(type.code, "type_Code__CODE_TYPE"),
	NUMBER(type.debug_info, "type_DebugInfo__DEBUG_INFO_TYPE"),
	NUMBER(type.interpreter_data, "type_InterpreterData__INTERPRETER_DATA_TYPE"),
	NUMBER(type.scope_info, "type_ScopeInfo__SCOPE_INFO_TYPE"),
	NUMBER(type.script, "type_Script__SCRIPT_TYPE"),
	NUMBER(type.shared, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
	OFFSET(map_type, "class_Map__instance_type__uint16_t"),
	OFFSET(function_shared, "class_JSFunction__shared__SharedFunctionInfo"),
	OFFSET(shared_name, "class_SharedFunctionInfo__name_or_scope_info__Object",
	       "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
	       "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_"),
	OFFSET(shared_script, "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
	       "class_SharedFunctionInfo__script__Tagged_HeapObject_"),
	OFFSET(shared_flags, "class_SharedFunctionInfo__flags__int"),
	OFFSET(script_name, "class_Script__name__Object"),
	OFFSET(script_source, "class_Script__source__Object"),
	OFFSET(bytecode_data, "class_BytecodeArray__data__uintptr_t"),
	OFFSET(stream_instructions, "class_InstructionStream__instruction_start__uintptr_t"),
	NUMBER(baseline_kind, "CodeKindBaseline"),
	NUMBER(regexp_frame, "frametype_IrregexpFrame"),
	NUMBER(literals_index, "DeoptimizationDataLiteralArrayIndex"),
	NUMBER(inlinings_index, "DeoptimizationDataInliningPositionsIndex"),
};

/* It is 0 if there is none. */
static uint32_t read_variable(const struct image *image, const char *prefix, const char *name)
{
	char symbol[128];

	snprintf(symbol, sizeof(symbol), "%s%s", prefix, name);

	uint64_t address = image_symbol(image, symbol, NULL);
	return address ? (uint32_t)remote_number(image->memory, address, sizeof(uint32_t)) : 0;
}

bool v8_release_read(const struct image *image, struct v8_release *ret)
{
	static const char prefix[] = "_ZN2v88internal7Version";

	if (!image_symbol(image, "node_module_register", NULL))
		return false;
	*ret = (struct v8_release){
		.major = read_variable(image, prefix, "6major_E"),
		.minor = read_variable(image, prefix, "6minor_E"),
		.build = read_variable(image, prefix, "6build_E"),
	};
	return true;
}

static bool read_constant(const struct image *image, const struct v8_constant *constant,
			  struct v8_layout *layout)
{
	uint32_t value = 0;

	for (size_t i = 0; i < CONSTANT_NAMES_MAX && constant->names[i] && !value; i++)
		value = read_variable(image, "v8dbg_", constant->names[i]);
	memcpy((char *)layout + constant->member, &value, sizeof(value));
	return value > 0 && value <= constant->max;
}

enum runtime_state v8_layout_read(const struct image *image, struct v8_layout *ret)
{
	struct v8_release release = { 0 };
	struct v8_layout layout = { 0 };

	v8_release_read(image, &release);
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == release.major && versions[i].minor == release.minor)
			layout.version = &versions[i];
	if (!layout.version)
		return RUNTIME_UNKNOWN_VERSION;

	/* Compressed pointers, as in Electron, change every layout. */
	if (read_variable(image, "v8dbg_", "TaggedSize") != sizeof(uint64_t))
		return RUNTIME_UNKNOWN_BUILD;
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++)
		if (!read_constant(image, &constants[i], &layout))
			return RUNTIME_UNKNOWN_BUILD;
	if (layout.shared_flags + sizeof(uint64_t) > V8_SHARED_SIZE_MAX ||
	    layout.shared_flags % sizeof(uint64_t) != 0 ||
	    MAX(layout.shared_name, layout.shared_script) >= layout.shared_flags)
		return RUNTIME_UNKNOWN_BUILD;
	*ret = layout;
	return RUNTIME_READ;
}

struct raw_v8_layout v8_layout_for_capture(const struct v8_layout *layout)
{
	return (struct raw_v8_layout){
		.map_type = layout->map_type,
		.function_shared = layout->function_shared,
		.shared_name = layout->shared_name,
		.shared_script = layout->shared_script,
		.shared_flags = layout->shared_flags,
		.script_name = layout->script_name,
		.script_type = layout->type.script,
		.scope_info_type = layout->type.scope_info,
		.function_scope = layout->version->function_scope,
		.initializer_kinds = layout->version->initializer_kinds,
		.has_fixed_scope_head = layout->version->has_fixed_scope_head,
	};
}
