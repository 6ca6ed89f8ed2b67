/* dotnet_companion.c: .NET's events go into the recording as they are, with their stacks named. */
#include "runtime/dotnet/events.h"
#include "source/eventpipe/aot_namer.h"
#include "source/eventpipe/request_feed.h"
#include "source/sampling/sampler.h"

struct dotnet_companion {
	struct companion companion;
	struct event_feed *feed;
	struct request_feed *requests; /* or NULL */
	struct aot_namer *aot; /* NULL for other runtimes */
	struct idmap schemas;
	id_list types; /* the file's */
	unsigned told_records;
};

/*
 * A process that was running is asked once its names are in, so that the events begin with the
 * samples. One that is starting is asked as early as can be.
 */
static bool may_connect(const struct companion *c)
{
	const struct code_feed *names = c->process->feed;

	return !names || names->state >= FEED_LIVE ||
	       (c->sampler->written_ns &&
		!names->client.sessions[SESSION_EARLY_RUNDOWN].is_stopping);
}

static enum feed_state advance_feed(const struct companion *self, struct event_feed *feed)
{
	const struct code_feed *names = self->process->feed;

	/* A runtime that has just kept us waiting in vain would do so again. */
	if (self->state == FEED_CONNECTING && names && names->problem)
		event_feed_give_up(feed, names->problem);
	return event_feed_advance(feed, may_connect(self));
}

static void advance(struct companion *self)
{
	struct dotnet_companion *c = (struct dotnet_companion *)self;
	enum feed_state runtime = advance_feed(self, c->feed);
	enum feed_state requests =
		c->requests ? advance_feed(self, request_feed_events(c->requests)) : FEED_ENDED;

	self->state = MIN(runtime, requests);
}

static uint32_t type_of(struct dotnet_companion *c, const struct event_schema *schema)
{
	uint32_t *type = IDMAP_ITEM(&c->schemas, &c->types, (uintptr_t)schema);

	/* As the runtime declares it: with no name and no fields. */
	if (!*type)
		*type = sample_file_add_type(&c->companion.sampler->file,
					     &(struct event_schema){ .provider = schema->provider,
								     .name = "",
								     .id = schema->id,
								     .version = schema->version,
								     .level = schema->level });
	return *type;
}

static const id_list *name_stack(struct sampled_process *process, uint64_t time_ns,
				 const uint64_t *addresses, uint32_t depth)
{
	struct walk *walk = &process->unwinder.walk;

	/* The first instruction of a method can fault, and CoreCLR ends none with a call. */
	unwinder_name_chain(&process->unwinder,
			    &(struct capture){ .time_ns = time_ns,
					       .user_chain = addresses,
					       .user_depth = depth },
			    process->feed);
	if (depth == EVENTPIPE_MAX_DEPTH)
		walk_push(walk, walk_intern(walk, &(struct frame_text){ FRAME_CUT,
									EVENTPIPE_CUT_LABEL }));
	return &walk->frames;
}

static void write_event(struct dotnet_companion *c, const struct fed_event *event)
{
	struct sample_file *file = &c->companion.sampler->file;
	const struct file_thread *thread = companion_thread(&c->companion, event->tid, NULL);
	uint32_t type = type_of(c, event->schema);
	const struct buffer *name = aot_namer_name_type(
		c->aot, &(struct event){ (struct event_schema *)event->schema, 0, 0,
					 (const void *)(event->addresses + event->depth),
					 event->payload_size });

	if (name)
		sample_file_own_event(file, OWN_TYPE_NAME, 0, name);
	sample_file_event(
		file, &(struct file_event){ type, thread, MAX(event->time_ns, file->start_ns),
					    name_stack(c->companion.process, event->time_ns,
						       event->addresses, event->depth),
					    event->addresses + event->depth, event->payload_size });
}

static void write_request_event(void *context, enum own_event id, const struct buffer *payload,
				uint64_t time_ns, const uint64_t *addresses, size_t depth)
{
	struct companion *self = context;
	struct sample_file *file = &self->sampler->file;

	if (!depth) {
		sample_file_own_event(file, id, 0, payload);
		return;
	}
	sample_file_event(file,
			  &(struct file_event){
				  sample_file_own_type(file, id), companion_thread(self, 0, NULL),
				  0, name_stack(self->process, time_ns, addresses, (uint32_t)depth),
				  payload->data, payload->size });
}

static void write_requests(struct dotnet_companion *c, uint64_t end_ns)
{
	struct sampler *sampler = c->companion.sampler;
	SCOPED(mem_drop) char *problem = request_feed_take_problem(c->requests);

	sampler->file.writer.lost +=
		request_feed_write(c->requests, sampler->file.start_ns, end_ns);
	if (problem)
		companion_caveat(&c->companion, problem);
}

static void write_events(struct companion *self, uint64_t time_ns, uint64_t end_ns)
{
	struct dotnet_companion *c = (struct dotnet_companion *)self;
	SCOPED(mem_drop) char *problem = event_feed_take_problem(c->feed);

	if (c->told_records != event_feed_records(c->feed)) {
		c->told_records = event_feed_records(c->feed);
		SCOPED(mem_drop) char *text = mem_printf("%u", c->told_records);

		sample_file_property(&self->sampler->file, OWN_KEY_RECORDS, text);
	}
	self->sampler->file.writer.lost += event_feed_take_lost(c->feed);
	for (struct fed_event *event; (event = event_feed_take(c->feed, time_ns)); free(event))
		if (event->time_ns <= end_ns)
			write_event(c, event);
	if (problem)
		companion_complain(self, problem);
	if (c->requests)
		write_requests(c, end_ns);
}

static void watch(const struct companion *self, poll_list *fds)
{
	const struct dotnet_companion *c = (const struct dotnet_companion *)self;

	event_feed_watch(c->feed, fds);
	if (c->requests)
		event_feed_watch(request_feed_events(c->requests), fds);
}

static void stop(struct companion *self)
{
	struct dotnet_companion *c = (struct dotnet_companion *)self;

	if (c->requests)
		event_feed_stop(request_feed_events(c->requests));
	event_feed_stop(c->feed);
}

static void forget_file(struct companion *self)
{
	struct dotnet_companion *c = (struct dotnet_companion *)self;

	VEC_EACH (type, &c->types)
		*type = 0;
	c->told_records = 0;
	aot_namer_forget_types(c->aot);
}

static void destroy(struct companion *self)
{
	struct dotnet_companion *c = (struct dotnet_companion *)self;

	event_feed_destroy(c->feed);
	request_feed_destroy(c->requests);
	aot_namer_destroy(c->aot);
	idmap_deinit(&c->schemas);
	id_list_deinit(&c->types);
	free(c);
}

struct companion *companion_create_dotnet(struct sampler *sampler, struct sampled_process *process)
{
	static const struct companion_kind kind = { "EventPipe", true,
						    advance,	 write_events,
						    watch,	 stop,
						    destroy,	 .forget_file = forget_file };
	struct dotnet_companion *c = NEW(struct dotnet_companion);

	c->companion.kind = &kind;
	c->feed = event_feed_create(process->target, sampler->recording, &runtime_event_choice);
	if (sampler->recording->wants_requests)
		c->requests =
			request_feed_create(process->target, sampler->recording,
					    (struct request_output){ write_request_event, c });
	if (!process->feed && recording_wants(sampler->recording, SAMPLE_ALLOC))
		c->aot = aot_namer_create(process->target, sampler->recording->symbols, NULL);
	return &c->companion;
}
