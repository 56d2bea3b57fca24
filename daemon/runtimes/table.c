#include "runtimes/table.h"

const struct runtime *runtime_of(unsigned language)
{
	static const struct runtime *const table[LANGUAGE_COUNT] = {
		[LANGUAGE_PYTHON] = &runtime_python,
		[LANGUAGE_JAVA] = &runtime_java,
		[LANGUAGE_NODE] = &runtime_node,
	};

	return language < LANGUAGE_COUNT ? table[language] : NULL;
}
