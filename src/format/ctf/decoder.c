/* The process ends when this is done, so nothing is released. */
#include "format/ctf/decoder.h"

#include "base/fd.h"
#include "base/idmap.h"
#include "format/ctf/fields.h"
#include "model/event_codec.h"

#define SEND_SIZE (64 * KIB)
#define QUIET BT_LOGGING_LEVEL_NONE

enum scope { SCOPE_PACKET, SCOPE_COMMON, SCOPE_SPECIFIC, SCOPES };

/* A member of one of an event's contexts. */
struct context_member {
	enum scope scope;
	uint32_t index;
	enum { USE_CONTEXT, USE_PID, USE_TID } use;
};

struct event_type {
	struct event_schema schema;
	VEC(struct context_member) members;
	bool has_clock;
};

struct decoder {
	int fd;
	struct buffer out, context, payload;
	struct idmap classes;
	VEC(struct event_type) types;
	struct arena arena;
	const char *problem;
};

static size_t begin_message(struct decoder *d, enum ctf_message kind)
{
	buffer_add_le(&d->out, kind, CTF_MESSAGE_HEADER_SIZE);
	return d->out.size;
}

static void end_message(struct decoder *d, size_t start)
{
	uint32_t size = (uint32_t)MIN(d->out.size - start, UINT32_MAX);

	memcpy(d->out.data + start - sizeof(size), &size, sizeof(size));
}

static void send_message(struct decoder *d, enum ctf_message kind, const void *data, size_t size)
{
	size_t start = begin_message(d, kind);

	buffer_add(&d->out, data, size);
	end_message(d, start);
}

static bool flush(struct decoder *d)
{
	bool is_sent = fd_write_all(d->fd, d->out.data, d->out.size);

	d->out.size = 0;
	return is_sent;
}

static void send_environment(struct decoder *d, const bt_stream *stream, enum ctf_message kind,
			     const char *key)
{
	const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(
		bt_stream_borrow_trace_const(stream), key);

	if (value && bt_value_is_string(value))
		send_message(d, kind, bt_value_string_get(value),
			     strlen(bt_value_string_get(value)));
}

static void describe_context(struct decoder *d, struct event_type *type,
			     const bt_field *const scopes[SCOPES])
{
	VEC(struct field) kept = { 0 };

	for (enum scope scope = 0; scope < SCOPES; scope++) {
		struct field all = ctf_field_describe(
			scopes[scope] ? bt_field_borrow_class_const(scopes[scope]) : NULL, "",
			&d->arena);

		for (uint32_t i = 0; i < all.child_count; i++) {
			const struct field *field = &all.children[i];
			struct context_member member = { scope, i, USE_CONTEXT };

			if (field->type == FIELD_SIGNED || field->type == FIELD_UNSIGNED)
				member.use = !strcmp(field->name, "vpid") ? USE_PID :
					     !strcmp(field->name, "vtid") ? USE_TID :
									    USE_CONTEXT;
			if (member.use == USE_CONTEXT)
				VEC_PUSH(&kept, *field);
			VEC_PUSH(&type->members, member);
		}
	}
	type->schema.context =
		(struct field){ "", FIELD_STRUCT, 0, (uint32_t)kept.count, kept.items };
}

static void declare(struct decoder *d, struct event_type *type, const bt_event_class *class,
		    const bt_field *const scopes[SCOPES])
{
	/* The library frees a class with its last stream, and another could get its address. */
	bt_event_class_get_ref(class);
	type->has_clock = bt_stream_class_borrow_default_clock_class_const(
		bt_event_class_borrow_stream_class_const(class));
	type->schema.label = bt_event_class_get_name(class);
	type->schema.payload = ctf_field_describe(
		bt_event_class_borrow_payload_field_class_const(class), "", &d->arena);
	describe_context(d, type, scopes);

	size_t start = begin_message(d, CTF_SCHEMA);
	event_schema_pack(&d->out, &type->schema);
	end_message(d, start);
}

static void send_event(struct decoder *d, const bt_message *message)
{
	const bt_event *source = bt_message_event_borrow_event_const(message);
	const bt_event_class *class = bt_event_borrow_class_const(source);
	bool has_packets =
		bt_stream_class_supports_packets(bt_event_class_borrow_stream_class_const(class));
	const bt_field *const scopes[SCOPES] = {
		has_packets ?
			bt_packet_borrow_context_field_const(bt_event_borrow_packet_const(source)) :
			NULL,
		bt_event_borrow_common_context_field_const(source),
		bt_event_borrow_specific_context_field_const(source),
	};
	struct event_type *type = IDMAP_ITEM(&d->classes, &d->types, (uintptr_t) class);
	struct event event = { 0 };
	int64_t time_ns = 0;
	size_t kept = 0;

	if (!type->schema.payload.name)
		declare(d, type, class, scopes);
	d->context.size = d->payload.size = 0;
	VEC_EACH (member, &type->members) {
		const bt_field *value = bt_field_structure_borrow_member_field_by_index_const(
			scopes[member->scope], member->index);

		if (member->use == USE_CONTEXT)
			ctf_field_encode(&d->context, value,
					 &type->schema.context.children[kept++]);
		else
			*(member->use == USE_PID ? &event.pid : &event.tid) =
				ctf_field_integer(value);
	}
	ctf_field_encode(&d->payload, bt_event_borrow_payload_field_const(source),
			 &type->schema.payload);
	if (type->has_clock &&
	    bt_clock_snapshot_get_ns_from_origin(
		    bt_message_event_borrow_default_clock_snapshot_const(message), &time_ns))
		d->problem = "an event's time is out of range";
	if (d->problem)
		return;
	event.time_ns = (uint64_t)MAX(time_ns, 0);
	event.context = (const uint8_t *)d->context.data;
	event.context_size = (uint32_t)d->context.size;
	event.payload = (const uint8_t *)d->payload.data;
	event.payload_size = d->payload.size;

	size_t start = begin_message(d, CTF_EVENT);
	event_pack(&d->out, &event, (uint32_t)(type - d->types.items));
	end_message(d, start);
}

