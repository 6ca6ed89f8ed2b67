#include "runtime/hotspot/sites.h"

#include "runtime/hotspot/nmethod.h"

#define MAX_SITES 60000
#define MAX_METHOD_BYTES (8 * MIB)

static void clear(struct code_sites *sites)
{
	blobs_clear(&sites->blobs);
	inlining_deinit(&sites->inlining);
	idmap_deinit(&sites->by_address);
	sites->list.count = sites->frames.count = 0;
}

void code_sites_deinit(struct code_sites *sites)
{
	clear(sites);
	free(sites->list.items);
	id_list_deinit(&sites->frames);
	java_methods_deinit(&sites->methods);
	jvm_deinit(&sites->jvm);
}

void code_sites_trim(struct code_sites *sites)
{
	if (MAX(sites->list.count, sites->frames.count / 8) > MAX_SITES)
		clear(sites);
	if (sites->methods.size > MAX_METHOD_BYTES)
		java_methods_deinit(&sites->methods);
}

static uint64_t key_of(uint64_t address, bool is_interrupted)
{
	return address << 1 | is_interrupted;
}

static void examine(struct code_sites *sites, struct walk *walk, struct code_site *site)
{
	struct jvm *jvm = &sites->jvm;
	const struct blob *blob = code_site_blob(sites, site);
	bool is_method = blob_is_method(blob);
	uint64_t address = site->address, body = is_method ? nmethod_body(jvm, blob) : 0;
	bool is_exact = false;

	if (is_method)
		site->pushed = (uint8_t)shape_popped(&jvm->memory, address);
	if (site->is_interrupted) {
		site->shape = (uint8_t)shape_at(&jvm->memory, address, blob->code, body);
		/*
		 * An interrupt waits for the slow instruction, so the time is the previous one's.
		 */
		if (blob->kind == BLOB_COMPILED && site->shape == SHAPE_FULL && address > body)
			site->record = nmethod_find_record(jvm, blob, address, &is_exact);
		return;
	}
	if (blob->kind == BLOB_COMPILED) {
		if (address > body)
			site->record = nmethod_find_record(jvm, blob, address, &is_exact);
		site->is_exact = is_exact;
		site->is_deopt_handler = nmethod_is_deopt_handler(jvm, blob, address);
	}
	site->call_target = shape_call_target(&jvm->memory, address);
	site->follows_call = site->call_target || walk_follows_call(walk, address);
	site->is_barrier = blob->kind == BLOB_STUB && !site->follows_call &&
			   shape_is_return_barrier(&jvm->memory, address);
}

bool code_site_at(struct code_sites *sites, struct walk *walk, uint64_t address,
		  bool is_interrupted, struct code_site *site_out)
{
	uint64_t time_ns = walk->capture->time_ns, key = key_of(address, is_interrupted);

	if (!blobs_cover(&sites->blobs, address))
		return false;

	struct code_site *site = IDMAP_LOOKUP(&sites->by_address, &sites->list, key);

	if (site)
		blobs_check(&sites->blobs, &sites->jvm, site->blob, time_ns);
	if (!site || code_site_blob(sites, site)->serial != site->blob_serial) {
		uint32_t blob = blobs_find(&sites->blobs, &sites->jvm, address, time_ns);

		if (blob == IDMAP_NONE)
			return false;
		site = IDMAP_ITEM(&sites->by_address, &sites->list, key);
		*site = (struct code_site){ .address = address,
					    .blob = blob,
					    .blob_serial = sites->blobs.list.items[blob].serial,
					    .is_interrupted = is_interrupted };
		examine(sites, walk, site);
	}
	*site_out = *site;
	return true;
}

bool code_sites_push_method(struct code_sites *sites, struct walk *walk,
			    const struct java_method *method, int32_t bci, enum execution how)
{
	static const struct frame_text unknown = { .kind = FRAME_UNNAMED,
						   .name = "[unknown Java method]" };
	bool is_known = method && bci < (int32_t)MAX(method->code_size, 1) &&
			java_method_is_certain(method, &sites->jvm, walk->capture->time_ns);

	walk->came_late |= !is_known;
	walk_push(walk, is_known ? java_method_frame(&sites->methods, walk, method, bci, how) :
				   walk_intern(walk, &unknown));
	return is_known;
}

/* Append the name of @address without its parameters. Fails if it is not known. */
static bool add_name(struct code_sites *sites, struct walk *walk, uint64_t address, bool is_raw,
		     struct buffer *out)
{
	uint64_t time_ns = walk->capture->time_ns;
	const struct java_method *method =
		java_method_at(&sites->methods, &sites->jvm, address, time_ns);

