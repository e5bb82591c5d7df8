/* The spin prover trusts its decoder to see every store. Here the processor itself is the judge. */
#include "emu/seeded/runtime/runtime.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

enum {
    CASES = 20000,
    ARENA_BYTES = 4 * PAGE_BYTES,
    /* Low, so that scaled indexes still point into it. */
    ARENA = 0x10000000,
    CODE = ARENA + 2 * ARENA_BYTES,
};

static greg_t wanted[NGREG], resume[NGREG];
static volatile sig_atomic_t stage, completed;

/* First it enters the instruction with the trap flag set; then, after one step or a fault, it goes back. */
static void on_signal(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    if (stage++ == 0) {
        memcpy(resume, registers, sizeof(resume));
        memcpy(registers, wanted, REG_EFL * sizeof(greg_t));
        registers[REG_EFL] |= TRAP_FLAG;
    } else {
        completed = number == SIGTRAP;
        memcpy(registers, resume, sizeof(resume));
    }
}

static void draw_instruction(struct rng *rng, uint8_t *code)
{
    static const uint8_t prefixes[] = {0x66, 0xf0, 0xf3};

    if (!rng_below(rng, 4))
        *code++ = prefixes[rng_below(rng, sizeof(prefixes))];
    if (rng_below(rng, 2))
        *code++ = (uint8_t)(0x40 + rng_below(rng, 16));
    if (!rng_below(rng, 3))
        *code++ = 0x0f;
    /* Many zeros, for displacements that stay in the arena. */
    for (int i = 0; i < 12; i++)
        code[i] = i < 3 || !rng_below(rng, 3) ? (uint8_t)rng_next(rng) : 0;
}

static void no_store_goes_unseen(void **state)
{
    static char alternate[65536];
    static uint8_t before[ARENA_BYTES];
    static const int signals[] = {SIGUSR1, SIGTRAP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    uint8_t *arena = mmap((void *)ARENA, ARENA_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    uint8_t *code = mmap((void *)CODE, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    struct rng rng = {1};
    unsigned stores = 0;

    sigaltstack(&(stack_t){alternate, 0, sizeof(alternate)}, nullptr);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i],
                  &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                  nullptr);
    for (size_t i = 0; i < ARENA_BYTES; i++)
        arena[i] = before[i] = (uint8_t)rng_next(&rng);

    for (int i = 0; i < CASES; i++) {
        draw_instruction(&rng, code);
        for (int r = 0; r < REG_RIP; r++)
            wanted[r] =
                (greg_t)rng_below(&rng, 64) + (r == REG_RSP || rng_below(&rng, 3) ? ARENA + PAGE_BYTES : 0);
        wanted[REG_RIP] = CODE;
        struct instruction seen = decode_next(wanted);
        if (seen.kind == INSTRUCTION_UNKNOWN)
            continue;
        stage = 0;
        raise(SIGUSR1);
        uint64_t offset = seen.address - ARENA;
        if (seen.kind == INSTRUCTION_STORE && offset < ARENA_BYTES - seen.bytes) {
            stores += completed && memcmp(arena + offset, before + offset, seen.bytes) != 0;
            memcpy(arena + offset, before + offset, seen.bytes);
        }
        if (memcmp(arena, before, ARENA_BYTES) != 0)
            fail_msg("unseen store by %02x %02x %02x %02x %02x", code[0], code[1], code[2], code[3], code[4]);
    }
    assert_true(stores > CASES / 100);
}

int main(void)
{
    return cmocka_run_group_tests(((const struct CMUnitTest[]){cmocka_unit_test(no_store_goes_unseen)}),
                                  nullptr, nullptr);
}
