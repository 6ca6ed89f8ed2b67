/*
 * Managed code keeps a frame pointer unless a method is small and makes at most one call, so by
 * frame pointers alone the callers of small methods would be lost. Their prologues tell the rest.
 */
#include "runtime/dotnet/walker.h"

#include "base/fd.h"
#include "base/text.h"
#include "runtime/dotnet/jit_frame.h"
#include "runtime/dotnet/ready_to_run.h"
#include "symbols/code_space.h"
#include "symbols/module.h"
#include "symbols/prologue.h"

#include <sys/stat.h>

#define PAGE (4 * KIB)

/* In all precompiled assemblies together, at 12 bytes each. */
#define MAX_FUNCTIONS 4000000

/* What is at an address. A ->start of 0 means that nothing is known. */
struct place {
	uint64_t start;
	uint32_t method; /* or CODE_NONE */
	const struct code_region *region;
};

struct known_place {
	uint64_t start;
	uint32_t method;
};

struct known_frame {
	uint64_t start;
	uint32_t method, frame;
};

struct cached_rule {
	uint64_t start;
	uint32_t method;
	bool is_final; /* the frame pointer is no help if the rule fails */
	struct frame_rule rule;
};

struct dotnet_walker {
	struct runtime_walker walker;
	struct dotnet_code *code;
	struct idmap method_ids, frame_keys, rule_keys, modules;
	struct idmap nameless; /* addresses for which no method event came: mostly stubs */
	struct idmap addresses; /* those with a method; valid until their page has an unload */
	VEC(struct known_place) places;
	id_list frames; /* by method, without a line */
	VEC(struct known_frame) known_frames; /* by address */
	VEC(struct cached_rule) rules;
	VEC(struct r2r_image) images;
	size_t function_count;
};

void dotnet_code_deinit(struct dotnet_code *code)
{
	dotnet_methods_deinit(&code->methods);
	dotnet_lines_deinit(&code->lines);
	idmap_deinit(&code->unloaded_pages);
}

void dotnet_code_read(struct dotnet_code *code, const struct event *event)
{
	struct code_range range = dotnet_methods_read(&code->methods, event);

	dotnet_lines_read(&code->lines, event, &range);
	if (range.sighting != CODE_UNLOADED || range.size > CODE_MAX_SIZE)
		return;
	for (uint64_t offset = 0; offset < range.size + PAGE; offset += PAGE)
		idmap_intern(&code->unloaded_pages, (range.start + offset) / PAGE);
}

static const struct r2r_image *image_of(struct dotnet_walker *w, const struct walk *walk,
					const struct module *module)
{
	size_t known = w->images.count;
	struct r2r_image *image = IDMAP_ITEM(&w->modules, &w->images, (uintptr_t)module);

	if (w->images.count > known) {
		SCOPED(fd_close) int fd = walk->process->open(walk->process->context, module->path);

		struct stat status;

		/* A new version may have been deployed over it. */
		if (w->function_count < MAX_FUNCTIONS && !fstat(fd, &status) &&
		    status.st_ino == module->inode)
			r2r_image_init(image, fd);
		w->function_count += image->functions.capacity;
	}
	return image;
}

/*
 * Returns false for native code. A single-file application has its assemblies after its own code.
 */
static bool locate(struct dotnet_walker *w, const struct walk *walk, struct place *place)
{
	uint64_t address = walk_address(walk), distance;
	const struct code_region *region = code_space_find(walk->space, address);
	const struct module *module = region ? region->module : NULL;
	uint64_t offset = region ? address - region->start + region->offset : 0;

	if (module && module->binary && binary_address(module->binary, offset, &distance))
		return false;
	bool is_steady = idmap_find(&w->code->unloaded_pages, address / PAGE) == IDMAP_NONE;
	uint32_t id = is_steady ? idmap_find(&w->addresses, address) : IDMAP_NONE;

	if (id != IDMAP_NONE) {
		const struct known_place *known = &w->places.items[id];

		*place = (struct place){ known->start, known->method, region };
		return true;
	}
	const struct code_range *range =
		code_map_find_range(&w->code->methods.code, address, walk->capture->time_ns);

	/* Only precompiled methods come without a size, and the next function may not be theirs. */
	if (range && !range->size &&
	    (!module || (!module->binary && !image_of(w, walk, module)->functions.count)))
		range = NULL;
	*place = (struct place){ range ? range->start : 0, range ? range->id : CODE_NONE, region };
	if (module && !(range && range->size) &&
	    r2r_image_find(image_of(w, walk, module), offset, &distance) &&
	    place->start != address - distance)
		*place = (struct place){ address - distance, CODE_NONE, region };
	if (is_steady && place->method != CODE_NONE && range &&
	    (range->size || (module && !module->binary)))
		*IDMAP_ITEM(&w->addresses, &w->places, address) =
			(struct known_place){ place->start, place->method };
	return true;
}

