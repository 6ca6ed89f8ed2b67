#include "source/eventpipe/names.h"

#include "format/nettrace/rows.h"
#include "runtime/dotnet/events.h"

/* Below the verbose level the runtime leaves the names out of its load events. */
#define NAME_KEYWORDS (KEYWORD_JIT | KEYWORD_LOADER | KEYWORD_R2R_ENTRIES | KEYWORD_IL_MAPS)

void names_add_provider(struct providers *providers)
{
	providers_push(providers, DOTNET_RUNTIME_PROVIDER, NAME_KEYWORDS, LEVEL_VERBOSE);
}

bool names_are_covered(const struct providers *providers)
{
	const struct provider *runtime = providers_find(providers, DOTNET_RUNTIME_PROVIDER);

	return runtime && runtime->level == LEVEL_VERBOSE &&
	       (runtime->keywords & NAME_KEYWORDS) == NAME_KEYWORDS;
}

/* As the runtime declares it: with no name and no fields. */
static struct event_schema bare(const struct event_schema *schema, uint32_t id)
{
	return (struct event_schema){ .provider = schema->provider,
				      .name = "",
				      .id = id,
				      .version = schema->version,
				      .level = schema->level,
				      .keywords = schema->keywords };
}

/*
 * The names go in as the "start" rundown that they are. TraceEvent names precompiled code only by
 * an "end" rundown that follows the samples, so they are also kept to stand in for that.
 */
void names_merge_rundown(struct splice *splice, const struct eventpipe_session *session,
			 const struct nettrace_block *block)
{
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct nettrace_row *row = &rows.row;
		const struct event_schema *schema =
			nettrace_metadata_find(&session->metadata, row->metadata_id);

		if (!schema || strcmp(schema->provider, DOTNET_RUNDOWN_PROVIDER) != 0)
			continue;
		struct event_schema end = bare(schema, schema->id);

		if (schema->id == RUNDOWN_RUNTIME_INFO) {
			splice_event(splice, &end, 0, row->payload, row->payload_size);
		} else if (schema->id == RUNDOWN_METHOD_END || schema->id == RUNDOWN_MODULE_END) {
			bool is_method = schema->id == RUNDOWN_METHOD_END;
			struct event_schema start = bare(schema, is_method ? RUNDOWN_METHOD_START :
									     RUNDOWN_MODULE_START);

			splice_event(splice, &start, 0, row->payload, row->payload_size);
			splice_keep(splice, &end, row->payload, row->payload_size);
		}
	}
}

static bool is_wanted(const struct event_schema *schema, const struct provider *in_main)
{
	/* Whichever session asks for the verbose form, all that listen get it. */
	if (in_main && in_main->keywords & schema->keywords &&
	    (!in_main->level || in_main->level >= schema->level))
		return false;
	return schema->role == DOTNET_METHOD_LOADED || schema->role == DOTNET_METHOD_UNLOADED ||
	       schema->role == DOTNET_METHOD_ENTRY || schema->role == DOTNET_MODULE;
}

void names_merge_loads(struct splice *splice, const struct eventpipe_session *session,
		       const struct nettrace_block *block, const struct providers *main)
{
	const struct provider *in_main = providers_find(main, DOTNET_RUNTIME_PROVIDER);

	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct nettrace_row *row = &rows.row;
		const struct event_schema *schema =
			nettrace_metadata_find(&session->metadata, row->metadata_id);

		if (!schema || !is_wanted(schema, in_main))
			continue;
		struct event_schema copy = bare(schema, schema->id);
		splice_event(splice, &copy, row->ticks, row->payload, row->payload_size);
	}
}
