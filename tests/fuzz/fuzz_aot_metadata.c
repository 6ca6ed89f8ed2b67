/*
 * The parser of NativeAOT's tables. An input is the size of each table in 32 bits, and then the
 * tables; what is left over is taken for a symbol.
 */
#include "fuzz.h"
#include "runtime/aot/mangled.h"
#include "runtime/aot/method_map.h"

#define MAX_SPELLED 300

static void print(struct aot_spelling *spelling)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct dotnet_method_name name = aot_spelling_name(spelling);

	csharp_stem(&text, &name);
	csharp_parameters(&text, &name);
	if (text.size > CSHARP_MAX_NAME)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(aot_spelling_deinit) struct aot_spelling method = { 0 }, origin = { 0 };
	SCOPED(aot_image_deinit) struct aot_image image = { 0 };
	SCOPED(aot_method_map_deinit) struct aot_method_map map = { 0 };
	struct cursor c = cursor_over(data, size);
	struct cursor sizes = cursor_sub(&c, AOT_TABLES * sizeof(uint32_t));

	/* Each in memory of its own, so that a read past its end is caught. */
	for (enum aot_table table = 0; table < AOT_TABLES; table++) {
		size_t wanted = cursor_u32(&sizes), got = MIN(wanted, cursor_left(&c));

		if (got)
			image.tables[table] = (struct aot_blob){
				(table + 1) * MIB,
				memcpy(mem_alloc(got, 1), cursor_bytes(&c, got), got), got
			};
	}
	aot_method_map_init(&map, &image, NULL);
	for (size_t i = 0; i < map.entries.count; i += 1 + map.entries.count / MAX_SPELLED) {
		if (!aot_method_map_find(&map, map.entries.items[i].start, &method))
			continue;
		print(&method);
		if (aot_method_map_origin(&map, &method, &origin))
			print(&origin);
	}
	SCOPED(mem_drop) char *symbol = mem_strndup((const char *)data + c.pos, cursor_left(&c));

	if (aot_unmangle(symbol, "Aot", &method))
		print(&method);
	return 0;
}
