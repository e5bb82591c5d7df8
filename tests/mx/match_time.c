/* mx_match_time POSTED: the processor time that a message to oneself takes, behind that many other receives.
 */
#include "tools/mx/utility.h"

#include <myriexpress.h>

enum {
    ROUNDS = 500000
};

int main(int argc, char **argv)
{
    uint64_t posted = argc > 1 ? strtoul(argv[1], nullptr, 10) : 0;
    mx_endpoint_t endpoint;
    mx_endpoint_addr_t self;
    mx_request_t request;
    mx_status_t status;
    uint32_t found;

    mx_init();
    mx_open_endpoint(0, 0, 0, nullptr, 0, &endpoint);
    mx_get_endpoint_addr(endpoint, &self);
    /* Half leave their top half open, as MPI's receives from any source do. */
    for (uint64_t i = 0; i < posted; i++)
        mx_irecv(endpoint, nullptr, 0, ROUNDS + i, i % 2 ? MX_MATCH_MASK_NONE : UINT32_MAX, nullptr, nullptr);
    clock_t start = clock();

    for (uint64_t round = 0; round < ROUNDS; round++) {
        mx_irecv(endpoint, nullptr, 0, round, MX_MATCH_MASK_NONE, nullptr, &request);
        mx_isend(endpoint, nullptr, 0, self, round, nullptr, nullptr);
        mx_wait(endpoint, &request, MX_INFINITE, &status, &found);
    }
    printf("%.1f ns\n", (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / ROUNDS);
    return mx_finalize();
}
