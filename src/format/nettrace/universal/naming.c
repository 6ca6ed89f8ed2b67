#include "format/nettrace/universal/naming.h"

#include "runtime/dotnet/symbol_name.h"
#include "runtime/dotnet_trace/naming.h"
#include "runtime/folding.h"
#include "runtime/late_names.h"

#include <inttypes.h>

#define KERNEL_START 0xffff800000000000

struct namer {
	struct universal_system *system;
	struct profile *profile;
	struct dotnet_methods methods; /* those that symbols name */
	uint32_t *symbol_methods; /* by symbol: an index of ->methods, or CODE_NONE */
	struct idmap address_ids; /* a process and one of its addresses where code never changed */
	dotnet_frame_list by_address, frames;
	id_list addresses;
	struct late_names late;
	struct folder folder;
	struct buffer text;
};

static const char *string(const struct namer *n, uint32_t id)
{
	return strtab_get(&n->system->strings, id);
}

static const char *module_of(const struct namer *n, uint32_t image)
{
	return string(n, n->system->images.items[image].module);
}

/* All at once, because a state machine takes its parameters from another method. */
static void learn_methods(struct namer *n)
{
	SCOPED(dotnet_symbol_deinit) struct dotnet_symbol parsed = { 0 };

	n->symbol_methods = mem_alloc(n->system->symbols.count, sizeof(*n->symbol_methods));
	for (size_t i = 0; i < n->system->symbols.count; i++) {
		const struct universal_symbol *symbol = &n->system->symbols.items[i];

		n->symbol_methods[i] =
			dotnet_symbol_parse(&parsed, string(n, symbol->name),
					    module_of(n, symbol->image), n->profile->raw) ?
				dotnet_methods_add(&n->methods, parsed.module, &parsed.method) :
				CODE_NONE;
	}
}

static struct dotnet_frame managed_frame(struct namer *n, struct dotnet_methods *methods,
					 uint32_t index)
{
	struct dotnet_frame frame = dotnet_methods_frame(methods, index, n->profile);
	const char *stem = strtab_get(&methods->strings, frame.stem);

	/* One stack can hold methods of two tables. */
	frame.stem = strtab_intern(&n->system->strings, stem, strlen(stem));
	/* This sampler stops no thread, so time at a safepoint is real and stays. */
	frame.activity = ACTIVITY_APPLICATION;
	return frame;
}

static struct dotnet_frame frame_from_text(struct namer *n, const char *module,
					   enum frame_kind kind)
{
	return (struct dotnet_frame){ .frame = profile_frame(n->profile, buffer_text(&n->text),
							     module, kind) };
}

static struct dotnet_frame native_frame(struct namer *n, const struct universal_symbol *symbol,
					uint64_t address)
{
	const char *module = module_of(n, symbol->image);

	n->text.size = 0;
	if (n->profile->raw)
		buffer_printf(&n->text, "%s!", *module ? module : "?");
	buffer_add_text(&n->text, string(n, symbol->name));
	return frame_from_text(n, module, address >= KERNEL_START ? FRAME_KERNEL : FRAME_NATIVE);
}

static struct dotnet_frame unnamed_frame(struct namer *n, const struct universal_mapping *mapping,
					 uint64_t address)
{
	const char *module = mapping ? module_of(n, mapping->image) : "";

	/* The kernel's mapping is half of memory, so an offset in it would mean nothing. */
	if (address >= KERNEL_START)
		module = "vmlinux";
	else if (*module)
		address += mapping->file_offset - mapping->start;
	n->text.size = 0;
	if (n->profile->raw)
		buffer_printf(&n->text, "%s!?", *module ? module : "?");
	else
		buffer_printf(&n->text, "%s%s0x%" PRIx64, module, *module ? "+" : "", address);
	return frame_from_text(n, module, FRAME_UNNAMED);
}

static struct dotnet_frame own_frame(struct namer *n, uint32_t id)
{
	struct frame_text text = *frame_table_get(&n->system->own_frames, id);

	late_names_complete(&n->late, n->profile->symbols, &text);
	enum frame_role role = n->profile->raw ? ROLE_PLAIN : text.role;
	const char *parameters = strrchr(text.name, '(') ?: strchr(text.name, 0);

	text.raw_name = text.raw_name && *text.raw_name ? text.raw_name : NULL;
	uint32_t frame = profile_add_frame(n->profile, &text);

