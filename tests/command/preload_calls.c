/* libc's many ways to a file or a descriptor, as a guest on node1. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define STATE "/sys/class/infiniband/mlx5_0/ports/1/state"
#define UVERBS "/dev/infiniband/uverbs0"
#define RDMA_CM "/dev/infiniband/rdma_cm"

/* Hidden from the compiler, so that a fortified build calls the checked variants. */
static volatile int read_only = O_RDONLY;
static volatile size_t room = 64;

static void assert_active(int fd)
{
    char text[64] = "";

    assert_int_equal(read(fd, text, room), strlen("4: ACTIVE\n"));
    assert_string_equal(text, "4: ACTIVE\n");
    assert_int_equal(close(fd), 0);
}

static void attributes_open_by_every_call(void **state)
{
    int folder = open("/sys/class/infiniband/mlx5_0", O_RDONLY | O_DIRECTORY);
    char text[64];

    assert_active(openat(folder, "ports/1/state", read_only));
    assert_active(open(STATE, read_only));
    assert_active(openat(AT_FDCWD, STATE, O_RDONLY));
    close(folder);

    FILE *stream = freopen("/sys/class/infiniband/mlx5_0/ports/1/phys_state", "r", fopen(STATE, "re"));
    assert_string_equal(fgets(text, sizeof(text), stream), "5: LinkUp\n");
    fclose(stream);
    assert_null(fopen(STATE, "w"));
    assert_int_equal(errno, EACCES);
}

static unsigned files_seen;

static int count_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
    files_seen += type == FTW_F;
    return 0;
}

