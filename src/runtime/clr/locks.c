/* The layouts are those of syncblk.h and threaddebugblockinginfo.h in dotnet/runtime. */
#include "runtime/clr/locks.h"

#include "base/text.h"
#include "runtime/clr/peek.h"

#define FIRST_WITH_MANAGED_MONITORS 11
#define NO_TIMEOUT (-1)
#define THREAD_SIZE 2048 /* as far as a Thread is searched */
#define STACK_WORDS 256 /* of a thread's innermost managed frames */
#define DAC_TABLE_SIZE 128
#define MAX_TYPES 100000
#define MAX_HELD_FOR_READING 1024 /* by one thread */

/* In the header of an object, which is the 32 bits before it. */
#define HEADER_KIND 0x0c000000
#define HEADER_HAS_BLOCK 0x08000000
#define HEADER_INDEX 0x03ffffff

/* An AwareLock, with which a sync block begins before .NET 11. */
struct monitor {
	uint32_t state, recursion;
	uint64_t holder, holder_tid;
	uint32_t uses, index;
};

#define MONITOR_IS_HELD 1

/* A thread that blocks links one of these, on its stack, into a list of its own. */
struct blocking_info {
	uint64_t lock;
	int32_t kind, timeout_ms;
};

struct blocking_item_in_8 {
	uint64_t monitor, domain;
	int32_t kind, timeout_ms;
};

enum { BLOCKS_ON_MONITOR, BLOCKS_ON_LOCK = 2 };

struct thread_place {
	uint64_t address, tid, stack_low, stack_high;
	uint32_t managed_id;
};

/* The owners of a ReaderWriterLockSlim, in a search's ->holders. */
struct holder_range {
	size_t first, count;
};

struct search {
	struct clr_locks *locks;
	const struct coreclr *clr;
	const struct process_access *memory;
	struct clr_lock_waits *waits;
	VEC(struct thread_place) threads;
	struct gc_regions regions;
	struct idmap held_locks;
	VEC(struct holder_range) ranges;
	address_list holders;
};

void clr_lock_waits_deinit(struct clr_lock_waits *waits)
{
	free(waits->list.items);
	free(waits->owners.items);
}

void clr_locks_deinit(struct clr_locks *locks)
{
	idmap_deinit(&locks->other_types);
	coreclr_statics_deinit(&locks->statics);
	coreclr_statics_deinit(&locks->reader_statics);
}

static uint64_t type_of(const struct process_access *memory, uint64_t object)
{
	return peek_word(memory, object) & ~(uint64_t)7;
}

/* Where the field @name of @object is; or 0. */
static uint64_t field_at(const struct search *s, uint64_t object, const char *name)
{
	uint32_t offset = coreclr_field_offset(s->locks->clr, type_of(s->memory, object), name);

	return offset ? object + offset : 0;
}

static uint64_t tid_of_managed_id(const struct search *s, uint32_t id)
{
	VEC_EACH (thread, &s->threads)
		if (thread->managed_id == id)
			return thread->tid;
	return 0;
}

static void add_wait(struct search *s, const struct thread_place *thread, enum clr_lock_kind kind,
		     uint64_t object, int32_t timeout_ms)
{
	VEC_PUSH(&s->waits->list,
		 (struct clr_lock_wait){ thread->tid, kind, object, 0, timeout_ms != NO_TIMEOUT,
					 s->waits->owners.count });
}

/* To the last wait. A thread that has just got its lock still looks as if it waited. */
static void add_owner(struct search *s, uint64_t tid)
{
	struct clr_lock_wait *wait = &s->waits->list.items[s->waits->list.count - 1];

	if (!tid || tid == wait->tid)
		return;
	VEC_PUSH(&s->waits->owners, tid);
	wait->owner_count++;
}

/* The entry @index of the table of sync blocks, which has the block and then its object. */
static uint64_t sync_entry(const struct search *s, uint64_t variable, uint32_t index)
{
	return peek_word(s->memory, variable) + 16ULL * (index & HEADER_INDEX);
}

static uint64_t object_of_monitor(struct search *s, uint64_t block, uint32_t index)
{
	struct coreclr *clr = s->locks->clr;

	for (size_t i = 0; !clr->sync_table && i < DAC_TABLE_SIZE; i++) {
		uint64_t variable = peek_word(s->memory, clr->dac_table + 8 * i);

		if (peek_word(s->memory, sync_entry(s, variable, index)) == block)
			clr->sync_table = variable;
	}
	uint64_t entry = sync_entry(s, clr->sync_table, index);

	return peek_word(s->memory, entry) == block ? peek_word(s->memory, entry + 8) : 0;
}

