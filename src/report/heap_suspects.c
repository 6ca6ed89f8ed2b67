#include "report/heap_suspects.h"

#include "base/text.h"

#include <ctype.h>
#include <xxhash.h>

/* So many objects are a pile; and a pile so many times smaller than another only contains it. */
#define MANY 16

struct search {
	const struct holders *tree;
	struct heap_amount *amounts; /* by holder */
	heap_suspect_list *suspects;
};

size_t heap_library_prefix(const char *name)
{
	static const char *const roots[] = { "System.", "Microsoft.", "Internal.", "java.",
					     "javax.",	"jdk.",	      "sun.",	   "com.sun.",
					     "kotlin.", "scala." };

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
		if (text_starts_with(name, roots[i]))
			return (size_t)((const char *)memrchr(name, '.', strcspn(name, "<[,>+$ ")) +
					1 - name);
	return 0;
}

/* dotnet-gcdump leaves the outer type out of the name of a nested one, as in "Entry<K,V>". */
static bool is_plumbing(const char *name)
{
	const char *own = name + heap_library_prefix(name);
	bool is_bare = !memchr(name, '.', strcspn(name, "<"));

	return (own != name || (is_bare && strchr(name, '<'))) &&
	       (strstr(own, "Node") || strstr(own, "Entry") || strstr(own, "Slot"));
}

bool heap_is_application_type(const char *name)
{
	return !heap_library_prefix(name) && !is_plumbing(name) && !text_ends_with(name, "]") &&
	       (!islower((unsigned char)*name) || strchr(name, '.')) && !strstr(name, "$$Lambda") &&
	       !strstr(name, "<>c");
}

static bool is_not_plumbing(const char *name)
{
	return !is_plumbing(name);
}

static bool is_explained(const struct search *s, uint32_t holder)
{
	uint64_t bytes = 0;

	VEC_EACH (suspect, s->suspects) {
		if (holders_is_under(s->tree, holder, suspect->retainer))
			return true;
		if (holders_is_under(s->tree, suspect->retainer, holder))
			bytes += suspect->amount.bytes;
	}
	return bytes && bytes >= s->amounts[holder].bytes / 4;
}

/* The outermost holder at or above @end that @suits, and has about as many objects as any such. */
static uint32_t find_pile(const struct search *s, uint32_t end, bool (*suits)(const char *name))
{
	const struct holder *list = s->tree->list.items;
	uint64_t least = MAX(MIN(s->amounts[end].count, MANY), 2), most = 0;
	uint32_t found = 0;

	for (uint32_t at = end; list[at].depth > 1; at = list[at].parent) {
		uint64_t count = s->amounts[at].count;

		if (suits != heap_is_application_type && is_explained(s, at))
			break;
		if (!suits(heap_name(s->tree->graph, list[at].name)))
			continue;
		most = MAX(most, count);
		if (count >= least && count * MANY > most)
			found = at;
	}
	return found;
}

static void add_suspect(struct search *s, uint32_t holder)
{
	size_t kept = 0;

	VEC_EACH (suspect, s->suspects)
		if (!holders_is_under(s->tree, suspect->retainer, holder))
			s->suspects->items[kept++] = *suspect;
	s->suspects->count = kept;
	VEC_PUSH(s->suspects,
		 (struct heap_suspect){ .retainer = holder, .amount = s->amounts[holder] });
}

/* Explain each holder of more than @least bytes, from the leaves up. */
static void search_tree(struct search *s, uint64_t least, bool only_application)
{
	for (uint32_t i = (uint32_t)s->tree->list.count - 1; i; i--) {
		if (s->tree->list.items[i].depth == 1 || s->amounts[i].bytes <= least ||
		    is_explained(s, i))
			continue;
		uint32_t pile = find_pile(
			s, i, only_application ? heap_is_application_type : is_not_plumbing);

		if (pile || !only_application)
			add_suspect(s, pile ?: i);
	}
}

/* For each holder, a number that the same path has in any heap. The caller frees it. */
static uint64_t *hash_paths(const struct holders *tree)
{
	uint64_t *hashes = mem_alloc(tree->list.count, sizeof(*hashes));

	for (size_t i = 1; i < tree->list.count; i++) {
		const struct holder *holder = &tree->list.items[i];
		const char *name = heap_name(tree->graph, holder->name);
		const char *field = heap_name(tree->graph, holder->field);
		uint64_t seed = hashes[holder->parent] + holder->is_indirect;

		hashes[i] = XXH3_64bits_withSeed(name, strlen(name),
						 XXH3_64bits_withSeed(field, strlen(field), seed));
	}
	return hashes;
}

static void subtract(struct search *s, const struct holders *earlier)
{
	SCOPED(mem_drop) uint64_t *old_hashes = hash_paths(earlier);
	SCOPED(mem_drop) uint64_t *new_hashes = hash_paths(s->tree);
	SCOPED(idmap_deinit) struct idmap by_hash = { 0 };
	SCOPED(id_list_deinit) id_list holders = { 0 };

	for (uint32_t i = 0; i < earlier->list.count; i++)
		*IDMAP_ITEM(&by_hash, &holders, old_hashes[i]) = i;
	for (size_t i = 0; i < s->tree->list.count; i++) {
		const uint32_t *old = IDMAP_LOOKUP(&by_hash, &holders, new_hashes[i]);
		struct heap_amount *amount = &s->amounts[i];

		if (!old)
			continue;
		amount->count -= MIN(amount->count, earlier->list.items[*old].count);
		amount->bytes -= MIN(amount->bytes, earlier->list.items[*old].total_bytes);
	}
}

static int compare_suspects(const void *a, const void *b)
{
	const struct heap_suspect *one = a, *other = b;

	return COMPARE(other->amount.bytes, one->amount.bytes) ?:
		       COMPARE(one->retainer, other->retainer);
}

void heap_find_suspects(const struct heap_analysis *analysis, const struct heap_analysis *earlier,
			heap_suspect_list *suspects)
{
	const struct holders *tree = &analysis->retainers;
	const struct holder *list = tree->list.items;
	SCOPED(mem_drop)
	struct heap_amount *amounts = mem_alloc(tree->list.count, sizeof(*amounts));
	struct search s = { tree, amounts, suspects };
	SCOPED(mem_drop) uint64_t *below = mem_alloc(tree->list.count, sizeof(*below));

	for (size_t i = 0; i < tree->list.count; i++)
		amounts[i] = (struct heap_amount){ list[i].count, list[i].total_bytes };
	if (earlier)
		subtract(&s, &earlier->retainers);
	/* Growth is weighed against all growth, whatever shrank beside it. */
	for (size_t i = tree->list.count - 1; i; i--)
		below[list[i].parent] += MAX(below[i], amounts[i].bytes);
	/* People look for their own types: sessions, not the timers above or the byte[] below. */
	search_tree(&s, below[0] / (100 / SUSPECT_MIN_PERCENT), true);
	search_tree(&s, below[0] / (100 / SUSPECT_MIN_PERCENT), false);
	VEC_SORT(suspects, compare_suspects);
	VEC_EACH (suspect, suspects)
		suspect->path = heap_usual_path(analysis, suspect->retainer);
}