static uint32_t method_frame(struct dotnet_walker *w, struct walk *walk, const struct place *place)
{
	uint32_t index = idmap_intern(&w->method_ids, place->method);

	if (index == w->frames.count) {
		const struct module *module = place->region ? place->region->module : NULL;
		const char *file = module ? text_basename(module->path) : "";
		SCOPED(mem_drop)
		char *assembly =
			mem_strndup(file, text_ends_with(file, ".dll") ? strlen(file) - 4 : 0);

		VEC_PUSH(&w->frames, dotnet_methods_intern(&w->code->methods, place->method,
							   assembly, walk->table));
	}
	return w->frames.items[index];
}

/*
 * A return address belongs to the call before it, and may already be in the next statement. The
 * stack of an event does not say which of its addresses are such, so the code must.
 */
static uint64_t line_address(const struct walk *walk, bool is_of_event)
{
	uint64_t address = walk_address(walk);

	return address - (is_of_event && walk_follows_call(walk, address));
}

static void push_method(struct dotnet_walker *w, struct walk *walk, const struct place *place)
{
	bool is_of_event = walk->is_interrupted && !walk->capture->registers.known;
	struct known_frame *known =
		IDMAP_ITEM(&w->frame_keys, &w->known_frames, walk_address(walk) << 1 | is_of_event);
	const struct code_region *region = place->region;

	if (known->start == place->start && known->method == place->method) {
		walk_push(walk, known->frame);
		return;
	}
	uint32_t method = method_frame(w, walk, place);
	struct frame_text frame = *frame_table_get(walk->table, method);
	uint64_t address = MAX(line_address(walk, is_of_event), place->start);
	bool is_final = true;

	if (region && region->module)
		dotnet_lines_precompiled(&w->code->lines, region->module->path,
					 region->module->inode,
					 address - region->start + region->offset, &frame);
	else
		is_final = dotnet_lines_jitted(&w->code->lines, place->start, place->method,
					       address, &frame);
	*known = (struct known_frame){ is_final ? place->start : 0, place->method,
				       frame.line || frame.offset ? walk_intern(walk, &frame) :
								    method };
	walk_push(walk, known->frame);
}

static bool is_in_handler(struct dotnet_walker *w, const struct walk *walk,
			  const struct place *place)
{
	const struct code_region *region = place->region;
	uint64_t address = walk_address(walk), distance;

	/* A precompiled handler is listed as a function. */
	if (CPU_CALL_PUSHES && region && region->module &&
	    r2r_image_find(image_of(w, walk, region->module),
			   address - region->start + region->offset, &distance))
		return address - distance != place->start;
	return jit_frame_is_in_handler(walk, place->start);
}

/* Its event tells too, for the last samples, which may be walked when the process is gone. */
static bool is_replacement(struct dotnet_walker *w, const struct walk *walk,
			   const struct place *place)
{
	const struct il_body *body =
		il_maps_body(&w->code->lines.maps, place->start, place->method);

	return (CPU_CALL_PUSHES && body && body->is_replacement) ||
	       jit_frame_is_replacement(walk, place->start);
}

static const struct cached_rule *rule_of(struct dotnet_walker *w, const struct walk *walk,
					 const struct place *place)
{
	struct cached_rule *cached = IDMAP_ITEM(&w->rule_keys, &w->rules,
						walk_address(walk) << 1 | walk->is_interrupted);

	if (cached->start == place->start && cached->method == place->method)
		return cached;
	/* A handler's epilogue returns to its own method or to the runtime, not to the caller. */
	bool in_handler = walk->is_interrupted && is_in_handler(w, walk, place);
	struct frame_rule rule = in_handler ? (struct frame_rule){ RULE_NONE } :
					      epilogue_rule_at(walk);

	*cached = (struct cached_rule){ place->start, place->method, .rule = rule };
	if (rule.kind != RULE_NONE)
		return cached;
	if (in_handler && jit_frame_is_finding_body(walk)) {
		cached->is_final = true;
	} else if (is_replacement(w, walk, place)) {
		cached->is_final = true;
		cached->rule = jit_frame_replacement_rule(walk, place->start);
	} else {
		cached->rule = in_handler ? frame_pointer_rule :
					    prologue_rule_at(walk, place->start);
	}
	return cached;
}

