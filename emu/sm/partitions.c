#include "emu/sm/partitions.h"

#include "fabric/base/hash.h"
#include "fabric/ib/state.h"

#include <errno.h>
#include <infiniband/verbs.h>

enum {
    IPOIB_QKEY = 0x0b1b,
    MAX_PARTITIONS = 4096,
};

/* A multicast group, with the scopes in which it is wanted. */
struct group_rule {
    struct umad_sa_mcmember_record record;
    uint16_t scopes;
};

struct parser {
    const struct text_file *file;
    unsigned line, order;
    struct partitions *partitions;
    GHashTable *by_pkey, *by_name;
    uint16_t last_generated;
    GError **error;
    /* The rule at hand. */
    enum {
        BEFORE_RULE,
        IN_FLAGS,
        IN_MEMBERS
    } place;
    struct partition *partition;
    bool full_by_default, has_ipoib, in_group;
    struct group_rule broadcast, group;
};

#define refuse(parser, ...)                                                                                  \
    (text_file_set_error((parser)->file, (parser)->line, (parser)->error, __VA_ARGS__), false)

struct umad_sa_mcmember_record broadcast_group(uint16_t pkey)
{
    pkey |= PKEY_FULL;
    return (struct umad_sa_mcmember_record){
        .mgid = {0xff, 0x12, 0x40, 0x1b, (uint8_t)(pkey >> 8), (uint8_t)pkey, [12] = 0xff, 0xff, 0xff, 0xff},
        .qkey = htobe32(IPOIB_QKEY),
        .mtu = IBV_MTU_2048,
        .pkey = htobe16(pkey),
        .rate = IBV_RATE_10_GBPS,
        .scope_state = umad_sa_mcm_set_scope_state(UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL, 0),
    };
}

static void partition_free(void *data)
{
    struct partition *partition = data;

    g_hash_table_unref(partition->of_guid);
    g_free(partition->name);
    g_free(partition);
}

static struct partition *with_pkey(const struct parser *parser, unsigned pkey)
{
    return g_hash_table_lookup(parser->by_pkey, GUINT_TO_POINTER(pkey));
}

/* P_Key 0 stands for that of the same name, or else the lowest that is free. nullptr if there are too many.
 */
static struct partition *define_partition(struct parser *parser, uint16_t pkey, const char *name)
{
    struct partition *partition = pkey ? with_pkey(parser, pkey) : g_hash_table_lookup(parser->by_name, name);

    if (partition || parser->partitions->list->len == MAX_PARTITIONS)
        return partition;
    while (!pkey || with_pkey(parser, pkey))
        pkey = ++parser->last_generated;
    partition = g_new(struct partition, 1);
    *partition = (struct partition){
        pkey, g_strdup(name), .of_guid = g_hash_table_new_full(hash_64_at, g_int64_equal, g_free, g_free)};
    g_ptr_array_add(parser->partitions->list, partition);
    g_hash_table_insert(parser->by_pkey, GUINT_TO_POINTER(pkey), partition);
    if (*name && !g_hash_table_contains(parser->by_name, name))
        g_hash_table_insert(parser->by_name, partition->name, partition);
    return partition;
}

static bool parse_number(struct parser *parser, const char *what, const char *text, uint64_t least,
                         uint64_t most, uint64_t *number)
{
    char *end = nullptr;

    errno = 0;
    *number = text && g_ascii_isdigit(*text) ? g_ascii_strtoull(text, &end, 0) : 0;
    if (!end || *end || errno || *number < least || *number > most)
        return refuse(parser, "'%.40s' is not a valid %s", text ? text : "", what);
    return true;
}

/* Like opensm, this takes any start of the word. A port can only be one of the two, so "both" means full. */
static bool parse_membership(struct parser *parser, const char *text, bool *full)
{
    if (!text || !*text ||
        !(g_str_has_prefix("full", text) || g_str_has_prefix("limited", text) ||
          g_str_has_prefix("both", text)))
        return refuse(parser, "membership is full, limited or both, not '%.40s'", text ? text : "");
    *full = *text != 'l';
    return true;
}

