// The order that atomics and fences give, as a graph.
//
// Vector clocks would have an entry for each work-item. Here a release is a node, which says what it covers
// and has edges to what its work-item had acquired. The releases to one place form a chain. An access is
// ordered before a work-item if a node that covers it can be reached from what that one has acquired.
//
// Where a limit is reached, accesses count as ordered: a race may then be missed, but none is invented.
#include <stdlib.h>

#include "inspection.h"

enum { MAX_NODES = 1 << 20, MAX_STEPS = 4096, MAX_CHAINS = 8, NODES_PER_CHARGE = 1024, FIRST_CHAINS = 256 };
enum { EVERYTHING = 1 };  // the node that stands for those that did not fit

struct node {
    uint64_t item;
    uint32_t time, own[2], sub_group[2], group[2];
    uint32_t edges[3];  // to earlier nodes
    uint32_t chain;     // its first node, or 0 if this only joins two others
    uint32_t earlier;   // release of the same group
    uint32_t search;    // that last came here
    bool is_fenced;     // by a fence, and not by the atomic's own order
};

struct chain {
    uint64_t place, group;  // the latter is 0 unless the releases hold only within that group
    uint32_t last;
};

struct releases {
    struct inspection *inspection;
    struct node *nodes;
    struct chain *chains;  // a hash table, twice as long as its capacity
    uint32_t *latest;      // release of each group
    uint32_t count, capacity, chain_count, chain_capacity, searches;
    bool is_full;
};

void free_releases(struct releases *graph) {
    if (!graph) return;
    if (graph->nodes) unmap_pages(graph->nodes, MAX_NODES * sizeof *graph->nodes);
    free(graph->chains), free(graph->latest), free(graph);
}

static struct chain *find_chain(struct chain *chains, uint32_t capacity, uint64_t place, uint64_t group) {
    for (uint64_t hash = (place + (group << 24)) * 0x9E3779B97F4A7C15 >> 32;; hash++) {
        struct chain *chain = &chains[hash & (2 * capacity - 1)];
        if (!chain->last || (chain->place == place && chain->group == group)) return chain;
    }
}

// Zeros, within the launch's bound. Else NULL.
static void *allocate_charged(struct releases *graph, uint64_t count, uint64_t size) {
    return charge(graph->inspection, count * size) ? calloc(count, size) : NULL;
}

static bool grow_nodes(struct releases *graph) {
    if (!graph->nodes) {
        graph->latest = allocate_charged(graph, graph->inspection->group_count, sizeof *graph->latest);
        if (!graph->latest || !(graph->nodes = map_pages(MAX_NODES * sizeof *graph->nodes))) return false;
    }
    if (graph->capacity == MAX_NODES || !charge(graph->inspection, NODES_PER_CHARGE * sizeof *graph->nodes)) return false;
    graph->capacity += NODES_PER_CHARGE;
    return true;
}

static bool grow_chains(struct releases *graph) {
    uint32_t capacity = graph->chain_capacity ? 2 * graph->chain_capacity : FIRST_CHAINS;
    struct chain *chains = allocate_charged(graph, 2 * capacity, sizeof *chains);
    if (!chains) return false;
    for (uint32_t i = 0; i < 2 * graph->chain_capacity; i++) {
        struct chain old = graph->chains[i];
        if (old.last) *find_chain(chains, capacity, old.place, old.group) = old;
    }
    free(graph->chains);
    graph->chains = chains, graph->chain_capacity = capacity;
    return true;
}

// For one more node, which may start a chain.
static bool has_room(struct releases *graph) {
    graph->is_full = graph->is_full || (graph->count >= graph->capacity && !grow_nodes(graph)) ||
                     (graph->chain_count == graph->chain_capacity && !grow_chains(graph));
    return !graph->is_full;
}

// With the lock. NULL without memory.
static struct releases *lock_graph(struct group *group) {
    struct inspection *inspection = group->inspection;
    lock_mutex(&inspection->mutex);
    if (inspection->releases) return inspection->releases;
    struct releases *graph = inspection->releases = allocate(group, 1, sizeof *graph);
    if (graph) graph->inspection = inspection, graph->count = EVERYTHING + 1, has_room(graph);
    else unlock_mutex(&inspection->mutex);
    return graph;
}

static void unlock_graph(struct group *group) { unlock_mutex(&group->inspection->mutex); }

static bool share_a_chain(const struct releases *graph, uint32_t a, uint32_t b) {
    return graph->nodes[a].chain && graph->nodes[a].chain == graph->nodes[b].chain;
}

