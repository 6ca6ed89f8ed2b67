/*
 * references.c: what java.lang.ref.Reference and its subclasses keep alive.
 *
 * A weak or phantom reference keeps nothing. A soft one keeps its referent until memory runs out,
 * so it counts as strong. A Finalizer keeps its referent once the GC has found that to be dead.
 */
#include "format/hprof/dump.h"

enum role {
	PLAIN,
	WEAK,
	SOFT,
	FINAL,
	CLEANABLE,
	THREAD,
	LOCAL_MAP, /* a thread's thread-locals */
	LOCAL_TABLE,
	LOCAL_ENTRY,
};

/* The slots are 0 where a type has no such field. */
struct meaning {
	enum role role;
	uint32_t referent, next, discovered; /* of a Reference */
	uint32_t inner[2]; /* the way from a thread to its thread-locals; a cleaner's action */
};

struct static_field {
	uint32_t type, slot;
};

struct settler {
	struct hprof_dump *dump;
	struct meaning *meanings; /* by type */
	struct idmap by_key, by_value;
	VEC(uint32_t) objects; /* with ->by_key: those from THREAD on */
	VEC(struct static_field) statics; /* with ->by_value */
};

static void settler_deinit(struct settler *s)
{
	free(s->meanings);
	free(s->objects.items);
	free(s->statics.items);
	idmap_deinit(&s->by_key);
	idmap_deinit(&s->by_value);
}

/* The slot of a field that @class declares, whose own fields start at @first_slot. */
static uint32_t find_slot(const struct hprof_dump *dump, const struct hprof_class *class,
			  uint32_t first_slot, const char *name)
{
	size_t first = class->first_field + class->statics.references;

	for (uint32_t i = 0; name && i < class->own.references; i++)
		if (slice_is(hprof_text(dump, dump->fields.items[first + i].name), name))
			return first_slot + i;
	return 0;
}

static struct meaning find_meaning(const struct hprof_dump *dump, const struct hprof_type *type)
{
	static const struct {
		const char *name;
		enum role role;
		const char *inner[2];
	} known[] = {
		{ "java/lang/ref/Reference", WEAK },
		{ "java/lang/ref/SoftReference", SOFT },
		{ "java/lang/ref/FinalReference", FINAL },
		{ "jdk/internal/ref/CleanerImpl$PhantomCleanableRef", CLEANABLE, { "action" } },
		{ "java/lang/Thread", THREAD, { "threadLocals", "inheritableThreadLocals" } },
		{ "java/lang/ThreadLocal$ThreadLocalMap", LOCAL_MAP, { "table" } },
		{ "[Ljava/lang/ThreadLocal$ThreadLocalMap$Entry;", LOCAL_TABLE },
		{ "java/lang/ThreadLocal$ThreadLocalMap$Entry", LOCAL_ENTRY, { "value" } },
	};
	struct meaning meaning = { PLAIN };
	uint32_t slot = 1;

	if (type->element_size || (type->shape != HPROF_INSTANCE && type->shape != HPROF_ARRAY))
		return meaning;
	for (const struct hprof_class *class = &dump->classes.items[type->class]; class;
	     class = type->shape == HPROF_ARRAY ? NULL : hprof_super(dump, class)) {
		for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
			if (!slice_is(hprof_text(dump, class->name), known[i].name))
				continue;
			if (known[i].role == WEAK) {
				meaning.referent = find_slot(dump, class, slot, "referent");
				meaning.next = find_slot(dump, class, slot, "next");
				meaning.discovered = find_slot(dump, class, slot, "discovered");
			}
			if (meaning.role)
				continue;
			meaning.role = known[i].role;
			for (size_t way = 0; way < ARRAY_SIZE(meaning.inner); way++)
				meaning.inner[way] =
					find_slot(dump, class, slot, known[i].inner[way]);
		}
		slot += class->own.references;
	}
	return meaning;
}

static uint32_t references_end(const struct heap_graph *graph, uint32_t object)
{
	return object + 1 < graph->count ? graph->first.items[object + 1] : graph->reference_count;
}

/* The key in a field of @object, or 0. With @drops, the graph loses that reference. */
static uint64_t field(struct heap_graph *graph, uint32_t object, uint32_t slot, bool drops)
{
	for (uint32_t at = graph->first.items[object]; slot && at < references_end(graph, object);
	     at++) {
		uint64_t reference = graph->pending.items[at];

		if ((uint16_t)reference != slot)
			continue;
		if (drops)
			graph->pending.items[at] = 0;
		return reference >> 16;
	}
	return 0;
}

