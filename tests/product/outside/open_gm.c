#include <gm.h>

int main(void)
{
    struct gm_port *port;

    return gm_open(&port, 0, 2, "outside", GM_API_VERSION) != GM_SUCCESS;
}