// A node from which both are reached.
static uint32_t join(struct releases *graph, uint32_t old, uint32_t new) {
    if (!old || !new || old == new) return old | new;
    if (old == EVERYTHING || new == EVERYTHING) return EVERYTHING;
    if (share_a_chain(graph, old, new)) return old > new ? old : new;
    const struct node *node = &graph->nodes[old];
    if (!node->chain && share_a_chain(graph, node->edges[1], new)) {  // as in a loop that polls
        if (node->edges[1] >= new) return old;
        old = node->edges[0];
    }
    if (!has_room(graph)) return EVERYTHING;
    graph->nodes[graph->count] = (struct node){.edges = {old, new}};
    return graph->count++;
}

static struct item *state_of(struct group *group, uint64_t item) { return &group->items[local_id(group->inspection, item)]; }

static struct cover cover_now(struct group *group, uint64_t item, unsigned spaces, bool is_narrow) {
    const struct inspection *inspection = group->inspection;
    struct item *state = state_of(group, item);
    struct cover cover = {.acquired = {state->acquired, group->acquired}, .is_narrow = is_narrow};
    if (state->has_accessed) state->released = tick(group), state->chain = state->has_accessed = 0;
    for (enum space space = LOCAL; space <= GLOBAL; space++) {
        if (!(spaces >> space & 1)) continue;
        cover.own[space] = state->released, cover.group[space] = group->barrier[space];
        if (group->sub_barriers)
            cover.sub_group[space] = group->sub_barriers[local_id(inspection, item) >> inspection->sub_group_bits][space];
    }
    return cover;
}

static void keep_later(uint64_t times[2], const uint64_t others[2]) {
    for (int i = 0; i < 2; i++) times[i] = times[i] > others[i] ? times[i] : others[i];
}

void fence_release(struct group *group, uint64_t item, unsigned spaces, bool is_narrow) {
    struct item *state = state_of(group, item);
    if (is_narrow && state->has_fence && !state->fence.is_narrow) is_narrow = false;
    state->fence_chain = 0;
    struct cover cover = cover_now(group, item, spaces, is_narrow);
    keep_later(cover.own, state->fence.own);
    keep_later(cover.sub_group, state->fence.sub_group);
    keep_later(cover.group, state->fence.group);
    state->fence = cover, state->has_fence = true;
}

void fence_acquire(struct group *group, uint64_t item) {
    struct item *state = state_of(group, item);
    struct releases *graph = state->seen ? lock_graph(group) : NULL;
    if (!graph) return;
    state->acquired = join(graph, state->acquired, state->seen);
    state->seen = state->chain = 0;
    unlock_graph(group);
}

void release(struct group *group, uint64_t item, uint64_t place, bool is_ordered, bool is_narrow) {
    struct item *state = state_of(group, item);
    // In OpenCL 1.2 a barrier is a fence too, which serves for atomics of any scope.
    if (!is_ordered && !state->has_fence && !group->barrier[GLOBAL]) return;
    struct cover cover = is_ordered ? cover_now(group, item, 1 << LOCAL | 1 << GLOBAL, is_narrow) : state->fence;
    if (!is_ordered && group->barrier[GLOBAL] > cover.group[GLOBAL]) {
        cover.is_narrow = false;
        cover.group[GLOBAL] = group->barrier[GLOBAL], cover.acquired[1] = group->acquired;
    }
    uint64_t within = is_narrow || cover.is_narrow ? group->number : 0;
    struct releases *graph = lock_graph(group);
    if (!graph) return;
    struct chain *chain = has_room(graph) ? find_chain(graph->chains, graph->chain_capacity, place, within) : NULL;
    uint32_t last = chain ? chain->last : 0;
    uint32_t *repeated = is_ordered ? &state->chain : &state->fence_chain;
    if (chain && !(last && graph->nodes[last].chain == *repeated)) {
        uint32_t *latest = &graph->latest[group->number - 1];
        graph->nodes[graph->count] = (struct node){
            item, group->time, {cover.own[0], cover.own[1]}, {cover.sub_group[0], cover.sub_group[1]},
            {cover.group[0], cover.group[1]}, {cover.acquired[0], cover.acquired[1], last},
            .chain = last ? graph->nodes[last].chain : graph->count, .earlier = *latest, .is_fenced = !is_ordered};
        *repeated = graph->nodes[graph->count].chain;
        graph->chain_count += !last;
        *chain = (struct chain){place, within, *latest = graph->count++};
    }
    unlock_graph(group);
}