static bool add_monitor_wait(struct search *s, const struct thread_place *thread, uint64_t block,
			     int32_t timeout_ms)
{
	struct monitor monitor;
	uint64_t object = process_read(s->memory, block, &monitor, sizeof(monitor)) ?
				  object_of_monitor(s, block, monitor.index) :
				  0;

	if (!object)
		return false;
	add_wait(s, thread, CLR_MONITOR, object, timeout_ms);
	add_owner(s, monitor.state & MONITOR_IS_HELD ? monitor.holder_tid : 0);
	return true;
}

/* Returns how many words of the thread's innermost managed frames it read. */
static size_t read_stack(const struct search *s, const struct thread_place *thread,
			 uint64_t words[STACK_WORDS])
{
	uint64_t low = coreclr_managed_low(s->clr, thread->address, thread->stack_high);

	if (low <= thread->stack_low || low >= thread->stack_high)
		return 0;
	size_t count = MIN((thread->stack_high - low) / 8, STACK_WORDS);

	return process_read(s->memory, low, words, 8 * count) ? count : 0;
}

static bool is_in_heap(struct search *s, uint64_t address)
{
	if (!s->regions.list.count)
		gc_read_regions(&s->clr->gc, &s->regions);
	size_t end = VEC_COUNT_UP_TO(&s->regions.list, start, address);

	return end && address % 8 == 0 && address < s->regions.list.items[end - 1].end;
}

/* From .NET 11 on, a monitor is a Lock that its object's sync block has a handle of. */
static uint64_t object_guarded_by(struct search *s, const struct thread_place *thread,
				  uint64_t lock)
{
	uint64_t words[STACK_WORDS];

	VEC_EACH (wait, &s->waits->list)
		if (wait->inner_lock == lock)
			return wait->kind == CLR_MONITOR ? wait->object : 0;
	for (size_t i = 0, count = read_stack(s, thread, words); i < count; i++) {
		uint32_t header = is_in_heap(s, words[i]) ? peek_u32(s->memory, words[i] - 4) : 0;

		if ((header & HEADER_KIND) != HEADER_HAS_BLOCK)
			continue;
		uint64_t entry = sync_entry(s, s->clr->sync_table, header);
		uint64_t handle = peek_word(s->memory, peek_word(s->memory, entry));

		if (peek_word(s->memory, handle) == lock &&
		    peek_word(s->memory, entry + 8) == words[i])
			return words[i];
	}
	return 0;
}

static bool add_lock_wait(struct search *s, const struct thread_place *thread, uint64_t lock,
			  int32_t timeout_ms)
{
	struct clr_locks *locks = s->locks;
	bool is_new = s->clr->major >= FIRST_WITH_MANAGED_MONITORS;

	if (!locks->lock_owner)
		locks->lock_owner = coreclr_field_offset(locks->clr, type_of(s->memory, lock),
							 "_owningThreadId");
	if (!locks->lock_owner || !lock)
		return false;
	uint32_t owner = peek_u32(s->memory, lock + locks->lock_owner);
	uint64_t object = is_new ? object_guarded_by(s, thread, lock) : 0;

	add_wait(s, thread, object ? CLR_MONITOR : CLR_LOCK, object ?: lock, timeout_ms);
	s->waits->list.items[s->waits->list.count - 1].inner_lock = lock;
	add_owner(s, is_new && owner ? tid_of_managed_id(s, owner) : owner);
	return true;
}

static bool is_on_stack(const struct thread_place *thread, uint64_t address)
{
	return address > thread->stack_low && address < thread->stack_high;
}