/* Between methods lie the runtime's stubs, which only jump on: for dispatch, counting and more. */
static bool step_stub(struct dotnet_walker *w, struct walk *walk, const struct place *place)
{
	uint64_t caller;

	if (!walk->is_interrupted || !w->code->is_whole || !place->region ||
	    place->region->module ||
	    !walk_bare_return(walk, walk->registers.value[CPU_SP], &caller) ||
	    code_map_find(&w->code->methods.code, caller - 1, walk->capture->time_ns) ==
		    CODE_NONE ||
	    !walk_follows_call(walk, caller) || !frame_rule_apply(&frameless_rule, walk))
		return false;
	walk_push(walk, walk_intern(walk, &(struct frame_text){ FRAME_LIBRARY, "[runtime stub]" }));
	return true;
}

static enum step step(struct runtime_walker *self, struct walk *walk)
{
	struct dotnet_walker *w = (struct dotnet_walker *)self;
	struct place place;

	if (!locate(w, walk, &place))
		return STEP_NOT_MINE;
	if (place.method == CODE_NONE && walk->capture->time_ns >= w->code->settled_ns) {
		if (!walk->may_wait)
			idmap_intern(&w->nameless, walk_address(walk));
		else if (idmap_find(&w->nameless, walk_address(walk)) == IDMAP_NONE)
			return STEP_LATER;
	}
	if (!place.start || !place.region)
		return step_stub(w, walk, &place) ? STEP_CALLER : STEP_NOT_MINE;
	if (place.method != CODE_NONE)
		push_method(w, walk, &place);
	else
		module_push_frame(place.region->module,
				  place.start - place.region->start + place.region->offset, walk);

	const struct cached_rule *cached = rule_of(w, walk, &place);

	if (!cached->is_final)
		return prologue_step(&cached->rule, walk) ? STEP_CALLER : STEP_LOST;
	bool has_caller = frame_rule_apply(&cached->rule, walk);

	walk->keeps_frame_pointer = false; /* no return address lies beside it */
	return has_caller ? STEP_CALLER : STEP_LOST;
}

static bool name(struct runtime_walker *self, struct walk *walk)
{
	struct dotnet_walker *w = (struct dotnet_walker *)self;
	struct place place;

	if (!locate(w, walk, &place) || place.method == CODE_NONE)
		return false;
	const struct cached_rule *cached = rule_of(w, walk, &place);

	push_method(w, walk, &place);
	walk->keeps_frame_pointer = !cached->is_final && frame_rule_may_chain(&cached->rule);
	return true;
}

static char *warning(struct runtime_walker *self)
{
	const char *refusal = ((struct dotnet_walker *)self)->code->lines.pdbs.refusal;

	return refusal ? mem_strdup(refusal) : NULL;
}

static void destroy(struct runtime_walker *self)
{
	struct dotnet_walker *w = (struct dotnet_walker *)self;

	idmap_deinit(&w->method_ids);
	idmap_deinit(&w->frame_keys);
	free(w->known_frames.items);
	idmap_deinit(&w->rule_keys);
	idmap_deinit(&w->modules);
	idmap_deinit(&w->nameless);
	idmap_deinit(&w->addresses);
	free(w->places.items);
	id_list_deinit(&w->frames);
	free(w->rules.items);
	VEC_EACH (image, &w->images)
		r2r_image_deinit(image);
	free(w->images.items);
	free(w);
}

struct runtime_walker *dotnet_walker_create(const struct walker_input *input, char **problem_out)
{
	struct dotnet_walker *w = NEW(struct dotnet_walker);

	(void)problem_out;
	w->walker = (struct runtime_walker){
		.step = step, .name = name, .warning = warning, .destroy = destroy
	};
	w->code = input->code;
	return &w->walker;
}
