#include "format/ctf/dotnet.h"

#include "base/text.h"

void ctf_dotnet_init(struct ctf_dotnet *d, struct profile *profile, uint32_t pointer_size)
{
	d->records = dotnet_records_create(profile);
	d->occurrences = (struct occurrences){ .profile = profile, .has_timed_samples = true };
	if (d->records)
		profile->info.pointer_size = pointer_size;
}

void ctf_dotnet_deinit(struct ctf_dotnet *d)
{
	dotnet_records_destroy(d->records);
	occurrences_deinit(&d->occurrences);
	buffer_deinit(&d->payload);
}

/* LTTng has the fields as EventPipe does, but that its strings are UTF-8. */
static void widen_strings(struct event *event, struct buffer *out)
{
	const struct field *layout = &event->schema->payload;
	struct cursor c = cursor_over(event->payload, event->payload_size);

	out->size = 0;
	for (uint32_t i = 0; i < layout->child_count && cursor_left(&c); i++) {
		const struct field *field = &layout->children[i];
		const uint8_t *at = c.data + c.pos, *end;

		if (field->type == FIELD_UTF8 && (end = memchr(at, 0, cursor_left(&c)))) {
			text_to_utf16z(out, (const char *)cursor_bytes(&c, (size_t)(end - at) + 1));
		} else if (field->type >= FIELD_UNSIGNED && field->type <= FIELD_BOOL &&
			   cursor_bytes(&c, field->size)) {
			buffer_add(out, at, field->size);
		} else {
			break;
		}
	}
	if (cursor_left(&c))
		buffer_add(out, c.data + c.pos, cursor_left(&c));
	event->payload = (const uint8_t *)out->data;
	event->payload_size = out->size;
}

void ctf_dotnet_take(struct ctf_dotnet *d, struct event event)
{
	struct occurrence occurrence;

	if (!d->records)
		return;
	widen_strings(&event, &d->payload);
	dotnet_records_take(d->records, &event);
	dotnet_records_settle(d->records, UINT64_MAX);
	if (occurrences_want(&d->occurrences, event.schema->role) &&
	    occurrences_read(&d->occurrences, &event, &occurrence))
		occurrences_add(&d->occurrences, &occurrence);
}

void ctf_dotnet_finish(struct ctf_dotnet *d)
{
	if (!d->records)
		return;
	dotnet_records_finish(d->records);
	occurrences_finish(&d->occurrences, &(uint32_t){ STACK_EMPTY });
}
