/*
 * A guest dies in the middle of a handler. What it had committed stands, and the rest is done again, once.
 * One that is stopped there is named.
 */
#include "tests/myrinet/dying_mcp.h"

#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

extern const struct hal_firmware dying_mcp_firmware;

static struct hal_lanai *attach(void)
{
    struct hal_lanai *lanai;
    char why[LANAI_TEXT_BYTES];

    assert_int_equal(hal_lanai_open(&(struct hal_lanai_options){0, &dying_mcp_firmware}, &lanai, why), 0);
    return lanai;
}

/* The guest has the card count three further, and gets the signal at the second. */
static pid_t start_guest(struct dying_sram *sram, int signal)
{
    sram->signal = signal;
    sram->fatal_count = sram->wanted + 2;
    sram->wanted += 3;
    pid_t guest = fork();

    if (!guest) {
        hal_lanai_doorbell(attach());
        _exit(0);
    }
    return guest;
}

static void expect_received(const struct dying_sram *sram, uint32_t digits)
{
    for (int waits = 0; sram->received_shown % 10 != digits % 10 && waits < 30000; waits++)
        hal_sleep(1000000);
    assert_int_equal(sram->received_shown, digits);
}

static void await_report(void)
{
    char *words[] = {"sh", "-c", "until fauxband status 2>&1 | grep -q \"held up\"; do sleep 0.1; done",
                     nullptr};
    pid_t shell;

    assert_int_equal(posix_spawnp(&shell, *words, nullptr, nullptr, words, environ), 0);
    assert_int_equal(waitpid(shell, nullptr, 0), shell);
}

static void the_card_goes_on_after_a_death_and_after_a_stop(void **state)
{
    struct hal_lanai *lanai = attach();
    int status;

    waitpid(start_guest(lanai->sram, SIGKILL), &status, 0);
    assert_true(WIFSIGNALED(status));
    expect_received(lanai->sram, 123);

    pid_t guest = waitpid(start_guest(lanai->sram, SIGSTOP), &status, WUNTRACED);
    assert_true(WIFSTOPPED(status));
    await_report();
    kill(guest, SIGCONT);
    waitpid(guest, &status, 0);
    assert_int_equal(status, 0);
    expect_received(lanai->sram, 123456);
    hal_lanai_close(lanai);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_card_goes_on_after_a_death_and_after_a_stop)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
