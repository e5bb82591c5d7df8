/* fauxband run */
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/run.h"

int run_main(int argc, char **argv)
{
    g_autoptr(run_plan) plan = plan_new();
    GError *error = nullptr;

    if (!parse_arguments(&argc, &argv, &(struct syntax){.plan = plan, .command_follows = true}, &error) ||
        !plan_parse_commands(plan, argc, argv, &error))
        return refuse_error(error);
    return run_execute(plan, nullptr);
}
