/* Prints a row of daemon/runtimes/python-offsets.def, from the headers that it is compiled with. */
#define Py_BUILD_CORE
#include <Python.h>

#include <stddef.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define VALUE(name, value) printf("\t.%s=%zu,\n", #name, (size_t)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define TOLD(name, member) FIELD(name, _PyRuntimeState, debug_offsets.member)

static void print_threads(void)
{
	FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
	FIELD(interpreter_next, PyInterpreterState, next);
	FIELD(thread_next, PyThreadState, next);
	FIELD(thread_id, PyThreadState, thread_id);
#if PY_MINOR_VERSION < 11
	FIELD(interpreter_threads, PyInterpreterState, tstate_head);
	FIELD(thread_frame, PyThreadState, frame);
#elif PY_MINOR_VERSION < 13
	FIELD(interpreter_threads, PyInterpreterState, threads.head);
	FIELD(thread_call, PyThreadState, cframe);
	FIELD(call_frame, _PyCFrame, current_frame);
	FIELD(call_previous, _PyCFrame, previous);
#else
	FIELD(interpreter_threads, PyInterpreterState, threads.head);
	FIELD(thread_frame, PyThreadState, current_frame);
#endif
}

static void print_frames(void)
{
#if PY_MINOR_VERSION < 11
	FIELD(frame_previous, PyFrameObject, f_back);
	FIELD(frame_code, PyFrameObject, f_code);
	FIELD(frame_instruction, PyFrameObject, f_lasti);
#elif PY_MINOR_VERSION < 13
	FIELD(frame_previous, _PyInterpreterFrame, previous);
	FIELD(frame_code, _PyInterpreterFrame, f_code);
	FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
	FIELD(frame_previous, _PyInterpreterFrame, previous);
	FIELD(frame_code, _PyInterpreterFrame, f_executable);
	FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 11
	FIELD(frame_owner, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION > 11
	FIELD(frame_owner, _PyInterpreterFrame, owner);
#endif
}

static void print_objects(void)
{
#if PY_MINOR_VERSION < 11
	FIELD(code_name, PyCodeObject, co_name);
	VALUE(code_size, sizeof(PyCodeObject));
#else
	FIELD(code_name, PyCodeObject, co_qualname);
	FIELD(code_instructions, PyCodeObject, co_code_adaptive);
	FIELD(code_size, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION < 10
	FIELD(code_lines, PyCodeObject, co_lnotab);
#else
	FIELD(code_lines, PyCodeObject, co_linetable);
#endif
	FIELD(code_file, PyCodeObject, co_filename);
	FIELD(code_first_line, PyCodeObject, co_firstlineno);
	FIELD(object_type, PyObject, ob_type);
	FIELD(type_size, PyTypeObject, tp_basicsize);
	FIELD(string_length, PyASCIIObject, length);
	FIELD(string_state, PyASCIIObject, state);
	VALUE(ascii_size, sizeof(PyASCIIObject));
	VALUE(compact_size, sizeof(PyCompactUnicodeObject));
	FIELD(bytes_length, PyVarObject, ob_size);
	FIELD(bytes_data, PyBytesObject, ob_sval);
}

/* Where in _PyRuntime the interpreter tells these itself. */
static void print_told(void)
{
#if PY_MINOR_VERSION >= 13
	TOLD(runtime_interpreters, runtime_state.interpreters_head);
	TOLD(interpreter_next, interpreter_state.next);
	TOLD(interpreter_threads, interpreter_state.threads_head);
	TOLD(thread_next, thread_state.next);
	TOLD(thread_id, thread_state.thread_id);
	TOLD(thread_frame, thread_state.current_frame);
	TOLD(frame_previous, interpreter_frame.previous);
	TOLD(frame_code, interpreter_frame.executable);
	TOLD(frame_instruction, interpreter_frame.instr_ptr);
	TOLD(frame_owner, interpreter_frame.owner);
	TOLD(code_name, code_object.qualname);
	TOLD(code_file, code_object.filename);
	TOLD(code_first_line, code_object.firstlineno);
	TOLD(code_lines, code_object.linetable);
	TOLD(code_instructions, code_object.co_code_adaptive);
	TOLD(code_size, code_object.co_code_adaptive);
	TOLD(object_type, pyobject.ob_type);
	TOLD(string_length, unicode_object.length);
	TOLD(string_state, unicode_object.state);
	TOLD(ascii_size, unicode_object.asciiobject_size);
	TOLD(bytes_length, bytes_object.ob_size);
	TOLD(bytes_data, bytes_object.ob_sval);
#else
	puts("\t0,");
#endif
}

int main(void)
{
	printf("{ %d, {\n", PY_MINOR_VERSION);
	print_threads();
	print_frames();
	print_objects();
	puts("}, {");
	print_told();
	puts("} },");
	return 0;
}
