/* As much of x86-64 as waiting loops are made of: whether an instruction stores, and where. */
#include "emu/seeded/runtime/runtime.h"

enum {
    REX_W = 8,
    REX_X = 2,
    REX_B = 1,
    TWO_BYTE = 0x100,
};

struct decoder {
    const greg_t *registers;
    const uint8_t *code;
    unsigned rex;
    bool short_operand, other_segment;
};

static const struct instruction unknown = {INSTRUCTION_UNKNOWN}, harmless = {INSTRUCTION_HARMLESS};

static uint64_t register_value(const struct decoder *decoder, unsigned number, unsigned rex_bit)
{
    static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                 REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

    return (uint64_t)decoder->registers[places[number + (decoder->rex & rex_bit ? 8 : 0)]];
}

static uint64_t take_displacement(struct decoder *decoder, bool wide)
{
    int32_t displacement = (int8_t)*decoder->code; // NOLINT(bugprone-signed-char-misuse): it is signed.

    if (wide)
        memcpy(&displacement, decoder->code, sizeof(displacement));
    decoder->code += wide ? sizeof(displacement) : 1;
    return (uint64_t)(int64_t)displacement;
}

/* An instruction that writes the operand of its ModRM byte. */
static struct instruction writes_operand(struct decoder *decoder, bool is_byte, unsigned immediate_bytes)
{
    unsigned modrm = *decoder->code++, mode = modrm >> 6, base = modrm & 7;
    unsigned bytes = is_byte ? 1 : decoder->rex & REX_W ? 8 : decoder->short_operand ? 2 : 4;
    bool has_sib = base == 4;
    uint64_t address = 0;

    if (mode == 3)
        return harmless;
    if (decoder->other_segment)
        return unknown;
    if (has_sib) {
        unsigned sib = *decoder->code++, index = sib >> 3 & 7;
        if (index != 4 || decoder->rex & REX_X)
            address = register_value(decoder, index, REX_X) << (sib >> 6);
        base = sib & 7;
    }
    if (mode == 0 && base == 5) {
        address += take_displacement(decoder, true);
        address += has_sib ? 0 : (uintptr_t)decoder->code + immediate_bytes;
    } else {
        address += register_value(decoder, base, REX_B) + (mode ? take_displacement(decoder, mode == 2) : 0);
    }
    return (struct instruction){INSTRUCTION_STORE, address, bytes};
}

static struct instruction pushes(const struct decoder *decoder)
{
    return (struct instruction){INSTRUCTION_STORE, (uint64_t)decoder->registers[REG_RSP] - 8, 8};
}

static unsigned take_opcode(struct decoder *decoder)
{
    for (;; decoder->code++) {
        uint8_t prefix = *decoder->code;
        if (prefix == 0x66)
            decoder->short_operand = true;
        else if (prefix == 0x64 || prefix == 0x65 || prefix == 0x67)
            decoder->other_segment = true;
        else if (prefix != 0xf0 && prefix != 0xf2 && prefix != 0xf3 && prefix != 0x2e && prefix != 0x3e)
            break;
    }
    if ((*decoder->code & 0xf0) == 0x40)
        decoder->rex = *decoder->code++;
    unsigned opcode = *decoder->code++;
    return opcode == 0x0f ? TWO_BYTE | *decoder->code++ : opcode;
}

/* Opcodes whose ModRM byte chooses the operation. */
static struct instruction decode_group(struct decoder *decoder, unsigned opcode)
{
    unsigned operation = *decoder->code >> 3 & 7, full_immediate = decoder->short_operand ? 2 : 4;
    bool is_byte = !(opcode & 1);

