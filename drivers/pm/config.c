#include "drivers/pm/config.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_FILE_BYTES = 16 << 20,
    DLID_DIGITS = 4,
    MAX_WORDS = 4,
    OPTIONS = 3,
};

struct reader {
    struct config *config;
    int line, capacity;
    int option_lines[OPTIONS];
};

/* Every word that matters is ASCII, so the rest need not survive. Returns the new length. */
static size_t narrow_utf16(char *text, size_t bytes, bool big_endian)
{
    size_t length = 0;

    for (size_t i = 0; i + 1 < bytes; i += 2) {
        unsigned unit = (unsigned char)text[i + !big_endian] << 8 | (unsigned char)text[i + big_endian];

        text[length++] = (char)(unit < 0x80 ? unit : unit == 0xa0 || unit == 0xfeff ? ' ' : '?');
    }
    return length;
}

/* Leaves plain blanks and LF line ends, however an editor saved the file. */
static size_t normalize(char *text, size_t bytes)
{
    size_t length = 0;

    if (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))
        bytes = narrow_utf16(text, bytes, *text == '\xfe');
    text[bytes] = '\0';
    for (size_t i = 0; i < bytes; i++) {
        char c = text[i];

        if (!strncmp(text + i, "\xef\xbb\xbf", 3) || !strncmp(text + i, "\xc2\xa0", 2)) {
            i += c == '\xef' ? 2 : 1;
            c = ' ';
        } else if (c == '\r') {
            c = text[i + 1] == '\n' || text[i + 1] == '\r' ? ' ' : '\n';
        } else if (c == '\x1a') {
            c = ' ';
        }
        text[length++] = c;
    }
    text[length] = '\0';
    return length;
}

static int read_text(struct config *config)
{
    FILE *file = fopen(config->path, "re");

    if (!file)
        return fail(errno, "%s: %s", config->path, strerror(errno));
    /* Pages that the file does not reach are never touched. */
    config->text = calloc(MAX_FILE_BYTES + 2, 1);
    size_t bytes = config->text ? fread(config->text, 1, MAX_FILE_BYTES + 1, file) : 0;
    int error = !config->text || ferror(file) ? errno : 0;
    fclose(file);
    if (error)
        return fail(error, "%s: %s", config->path, strerror(error));
    if (bytes > MAX_FILE_BYTES)
        return fail(EINVAL, "%s: larger than the limit of %d MiB", config->path, MAX_FILE_BYTES >> 20);
    bytes = normalize(config->text, bytes);
    return strlen(config->text) == bytes ? 0 : fail(EINVAL, "%s: not a text file", config->path);
}

bool parse_decimal(const char *text, int max, int *value)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);

    *value = (int)number;
    return *text >= '0' && *text <= '9' && !*end && number <= (unsigned long)max;
}

static int read_address(const struct reader *reader, const char *text, struct hal_address *address)
{
    if (strlen(text) == DLID_DIGITS && strspn(text, "0123456789abcdefABCDEF") == DLID_DIGITS) {
        address->lid = (uint16_t)strtoul(text, nullptr, 16);
        return address->lid && address->lid <= LAST_UNICAST_LID
                   ? 0
                   : fail_at(EINVAL, reader->config, reader->line,
                             "the DLID %s is outside the unicast range, 0001 to bfff", text);
    }
    address->has_gid = true;
    if (inet_pton(AF_INET6, text, address->gid) == 1)
        return 0;
    /* An IPv4 address stands for its mapped form. */
    address->gid[10] = address->gid[11] = 0xff;
    if (inet_pton(AF_INET, text, &address->gid[12]) == 1)
        return 0;
    return fail_at(EINVAL, reader->config, reader->line,
                   "'%.64s' is no DLID: give four hexadecimal digits, such as 001f, or on RoCE a GID or an "
                   "IP address",
                   text);
}

static int read_node(struct reader *reader, char **words, unsigned count)
{
    struct config *config = reader->config;
    struct node node = {{.line = reader->line}};

    if (!parse_decimal(words[0], MAX_NODE_NUMBER, &node.entry.number))
        return fail_at(EINVAL, config, reader->line,
                       "'%.64s' is neither existsm, srqmode, ckptmode nor a node number from 0 to %d",
                       words[0], MAX_NODE_NUMBER);
    if (count != 3)
        return fail_at(EINVAL, config, reader->line,
                       "node %d has too %s words: expected NUMBER HOSTNAME DLID", node.entry.number,
                       count < 3 ? "few" : "many");
    node.entry.hostname = words[1];
    node.entry.address = words[2];
    int error = read_address(reader, words[2], &node.address);
    if (error)
        return error;
    if (config->node_count == reader->capacity) {
        reader->capacity = 2 * reader->capacity + 16;
        struct node *nodes = reallocarray(config->nodes, (size_t)reader->capacity, sizeof(*nodes));
        if (!nodes)
            return check_hal(-ENOMEM, "read the nodes");
        config->nodes = nodes;
    }
    config->nodes[config->node_count++] = node;
    return 0;
}