enum group_flag {
    FLAG_RATE,
    FLAG_MTU,
    FLAG_SL,
    FLAG_SCOPE,
    FLAG_QKEY,
    FLAG_TRAFFIC_CLASS,
    FLAG_FLOW_LABEL,
    GROUP_FLAGS
};

static const struct {
    const char *name;
    uint32_t least, most;
} group_flags[GROUP_FLAGS] = {
    {"rate", 2, 24},
    {"mtu", 1, 5},
    {"sl", 0, 15},
    {"scope", 1, 15},
    {"Q_Key", 0, UINT32_MAX},
    {"TClass", 0, 255},
    {"FlowLabel", 0, 0xfffff},
};

static enum group_flag find_group_flag(const char *name)
{
    enum group_flag flag = 0;

    while (flag < GROUP_FLAGS && g_ascii_strcasecmp(name, group_flags[flag].name) != 0)
        flag++;
    return flag;
}

static bool set_group_flag(struct parser *parser, struct group_rule *group, enum group_flag flag,
                           const char *text)
{
    struct umad_sa_mcmember_record *record = &group->record;
    uint32_t flow_label;
    uint64_t value;
    uint8_t sl;

    if (!parse_number(parser, group_flags[flag].name, text, group_flags[flag].least, group_flags[flag].most,
                      &value))
        return false;
    umad_sa_mcm_get_sl_flow_hop(record->sl_flow_hop, &sl, &flow_label, nullptr);
    record->rate = flag == FLAG_RATE ? (uint8_t)value : record->rate;
    record->mtu = flag == FLAG_MTU ? (uint8_t)value : record->mtu;
    record->qkey = flag == FLAG_QKEY ? htobe32((uint32_t)value) : record->qkey;
    record->tclass = flag == FLAG_TRAFFIC_CLASS ? (uint8_t)value : record->tclass;
    record->sl_flow_hop = htobe32((uint32_t)(flag == FLAG_SL ? value : sl) << 28 |
                                  (uint32_t)(flag == FLAG_FLOW_LABEL ? value : flow_label) << 8);
    group->scopes |= flag == FLAG_SCOPE ? (uint16_t)(1U << value) : 0;
    return true;
}

static void add_groups(struct parser *parser, struct group_rule group)
{
    if (!group.scopes)
        group.scopes = (uint16_t)(1U << (group.record.mgid[1] & 15));
    for (uint8_t scope = 0; scope < 16; scope++) {
        group.record.mgid[1] = (group.record.mgid[1] & 0xf0) | scope;
        group.record.scope_state = umad_sa_mcm_set_scope_state(scope, 0);
        if (group.scopes >> scope & 1)
            g_array_append_val(parser->partitions->groups, group.record);
    }
}

static bool begin_group(struct parser *parser, const char *text)
{
    struct umad_sa_mcmember_record *record = &parser->group.record;
    uint8_t *mgid = record->mgid;

    parser->group = (struct group_rule){broadcast_group(parser->partition->pkey)};
    if (!text || inet_pton(AF_INET6, text, mgid) != 1 || mgid[0] != 0xff)
        return refuse(parser, "'%.50s' is not a multicast GID", text ? text : "");
    parser->in_group = true;
    if (!mgid_is_ipoib(mgid)) {
        record->qkey = 0;
        return true;
    }
    /* An IP group takes after the broadcast group, and carries its P_Key. */
    unsigned pkey = (mgid[4] << 8 | mgid[5]) & ~PKEY_FULL;
    if (pkey && pkey != parser->partition->pkey)
        return refuse(parser, "%s is not in partition %#x", text, parser->partition->pkey);
    memcpy(mgid + 4, &record->pkey, sizeof(record->pkey));
    record->mtu = parser->broadcast.record.mtu;
    record->rate = parser->broadcast.record.rate;
    return true;
}

