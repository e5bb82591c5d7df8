/* A guest dies in the middle of a handler. What it had committed stands, and the rest is done again, once. */
#include "tests/myrinet/dying_mcp.h"

#include <setjmp.h>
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

static void the_card_goes_on_from_the_last_commit(void **state)
{
    struct hal_lanai *lanai = attach();
    struct dying_sram *sram = lanai->sram;
    int status;

    sram->wanted = 3;
    sram->fatal_count = 2;
    if (!fork()) {
        hal_lanai_doorbell(attach());
        _exit(0);
    }
    wait(&status);
    assert_true(WIFSIGNALED(status));
    for (int waits = 0; sram->received_shown % 10 != 3 && waits < 30000; waits++)
        hal_sleep(1000000);
    assert_int_equal(sram->received_shown, 123);
    hal_lanai_close(lanai);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_card_goes_on_from_the_last_commit)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
