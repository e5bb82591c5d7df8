/* fauxband on and fauxband ssh: this process becomes a command on another host. */
#include "emu/kernel/shared/host_table.h"
#include "emu/server/protocol.h"
#include "emu/trunk/trunk.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/environment.h"
#include "tools/fauxband/run/folder.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* By name, GUID or address. */
static uint32_t find_host(const struct host_table *table, const char *name)
{
    struct in_addr address;
    guint64 guid;

    for (uint32_t host = 0; host < table->host_count; host++)
        if (strcmp(name, table->hosts[host].name) == 0)
            return host;
    if (inet_pton(AF_INET, name, &address) == 1 && host_interface_by_address(table, ntohl(address.s_addr)))
        return host_interface_by_address(table, ntohl(address.s_addr))->host;
    if (g_ascii_string_to_unsigned(name + (g_str_has_prefix(name, "0x") ? 2 : 0), 16, 1, G_MAXUINT64, &guid,
                                   nullptr))
        for (const struct host_interface *interface = host_table_interfaces(table);
             interface < host_table_interfaces(table) + table->interface_count; interface++)
            if (interface->node_guid == guid || interface->port_guid == guid)
                return interface->host;
    if (strcmp(name, "localhost") == 0 && g_getenv(ENV_HOST))
        return (uint32_t)g_ascii_strtoull(g_getenv(ENV_HOST), nullptr, 10);
    return TOPO_NONE;
}

static int become(const char *fabric_name, const char *host_name, char **argv)
{
    GError *error = nullptr;
    g_autofree char *folder = folder_find(fabric_name, &error);
    g_autofree char *path = folder ? g_build_filename(folder, RUN_HOST_TABLE, nullptr) : nullptr;
    g_autoptr(GMappedFile) table = path ? g_mapped_file_new(path, false, &error) : nullptr;

    if (!table)
        return refuse_error(error);
    const struct host_table *hosts = (const void *)g_mapped_file_get_contents(table);
    uint32_t host = find_host(hosts, host_name);
    if (host >= hosts->host_count)
        return refuse("the fabric has no host '%s'", host_name);
    if (hosts->hosts[host].part != hosts->part) {
        g_autofree char *link = g_strdup_printf("%s/" RUN_PART_LINK "%u", folder, hosts->hosts[host].part);
        struct stat status;

        g_free(folder);
        folder = g_file_read_link(link, nullptr);
        if (!folder || stat(folder, &status) || status.st_uid != geteuid())
            return refuse("host '%s' is in part %u, which has gone, or is on another machine or in another "
                          "network namespace",
                          host_name, hosts->hosts[host].part);
    }
    guest_exec(folder, argv, guest_environment(folder, host, nullptr), g_getenv(ENV_RUN) != nullptr);
}

int on_main(int argc, char **argv)
{
    g_autofree char *name = nullptr;
    GError *error = nullptr;

    if (!parse_arguments(&argc, &argv, &(struct syntax){.fabric_name = &name, .command_follows = true},
                         &error))
        return refuse_error(error);
    int first = argc > 1 && strcmp(argv[1], "--") == 0 ? 2 : 1;
    if (argc <= first)
        return refuse("give a host and a command, as in: fauxband on node0 ibv_devinfo");
    return become(name, argv[0] + (argv[0][0] == '@'), argv + first);
}

/* Launchers pass ssh's own options, before the host or after it. Only -n means anything here. */
static char **skip_ssh_options(char **word, bool *no_input)
{
    static const char takes_value[] = "BbcDEeFIiJLlmOoPpQRSWw";

    for (; *word && (*word)[0] == '-'; word++) {
        const char *letters = *word + 1;
        size_t switches = strcspn(letters, takes_value);

        if (strcmp(*word, "--") == 0)
            return word + 1;
        *no_input |= memchr(letters, 'n', switches) != nullptr;
        if (letters[switches] && !letters[switches + 1] && word[1])
            word++;
    }
    return word;
}

int ssh_main(int argc, char **argv)
{
    g_autofree char *name = nullptr;
    GError *error = nullptr;
    bool no_input = false;
    char **words = argv + 1;

    if (argc > 1 && g_str_has_prefix(argv[1], "--") && argv[1][2]) {
        /* Our own options come first, and GOption must not see ssh's. */
        int own = MIN(argc, strcmp(argv[1], "--name") == 0 ? 3 : 2);
        g_autofree char **copy = g_memdup2(argv, (size_t)(argc + 1) * sizeof(*argv));

        words = argv + own;
        if (!parse_arguments(&own, &(char **){copy}, &(struct syntax){.fabric_name = &name}, &error))
            return refuse_error(error);
    }
    words = skip_ssh_options(words, &no_input);
    if (!*words)
        return refuse("give a host, as in: fauxband ssh node0 'ibv_devinfo | head'");
    const char *user_end = strrchr(*words, '@'), *host = user_end ? user_end + 1 : *words;
    words = skip_ssh_options(words + 1, &no_input);

    if (no_input)
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    /* As sshd does, and as Open MPI assumes when it chooses the syntax of its command. */
    const char *shell = g_getenv("SHELL");
    if (!shell || !shell[0] || g_str_has_suffix(shell, "/nologin") || g_str_has_suffix(shell, "/false"))
        shell = "/bin/sh";
    g_autofree char *command = g_strjoinv(" ", words);
    return become(name, host, (char *[]){(char *)shell, *words ? "-c" : nullptr, command, nullptr});
}
