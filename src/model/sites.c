#include "model/sites.h"

void sites_deinit(struct sites *sites)
{
	free(sites->frames.items);
	free(sites->stacks.items);
}

static enum purpose purpose_of_frame(struct sites *sites, uint32_t frame)
{
	for (uint32_t next; (next = (uint32_t)sites->frames.count) <= frame;) {
		const struct frame *f = &sites->profile->frames.items[next];
		enum purpose purpose =
			f->box < next ? sites->frames.items[f->box] :
					sites->purpose_of(profile_frame_name(sites->profile, next));
		const struct owners *owners = &sites->profile->owners;
		/* With no application in sight, a package will do. */
		bool is_own = owners->has_application && next < owners->frames.count ?
				      owners_is_application(owners, next) :
				      purpose == PURPOSE_APPLICATION && f->kind != FRAME_LIBRARY;

		if (purpose == PURPOSE_APPLICATION || purpose == PURPOSE_LIBRARY)
			purpose = is_own && frame_kind_is_managed(f->kind) ? PURPOSE_APPLICATION :
									     PURPOSE_LIBRARY;
		VEC_PUSH(&sites->frames, (uint8_t)purpose);
	}
	return sites->frames.items[frame];
}

static struct site call(struct sites *sites, struct site site, uint32_t frame)
{
	const struct frame *f = &sites->profile->frames.items[frame];
	enum purpose purpose = purpose_of_frame(sites, frame);

	site.label = f->kind == FRAME_LABEL ? frame : SITE_NONE;
	if (f->kind == FRAME_LABEL || f->kind == FRAME_CUT || f->kind == FRAME_INFERRED)
		return site;
	site.is_in_pool |= purpose == PURPOSE_POOL;
	site.inside = purpose == PURPOSE_APPLICATION ? 0 : (uint8_t)(site.inside | 1U << purpose);
	if (purpose == PURPOSE_APPLICATION || !site.has_application)
		site.method = f->box;
	site.has_application |= purpose == PURPOSE_APPLICATION;
	return site;
}

struct site sites_find(struct sites *sites, uint32_t stack)
{
	const struct stacks *stacks = &sites->profile->stacks;

	if (!sites->stacks.count)
		VEC_PUSH(&sites->stacks, (struct site){ SITE_NONE, SITE_NONE });
	for (uint32_t next; (next = (uint32_t)sites->stacks.count) <= stack;) {
		struct site site = call(sites, sites->stacks.items[stacks_parent(stacks, next)],
					stacks_frame(stacks, next));

		VEC_PUSH(&sites->stacks, site);
	}
	return sites->stacks.items[stack];
}
