/* Instructions that would tell a program the real time, or lead it to real randomness. */
#include "emu/seeded/runtime/runtime.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <immintrin.h>
#include <sys/prctl.h>

enum {
    LEAF_FEATURES = 1,
    LEAF_MORE_FEATURES = 7,
    LEAF_TOPOLOGY = 0xb,
    LEAF_MORE_TOPOLOGY = 0x1f,
    APIC_ID_SHIFT = 24
};

/* SSE, AVX and the three parts of AVX-512. */
#define VECTOR_STATE 0xe6

static bool has_xsave;

void processor_identify(void)
{
    unsigned a, b, c, d;

    __cpuid(LEAF_FEATURES, a, b, c, d);
    has_xsave = c & bit_OSXSAVE;
}

/* The loader saves them on the stack whenever it binds a function, and programs send that as padding. */
[[gnu::target("xsave")]] void clear_vector_registers(void)
{
    /* Its header is zero, which stands for the initial state. */
    static alignas(64) struct {
        struct _libc_fpstate legacy;
        char header[64], rest[PAGE_BYTES]; /* The processor may touch all that it could have loaded. */
    } initial;

    initial.legacy.mxcsr = _mm_getcsr();
    if (has_xsave)
        _xrstor(&initial, VECTOR_STATE);
}

void trap_instructions(bool trapped)
{
    if (kernel(SYS_prctl, PR_SET_TSC, trapped ? PR_TSC_SIGSEGV : PR_TSC_ENABLE))
        refuse("may not trap rdtsc");
    /* Not every processor can trap cpuid. */
    kernel(SYS_arch_prctl, ARCH_SET_CPUID, !trapped);
}

static void read_counter(greg_t *registers)
{
    notice_clock_read((uint64_t)registers[REG_RIP]);
    uint64_t ticks = clock_reading_ns(CLOCK_MONOTONIC) * TSC_TICKS_PER_NS;
    registers[REG_RAX] = (uint32_t)ticks;
    registers[REG_RDX] = (greg_t)(ticks >> 32);
}

static void identify(greg_t *registers)
{
    unsigned leaf = (unsigned)registers[REG_RAX], subleaf = (unsigned)registers[REG_RCX], a, b, c, d;

    kernel(SYS_arch_prctl, ARCH_SET_CPUID, true);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    kernel(SYS_arch_prctl, ARCH_SET_CPUID, false);
    if (leaf == LEAF_FEATURES) {
        b &= (1U << APIC_ID_SHIFT) - 1;
        c &= ~(unsigned)bit_RDRND;
    } else if (leaf == LEAF_MORE_FEATURES && subleaf == 0) {
        b &= ~(unsigned)bit_RDSEED;
        c &= ~(unsigned)bit_RDPID;
    } else if (leaf == LEAF_TOPOLOGY || leaf == LEAF_MORE_TOPOLOGY) {
        d = 0;
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
}

bool emulate_instruction(ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];

    if (code[0] != 0x0f)
        return false;
    if (code[1] == 0x31) { /* rdtsc */
        read_counter(registers);
    } else if (code[1] == 0x01 && code[2] == 0xf9) { /* rdtscp */
        read_counter(registers);
        registers[REG_RCX] = 0;
        registers[REG_RIP]++;
    } else if (code[1] == 0xa2) {
        identify(registers);
    } else {
        return false;
    }
    registers[REG_RIP] += 2;
    return true;
}