    switch (opcode) {
    case 0x80: /* Arithmetic, or cmp, with an immediate */
    case 0x81:
    case 0x83:
        return operation == 7 ? harmless
                              : writes_operand(decoder, is_byte, opcode == 0x81 ? full_immediate : 1);
    case 0xc6: /* mov of an immediate */
    case 0xc7:
        return operation ? unknown : writes_operand(decoder, is_byte, is_byte ? 1 : full_immediate);
    case 0xf6: /* test, not, neg, mul and div */
    case 0xf7:
        return operation == 2 || operation == 3 ? writes_operand(decoder, is_byte, 0) : harmless;
    case 0xfe: /* inc, dec, call, jmp and push */
    case 0xff:
        if (operation < 2)
            return writes_operand(decoder, is_byte, 0);
        return operation == 4 ? harmless : operation % 4 == 2 ? pushes(decoder) : unknown;
    case TWO_BYTE | 0xae: /* Fences */
        return *decoder->code >= 0xe8 ? harmless : unknown;
    case TWO_BYTE | 0xba: /* bt, bts, btr and btc */
        return operation == 4 ? harmless : writes_operand(decoder, false, 1);
    default:
        return unknown;
    }
}

struct instruction decode_next(const greg_t *registers)
{
    struct decoder decoder = {registers, (const uint8_t *)registers[REG_RIP]};
    unsigned opcode = take_opcode(&decoder);

    /* The eight arithmetic operations, each in six forms. The last is cmp. */
    if (opcode < 0x40 && (opcode & 7) < 6)
        return opcode < 0x38 && (opcode & 7) < 2 ? writes_operand(&decoder, !(opcode & 1), 0) : harmless;
    switch (opcode) {
    case 0x58 ... 0x5f: /* pop */
    case 0x63:          /* movsxd */
    case 0x69:          /* imul */
    case 0x6b:
    case 0x70 ... 0x7f: /* Conditional jumps */
    case 0x84 ... 0x85: /* test */
    case 0x8a ... 0x8b: /* Loads */
    case 0x8d:          /* lea */
    case 0x90 ... 0x99: /* nop, pause, xchg and sign extensions */
    case 0xa8 ... 0xa9: /* test */
    case 0xb0 ... 0xbf: /* mov of an immediate */
    case 0xc3:          /* ret */
    case 0xc9:          /* leave */
    case 0xe9:          /* jmp */
    case 0xeb:
    case TWO_BYTE | 0x0d:                       /* prefetchw */
    case (TWO_BYTE | 0x18)...(TWO_BYTE | 0x1f): /* Prefetches, nop and endbr64 */
    case (TWO_BYTE | 0x40)...(TWO_BYTE | 0x4f): /* cmov */
    case (TWO_BYTE | 0x80)...(TWO_BYTE | 0x8f): /* Conditional jumps */
    case TWO_BYTE | 0xa3:                       /* bt */
    case TWO_BYTE | 0xaf:                       /* imul */
    case (TWO_BYTE | 0xb6)...(TWO_BYTE | 0xb8): /* movzx and popcnt */
    case (TWO_BYTE | 0xbc)...(TWO_BYTE | 0xbf): /* Bit scans and movsx */
    case (TWO_BYTE | 0xc8)...(TWO_BYTE | 0xcf): /* bswap */
        return harmless;
    case 0x50 ... 0x57: /* push */
    case 0x68:
    case 0x6a:
    case 0xe8: /* call */
        return pushes(&decoder);
    case 0x86 ... 0x89:                         /* xchg and mov */
    case 0xd0 ... 0xd3:                         /* Shifts */
    case (TWO_BYTE | 0xb0)...(TWO_BYTE | 0xb1): /* cmpxchg */
    case (TWO_BYTE | 0xc0)...(TWO_BYTE | 0xc1): /* xadd */
        return writes_operand(&decoder, !(opcode & 1), 0);
    case 0xc0 ... 0xc1: /* Shifts by an immediate */
        return writes_operand(&decoder, !(opcode & 1), 1);
    case (TWO_BYTE | 0x90)...(TWO_BYTE | 0x9f): /* setcc */
        return writes_operand(&decoder, true, 0);
    default:
        return decode_group(&decoder, opcode);
    }
}
