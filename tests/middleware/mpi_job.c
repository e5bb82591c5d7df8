/* An MPI job that checks every byte: point-to-point, collectives and one-sided operations. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_WORDS = 1 << 18
};

static int rank, size;
static unsigned *sent, *received;

static void check(int good, const char *what, int words)
{
    if (good)
        return;
    fprintf(stderr, "rank %d: wrong data in %s of %d words\n", rank, what, words);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static unsigned word_of(int owner, int index, int words)
{
    return (unsigned)owner * 1000003U + (unsigned)index * 7U + (unsigned)words;
}

static void fill(unsigned *buffer, int owner, int words)
{
    for (int i = 0; i < words; i++)
        buffer[i] = word_of(owner, i, words);
}

static void check_from(const unsigned *buffer, int owner, const char *what, int words)
{
    for (int i = 0; i < words; i++)
        check(buffer[i] == word_of(owner, i, words), what, words);
}

static void point_to_point(int words)
{
    fill(sent, rank, words);
    for (int distance = 1; distance < size; distance++) {
        int from = (rank + size - distance) % size;

        MPI_Sendrecv(sent, words, MPI_UNSIGNED, (rank + distance) % size, 0, received, words, MPI_UNSIGNED,
                     from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_from(received, from, "MPI_Sendrecv", words);
    }
}

static void collectives(int words)
{
    int share = (words + size - 1) / size;

    fill(sent, rank, words);
    MPI_Allreduce(sent, received, words, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < words; i++) {
        for (int owner = 0; owner < size; owner++)
            received[i] -= word_of(owner, i, words);
        check(!received[i], "MPI_Allreduce", words);
    }

    MPI_Bcast(sent, words, MPI_UNSIGNED, size - 1, MPI_COMM_WORLD);
    check_from(sent, size - 1, "MPI_Bcast", words);

    for (int to = 0; to < size; to++)
        fill(&sent[to * share], rank * size + to, share);
    MPI_Alltoall(sent, share, MPI_UNSIGNED, received, share, MPI_UNSIGNED, MPI_COMM_WORLD);
    for (int from = 0; from < size; from++)
        check_from(&received[from * share], from * size + rank, "MPI_Alltoall", share);
}

static void one_sided(MPI_Win window, unsigned *exposed, int words)
{
    int next = (rank + 1) % size;

    fill(sent, rank, words);
    MPI_Win_fence(0, window);
    MPI_Put(sent, words, MPI_UNSIGNED, next, 0, words, MPI_UNSIGNED, window);
    MPI_Win_fence(0, window);
    check_from(exposed, (rank + size - 1) % size, "MPI_Put", words);
    MPI_Get(received, words, MPI_UNSIGNED, next, 0, words, MPI_UNSIGNED, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    check_from(received, rank, "MPI_Get", words);
}

/* Each rank draws a ticket from rank 0, and adds one to the word after it. */
static void atomics(MPI_Win window, unsigned *exposed)
{
    unsigned one = 1, ticket, ticket_sum, ranks = (unsigned)size;

    exposed[0] = exposed[1] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Fetch_and_op(&one, &ticket, MPI_UNSIGNED, 0, 0, MPI_SUM, window);
    MPI_Accumulate(&one, 1, MPI_UNSIGNED, 0, 1, 1, MPI_UNSIGNED, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    MPI_Allreduce(&ticket, &ticket_sum, 1, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    check(ticket_sum == ranks * (ranks - 1) / 2, "MPI_Fetch_and_op", 1);
    check(rank || (exposed[0] == ranks && exposed[1] == ranks), "MPI_Accumulate", 1);
}

int main(int argc, char **argv)
{
    MPI_Win window;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    sent = calloc(MAX_WORDS + (size_t)size, sizeof(*sent));
    received = calloc(MAX_WORDS + (size_t)size, sizeof(*received));
    unsigned *exposed = calloc(MAX_WORDS, sizeof(*exposed));
    MPI_Win_create(exposed, MAX_WORDS * sizeof(*exposed), sizeof(*exposed), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);

    for (int words = 1; words <= MAX_WORDS; words *= 8) {
        point_to_point(words);
        collectives(words);
        one_sided(window, exposed, words);
    }
    atomics(window, exposed);

    MPI_Win_free(&window);
    if (!rank)
        printf("%d ranks agree\n", size);
    return MPI_Finalize();
}
