#include "runtime/clr/coreclr.h"

#include "runtime/clr/peek.h"
#include "runtime/clr/runtime.h"
#include "runtime/clr/types.h"

#define VERSIONS (CLR_NEWEST_VERSION - CLR_OLDEST_VERSION + 1)
#define MAX_MODULES 20000
#define MAX_METADATA_SIZE (256 * MIB) /* in all */
#define MAX_SECTIONS 16
#define METADATA_HEADERS_SIZE (4 * KIB)
#define NO_FRAME UINT64_MAX
#define MAX_FRAME_SIZE (64 * KIB)

/* The table of globals for the debugger, g_dacTable, and the places that .NET 8 has in it. */
#define DAC_TABLE_SEARCHED 64
enum { DAC_THREAD_STORE = 16, DAC_DOMAIN = 21, DAC_OBJECT_TYPE = 40, DAC_FREE_TYPE = 54 };

/* From a Module of .NET 8 to its image: PEAssembly, PEImage, the loaded layout, and its base. */
static const uint16_t path_to_base[] = { 272, 8, 120, 8 };

#define ROW(member, names, ...) \
	{ \
		offsetof(struct coreclr_layout, member), names, \
		{ \
			__VA_ARGS__ \
		} \
	}

/* The numbers are for .NET 8, 9 and 10, as far as their descriptors leave them out. */
static const struct {
	size_t member;
	const char *names;
	uint16_t known[VERSIONS];
} offsets[] = {
	ROW(first_thread, "ThreadStore.FirstThreadLink", 160),
	ROW(thread_link, "Thread.LinkNext", 232),
	ROW(thread_id, "Thread.OSId", 424),
	ROW(thread_managed_id, "Thread.Id", 32),
	ROW(thread_frame, "Thread.Frame", 16),
	ROW(thread_is_cooperative, "Thread.PreemptiveGCDisabled", 12),
	ROW(thread_stack_high, "Thread.CachedStackBase", 248, 120, 120),
	ROW(thread_allocation, "", 88),
	ROW(thread_locals, "Thread.RuntimeThreadLocals", 0),
	ROW(locals_allocation, "EEAllocContext.GCAllocationContext", 0),
	ROW(thread_statics, "Thread.ThreadLocalDataPtr", 1080, 928),
	ROW(statics_in_flight, "ThreadLocalData.InFlightData", 0, 32),
	ROW(domain_assemblies, "AppDomain.AssemblyList AppDomain.DomainAssemblyList", 2544, 1824),
	ROW(assembly_module, "Assembly.Module", 24, 16),
	ROW(module_base, "Module.Base", 0),
	ROW(module_types, "Module.TypeDefToMethodTableMap", 752),
	ROW(module_instances, "Module.AvailableTypeParams", 968, 808),
	ROW(module_allocator, "Module.LoaderAllocator", 248),
	ROW(module_statics, "", 1224),
	ROW(allocator_handle, "LoaderAllocator.ObjectHandle", 0),
	ROW(pinvoke_sp, "InlinedCallFrame.CallSiteSP", 32, 24),
	ROW(helper_classes, "", 128 * 8, 131 * 8),
};

/* What has been the same in every version, so that the code has it built in. */
static const struct {
	const char *name;
	uint64_t value;
} assumed[] = {
	{ "MethodTable.MTFlags", offsetof(struct method_table, flags) },
	{ "MethodTable.BaseSize", offsetof(struct method_table, base_size) },
	{ "MethodTable.MTFlags2", offsetof(struct method_table, more_flags) },
	{ "MethodTable.ParentMethodTable", offsetof(struct method_table, parent) },
	{ "MethodTable.Module", offsetof(struct method_table, module) },
	{ "MethodTable.AuxiliaryData", offsetof(struct method_table, auxiliary) },
	{ "MethodTable.EEClassOrCanonMT", offsetof(struct method_table, class_or_canonical) },
	{ "MethodTable.PerInstInfo", offsetof(struct method_table, parameters) },
	{ "MethodTableAuxiliaryData.LoaderModule", 8 },
	{ "EEClass.MethodTable", CLASS_TYPE_OFFSET },
	{ "EEClass.FieldDescList", CLASS_FIELDS_OFFSET },
	{ "FieldDesc.!", 16 },
	{ "GenericsDictInfo.NumTypeArgs", 6 },
	{ "ParamTypeDesc.TypeArg", 16 },
	{ "DynamicStaticsInfo.!", 24 },
	{ "DynamicStaticsInfo.GCStatics", 0 },
	{ "ThreadStaticsInfo.!", 40 },
	{ "ThreadStaticsInfo.GCTlsIndex", 4 },
	{ "ThreadLocalData.NonCollectibleTlsArrayData", 8 },
	{ "NumberOfTlsOffsetsNotUsedInNoncollectibleArray", 2 },
	{ "RuntimeThreadLocals.AllocContext", 0 },
	{ "GCAllocContext.Pointer", 0 },
	{ "GCAllocContext.Limit", 8 },
	{ "ArrayListBase.FirstBlock", 8 },
	{ "ArrayListBlock.ArrayStart", 16 },
	{ "ModuleLookupMap.TableData", 8 },
	{ "ModuleLookupMap.Count", 16 },
	{ "EETypeHashTable.Buckets", 16 },
	{ "EETypeHashTable.VolatileEntryNextEntry", 8 },
};