static void name_thread_local(struct settler *s, uint32_t entry, const struct meaning *meaning)
{
	struct heap_graph *graph = s->dump->graph;
	uint64_t variable = field(graph, entry, meaning->referent, false);
	const struct static_field *home = IDMAP_LOOKUP(&s->by_value, &s->statics, variable);

	if (!home)
		return;
	SCOPED(mem_drop)
	char *name = mem_printf("%s.%s",
				heap_name(graph, graph->types.items[home->type].statics_of),
				heap_name(graph, heap_field_name(graph, home->type, home->slot)));

	heap_add_root(graph, HEAP_ROOT_THREAD_STATIC, name,
		      field(graph, entry, meaning->inner[0], true));
}

/* Only the entries that a live thread leads to are roots: a dump can hold dead ones too. */
static void find_thread_locals(struct settler *s, uint64_t key, enum role role)
{
	struct heap_graph *graph = s->dump->graph;
	uint32_t *unvisited = IDMAP_LOOKUP(&s->by_key, &s->objects, key);

	if (!unvisited || *unvisited == HEAP_NONE)
		return;
	uint32_t object = *unvisited;
	const struct meaning *meaning = &s->meanings[graph->type_of.items[object]];

	if (meaning->role != role)
		return;
	*unvisited = HEAP_NONE;
	if (role == LOCAL_ENTRY)
		name_thread_local(s, object, meaning);
	else if (role == LOCAL_TABLE)
		for (uint32_t at = graph->first.items[object]; at < references_end(graph, object);
		     at++)
			find_thread_locals(s, graph->pending.items[at] >> 16, LOCAL_ENTRY);
	else
		for (size_t way = 0; way < ARRAY_SIZE(meaning->inner); way++)
			find_thread_locals(s, field(graph, object, meaning->inner[way], false),
					   role + 1);
}

static void index_statics(struct settler *s, uint32_t type)
{
	const struct hprof_class *class = &s->dump->classes.items[s->dump->types.items[type].class];

	for (uint32_t i = 0; i < class->statics.references; i++) {
		uint64_t value = s->dump->fields.items[class->first_field + i].value;

		if (value && idmap_find(&s->by_value, value) == IDMAP_NONE)
			*IDMAP_ITEM(&s->by_value, &s->statics, value) =
				(struct static_field){ type, i + 1 };
	}
}

static void weaken(struct heap_graph *graph, uint32_t object, const struct meaning *meaning)
{
	uint64_t referent = field(graph, object, meaning->referent, meaning->role != SOFT);

	field(graph, object, meaning->discovered, true); /* the GC's own list */
	if (meaning->role == FINAL && field(graph, object, meaning->next, false))
		heap_add_root(graph, HEAP_ROOT_FINALIZER, NULL, referent);
	/* As a root of the last rank, a cleaner explains only what nothing else holds. */
	if (meaning->role == CLEANABLE && referent)
		heap_add_root(graph, HEAP_ROOT_OTHER, "cleaner",
			      field(graph, object, meaning->inner[0], true));
}

void hprof_settle_references(struct hprof_dump *dump)
{
	struct heap_graph *graph = dump->graph;
	SCOPED(settler_deinit)
	struct settler s = { dump, mem_alloc(dump->types.count, sizeof(*s.meanings)) };

	for (uint32_t type = 0; type < dump->types.count; type++) {
		s.meanings[type] = find_meaning(dump, &dump->types.items[type]);
		if (dump->types.items[type].shape == HPROF_CLASS)
			index_statics(&s, type);
	}
	for (uint32_t object = 0; object < graph->count; object++)
		if (s.meanings[graph->type_of.items[object]].role >= THREAD)
			*IDMAP_ITEM(&s.by_key, &s.objects, graph->keys.items[object]) = object;
	for (size_t i = 0; i < graph->roots.count; i++)
		if (graph->roots.items[i].kind == HEAP_ROOT_THREAD)
			find_thread_locals(&s, graph->roots.items[i].key, THREAD);
	for (uint32_t object = 0; object < graph->count; object++)
		if (s.meanings[graph->type_of.items[object]].referent)
			weaken(graph, object, &s.meanings[graph->type_of.items[object]]);
}