static void take_message(struct decoder *d, const bt_message *message)
{
	bt_message_type kind = bt_message_get_type(message);
	uint64_t lost = 1; /* the least that it can be */

	if (kind == BT_MESSAGE_TYPE_EVENT) {
		send_event(d, message);
	} else if (kind == BT_MESSAGE_TYPE_STREAM_BEGINNING) {
		const bt_stream *stream = bt_message_stream_beginning_borrow_stream_const(message);

		send_environment(d, stream, CTF_HOST, "hostname");
		send_environment(d, stream, CTF_TRACER, "tracer_name");
	} else if (kind == BT_MESSAGE_TYPE_DISCARDED_EVENTS ||
		   kind == BT_MESSAGE_TYPE_DISCARDED_PACKETS) {
		bool is_known = kind == BT_MESSAGE_TYPE_DISCARDED_EVENTS ?
					bt_message_discarded_events_get_count(message, &lost) :
					bt_message_discarded_packets_get_count(message, &lost);

		send_message(d, CTF_LOST, &(uint64_t){ is_known ? lost : 1 }, sizeof(lost));
	}
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
								  void *context)
{
	struct decoder *d = context;
	bt_message_array_const messages;
	uint64_t count;
	bt_message_iterator_next_status status =
		bt_message_iterator_next(iterator, &messages, &count);

	/* The library gives equal statuses equal numbers. */
	if (status != BT_MESSAGE_ITERATOR_NEXT_STATUS_OK)
		return (bt_graph_simple_sink_component_consume_func_status)status;
	for (uint64_t i = 0; i < count; i++) {
		if (!d->problem)
			take_message(d, messages[i]);
		bt_message_put_ref(messages[i]);
	}
	return d->problem || (d->out.size >= SEND_SIZE && !flush(d)) ?
		       BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END :
		       BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

static const bt_plugin *find_plugin(const char *name)
{
	const bt_plugin *plugin = NULL;

	/* From BABELTRACE_PLUGIN_PATH, the system's folder or the library itself; not from ~. */
	return bt_plugin_find(name, BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin) ?
		       NULL :
		       plugin;
}

static bool add_trace(bt_graph *graph, const bt_plugin *ctf, const bt_component_filter *muxer,
		      const char *folder)
{
	bt_value *parameters = bt_value_map_create(), *inputs;
	const bt_component_source *source;

	if (!parameters || bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs) ||
	    bt_value_array_append_string_element(inputs, folder) ||
	    bt_value_map_insert_bool_entry(parameters, "force-clock-class-origin-unix-epoch",
					   BT_TRUE) ||
	    bt_graph_add_source_component(
		    graph, bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs"), folder,
		    parameters, QUIET, &source))
		return false;
	/* A muxer's last port is always a free one. */
	for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++)
		if (bt_graph_connect_ports(
			    graph, bt_component_source_borrow_output_port_by_index_const(source, i),
			    bt_component_filter_borrow_input_port_by_index_const(
				    muxer, bt_component_filter_get_input_port_count(muxer) - 1),
			    NULL))
			return false;
	return true;
}

static bool run(struct decoder *d, char *const *folders, size_t count)
{
	const bt_plugin *ctf = find_plugin("ctf"), *utils = ctf ? find_plugin("utils") : NULL;
	const bt_component_filter *muxer;
	const bt_component_sink *sink;

	if (!utils) {
		d->problem = "libbabeltrace2's ctf and utils plugins are not installed";
		return false;
	}
	bt_graph *graph = bt_graph_create(0);

	if (!graph ||
	    bt_graph_add_filter_component(
		    graph, bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer"),
		    "muxer", NULL, QUIET, &muxer) ||
	    bt_graph_add_simple_sink_component(graph, "sink", NULL, consume, NULL, d, &sink))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!add_trace(graph, ctf, muxer, folders[i]))
			return false;
	return !bt_graph_connect_ports(
		       graph, bt_component_filter_borrow_output_port_by_index_const(muxer, 0),
		       bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL) &&
	       bt_graph_run(graph) == BT_GRAPH_RUN_STATUS_OK;
}

/* The first cause is the deepest. What follows its first colon is pointers and internal names. */
static char *describe_failure(void)
{
	const bt_error *error = bt_current_thread_take_error();
	const char *cause =
		error && bt_error_get_cause_count(error) ?
			bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0)) :
			"no cause given";

	return mem_printf("libbabeltrace2 cannot read it: %.*s", (int)strcspn(cause, ":\n"), cause);
}

void ctf_decode(char *const *folders, size_t count, int fd)
{
	struct decoder d = { .fd = fd };

	bt_logging_set_global_level(QUIET);
	if (!run(&d, folders, count) && !d.problem)
		d.problem = describe_failure();
	send_message(&d, CTF_END, d.problem, d.problem ? strlen(d.problem) : 0);
	flush(&d);
}