void coreclr_list_threads(const struct coreclr *clr, address_list *threads)
{
	const struct coreclr_layout *l = &clr->layout;
	uint64_t link = peek_word(clr->memory, clr->thread_store + l->first_thread);

	/* Links point to links; from .NET 11 on, to threads. */
	for (; link && threads->count < CLR_MAX_THREADS;) {
		uint64_t thread = clr->major >= 11 ? link : link - l->thread_link;

		VEC_PUSH(threads, thread);
		link = peek_word(clr->memory, thread + l->thread_link);
	}
}

uint64_t coreclr_allocation_context(const struct coreclr *clr, uint64_t thread)
{
	const struct coreclr_layout *l = &clr->layout;

	return l->thread_allocation ?
		       thread + l->thread_allocation :
		       peek_word(clr->memory, thread + l->thread_locals) + l->locals_allocation;
}

/* A thread that has left managed code has a Frame that marks the place. */
uint64_t coreclr_managed_low(const struct coreclr *clr, uint64_t thread, uint64_t stack_high)
{
	uint64_t frame = peek_word(clr->memory, thread + clr->layout.thread_frame);

	if (peek_u32(clr->memory, thread + clr->layout.thread_is_cooperative))
		return 0;
	if (frame == NO_FRAME)
		return stack_high;
	uint64_t call_site = peek_word(clr->memory, frame + clr->layout.pinvoke_sp);

	return frame - call_site < MAX_FRAME_SIZE ? call_site : frame;
}

void coreclr_list_modules(const struct coreclr *clr, address_list *modules)
{
	uint64_t list = clr->domain + clr->layout.domain_assemblies, block = list + 8;
	size_t left = MIN(peek_u32(clr->memory, list), MAX_MODULES);

	for (size_t size; left && (size = MIN(peek_u32(clr->memory, block + 8), left));
	     left -= size) {
		for (size_t i = 0; i < size; i++) {
			uint64_t assembly = peek_word(clr->memory, block + 16 + 8 * i);

			if (clr->major < 11) /* it is a DomainAssembly */
				assembly = peek_word(clr->memory, assembly);
			uint64_t module =
				peek_word(clr->memory, assembly + clr->layout.assembly_module);

			if (module)
				VEC_PUSH(modules, module);
		}
		block = peek_word(clr->memory, block);
	}
}

struct pe_image {
	const struct process_access *memory;
	uint64_t base, sections;
	size_t section_count; /* 0 if it lies in memory as a loader would lay it out */
};

static uint64_t locate(const struct pe_image *pe, uint32_t rva)
{
	for (size_t i = 0; i < pe->section_count; i++) {
		uint64_t section = pe->sections + 40 * i;
		uint32_t distance = rva - peek_u32(pe->memory, section + 12);

		if (distance < peek_u32(pe->memory, section + 16))
			return pe->base + peek_u32(pe->memory, section + 20) + distance;
	}
	return pe->base + rva;
}

/* Most of the class library's megabytes are of methods. What is not read takes no memory. */
static void load_type_names(const struct process_access *memory, struct coreclr_module *module,
			    uint64_t start, size_t size)
{
	static const enum ecma_table wanted[] = { ECMA_TYPE_DEF, ECMA_FIELD, ECMA_NESTED_CLASS };
	struct ecma_metadata *metadata = &module->metadata;
	bool is_read =
		process_read(memory, start, module->data, MIN(size, METADATA_HEADERS_SIZE)) &&
		!ecma_init(metadata, module->data, size);

	for (size_t i = 0; is_read && i <= ARRAY_SIZE(wanted); i++) {
		struct cursor part = metadata->strings;

		if (i < ARRAY_SIZE(wanted)) {
			const struct ecma_rows *rows = &metadata->tables[wanted[i]];

			part = cursor_over(rows->data,
					   (size_t)rows->count * rows->starts[ECMA_MAX_COLUMNS]);
		}
		size_t offset = part.size ? (size_t)(part.data - module->data) : 0;

		is_read = !part.size ||
			  process_read(memory, start + offset, module->data + offset, part.size);
	}
	if (!is_read)
		*metadata = (struct ecma_metadata){ 0 };
}

