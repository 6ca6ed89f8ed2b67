/* names.h: from the names in a .gcdump file to ours. The caller frees what is returned. */
#pragma once

#include "model/heap/graph.h"

/** "byte[]" for dotnet-gcdump's "System.Byte[] (Bytes > 1K)". */
char *gcdump_type_name(const char *stored);

/**
 * The name of the roots under @label, which is @depth below the graph's root; or NULL. *@kind is
 * that of the label above, and becomes this one's.
 */
char *gcdump_root_name(const char *label, uint32_t depth, bool is_ours, enum heap_root_kind *kind);
