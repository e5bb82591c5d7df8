/* The little that C cannot say. The kernel lets through only the calls between stubs_start and stubs_end. */
#include "emu/seeded/runtime/runtime.h"

#define BEGIN(name) ".globl " #name "\n.hidden " #name "\n.type " #name ", @function\n" #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n"

static_assert(SYS_rt_sigreturn == 15 && SYS_clone == 56 && SYS_exit == 60 && SYS_futex == 202, "as below");

// clang-format off
__asm__(".text\n"
        BEGIN(stubs_start)

        BEGIN(kernel_call)
        ".cfi_startproc\n"
        "mov %rdi, %rax\n"
        "mov %rsi, %rdi\n"
        "mov %rdx, %rsi\n"
        "mov %rcx, %rdx\n"
        "mov %r8, %r10\n"
        "mov %r9, %r8\n"
        "mov 8(%rsp), %r9\n"
        "syscall\n"
        "ret\n"
        ".cfi_endproc\n"
        END(kernel_call)

        BEGIN(kernel_clone)
        "mov %rdx, %r8\n"
        "mov %ecx, %r9d\n"
        "mov $56, %eax\n"
        "syscall\n"
        "test %rax, %rax\n"
        "jz 1f\n"
        "ret\n"
        "1: mov %r9d, %edi\n"
        "xor %ebp, %ebp\n"
        "call thread_begin\n"
        END(kernel_clone)

        BEGIN(kernel_exit_thread)
        "mov %rsi, %rbx\n"
        "movl $1, (%rdi)\n"
        "mov $1, %esi\n" /* FUTEX_WAKE */
        "mov $1, %edx\n"
        "mov $202, %eax\n"
        "syscall\n"
        "mov %rbx, %rdi\n"
        "mov $60, %eax\n"
        "syscall\n"
        END(kernel_exit_thread)

        BEGIN(kernel_resume)
        "mov %rdi, %rsp\n"
        "nop\n"
        END(kernel_resume)
        BEGIN(__restore_rt)
        "mov $15, %rax\n"
        "syscall\n"
        "ud2\n"
        END(__restore_rt)

        BEGIN(stubs_end)

        /* It clears the scratch registers, whose contents could vary from run to run. */
        BEGIN(run_on_stack)
        ".cfi_startproc\n"
        "push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "lea -16(%rdx), %rsp\n"
        "mov %rdi, %rax\n"
        "mov %rsi, %rdi\n"
        "call *%rax\n"
        "mov %rax, (%rsp)\n"
        "call clear_vector_registers\n"
        "mov (%rsp), %rax\n"
        ".irp register, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
        "xor %\\register, %\\register\n"
        ".endr\n"
        "leave\n"
        ".cfi_def_cfa %rsp, 8\n"
        "ret\n"
        ".cfi_endproc\n"
        END(run_on_stack));
// clang-format on