static void load_metadata(struct coreclr *clr, struct coreclr_module *module, uint64_t base)
{
	const struct process_access *memory = clr->image->constants;
	uint64_t header = base + peek_u32(memory, base + 0x3c), optional = header + 24;
	bool is_64_bit = peek_u16(memory, optional) == 0x20b;
	uint32_t cli_rva = peek_u32(memory, optional + (is_64_bit ? 224 : 208));
	struct pe_image pe = { memory, base, optional + peek_u16(memory, header + 20) };

	for (int is_flat = 0; is_flat < 2 && !module->data; is_flat++) {
		pe.section_count = is_flat ? MIN(peek_u16(memory, header + 6), MAX_SECTIONS) : 0;
		uint64_t cli = locate(&pe, cli_rva), start = locate(&pe, peek_u32(memory, cli + 8));
		size_t size = peek_u32(memory, cli + 12);

		if (peek_u32(memory, cli) != 72 || peek_u32(memory, start) != ECMA_SIGNATURE ||
		    size > MAX_METADATA_SIZE - clr->metadata_size)
			continue;
		clr->metadata_size += size;
		module->data = mem_alloc(size + 1, 1);
		if (clr->image->wants_only_types)
			load_type_names(memory, module, start, size);
		/* Its tables may lie further in than a compiler puts them. */
		if (!ecma_count(&module->metadata, ECMA_TYPE_DEF) &&
		    process_read(memory, start, module->data, size))
			ecma_init(&module->metadata, module->data, size);
	}
}

uint64_t coreclr_module_base(const struct coreclr *clr, uint64_t address)
{
	if (clr->layout.module_base)
		return peek_word(clr->memory, address + clr->layout.module_base);
	for (size_t i = 0; i < ARRAY_SIZE(path_to_base); i++)
		address = peek_word(clr->memory, address + path_to_base[i]);
	return address;
}

const struct ecma_metadata *coreclr_metadata(struct coreclr *clr, uint64_t address)
{
	static const struct ecma_metadata none;

	if (clr->modules.count >= MAX_MODULES &&
	    idmap_find(&clr->by_address, address) == IDMAP_NONE)
		return &none;
	struct coreclr_module **known = IDMAP_ITEM(&clr->by_address, &clr->modules, address);

	if (*known)
		return &(*known)->metadata;
	*known = NEW(struct coreclr_module);
	load_metadata(clr, *known, coreclr_module_base(clr, address));
	return &(*known)->metadata;
}

static uint64_t global(const struct coreclr *clr, struct clr_descriptor *descriptor,
		       const char *name, uint64_t dac_table, size_t index)
{
	return peek_word(
		clr->memory,
		clr_descriptor_or(descriptor, name, peek_word(clr->memory, dac_table + 8 * index)));
}

static bool find_gc(struct coreclr *clr, struct clr_descriptor *descriptor, uint64_t dac_table)
{
	if (clr_descriptor_get(descriptor, "TotalGenerationCount") != CLR_ABSENT)
		return gc_init_from_descriptor(&clr->gc, clr->memory, descriptor);
	for (size_t i = 0; i < DAC_TABLE_SEARCHED; i++) {
		uint64_t variable = peek_word(clr->memory, dac_table + 8 * i);

		if (gc_init_from_variables(&clr->gc, clr->memory, peek_word(clr->memory, variable)))
			return true;
	}
	return false;
}

static bool bounds_hold(const struct coreclr *clr, struct heap_bounds *bounds, uint64_t address)
{
	bounds->low = peek_word(clr->memory, bounds->low_variable);
	bounds->high = peek_word(clr->memory, bounds->high_variable);
	return bounds->low && (bounds->low | bounds->high) % (4 * KIB) == 0 &&
	       bounds->low <= address && address < bounds->high;
}

/* The list may be cut short by a GC, but any region that is not frozen will do. */
static uint64_t any_region(const struct coreclr *clr)
{
	struct gc_regions regions = { 0 };
	uint64_t start = 0;

	gc_read_regions(&clr->gc, &regions);
	VEC_EACH (region, &regions.list)
		start = region->space == GC_FROZEN ? start : region->start;
	free(regions.list.items);
	return start;
}

/* g_lowest_address and g_highest_address are neighbours in the debugger's table. */
bool coreclr_read_heap_bounds(const struct coreclr *clr, struct heap_bounds *bounds)
{
	if (bounds->low_variable)
		return bounds_hold(clr, bounds, peek_word(clr->memory, bounds->low_variable));
	uint64_t region = any_region(clr);

	for (size_t i = 0; i < DAC_TABLE_SEARCHED && !bounds_hold(clr, bounds, region); i++) {
		bounds->low_variable = peek_word(clr->memory, clr->dac_table + 8 * i);
		bounds->high_variable = peek_word(clr->memory, clr->dac_table + 8 * i + 8);
	}
	return bounds_hold(clr, bounds, region);
}

