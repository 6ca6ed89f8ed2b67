/* Only Thread.dump_to_file lists them. It does not pause the JVM, and writes to a pipe of ours. */
#include "source/jfr/virtual_threads.h"

#include "base/strtab.h"
#include "format/text/lines.h"
#include "format/thread_dump/reader.h"
#include "protocol/jvm/attach.h"
#include "source/jvm_heap/dump_stream.h"
#include "target/cost.h"

#include <inttypes.h>

#define FIRST_WITH_VIRTUAL_THREADS 21
#define JVM_MEMORY (8 * MIB) /* for the classes that write the dump, and their compiled code */
#define MAX_THREAD_SIZE MIB
#define MAX_STACKS_SIZE (64 * MIB)

/* The JVM loads this class with its first virtual thread. */
#define MARKER_CLASS "java.lang.VirtualThread$VThreadContinuation"

struct tally {
	struct strtab stacks;
	VEC(uint64_t) counts; /* by the id of the stack */
	size_t size;
	struct buffer stack;
};

/*
 * #22 "name" virtual WAITING 2027-01-02T18:31:01Z, and a line for each frame. Before JDK 25 there
 * is no state, and no "at " before a frame.
 */
static void take_thread(struct tally *t, struct slice text)
{
	const char *end = memchr(text.text, '\n', text.size);
	struct slice header = slice_to(text, end ? (size_t)(end - text.text) : text.size);
	const char *quote = memrchr(header.text, '"', header.size);
	struct slice state =
		slice_from(header, quote ? (size_t)(quote - header.text) : header.size);

	if (!slice_eat(&state, "\" virtual") || slice_starts(state, " RUNNABLE") ||
	    slice_after(text, "VirtualThread.parkOnCarrierThread").size)
		return;
	t->stack.size = 0;
	for (text = slice_from(text, header.size + 1); text.size;) {
		struct slice line = text_strip(text_take_line(&text));

		slice_eat(&line, "at ");
		if (slice_last(line) != ')' || slice_starts(line, "- "))
			continue;
		/* The class loader and the module come first; a hidden class has a slash too. */
		for (struct slice rest; (rest = slice_after(line, "/")).size &&
					memchr(rest.text, '(', rest.size) &&
					!slice_starts(rest, "0x");)
			line = rest;
		if (!t->stack.size && !state.size &&
		    !slice_starts(line, "java.lang.VirtualThread."))
			return;
		buffer_add_text(&t->stack, "\tat ");
		slice_print(&t->stack, line);
		buffer_add_byte(&t->stack, '\n');
	}
	uint32_t id =
		strtab_intern(&t->stacks, buffer_text(&t->stack), strlen(buffer_text(&t->stack)));

	for (; t->counts.count <= id; t->size += t->stack.size)
		VEC_PUSH(&t->counts, 0);
	t->counts.items[id]++;
}

static struct error *read_threads(const struct dump_order *order, struct tally *t)
{
	struct dump_outcome outcome = { 0 };
	SCOPED(stream_drop) struct stream *stream = NULL;

	TRY(dump_stream_open(order, &outcome, &stream));
	for (size_t wanted = 1; t->size < MAX_STACKS_SIZE && wanted < MAX_THREAD_SIZE;) {
		struct bytes bytes = stream_peek(stream, wanted);
		const uint8_t *end = bytes.size ? memmem(bytes.data, bytes.size, "\n\n", 2) : NULL;

		if (!end && bytes.size < wanted)
			return outcome.err;
		wanted = end ? 1 : bytes.size + 1;
		if (!end)
			continue;
		take_thread(t,
			    (struct slice){ (const char *)bytes.data, (size_t)(end - bytes.data) });
		stream_consume(stream, (size_t)(end - bytes.data) + 2);
	}
	error_destroy(outcome.err);
	return error_create(ERROR_FAILED, "their distinct stacks are past the limit of 64 MiB");
}

static struct error *count_threads(const struct target *target, uint64_t timeout_ns,
				   struct tally *t)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };
	SCOPED(buffer_deinit) struct buffer reply = { 0 };
	struct dump_order order = { target, outlet_may_link(target) ? OUTLET_LINKS : OUTLET_FIFOS,
				    .timeout_ns = timeout_ns, .max_delay_ns = timeout_ns,
				    .is_of_threads = true };

	TRY(jvm_command(target, timeout_ns, &reply, "VM.class_hierarchy " MARKER_CLASS));
	if (!strstr(buffer_text(&reply), MARKER_CLASS))
		return NULL;
	if (diagnose_cost(&diagnosis, target, "a dump of its virtual threads",
			  &(struct cost){ JVM_MEMORY, .descriptors = OUTLET_PARTS }))
		return error_create(ERROR_REFUSED, "%s", diagnosis.detail);
	struct error *err = read_threads(&order, t);

	if (!err || err->kind != ERROR_REFUSED || order.kind != OUTLET_LINKS)
		return err;
	error_destroy(err);
	order.kind = OUTLET_FIFOS;
	return read_threads(&order, t);
}

void virtual_threads_append(const struct target *target, uint64_t timeout_ns, struct buffer *dump)
{
	/* Full thread dump OpenJDK 64-Bit Server VM (21.0.1+12 mixed mode): JDK 8's says 25.412. */
	struct slice version = slice_after(slice_of(buffer_text(dump)), " VM (");
	bool is_new = strtoul(version.text, NULL, 10) >= FIRST_WITH_VIRTUAL_THREADS &&
		      strstr(buffer_text(dump), "Threads class SMR info");
	struct tally t = { 0 };
	struct error *err = is_new ? count_threads(target, timeout_ns, &t) : NULL;

	if (err)
		buffer_printf(dump, "\n" THREAD_DUMP_VIRTUAL_GAP "%s\n", err->message);
	else
		buffer_add_text(dump, "\n" THREAD_DUMP_VIRTUAL "\n");
	for (uint32_t id = 1; !err && id < t.counts.count; id++)
		buffer_printf(dump, "%" PRIu64 "\n%s", t.counts.items[id],
			      strtab_get(&t.stacks, id));
	error_destroy(err);
	strtab_deinit(&t.stacks);
	free(t.counts.items);
	buffer_deinit(&t.stack);
}