static void take(struct releases *graph, struct item *state, uint32_t node, enum acquisition when) {
    if (!node) return;
    bool is_now = when == AT_ONCE || (when == IF_FENCED && (node == EVERYTHING || graph->nodes[node].is_fenced));
    uint32_t *into = is_now ? &state->acquired : &state->seen, joined = join(graph, *into, node);
    if (is_now && joined != *into && (node == EVERYTHING || graph->nodes[node].chain != state->chain)) state->chain = 0;
    *into = joined;
}

void acquire(struct group *group, uint64_t item, uint64_t place, enum acquisition when, bool is_narrow) {
    struct item *state = state_of(group, item);
    struct releases *graph = lock_graph(group);
    if (!graph) return;
    if (graph->is_full) {
        take(graph, state, EVERYTHING, when);
    } else {
        take(graph, state, find_chain(graph->chains, graph->chain_capacity, place, group->number)->last, when);
        uint32_t wide = find_chain(graph->chains, graph->chain_capacity, place, 0)->last;
        if (wide && (!is_narrow || distance(group->inspection, graph->nodes[wide].item, item) != OTHER_GROUP))
            take(graph, state, wide, when);
    }
    unlock_graph(group);
}

// At a barrier of the work-items with these local ids.
void share_acquired(struct group *group, uint64_t first, uint64_t end, unsigned spaces) {
    struct releases *graph = lock_graph(group);
    if (!graph) return;
    bool is_whole = end - first == group->inspection->group_size;
    uint32_t all = is_whole ? group->acquired : 0;
    for (struct item *state = group->items + first; state < group->items + end; state++) {
        all = join(graph, all, state->acquired);
        if (spaces >> GLOBAL & 1) all = join(graph, all, state->seen), state->seen = 0;
    }
    for (struct item *state = group->items + first; state < group->items + end; state++)
        state->acquired = is_whole ? 0 : all, state->chain = state->fence_chain = 0;
    if (is_whole) group->acquired = all;
    unlock_graph(group);
}

static bool covers(const struct inspection *inspection, const struct node *node, uint64_t item, uint64_t time,
                   enum space space, bool is_atomic) {
    enum distance apart = distance(inspection, node->item, item);
    if (apart == SAME_ITEM && (is_atomic || time < node->own[space])) return true;
    return (apart <= SAME_SUB_GROUP && time < node->sub_group[space]) || (apart <= SAME_GROUP && time < node->group[space]);
}

enum order { UNORDERED, ORDERED, UNKNOWN };

static enum order search(struct group *group, struct releases *graph, uint64_t item, uint64_t other, uint64_t time,
                         enum space space, bool is_atomic) {
    const struct inspection *inspection = group->inspection;
    struct node *nodes = graph->nodes;
    uint32_t pending[2 * MAX_STEPS + 2], count = 2, steps = 0;
    pending[0] = state_of(group, item)->acquired, pending[1] = group->acquired;
    if (pending[0] == EVERYTHING || pending[1] == EVERYTHING) return UNKNOWN;
    // Any later node in the chain of one that covers it will do, and no node before the first of those.
    uint32_t found[MAX_CHAINS], chains = 0, first = UINT32_MAX;
    for (uint32_t at = graph->latest[other >> inspection->local_bits]; at; at = nodes[at].earlier) {
        if (nodes[at].time <= time && !is_atomic) break;
        if (++steps == MAX_STEPS) return UNKNOWN;
        if (!covers(inspection, &nodes[at], other, time, space, is_atomic)) continue;
        uint32_t i = 0;
        while (i < chains && !share_a_chain(graph, found[i], at)) i++;
        if (i < MAX_CHAINS) found[i] = at, chains += i == chains;
        first = at;
    }
    graph->searches++;
    while (count) {
        uint32_t at = pending[--count];
        if (at == EVERYTHING) return UNKNOWN;
        if (at < first || nodes[at].search == graph->searches) continue;
        nodes[at].search = graph->searches;
        if (++steps == MAX_STEPS) return UNKNOWN;
        if (nodes[at].chain && covers(inspection, &nodes[at], other, time, space, is_atomic)) return ORDERED;
        for (uint32_t i = 0; i < chains; i++)
            if (found[i] <= at && share_a_chain(graph, found[i], at)) return ORDERED;
        for (int i = 3; i--;) pending[count++] = nodes[at].edges[i];
    }
    return UNORDERED;
}

// Whether the access that `other` made at that time is ordered before what `item` does now.
bool is_released_to(struct group *group, uint64_t item, uint64_t other, uint64_t time, enum space space, bool is_atomic) {
    struct releases *graph = lock_graph(group);
    if (!graph) return true;
    enum order order = search(group, graph, item, other, time, space, is_atomic);
    unlock_graph(group);
    if (order == UNKNOWN) note_limit(group, RELEASE_LIMIT);
    return order != UNORDERED;
}
