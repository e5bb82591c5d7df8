/*
 * pm_relay CONFIG NODE TOTAL STOP: one leg of an exchange of TOTAL numbered messages each way between nodes 0
 * and 1. It goes on from ./checkpoint.NODE if that exists. Having received STOP, it saves there and ends.
 */
#include <fcntl.h>
#include <pm.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void must(int result)
{
    if (result) {
        fprintf(stderr, "pm_relay: %s: %s\n", pmErrorString(result), pmErrorDetail());
        exit(1);
    }
}

static int unless_later(int result)
{
    must(result == ENOBUFS || result == EBUSY ? PM_SUCCESS : result);
    return result;
}

int main(int argc, char **argv)
{
    struct {
        long sent, received;
    } count = {};
    pmDevice *device;
    pmContext *context;
    char path[64], *buffer;
    size_t bytes;

    if (argc != 5)
        return 2;
    long total = strtol(argv[3], nullptr, 10), stop = strtol(argv[4], nullptr, 10);
    must(pmOpenDevice("infiniband", 4, (char *[]){"-config", argv[1], "-node", argv[2]}, &device));
    must(pmOpenContext(device, 0, &context));
    snprintf(path, sizeof(path), "checkpoint.%s", argv[2]);
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    must(read(fd, &count, sizeof(count)) == sizeof(count) ? pmRestoreContext(context, fd)
                                                          : pmBindChannel(context, 0));

    while (count.received < stop ||
           (stop == total && (count.sent < total || unless_later(pmIsSendDone(context))))) {
        while (count.sent < total && count.sent < count.received + 20 &&
               !unless_later(pmGetSendBuffer(context, *argv[2] == '0', &buffer, sizeof(long)))) {
            *(long *)(void *)buffer = count.sent++;
            must(pmSend(context));
        }
        if (unless_later(pmReceive(context, &buffer, &bytes)))
            continue;
        must(*(long *)(void *)buffer == count.received++ ? PM_SUCCESS : EILSEQ);
        must(pmReleaseReceiveBuffer(context));
    }
    lseek(fd, 0, SEEK_SET);
    must(write(fd, &count, sizeof(count)) == sizeof(count) ? pmSaveContext(context, fd) : EIO);
    printf("node %s has received %ld in order\n", argv[2], count.received);
    must(pmCloseContext(context));
    return pmCloseDevice(device);
}