	folder_set_role(&n->folder, frame, role);
	return (struct dotnet_frame){
		.frame = frame,
		.stem = strtab_intern(&n->system->strings, text.name,
				      (size_t)(parameters - text.name)),
		.activity = ACTIVITY_APPLICATION,
		.is_state_machine = role == ROLE_STATE_MACHINE,
		.starts_state_machine = role == ROLE_STARTS_STATE_MACHINE,
	};
}

static struct dotnet_frame find_frame(struct namer *n, struct universal_process *process,
				      uint64_t address, uint64_t time_ns)
{
	const uint32_t *own = IDMAP_LOOKUP(&n->system->own_addresses, &n->system->own_ids, address);

	if (own)
		return own_frame(n, *own);
	uint32_t symbol = universal_system_symbol(n->system, process, address, time_ns);

	if (symbol != CODE_NONE && n->symbol_methods[symbol] != CODE_NONE)
		return managed_frame(n, &n->methods, n->symbol_methods[symbol]);
	if (symbol != CODE_NONE)
		return native_frame(n, &n->system->symbols.items[symbol], address);
	uint32_t method = dotnet_methods_find(&process->methods, address, time_ns);

	if (method != CODE_NONE)
		return managed_frame(n, &process->methods, method);
	return unnamed_frame(n, universal_system_mapping(n->system, process, address, time_ns),
			     address);
}

static struct dotnet_frame frame_at(struct namer *n, uint32_t process_index, uint32_t id,
				    uint64_t time_ns)
{
	struct universal_process *process = &n->system->processes.items[process_index];
	uint64_t key = idmap_pair(process_index, id);
	const struct dotnet_frame *known = IDMAP_LOOKUP(&n->address_ids, &n->by_address, key);

	if (known)
		return *known;
	struct dotnet_frame frame =
		find_frame(n, process, address_stacks_address(&process->stacks, id), time_ns);

	if (!process->stacks.addresses.items[id].changed_ns) {
		idmap_add(&n->address_ids, key);
		VEC_PUSH(&n->by_address, frame);
	}
	return frame;
}

static uint32_t process_label(struct namer *n, const struct universal_process *process)
{
	n->text.size = 0;
	buffer_printf(&n->text, "Process %" PRIu64, process->pid);
	if (process->name)
		buffer_printf(&n->text, " (%s)", string(n, process->name));
	return frame_from_text(n, "", FRAME_LABEL).frame;
}

static uint32_t name_stack(struct namer *n, uint64_t key, const char *thread, bool with_label)
{
	struct profile *profile = n->profile;
	uint32_t process_index = (uint32_t)(key >> 32), stack = STACK_EMPTY;
	const struct universal_process *process = &n->system->processes.items[process_index];
	const struct stack_version *version = &process->stacks.versions.items[(uint32_t)key];

	stacks_unfold(&process->stacks.tree, version->node, &n->addresses);
	n->frames.count = 0;
	for (size_t i = n->addresses.count; i--;)
		dotnet_fold_frame(&n->frames, frame_at(n, process_index, n->addresses.items[i],
						       version->time_ns));
	if (with_label)
		stack = stacks_push(&profile->stacks, stack, process_label(n, process));
	if (!n->frames.count)
		stack = stacks_push(&profile->stacks, stack,
				    profile_frame(profile, "[no stack]", "", FRAME_LABEL));
	n->addresses.count = 0;
	VEC_EACH (frame, &n->frames)
		VEC_PUSH(&n->addresses, frame->frame);
	return folder_push(&n->folder, stack, n->addresses.items, n->addresses.count, thread);
}

uint32_t *universal_name_stacks(struct universal_system *system, const struct idmap *keys,
				const id_list *threads, bool with_labels, struct profile *profile)
{
	uint32_t *named = mem_alloc(keys->keys.count, sizeof(*named));
	struct namer n = { .system = system, .profile = profile, .folder.profile = profile };

	learn_methods(&n);
	for (size_t i = 0; i < keys->keys.count; i++) {
		uint32_t thread = i < threads->count ? threads->items[i] : 0;
		uint32_t name = thread ? profile->threads.items[thread - 1].name : 0;

		named[i] = name_stack(&n, keys->keys.items[i], strtab_get(&profile->strings, name),
				      with_labels);
	}
	folder_deinit(&n.folder);
	dotnet_methods_deinit(&n.methods);
	trace_info_add_caveat(&profile->info, n.late.pdbs.refusal);
	late_names_deinit(&n.late);
	free(n.symbol_methods);
	idmap_deinit(&n.address_ids);
	free(n.by_address.items);
	free(n.frames.items);
	id_list_deinit(&n.addresses);
	buffer_deinit(&n.text);
	return named;
}