static void folders_list_by_every_call(void **state)
{
    struct dirent **entries;
    glob_t found;

    assert_int_equal(scandir("/sys/class/infiniband", &entries, nullptr, alphasort), 3);
    assert_string_equal(entries[2]->d_name, "mlx5_0");
    for (int i = 0; i < 3; i++)
        free(entries[i]);
    free(entries);
    assert_int_equal(glob("/sys/class/infini*/*/ports/*/state", 0, nullptr, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    assert_string_equal(found.gl_pathv[0], STATE);
    globfree(&found);
    assert_int_equal(nftw("/sys/class/infiniband/mlx5_0/ports/1/gids", count_file, 4, 0), 0);
    assert_int_equal(files_seen, 8);
}

static void paths_resolve_without_showing_the_tree(void **state)
{
    char path[PATH_MAX] = "";

    assert_true(readlink("/sys/class/infiniband/mlx5_0/device/driver", path, room) > 0);
    assert_string_equal(path, "../../../bus/pci/drivers/mlx5_core");
    assert_string_equal(realpath("/dev/char/231:192", path), UVERBS);
    assert_int_equal(access(UVERBS, R_OK | W_OK), 0);
    assert_int_equal(access("/dev/infiniband/uverbs1", F_OK), -1);
}

static bool is_uverbs(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(231, 192);
}

static void devices_are_character_devices(void **state)
{
    struct stat status;
    struct statx extended;
    int folder = open("/dev/infiniband", O_PATH), fd = openat(folder, "uverbs0", O_RDWR);

    assert_true(is_uverbs(fd));
    assert_int_equal(lstat(UVERBS, &status), 0);
    assert_true(S_ISCHR(status.st_mode));
    assert_int_equal(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended), 0);
    assert_int_equal(extended.stx_rdev_minor, 192);
    close(fd);
    close(folder);
}

static void open_flags_hold(void **state)
{
    int plain = open(RDMA_CM, O_RDWR), special = open(RDMA_CM, O_RDWR | O_NONBLOCK | O_CLOEXEC);

    assert_int_equal(fcntl(plain, F_GETFL) & O_NONBLOCK, 0);
    assert_int_equal(fcntl(plain, F_GETFD), 0);
    assert_int_equal(fcntl(special, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
    assert_int_equal(fcntl(special, F_GETFD), FD_CLOEXEC);
    assert_int_equal(fcntl(plain, F_SETFL, O_NONBLOCK), 0);
    assert_int_equal(fcntl(plain, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
    close(plain);
    close(special);
}

static struct ibv_context *open_context(void)
{
    struct ibv_device **list = ibv_get_device_list(nullptr);
    struct ibv_context *context = ibv_open_device(list[0]);

    ibv_free_device_list(list);
    assert_non_null(context);
    return context;
}

static bool works(struct ibv_context *context)
{
    struct ibv_pd *pd = ibv_alloc_pd(context);

    return pd && ibv_dealloc_pd(pd) == 0;
}

static void a_copy_outlives_the_original(void **state)
{
    struct ibv_context *context = open_context();

    for (int way = 0; way < 4; way++) {
        int old = context->cmd_fd;

        context->cmd_fd = way == 0   ? dup(old)
                          : way == 1 ? dup2(old, 70)
                          : way == 2 ? dup3(old, 71, O_CLOEXEC)
                                     : fcntl(old, F_DUPFD, 80);
        close(old);
        assert_false(is_uverbs(old));
        assert_true(works(context));
    }
    ibv_close_device(context);
}

static void a_replaced_descriptor_is_no_longer_ours(void **state)
{
    int null = open("/dev/null", O_WRONLY);

    for (int way = 0; way < 4; way++) {
        int fd = open(UVERBS, O_RDWR);

        if (way == 1)
            close_range((unsigned)fd, (unsigned)fd, 0);
        if (way == 2)
            closefrom(fd);
        if (way == 3)
            fclose(fdopen(fd, "r"));
        assert_int_equal(way ? dup(null) : dup2(null, fd), fd);
        assert_int_equal(write(fd, "x", 1), 1);
        close(fd);
    }
    close(null);
}

static void closing_everything_else_spares_our_own(void **state)
{
    struct ibv_context *context = open_context();

    closefrom(100);
    for (int fd = 100; fd < 1200; fd++)
        close(fd);
    assert_int_equal(poll(&(struct pollfd){context->async_fd, POLLIN}, 1, 0), 0);
    assert_true(works(context));
    ibv_close_device(context);
}

static void assert_succeeds(pid_t child)
{
    int status = -1;

    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void children_do_not_close_their_parents_device(void **state)
{
    struct ibv_context *context = open_context();
    pid_t child = fork();

    if (child == 0)
        _exit(!is_uverbs(context->cmd_fd) || close(context->cmd_fd) || is_uverbs(context->cmd_fd));
    assert_succeeds(child);
    child = vfork(); // NOLINT(bugprone-unsafe-functions): the call under test
    if (child == 0) {
        dup2(STDERR_FILENO, context->cmd_fd);
        close_range(STDERR_FILENO + 1, UINT_MAX, 0);
        _exit(0);
    }
    assert_succeeds(child);
    assert_true(works(context));
    ibv_close_device(context);
}

static void a_child_with_no_environment_stays_on_the_host(void **state)
{
    char *argv[] = {"sh", "-c", "test $(uname -n) = node1", nullptr};
    pid_t child;

    assert_int_equal(posix_spawnp(&child, "sh", nullptr, nullptr, argv, (char *[]){nullptr}), 0);
    assert_succeeds(child);
    child = fork();
    if (child == 0)
        _exit(execle("/bin/sh", argv[0], argv[1], argv[2], nullptr,
                     (char *[]){"LD_PRELOAD=libm.so.6", nullptr}));
    assert_succeeds(child);
}

static void ib0_has_the_hosts_address(void **state)
{
    const struct hostent *host = gethostbyname("node1");
    struct ifaddrs *list, *last;
    char name[64];

    assert_int_equal(getifaddrs(&list), 0);
    for (last = list; last->ifa_next; last = last->ifa_next)
        ;
    assert_string_equal(last->ifa_name, "ib0");
    assert_memory_equal(&((struct sockaddr_in *)(void *)last->ifa_addr)->sin_addr, host->h_addr, 4);
    freeifaddrs(list);
    assert_int_equal(gethostname(name, room), 0);
    assert_string_equal(name, "node1");
    assert_int_equal(gethostname(name, strlen("node1")), -1);
}

static void locking_all_memory_fills_in_none(void **state)
{
    unsigned char resident = 1;

    assert_int_equal(mlockall(MCL_FUTURE), 0);
    void *page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int error = mincore(page, 1, &resident);
    munlockall();
    munmap(page, 1);
    assert_int_equal(error, 0);
    assert_int_equal(resident & 1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attributes_open_by_every_call),
        cmocka_unit_test(folders_list_by_every_call),
        cmocka_unit_test(paths_resolve_without_showing_the_tree),
        cmocka_unit_test(devices_are_character_devices),
        cmocka_unit_test(open_flags_hold),
        cmocka_unit_test(a_copy_outlives_the_original),
        cmocka_unit_test(a_replaced_descriptor_is_no_longer_ours),
        cmocka_unit_test(closing_everything_else_spares_our_own),
        cmocka_unit_test(children_do_not_close_their_parents_device),
        cmocka_unit_test(a_child_with_no_environment_stays_on_the_host),
        cmocka_unit_test(ib0_has_the_hosts_address),
        cmocka_unit_test(locking_all_memory_fills_in_none),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
