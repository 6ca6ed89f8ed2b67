#include "symbols/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#define MAX_OUTPUT_SIZE (4 * KIB)
#define MAX_PACK_REFERENCES 20

typedef int demangler(const char *symbol, int options, demangle_callbackref print, void *context);

struct printer {
	struct buffer *out;
	size_t limit;
	jmp_buf too_long;
};

/* Back references let a short symbol expand to terabytes, and longjmp() is the only way out. */
static void print(const char *text, size_t size, void *context)
{
	struct printer *printer = context;

	if (printer->out->size + size > printer->limit)
		longjmp(printer->too_long, 1);
	buffer_add(printer->out, text, size);
}

static bool attempt(struct buffer *out, const char *symbol, demangler *run, int options)
{
	size_t start = out->size;
	struct printer printer = { out, start + MAX_OUTPUT_SIZE };

	if (!setjmp(printer.too_long) && run(symbol, options, print, &printer))
		return true;
	out->size = start;
	return false;
}

/*
 * libiberty searches a parameter pack before it prints, and each reference may double the search.
 */
static bool may_take_forever(const char *symbol)
{
	size_t references = 0;

	if (!strstr(symbol, "Dp") && !strstr(symbol, "sp") && !strstr(symbol, "sZ") &&
	    !strstr(symbol, "sP"))
		return false;
	for (const char *at = symbol; (at = strchr(at, 'S')); at++) {
		const char *end = at + 1;

		while (isdigit((unsigned char)*end) || isupper((unsigned char)*end))
			end++;
		references += *end == '_';
	}
	return references > MAX_PACK_REFERENCES;
}

void demangle(struct buffer *out, const char *symbol)
{
	/* Rust first: its older symbols are valid C++ too. */
	if (symbol[0] == '_' &&
	    (attempt(out, symbol, rust_demangle_callback, DMGL_NO_OPTS) ||
	     (!may_take_forever(symbol) &&
	      (attempt(out, symbol, cplus_demangle_v3_callback,
		       DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP) ||
	       attempt(out, symbol, cplus_demangle_v3_callback, DMGL_NO_OPTS)))))
		return;
	buffer_add_text(out, symbol);
}
