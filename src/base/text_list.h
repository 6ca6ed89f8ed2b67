/* text_list.h: a list that owns its strings. All zeroes is an empty one. */
#pragma once

#include "base/mem.h"

typedef VEC(char *) text_list;

/** Leaves it empty. */
static inline void text_list_deinit(text_list *texts)
{
	VEC_EACH (text, texts)
		free(*text);
	free(texts->items);
	*texts = (text_list){ 0 };
}