	if (!method || !java_method_is_certain(method, &sites->jvm, time_ns))
		return false;

	const char *name =
		strtab_get(&sites->methods.strings, is_raw ? method->raw_name : method->name);

	buffer_add(out, name, strcspn(name, "("));
	return true;
}

/* "[shop.Cart.total or shop.Tax.rate]" */
static bool name_candidates(struct code_sites *sites, struct walk *walk,
			    const struct inlined_place *place, bool is_raw, struct buffer *out)
{
	bool is_known = true;

	buffer_add_text(out, "[");
	for (size_t i = 0; i < place->candidate_count; i++) {
		buffer_add_text(out, i ? " or " : "");
		buffer_add_text(out, place->candidates[i].is_open ? "any " : "");
		is_known &= add_name(sites, walk, place->candidates[i].method, is_raw, out);
	}
	if (!place->candidate_count) {
		is_known = add_name(sites, walk, place->scopes[0].method, is_raw, out);
		buffer_add_text(out, " or what it inlines");
	}
	buffer_add_text(out, "]");
	return is_known;
}

static bool push_candidates(struct code_sites *sites, struct walk *walk,
			    const struct inlined_place *place)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	SCOPED(buffer_deinit) struct buffer raw_name = { 0 };

	if (!name_candidates(sites, walk, place, false, &name) ||
	    !name_candidates(sites, walk, place, true, &raw_name))
		return code_sites_push_method(sites, walk, NULL, BCI_NONE, RUNS_INLINED);
	walk_push(walk, walk_intern(walk, &(struct frame_text){ FRAME_INLINED, buffer_text(&name),
								buffer_text(&raw_name) }));
	return true;
}

static void find_place(struct code_sites *sites, struct walk *walk, const struct code_site *site,
		       struct inlined_place *place)
{
	struct jvm *jvm = &sites->jvm;
	const struct blob *blob = code_site_blob(sites, site);

	if (blob->kind == BLOB_COMPILED && !site->is_exact && site->shape == SHAPE_FULL &&
	    site->address > nmethod_body(jvm, blob) && !nmethod_has_detail(jvm, blob)) {
		inlining_find(&sites->inlining, jvm, &sites->blobs, blob, site->address,
			      walk->capture->time_ns, place);
		return;
	}
	place->is_exact = true;
	place->is_deferred = false;
	place->scopes[0] = (struct scope){ nmethod_method(jvm, blob), BCI_NONE };
	place->scope_count = site->record ? nmethod_scopes(jvm, blob, site->record, place->scopes) :
					    1;
}

/* Returns whether the frames may be cached for as long as the code exists. */
static bool push_scopes(struct code_sites *sites, struct walk *walk, struct code_site *site)
{
	struct inlined_place place;

	find_place(sites, walk, site, &place);
	if (!place.scope_count)
		return code_sites_push_method(sites, walk, NULL, BCI_NONE, RUNS_COMPILED);
	site->is_vague = !place.is_exact;

	bool is_known = place.is_exact || push_candidates(sites, walk, &place);

	for (size_t i = 0; i < place.scope_count; i++)
		is_known &= code_sites_push_method(
			sites, walk,
			java_method_at(&sites->methods, &sites->jvm, place.scopes[i].method,
				       walk->capture->time_ns),
			place.scopes[i].bci,
			i + 1 < place.scope_count ? RUNS_INLINED : RUNS_COMPILED);
	return is_known && !place.is_deferred;
}

void code_site_push_frames(struct code_sites *sites, struct walk *walk, struct code_site *site)
{
	size_t first = walk->frames.count;

	if (!blob_is_certain(&sites->blobs, &sites->jvm, code_site_blob(sites, site),
			     walk->capture->time_ns)) {
		code_sites_push_method(sites, walk, NULL, BCI_NONE, RUNS_COMPILED);
		return;
	}
	for (size_t i = 0; i < site->frame_count; i++)
		walk_push(walk, sites->frames.items[site->first_frame + i]);
	if (site->frame_count || !push_scopes(sites, walk, site))
		return;
	site->first_frame = (uint32_t)sites->frames.count;
	site->frame_count = (uint16_t)(walk->frames.count - first);
	for (size_t i = first; i < walk->frames.count; i++)
		VEC_PUSH(&sites->frames, walk->frames.items[i]);
	*IDMAP_ITEM(&sites->by_address, &sites->list, key_of(site->address, site->is_interrupted)) =
		*site;
}
