#include "source/counters/counter_feed.h"

#include "format/nettrace/rows.h"

#define BUFFER_MB 4
#define BEGIN_INSTRUMENT_REPORTING 7

static void take_value(void *context, const struct published_value *value)
{
	struct counter_feed *feed = context;
	const struct counter_reading *reading = &value->reading;

	if (value->metric != METRICS)
		metrics_add_substitute(feed->metrics, value->metric, reading->time_ns,
				       reading->window_ns, value->metric_value);
	if (!isnan(reading->value) && counter_list_takes(feed->list, value))
		metrics_add_counter(feed->metrics, reading);
}

static void complain(void *context, const char *problem)
{
	const struct counter_feed *feed = context;

	feed->complain(feed->context, problem);
}

static void take_block(void *context, struct eventpipe_session *session,
		       const struct nettrace_block *block)
{
	struct counter_feed *feed = context;

	if (block->kind != NETTRACE_EVENTS)
		return;
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct nettrace_row *row = &rows.row;
		uint64_t time_ns =
			MIN(row->ticks + (uint64_t)session->clock_offset_ns, wait_now_ns());
		struct event event = { nettrace_metadata_find(&session->metadata, row->metadata_id),
				       time_ns - MIN(feed->origin_ns, time_ns), row->tid,
				       row->payload, row->payload_size };

		if (!event.schema || !counter_events_wants(event.schema))
			continue;
		feed->text.size = 0;
		if (event.schema->id == BEGIN_INSTRUMENT_REPORTING &&
		    event_field_text(&event, "meterName", &feed->text))
			counter_list_note_meter(feed->list, buffer_text(&feed->text));
		counter_events_take(&feed->events, &event);
	}
}

struct error *counter_feed_start(struct counter_feed *feed, const struct target *target,
				 uint64_t interval_ns, uint64_t timeout_ns)
{
	SCOPED(providers_deinit) struct providers providers = { 0 };
	/* The runtime would parse a fraction by the rules of its own language setting. */
	uint64_t seconds = MAX(interval_ns / NS_PER_S, 1);

	if (!feed->client.endpoint) {
		feed->endpoint = ENDPOINT_INIT;
		feed->endpoint.target = target;
		feed->client =
			(struct eventpipe_client){ &feed->endpoint, timeout_ns, take_block, feed };
		feed->events = (struct counter_events){ take_value, complain, feed };
	}
	client_deinit(&feed->client);
	feed->interval_ns = seconds * NS_PER_S;
	counter_list_providers(feed->list, seconds, &providers);
	TRY(client_connect(&feed->client, BUFFER_MB, true));
	return client_start(&feed->client, SESSION_MAIN, &providers, 0);
}

struct error *counter_feed_advance(struct counter_feed *feed)
{
	struct error *err = client_receive(&feed->client);

	if (err)
		client_end(&feed->client);
	return err;
}

/* The guard would stop it too, but whoever runs next should find the process free of us. */
static struct error *stop(struct eventpipe_client *client)
{
	TRY(client_stop_next(client));
	for (const struct eventpipe_session *session; (session = client_first_open(client));) {
		wait_readable(session->stream, session->stop_step.deadline_ns);
		TRY(client_receive(client));
	}
	return NULL;
}

void counter_feed_deinit(struct counter_feed *feed)
{
	if (!feed->client.endpoint)
		return;
	feed->client.take = NULL;
	error_ignore(stop(&feed->client));
	client_deinit(&feed->client);
	endpoint_deinit(&feed->endpoint);
	counter_events_deinit(&feed->events);
	buffer_deinit(&feed->text);
	feed->client.endpoint = NULL;
}
