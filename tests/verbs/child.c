#include "tests/verbs/child.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

void side_connect_over(struct side *side, int socket)
{
    struct card own = side_card(side), peer;
    char ready = 0;

    assert_int_equal(write(socket, &own, sizeof(own)), sizeof(own));
    assert_int_equal(read(socket, &peer, sizeof(peer)), sizeof(peer));
    side_connect(side, peer);
    assert_int_equal(write(socket, &ready, 1), 1);
    assert_int_equal(read(socket, &ready, 1), 1);
    close(socket);
}

pid_t child_start(struct side *side, void (*body)(struct side *child))
{
    int sockets[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    pid_t pid = fork();
    close(sockets[pid != 0]);
    if (pid) {
        side_connect_over(side, sockets[0]);
        return pid;
    }

    struct side child;
    /* A failed assertion must end the child, not return to its copy of the test runner. */
    setenv("CMOCKA_TEST_ABORT", "1", true);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    side_open(&child, 0);
    side_make_qp(&child, side->qp->qp_type);
    fill(child.buffer, BUFFER_BYTES, 2);
    side_connect_over(&child, sockets[1]);
    body(&child);
    _exit(0);
}

void child_expect_success(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

void child_kill(pid_t child)
{
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, nullptr, 0), child);
}