/* Each returns NULL, or what is not as expected. */

static const char *read_layout(struct coreclr *clr)
{
	SCOPED(clr_descriptor_deinit) struct clr_descriptor descriptor = { 0 };
	uint64_t dac_table = clr_image_find(clr->image, "g_dacTable", NULL);

	if (clr_descriptor_read(&descriptor, clr->image) != (clr->major >= 9))
		return "its descriptor";
	for (size_t i = 0; i < ARRAY_SIZE(assumed); i++)
		if (clr_descriptor_or(&descriptor, assumed[i].name, assumed[i].value) !=
		    assumed[i].value)
			return assumed[i].name;
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		uint64_t value =
			clr_descriptor_or(&descriptor, offsets[i].names,
					  offsets[i].known[clr->major - CLR_OLDEST_VERSION]);

		memcpy((char *)&clr->layout + offsets[i].member, &value, sizeof(value));
	}
	clr->thread_store = global(clr, &descriptor, "ThreadStore", dac_table, DAC_THREAD_STORE);
	clr->domain = global(clr, &descriptor, "AppDomain", dac_table, DAC_DOMAIN);
	clr->object_type =
		global(clr, &descriptor, "ObjectMethodTable", dac_table, DAC_OBJECT_TYPE);
	clr->free_type =
		global(clr, &descriptor, "FreeObjectMethodTable", dac_table, DAC_FREE_TYPE);
	clr->sync_table = clr_descriptor_or(&descriptor, "SyncTableEntries", 0);
	clr->dac_table = dac_table;
	return find_gc(clr, &descriptor, dac_table) ? NULL : "its GC";
}

static const char *prove_types(struct coreclr *clr)
{
	SCOPED(address_list_deinit) address_list modules = { 0 };
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct coreclr_type object;

	coreclr_name_type(clr, clr->object_type, &name);
	if (!coreclr_type_read(clr, clr->object_type, &object) ||
	    strcmp(buffer_text(&name), "object") != 0)
		return "System.Object";
	if (peek_u32(clr->memory, clr->free_type) != (TYPE_HAS_COMPONENTS | 1))
		return "the type of free space";
	coreclr_list_modules(clr, &modules);
	if (!modules.count || modules.items[0] != object.module)
		return "its list of assemblies";
	uint64_t types = peek_word(clr->memory, object.module + clr->layout.module_types + 8);
	uint64_t instances = peek_word(clr->memory, object.module + clr->layout.module_instances);
	uint64_t statics = peek_word(clr->memory, object.module + clr->layout.module_statics);

	if (peek_word(clr->memory, types + 8 * (uint64_t)object.row) != clr->object_type ||
	    (clr->major < 10 && peek_word(clr->memory, instances) != object.module))
		return "its tables of types";
	if (clr->major == 8 &&
	    peek_word(clr->memory, peek_word(clr->memory, statics) + 24) != object.module)
		return "its statics";
	return NULL;
}

static const char *prove_threads(const struct coreclr *clr)
{
	SCOPED(address_list_deinit) address_list threads = { 0 };

	coreclr_list_threads(clr, &threads);
	VEC_EACH (thread, &threads) {
		uint64_t high = peek_word(clr->memory, *thread + clr->layout.thread_stack_high);
		uint64_t low = peek_word(clr->memory, *thread + clr->layout.thread_stack_high + 8);
		uint64_t frame = peek_word(clr->memory, *thread + clr->layout.thread_frame);
		uint64_t statics = peek_word(clr->memory, *thread + clr->layout.thread_statics);

		/* In .NET 9, a thread's statics point back to it. */
		if (low < frame && frame < high &&
		    (clr->major != 9 || peek_word(clr->memory, statics + 24) == *thread))
			return NULL;
	}
	return "its list of threads";
}

struct error *coreclr_init(struct coreclr *clr, const struct clr_image *image, unsigned major)
{
	*clr = (struct coreclr){ image, image->memory, major };
	if (major < CLR_OLDEST_VERSION || major > CLR_NEWEST_VERSION)
		return error_create(ERROR_UNSUPPORTED,
				    "only the memory of .NET %d to %d can be read",
				    CLR_OLDEST_VERSION, CLR_NEWEST_VERSION);
	const char *problem = read_layout(clr) ?: prove_types(clr) ?: prove_threads(clr);

	if (!problem)
		return NULL;
	return error_create(
		ERROR_UNSUPPORTED,
		"the runtime is still starting, or is a build of .NET %u in which %s has an "
		"unknown layout",
		major, problem);
}

void coreclr_deinit(struct coreclr *clr)
{
	VEC_EACH (module, &clr->modules) {
		free((*module)->data);
		free(*module);
	}
	free(clr->modules.items);
	idmap_deinit(&clr->by_address);
}
