/*
 * imports.h: redirect the calls that the process's libraries make to some functions of the C
 * library, by changing their global offset tables. No code is changed.
 */
#pragma once

#include "kernel.h"

struct import {
	const char *name;
	void *real, *hook; /* a hook must be safe to call at any later time */
	bool is_mapping; /* the allocator's own calls are left alone: it hands that memory out */
};

struct imports {
	const struct import *list; /* the first is malloc */
	size_t count;
	uint64_t page_size;
};

#define IMPORTS_UNHOOKABLE UINT32_MAX

/**
 * Hook what is not hooked yet, as in a new library. Returns how many libraries it had to leave
 * out; or IMPORTS_UNHOOKABLE, having changed nothing.
 */
uint32_t imports_hook(const struct imports *imports);

void imports_unhook(const struct imports *imports);