static int read_line(struct reader *reader, char *line)
{
    static const char *const names[] = {"existsm", "srqmode", "ckptmode"};
    struct config *config = reader->config;
    bool *const values[] = {&config->has_manager, &config->shares_receive_queue, &config->checkpoints};
    char *words[MAX_WORDS], *rest;
    unsigned count = 0, option = 0;
    int value;

    *strchrnul(line, '#') = '\0';
    while (count < MAX_WORDS && (words[count] = strtok_r(count ? nullptr : line, " \t\f\v", &rest)))
        count++;
    if (!count)
        return 0;
    /* The original manual has both spellings. */
    const char *name = strcmp(words[0], "ckoptmode") ? words[0] : "ckptmode";
    while (option < OPTIONS && strcmp(name, names[option]) != 0)
        option++;
    if (option == OPTIONS)
        return read_node(reader, words, count);
    if (count != 2 || !parse_decimal(words[1], 1, &value))
        return fail_at(EINVAL, config, reader->line, "%s takes one value, 0 or 1", words[0]);
    if (reader->option_lines[option] && *values[option] != value)
        return fail_at(EINVAL, config, reader->line, "%s contradicts line %d", words[0],
                       reader->option_lines[option]);
    reader->option_lines[option] = reader->line;
    *values[option] = value;
    return 0;
}

static int compare_numbers(const void *left, const void *right)
{
    return ((const struct node *)left)->entry.number - ((const struct node *)right)->entry.number;
}

static int compare_addresses(const struct node *a, const struct node *b)
{
    return a->address.lid != b->address.lid ? a->address.lid - b->address.lid
                                            : memcmp(a->address.gid, b->address.gid, HAL_GID_BYTES);
}

static int compare_addresses_then_numbers(const void *left, const void *right)
{
    int order = compare_addresses(left, right);

    return order ? order : compare_numbers(left, right);
}

/* Two nodes have one address only if they are two processes on one host. */
static int assign_slots(struct config *config)
{
    qsort(config->nodes, (size_t)config->node_count, sizeof(struct node), compare_addresses_then_numbers);
    for (struct node *node = config->nodes + 1; node < config->nodes + config->node_count; node++) {
        const struct node *before = node - 1;

        if (compare_addresses(before, node))
            continue;
        if (strcasecmp(before->entry.hostname, node->entry.hostname) != 0)
            return fail_at(EINVAL, config, node->entry.line,
                           "%.64s has the address %s, as has %.64s on line %d", node->entry.hostname,
                           node->entry.address, before->entry.hostname, before->entry.line);
        node->slot = before->slot + 1;
        if (node->slot == MAX_NODES_PER_PORT)
            return fail_at(EINVAL, config, node->entry.line, "more than %d nodes have the address %s",
                           MAX_NODES_PER_PORT, node->entry.address);
    }
    return 0;
}

static int list_nodes(struct config *config)
{
    qsort(config->nodes, (size_t)config->node_count, sizeof(struct node), compare_numbers);
    config->entries = calloc((size_t)config->node_count, sizeof(pmNode));
    if (!config->entries)
        return check_hal(-ENOMEM, "list the nodes");
    for (int i = 0; i < config->node_count; i++) {
        const struct node *node = &config->nodes[i];

        config->entries[i] = node->entry;
        if (i && node[-1].entry.number == node->entry.number) {
            int a = node[-1].entry.line, b = node->entry.line;
            return fail_at(EINVAL, config, a > b ? a : b, "node %d is already on line %d", node->entry.number,
                           a > b ? b : a);
        }
        if (node->address.has_gid != config->nodes->address.has_gid)
            return fail_at(EINVAL, config, node->entry.line,
                           "%s is another kind of address than %s on line %d", node->entry.address,
                           config->nodes->entry.address, config->nodes->entry.line);
    }
    return 0;
}

int config_read(struct config *config, const char *path)
{
    struct reader reader = {config};

    *config = (struct config){.path = strdup(path), .has_manager = true};
    int error = config->path ? read_text(config) : check_hal(-ENOMEM, "read the configuration");
    for (char *rest = config->text, *line; !error && (line = strsep(&rest, "\n"));) {
        reader.line++;
        error = read_line(&reader, line);
    }
    if (!error && !config->node_count)
        error = fail(EINVAL, "%s: has no nodes", path);
    if (!error)
        error = assign_slots(config);
    return error ? error : list_nodes(config);
}

void config_clear(struct config *config)
{
    free(config->path);
    free(config->text);
    free(config->nodes);
    free(config->entries);
}

const struct node *config_find(const struct config *config, int number)
{
    if (number < 0 || number > MAX_NODE_NUMBER)
        return nullptr;
    if (number < config->node_count && config->nodes[number].entry.number == number)
        return &config->nodes[number];
    return bsearch(&(struct node){{number}}, config->nodes, (size_t)config->node_count, sizeof(struct node),
                   compare_numbers);
}