static void end_group(struct parser *parser)
{
    if (parser->in_group)
        add_groups(parser, parser->group);
    parser->in_group = false;
}

static bool begin_rule(struct parser *parser, const char *name, const char *value)
{
    uint64_t pkey = 0;

    if (!value && g_ascii_isdigit(*name)) {
        value = name;
        name = "";
    }
    if (value && !parse_number(parser, "P_Key", value, 0, UINT16_MAX, &pkey))
        return false;
    parser->partition = define_partition(parser, pkey & ~PKEY_FULL, name);
    if (!parser->partition)
        return refuse(parser, "more than %d partitions", MAX_PARTITIONS);
    parser->place = IN_FLAGS;
    parser->full_by_default = parser->has_ipoib = false;
    parser->broadcast = (struct group_rule){broadcast_group(parser->partition->pkey)};
    return true;
}

static bool parse_flag(struct parser *parser, const char *name, const char *value)
{
    if (strcmp(name, "ipoib") == 0)
        parser->has_ipoib = true;
    else if (strcmp(name, "indx0") == 0)
        parser->partition->at_index0 = true;
    else if (strcmp(name, "defmember") == 0)
        return parse_membership(parser, value, &parser->full_by_default);
    else if (find_group_flag(name) < GROUP_FLAGS)
        return set_group_flag(parser, &parser->broadcast, find_group_flag(name), value);
    else
        return refuse(parser, "unknown partition flag '%.40s'", name);
    return true;
}

static bool parse_member(struct parser *parser, const char *name, const char *value)
{
    static const char *const kinds[] = {
        [TOPO_ADAPTER] = "ALL_CAS", [TOPO_SWITCH] = "ALL_SWITCHES", [TOPO_ROUTER] = "ALL_ROUTERS", nullptr};
    struct partition *partition = parser->partition;
    struct membership membership = {++parser->order, parser->full_by_default};
    uint64_t guid;

    if (parser->in_group && find_group_flag(name) < GROUP_FLAGS)
        return set_group_flag(parser, &parser->group, find_group_flag(name), value);
    end_group(parser);
    if (strcmp(name, "mgid") == 0)
        return begin_group(parser, value);
    bool is_keyword = strcmp(name, "SELF") == 0 || strcmp(name, "ALL") == 0 || g_strv_contains(kinds, name);
    if (!is_keyword && !g_ascii_isdigit(*name))
        return refuse(parser, "'%.40s' is neither a port GUID nor a keyword: is a ';' missing?", name);
    if (value && !parse_membership(parser, value, &membership.full))
        return false;
    if (strcmp(name, "SELF") == 0)
        partition->of_manager = membership;
    for (size_t kind = 0; kinds[kind]; kind++)
        if (strcmp(name, "ALL") == 0 || strcmp(name, kinds[kind]) == 0)
            partition->of_kind[kind] = membership;
    if (is_keyword)
        return true;
    if (!parse_number(parser, "port GUID", name, 1, UINT64_MAX, &guid))
        return false;
    g_hash_table_replace(partition->of_guid, g_memdup2(&guid, sizeof(guid)),
                         g_memdup2(&membership, sizeof(membership)));
    return true;
}

/* `item` is NAME or NAME=VALUE, and `delimiter` is what follows it. */
static bool parse_item(struct parser *parser, char *item, char delimiter)
{
    char *value = strchr(item, '=');

    if (value)
        *value++ = '\0';
    const char *name = g_strstrip(item);
    value = value ? g_strstrip(value) : nullptr;
    bool empty = !*name && !value;
    if (parser->place == BEFORE_RULE) {
        if (empty && delimiter != ':' && delimiter != ',')
            return true;
        if (!begin_rule(parser, name, value))
            return false;
    } else if (!empty && !(parser->place == IN_FLAGS ? parse_flag : parse_member)(parser, name, value)) {
        return false;
    }
    if (delimiter != ',')
        end_group(parser);
    if (delimiter == ':') {
        parser->place = IN_MEMBERS;
        if (parser->has_ipoib)
            add_groups(parser, parser->broadcast);
    } else if (delimiter == ';' || !delimiter) {
        if (parser->place == IN_FLAGS)
            return refuse(parser, "partition %#x needs a ':' before its members", parser->partition->pkey);
        parser->place = BEFORE_RULE;
    }
    return true;
}