/* Nothing tells where a Thread has its list, but only that points to such an item. */
static bool find_noted_wait_in_8(struct search *s, const struct thread_place *thread)
{
	uint64_t words[THREAD_SIZE / 8];
	struct blocking_item_in_8 item;

	if (!process_read(s->memory, thread->address, words, sizeof(words)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (is_on_stack(thread, words[i]) &&
		    process_read(s->memory, words[i], &item, sizeof(item)) &&
		    item.domain == s->clr->domain && item.kind == BLOCKS_ON_MONITOR &&
		    add_monitor_wait(s, thread, item.monitor, item.timeout_ms))
			return true;
	return false;
}

/* The head of the list is an ordinary thread static. But an item that is in use points beside
 * itself. */
static bool find_noted_wait_from_11(struct search *s, const struct thread_place *thread)
{
	uint64_t words[STACK_WORDS];
	uint64_t low = coreclr_managed_low(s->clr, thread->address, thread->stack_high);
	struct blocking_info info;

	for (size_t i = 1, count = read_stack(s, thread, words); i + 1 < count; i++) {
		memcpy(&info, &words[i], sizeof(info));
		if (info.lock == low + 8 * (i - 1) && info.kind == BLOCKS_ON_LOCK)
			return add_lock_wait(s, thread, words[i - 1], info.timeout_ms);
	}
	return false;
}

static bool find_noted_wait(struct search *s, const struct thread_place *thread)
{
	const struct coreclr_layout *l = &s->clr->layout;
	struct blocking_info info;

	if (s->clr->major == 8)
		return find_noted_wait_in_8(s, thread);
	if (s->clr->major >= FIRST_WITH_MANAGED_MONITORS)
		return find_noted_wait_from_11(s, thread);
	uint64_t statics = peek_word(s->memory, thread->address + l->thread_statics);
	uint64_t first = peek_word(s->memory, statics + l->statics_in_flight + 8);

	if (!is_on_stack(thread, first) || !process_read(s->memory, first, &info, sizeof(info)))
		return false;
	/* For a managed lock, it points to a reference on the stack. */
	if (!is_on_stack(thread, info.lock))
		return info.kind == BLOCKS_ON_MONITOR &&
		       add_monitor_wait(s, thread, info.lock, info.timeout_ms);
	return info.kind == BLOCKS_ON_LOCK &&
	       add_lock_wait(s, thread, peek_word(s->memory, info.lock), info.timeout_ms);
}

bool clr_lock_is_reader_writer_method(const char *method)
{
	return text_starts_with(method, "System.Threading.ReaderWriterLockSlim.");
}

static bool is_reader_writer_lock(struct search *s, uint64_t object)
{
	struct clr_locks *locks = s->locks;
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct coreclr_type type;

	if (!is_in_heap(s, object))
		return false;
	if (!locks->core_module && coreclr_type_read(s->clr, s->clr->object_type, &type))
		locks->core_module = type.module;
	uint64_t address = type_of(s->memory, object);

	if (idmap_find(&locks->other_types, address) != IDMAP_NONE)
		return false;
	type.table.parent = address;
	if (address && address == locks->reader_writer_type)
		return true;
	for (int depth = 0; depth < 4 && coreclr_type_read(s->clr, type.table.parent, &type);
	     depth++) {
		name.size = 0;
		if (type.module == locks->core_module)
			coreclr_spell_definition(locks->clr, &type, &name);
		if (strcmp(buffer_text(&name), "System.Threading.ReaderWriterLockSlim") != 0)
			continue;
		if (!locks->reader_writer_type)
			coreclr_statics_add_type(&locks->reader_statics, locks->clr, &type);
		locks->reader_writer_type = type.address;
		return true;
	}
	if (locks->other_types.keys.count < MAX_TYPES)
		idmap_add(&locks->other_types, address);
	return false;
}

/* Each thread has a list of the locks that it has read under, by their ids. */
static bool holds_for_reading(const struct search *s, const struct thread_place *thread,
			      uint64_t id)
{
	struct clr_roots roots = { 0 };

	coreclr_statics_locate_thread(&s->locks->reader_statics, s->clr, thread->address, &roots);
	uint64_t count = roots.statics.count ? peek_word(s->memory, roots.statics.items->address) :
					       0;

	free(roots.statics.items);
	free(roots.thread_locals.items);
	for (size_t i = 0; count && i < MAX_HELD_FOR_READING; i++) {
		if (peek_word(s->memory, field_at(s, count, "lockID")) == id)
			return peek_u32(s->memory, field_at(s, count, "readercount"));
		count = peek_word(s->memory, field_at(s, count, "next"));
	}
	return false;
}

/* A reader that finds no writer inside is behind one that waits, and so waits for the same. */
static void find_holders(struct search *s, uint64_t lock, enum clr_lock_kind kind)
{
	uint32_t writer = peek_u32(s->memory, field_at(s, lock, "_writeLockOwnerId"));
	uint32_t upgrader = peek_u32(s->memory, field_at(s, lock, "_upgradeLockOwnerId"));
	uint64_t id = peek_word(s->memory, field_at(s, lock, "_lockID"));

	if ((int32_t)writer > 0) {
		VEC_PUSH(&s->holders, tid_of_managed_id(s, writer));
		return;
	}
	uint64_t upgrader_tid = (int32_t)upgrader > 0 ? tid_of_managed_id(s, upgrader) : 0;

	VEC_PUSH(&s->holders, upgrader_tid);
	if (upgrader_tid && kind == CLR_UPGRADE_LOCK)
		return;
	VEC_EACH (thread, &s->threads)
		if (thread->tid != upgrader_tid && holds_for_reading(s, thread, id))
			VEC_PUSH(&s->holders, thread->tid);
}

/* Finding the readers takes a pass over all threads, so it is done once for all waiters. */
static void add_reader_writer_owners(struct search *s, uint64_t lock, enum clr_lock_kind kind)
{
	uint32_t id = idmap_intern(&s->held_locks, lock | (kind == CLR_UPGRADE_LOCK));
	size_t first = s->holders.count;

	if (id == s->ranges.count) {
		find_holders(s, lock, kind);
		VEC_PUSH(&s->ranges, (struct holder_range){ first, s->holders.count - first });
	}
	for (size_t i = 0; i < s->ranges.items[id].count; i++)
		add_owner(s, s->holders.items[s->ranges.items[id].first + i]);
}

/* The method that waits keeps the lock, and a reference to its count of such waiters. */
static void find_reader_writer_wait(struct search *s, const struct thread_place *thread)
{
	static const struct {
		const char *counter;
		enum clr_lock_kind kind;
	} kinds[] = { { "_numReadWaiters", CLR_READ_LOCK },
		      { "_numWriteWaiters", CLR_WRITE_LOCK },
		      { "_numWriteUpgradeWaiters", CLR_WRITE_LOCK },
		      { "_numUpgradeWaiters", CLR_UPGRADE_LOCK } };
	uint64_t words[STACK_WORDS], found = 0, lock = 0;
	enum clr_lock_kind kind = CLR_READ_LOCK;

	for (size_t i = 0, count = read_stack(s, thread, words); i < count; i++) {
		if (words[i] == lock || !is_reader_writer_lock(s, words[i]))
			continue;
		for (size_t k = 0; k < ARRAY_SIZE(kinds); k++) {
			uint64_t counter = field_at(s, words[i], kinds[k].counter);

			if (counter == found || !peek_u32(s->memory, counter) ||
			    !memmem(words, 8 * count, &counter, sizeof(counter)))
				continue;
			if (found) /* one of the two is stale */
				return;
			found = counter;
			lock = words[i];
			kind = kinds[k].kind;
		}
	}
	if (!found)
		return;
	add_wait(s, thread, kind, lock, NO_TIMEOUT);
	add_reader_writer_owners(s, lock, kind);
}

void clr_locks_read(struct clr_locks *locks, bool with_reader_writer, struct clr_lock_waits *waits)
{
	const struct coreclr *clr = locks->clr;
	SCOPED(address_list_deinit) address_list addresses = { 0 };
	struct search s = { locks, clr, clr->memory, waits };

	waits->list.count = waits->owners.count = 0;
	coreclr_list_threads(clr, &addresses);
	VEC_EACH (address, &addresses) {
		uint64_t tid = peek_u32(clr->memory, *address + clr->layout.thread_id), stack[2];

		/* One that has ended, or not begun, has no id. */
		if (tid && tid <= INT32_MAX &&
		    process_read(clr->memory, *address + clr->layout.thread_stack_high, stack,
				 sizeof(stack)))
			VEC_PUSH(&s.threads,
				 (struct thread_place){
					 *address, tid, stack[1], stack[0],
					 peek_u32(clr->memory,
						  *address + clr->layout.thread_managed_id) });
	}
	VEC_EACH (thread, &s.threads)
		if (!find_noted_wait(&s, thread) && with_reader_writer)
			find_reader_writer_wait(&s, thread);
	free(s.threads.items);
	free(s.regions.list.items);
	idmap_deinit(&s.held_locks);
	free(s.ranges.items);
	address_list_deinit(&s.holders);
}

static const char *static_holding(struct clr_locks *locks, uint64_t object)
{
	struct clr_roots roots = { 0 };
	const char *name = NULL;

	if (!locks->has_statics)
		coreclr_statics_find(&locks->statics, locks->clr, locks->mappings);
	locks->has_statics = true;
	coreclr_statics_locate(&locks->statics, locks->clr, &roots);
	VEC_EACH (field, &roots.statics)
		if (!name && peek_word(locks->clr->memory, field->address) == object)
			name = field->name;
	free(roots.statics.items);
	return name;
}

void clr_locks_name(struct clr_locks *locks, const struct clr_lock_wait *wait, struct buffer *out)
{
	static const char *const kinds[] = { "Monitor", "Lock", "ReaderWriterLockSlim, to read",
					     "ReaderWriterLockSlim, to write",
					     "ReaderWriterLockSlim, to upgrade" };
	const char *field = static_holding(locks, wait->object);

	if (field) {
		buffer_add_text(out, field);
	} else if (wait->kind == CLR_MONITOR) {
		coreclr_name_type(locks->clr, type_of(locks->clr->memory, wait->object), out);
	} else {
		buffer_add_text(out, "a lock");
	}
	buffer_printf(out, " (%s)", kinds[wait->kind]);
}
