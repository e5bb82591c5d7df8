/* How ranks find each other: each has a TCP connection to rank 0, which passes their records round. */
#include "drivers/multirail/private.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#define DEFAULT_PORT "18530"

enum {
    MAGIC = 0x4d52616c,
    PATIENCE_MS = 60000,
    GREETING_MS = 2000,
    RETRY_MS = 20,
};

struct bootstrap {
    int count;
    int fds[]; /* Rank 0 has each rank's, and -1 for itself. The others have rank 0's. */
};

/* In the machine's byte order, so the magic also keeps out a rank with another. */
struct greeting {
    int32_t magic, rank, size;
};

static bool send_all(int fd, const void *data, size_t bytes)
{
    for (ssize_t done; bytes; data = (const char *)data + done, bytes -= (size_t)done)
        if ((done = TEMP_FAILURE_RETRY(send(fd, data, bytes, MSG_NOSIGNAL))) < 0)
            return false;
    return true;
}

static bool is_readable(int fd, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN}, 1, timeout_ms)) > 0;
}

static bool receive_all(int fd, void *data, size_t bytes, int timeout_ms)
{
    for (ssize_t done; bytes; data = (char *)data + done, bytes -= (size_t)done)
        if (!is_readable(fd, timeout_ms) || (done = TEMP_FAILURE_RETRY(recv(fd, data, bytes, 0))) <= 0)
            return false;
    return true;
}

static int open_socket(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static int admit_ranks(struct bootstrap *bootstrap, int listener)
{
    for (int present = 1; present < bootstrap->count;) {
        struct greeting greeting;

        if (!is_readable(listener, PATIENCE_MS))
            return fail(ETIMEDOUT, "only %d of %d ranks have come after %d s", present, bootstrap->count,
                        PATIENCE_MS / 1000);
        int fd = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
        if (fd < 0)
            return fail(errno, "cannot accept a rank: %s", g_strerror(errno));
        if (!receive_all(fd, &greeting, sizeof(greeting), GREETING_MS) || greeting.magic != MAGIC) {
            close(fd);
            continue;
        }
        if (greeting.size != bootstrap->count || greeting.rank < 1 || greeting.rank >= bootstrap->count ||
            bootstrap->fds[greeting.rank] >= 0) {
            close(fd);
            return fail(EINVAL,
                        "a process says that it is rank %d of %d, which is taken or not of this job of %d",
                        greeting.rank, greeting.size, bootstrap->count);
        }
        bootstrap->fds[greeting.rank] = fd;
        present++;
    }
    return 0;
}

static int gather(struct bootstrap *bootstrap, struct addrinfo *address, const char *host, const char *root)
{
    int listener = open_socket(address);

    /* A host often knows its own name by an address that the others cannot reach. */
    if (!g_hostname_is_ip_address(host) && strcmp(host, "localhost") != 0)
        ((struct sockaddr_in *)(void *)address->ai_addr)->sin_addr.s_addr = INADDR_ANY;
    int error = bind(listener, address->ai_addr, address->ai_addrlen) || listen(listener, SOMAXCONN)
                    ? fail(errno, "cannot listen at %s: %s", root, g_strerror(errno))
                    : admit_ranks(bootstrap, listener);
    close(listener);
    return error;
}

static int join(struct bootstrap *bootstrap, const struct addrinfo *address, struct greeting greeting,
                const char *root)
{
    for (int waited_ms = 0;; waited_ms += RETRY_MS) {
        int fd = bootstrap->fds[0] = open_socket(address);

        if (!connect(fd, address->ai_addr, address->ai_addrlen) && send_all(fd, &greeting, sizeof(greeting)))
            return 0;
        if (errno != ECONNREFUSED || waited_ms >= PATIENCE_MS)
            return fail(errno, "cannot reach rank 0 at %s: %s", root, g_strerror(errno));
        close(fd);
        g_usleep(RETRY_MS * 1000);
    }
}

int bootstrap_open(int rank, int size, const char *root, struct bootstrap **opened)
{
    int count = rank ? 1 : size;
    struct bootstrap *bootstrap = *opened = g_malloc(sizeof(*bootstrap) + (size_t)count * sizeof(int));
    struct addrinfo *address;

    for (bootstrap->count = 0; bootstrap->count < count; bootstrap->count++)
        bootstrap->fds[bootstrap->count] = -1;
    if (size == 1)
        return 0;

    g_auto(GStrv) parts = g_strsplit(root, ":", 2);
    if (!parts[0] || (parts[1] && !g_ascii_string_to_unsigned(parts[1], 10, 1, UINT16_MAX, nullptr, nullptr)))
        return fail(EINVAL, "the root '%.128s' is not HOST or HOST:PORT", root);
    int error = getaddrinfo(parts[0], parts[1] ? parts[1] : DEFAULT_PORT,
                            &(struct addrinfo){.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, &address);
    if (error)
        return fail(EINVAL, "the root '%.128s': %s", root, gai_strerror(error));
    error = rank ? join(bootstrap, address, (struct greeting){MAGIC, rank, size}, root)
                 : gather(bootstrap, address, parts[0], root);
    freeaddrinfo(address);
    return error;
}

static int receive_from(struct multirail *job, int rank, void *data, size_t bytes,
                        void (*idle)(struct multirail *))
{
    int fd = job->bootstrap->fds[rank];

    while (idle && !job->failure && !is_readable(fd, 1)) {
        idle(job);
        /* Nobody may leave before rank 0 has answered. */
        if (!job->rank && bootstrap_check(job->bootstrap))
            fail_job(job);
    }
    if (job->failure)
        return fail(EPIPE, "%s", job->failure);
    return receive_all(fd, data, bytes, PATIENCE_MS) ? 0 : fail(EPIPE, "rank %d has left the job", rank);
}

int bootstrap_exchange(struct multirail *job, const void *mine, void *all, size_t bytes,
                       void (*idle)(struct multirail *job))
{
    const int *fds = job->bootstrap->fds;
    size_t all_bytes = (size_t)job->size * bytes;
    int error = 0;

    if (job->rank) {
        /* If this fails, so does the next. */
        send_all(fds[0], mine, bytes);
        return receive_from(job, 0, all, all_bytes, idle);
    }
    memcpy(all, mine, bytes);
    for (int rank = 1; rank < job->size && !error; rank++)
        error = receive_from(job, rank, (char *)all + (size_t)rank * bytes, bytes, idle);
    for (int rank = 1; rank < job->size && !error; rank++)
        if (!send_all(fds[rank], all, all_bytes))
            error = fail(EPIPE, "rank %d has left the job", rank);
    return error;
}

int bootstrap_check(const struct bootstrap *bootstrap)
{
    for (int rank = 0; rank < bootstrap->count; rank++)
        if (bootstrap->fds[rank] >= 0 && poll(&(struct pollfd){bootstrap->fds[rank], POLLRDHUP}, 1, 0) > 0)
            return fail(EPIPE, "rank %d has left the job", rank);
    return 0;
}

void bootstrap_close(struct bootstrap *bootstrap)
{
    for (int i = 0; i < bootstrap->count; i++)
        if (bootstrap->fds[i] >= 0)
            close(bootstrap->fds[i]);
    g_free(bootstrap);
}

int bootstrap_barrier(struct multirail *job, void (*idle)(struct multirail *job))
{
    g_autofree char *all = g_malloc((size_t)job->size);

    return bootstrap_exchange(job, "", all, 1, idle);
}
