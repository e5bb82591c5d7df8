/* pmtest: checks a PM configuration, and measures messages and remote memory access. */
#include "tools/pm/pmtest.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

enum {
    DEVICE_OPTIONS = 7,
    MAX_REMOTE_BYTES = 1 << 30
};

static const char usage[] =
    "usage: pmtest [infiniband] [-config FILE] [OPTION...] [MODE]\n"
    "modes:\n"
    "  -check              checks the file against this host and the fabric (the default)\n"
    "  -ping, -reply       round trips\n"
    "  -burst, -sink       a stream of messages\n"
    "  -vwrite, -vread     remote writes or reads, against -vreply\n"
    "  -all                every node exchanges messages with every other\n"
    "options:\n"
    "  -dest NODE          the partner of -ping, -burst, -vwrite and -vread\n"
    "  -len BYTES (8)      -iter COUNT (10000)    -chan N (0)    -context N (0)\n"
    "  -verify             checks every byte\n"
    "  -select             sleeps and never spins\n"
    "  -timeout SECONDS    of any one wait (30); 0 is none\n"
    "  -node N, -adapter NAME, -port N\n"
    "                      which node this is, and its port, where they cannot be found\n";

static const struct mode {
    const char *option;
    void (*run)(const struct test *test);
    bool needs_dest;
    long max_length;
} modes[] = {{"-check", nullptr, false, LONG_MAX},
             {"-ping", run_ping, true, PM_MTU},
             {"-reply", run_reply, false, LONG_MAX},
             {"-burst", run_burst, true, PM_MTU},
             {"-sink", run_sink, false, LONG_MAX},
             {"-vwrite", run_vwrite, true, MAX_REMOTE_BYTES},
             {"-vread", run_vread, true, MAX_REMOTE_BYTES},
             {"-vreply", run_vreply, false, LONG_MAX},
             {"-all", run_all, false, PM_MTU - sizeof(uint32_t)}};

struct arguments {
    struct test test;
    const struct mode *mode;
    const char *type;
    long dest, channel, context;
    char *device[2 * DEVICE_OPTIONS];
    int device_count;
};

static long read_number(const char *option, const char *text, long min)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (!*text || *end || value < min || value > INT_MAX)
        die(EXIT_BAD_INPUT, "%s takes a number from %ld to %d, not '%s'", option, min, INT_MAX, text);
    return value;
}

/* Returns whether `option` is one that takes a value. */
static bool read_valued_option(struct arguments *arguments, char *option, char *value)
{
    static const char *const device_options[DEVICE_OPTIONS] = {"-config",   "-node",  "-adapter", "-port",
                                                               "-firmware", "-agent", "-trunk:"};
    const struct {
        const char *option;
        long *value, min;
    } numbers[] = {{"-dest", &arguments->dest, 0},
                   {"-chan", &arguments->channel, 0},
                   {"-context", &arguments->context, 0},
                   {"-len", &arguments->test.length, 1},
                   {"-iter", &arguments->test.iterations, 1},
                   {"-timeout", &arguments->test.timeout_s, 0}};

    for (size_t i = 0; i < COUNT(numbers); i++) {
        if (!strcmp(option, numbers[i].option)) {
            *numbers[i].value = read_number(option, value ? value : "", numbers[i].min);
            return true;
        }
    }
    for (size_t i = 0; i < COUNT(device_options); i++) {
        /* A colon is followed by a number. */
        if (strncmp(option, device_options[i], strcspn(option, ":") + 1) != 0)
            continue;
        if (!value || arguments->device_count == COUNT(arguments->device))
            die(EXIT_BAD_INPUT, "%s takes one value", option);
        arguments->device[arguments->device_count++] = option;
        arguments->device[arguments->device_count++] = value;
        return true;
    }
    return false;
}

static void read_switch(struct arguments *arguments, const char *option)
{
    for (size_t i = 0; i < COUNT(modes); i++) {
        if (strcmp(option, modes[i].option) != 0)
            continue;
        if (arguments->mode)
            die(EXIT_BAD_INPUT, "give one mode, not both %s and %s", arguments->mode->option, option);
        arguments->mode = &modes[i];
        return;
    }
    if (!strcmp(option, "-verify"))
        arguments->test.verifies = true;
    else if (!strcmp(option, "-select"))
        arguments->test.selects = true;
    else if (!strcmp(option, "-help") || !strcmp(option, "-h"))
        exit(fputs(usage, stdout) < 0);
    else
        die(EXIT_BAD_INPUT, "unknown option '%s'; see -help", option);
}

static void read_arguments(struct arguments *arguments, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *option = argv[i] + !strncmp(argv[i], "--", 2);

        if (i == 1 && *option != '-')
            arguments->type = option;
        else if (read_valued_option(arguments, option, argv[i + 1]))
            i++;
        else
            read_switch(arguments, option);
    }
    const struct mode *mode = arguments->mode = arguments->mode ? arguments->mode : modes;
    if (mode->needs_dest && arguments->dest < 0)
        die(EXIT_BAD_INPUT, "%s needs -dest", mode->option);
    if (arguments->test.length > mode->max_length)
        die(EXIT_BAD_INPUT, "-len: %s takes up to %ld bytes", mode->option, mode->max_length);
}

/* Returns how many problems it found. PM itself does not mind a wrong name, but what runs on it may. */
static int check_file(const struct test *test, bool every_node)
{
    pmDeviceConfig config;
    const pmNode *nodes;
    int count, problems = 0;
    bool asks = every_node;

    must(pmGetDeviceConfig(test->device, &config));
    must(pmGetNodeList(test->device, &nodes, &count));
    for (const pmNode *node = nodes; node < nodes + count; node++) {
        int result = asks ? pmCheckNode(test->device, node->number) : PM_SUCCESS;

        if (result) {
            fprintf(stderr, "pmtest: %s\n", pmErrorDetail());
            asks = result == EHOSTUNREACH;
            problems++;
        }
        if (node->number == config.self && strcmp(node->hostname, config.hostname) != 0) {
            fprintf(stderr, "pmtest: %s:%d: node %d has the host name %s, but this machine's is %s\n",
                    config.file, node->line, node->number, node->hostname, config.hostname);
            problems++;
        }
    }
    if (every_node)
        printf("node %d of %d on %s port %d; existsm %d, srqmode %d, ckptmode %d; %d problem%s\n",
               config.self, count, config.adapter, config.port, config.existsm, config.srqmode,
               config.ckptmode, problems, problems == 1 ? "" : "s");
    return problems;
}

int main(int argc, char **argv)
{
    static struct arguments arguments = {
        {.length = 8, .iterations = 10000, .timeout_s = 30}, .type = "infiniband", .dest = -1};
    struct test *test = &arguments.test;

    read_arguments(&arguments, argc, argv);
    if (pmOpenDevice(arguments.type, arguments.device_count, arguments.device, &test->device))
        die(EXIT_BAD_INPUT, "%s", pmErrorDetail());
    int problems = check_file(test, !arguments.mode->run);
    if (arguments.mode->run) {
        must(pmOpenContext(test->device, (int)arguments.context, &test->context));
        must(pmBindChannel(test->context, (int)arguments.channel));
        must(pmGetSelf(test->context, &test->self));
        test->dest = (int)arguments.dest;
        arguments.mode->run(test);
        must(pmCloseContext(test->context));
    }
    must(pmCloseDevice(test->device));
    return problems && !arguments.mode->run ? EXIT_FAILED : 0;
}
