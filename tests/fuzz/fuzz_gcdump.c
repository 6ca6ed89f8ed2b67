/* A .gcdump file, from its bytes to the report; and written again, it must read back the same. */
#include "base/fd.h"
#include "format/gcdump/gcdump.h"
#include "format/heap_input.h"
#include "fuzz.h"
#include "report/heap.h"

static void print(const struct heap_analysis *analysis, const struct heap_analysis *copy)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct sheet sheet = { &text, NULL, 10, 80 };

	fuzz_must(heap_report(&sheet, analysis, NULL));
	error_ignore(heap_report(&sheet, analysis, "*"));
	heap_report_changes(&sheet, copy, analysis);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(fd_close) int fd = fuzz_file(data, size);
	SCOPED(mem_drop) char *path = mem_printf("/proc/self/fd/%d", fd);
	SCOPED(heap_drop) struct heap_graph *graph = heap_create(0);
	SCOPED(heap_drop) struct heap_graph *second = heap_create(0);
	SCOPED(heap_analysis_deinit) struct heap_analysis analysis = { 0 };
	SCOPED(heap_analysis_deinit) struct heap_analysis copy = { 0 };

	if (error_ignore(heap_input_read(path, graph)))
		return 0;
	fuzz_must(heap_analyze(&analysis, graph));

	struct output output = { .fd = fd };

	fuzz_fill(fd, data, 0);
	fuzz_must(gcdump_write(&analysis, &output));
	output_write_buffer(&output);
	buffer_deinit(&output.buffer);
	fuzz_must(heap_input_read(path, second));
	fuzz_must(heap_analyze(&copy, second));
	REQUIRE(copy.reachable.bytes == analysis.reachable.bytes);
	print(&analysis, &copy);
	return 0;
}