static bool parse_rules(struct parser *parser, const char *text)
{
    for (char delimiter = '\n'; delimiter; text++) {
        /* Among the members, a colon is part of a GID. */
        size_t length = strcspn(text, parser->place == IN_MEMBERS ? ",;#\n" : ",;#\n:");
        g_autofree char *item = g_strndup(text, length);
        text += length;
        if (*text == '#')
            text += strcspn(text, "\n");
        parser->line += delimiter == '\n';
        delimiter = *text;
        if (!parse_item(parser, item, delimiter))
            return false;
        if (parser->partitions->groups->len > SWITCH_MULTICAST_LIDS)
            return refuse(parser, "more than the %d multicast groups that a switch holds",
                          SWITCH_MULTICAST_LIDS);
    }
    return true;
}

struct partitions *partitions_parse(struct text_file *file, GError **error)
{
    struct partitions *partitions = g_new(struct partitions, 1);
    g_autoptr(GHashTable) by_pkey = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    struct parser parser = {file, .order = 1, partitions, by_pkey, by_name, .error = error};

    partitions->list = g_ptr_array_new_with_free_func(partition_free);
    partitions->groups = g_array_new(false, false, sizeof(struct umad_sa_mcmember_record));
    /* Until the file says otherwise, every port can reach the manager. */
    struct partition *standard = define_partition(&parser, PKEY_DEFAULT, "Default");
    for (size_t kind = 0; kind < G_N_ELEMENTS(standard->of_kind); kind++)
        standard->of_kind[kind].order = 1;
    text_file_replace_no_break_spaces(file);
    if (parse_rules(&parser, file->text)) {
        standard->of_manager = (struct membership){UINT_MAX, true};
        return partitions;
    }
    partitions_free(partitions);
    return nullptr;
}

struct partitions *partitions_load(const char *path, GError **error)
{
    static const char standard[] = "Default=0x7fff, ipoib : ALL=full;";
    struct text_file file;

    if (!(path ? text_file_read(&file, path, PARTITIONS_MAX_FILE_BYTES, error)
               : text_file_from_bytes(&file, "", standard, strlen(standard), error)))
        return nullptr;
    struct partitions *partitions = partitions_parse(&file, error);
    text_file_clear(&file);
    return partitions;
}

void partitions_free(struct partitions *partitions)
{
    g_ptr_array_unref(partitions->list);
    g_array_unref(partitions->groups);
    g_free(partitions);
}

static struct membership later(struct membership one, const struct membership *other)
{
    return other && other->order > one.order ? *other : one;
}

unsigned partitions_of_port(const struct partitions *partitions, uint64_t guid, enum topo_kind kind,
                            bool is_manager, uint16_t *pkeys, unsigned capacity)
{
    unsigned count = 0;

    for (unsigned i = 0; i < partitions->list->len; i++) {
        const struct partition *partition = partitions->list->pdata[i];
        struct membership membership =
            later(partition->of_kind[kind], g_hash_table_lookup(partition->of_guid, &guid));
        membership = later(membership, is_manager ? &partition->of_manager : nullptr);
        if (!membership.order || count++ >= capacity)
            continue;
        unsigned place = partition->at_index0 ? 0 : count - 1;
        memmove(&pkeys[place + 1], &pkeys[place], (count - 1 - place) * sizeof(*pkeys));
        pkeys[place] = partition->pkey | (membership.full ? PKEY_FULL : 0);
    }
    return count;
}
