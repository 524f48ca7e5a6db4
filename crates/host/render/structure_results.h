// A function that returns a structure is given the address for it. The C has that as an argument, and these make GCC pass
// it as the calling convention does.
#ifdef __aarch64__
// It is in a register of its own, which they set and read besides.
register void *address_of_result __asm__("x8");
#define RETURNS_STRUCTURE
#define TAKE_RESULT_ADDRESS(parameter) parameter = address_of_result
#define RETURNING_STRUCTURE(call) call
#define RESULT_ADDRESS address_of_result =
#else
// The callee takes it off the stack. Its caller needs a frame pointer, as it has without optimisation.
__asm__(".pushsection .text\n.weak __x86_return_thunk\n.hidden __x86_return_thunk\n"
        "__x86_return_thunk: ret $4\n.popsection");
#define RETURNS_STRUCTURE __attribute__((function_return("thunk-extern")))
#define TAKE_RESULT_ADDRESS(parameter)
static inline __attribute__((always_inline)) void restore_stack_pointer(void **saved) {
  __asm__ volatile("mov %0, %%esp" : : "r"(*saved) : "memory");
}
#define RETURNING_STRUCTURE(call)                                                                            \
  ({                                                                                                         \
    void *saved_ __attribute__((cleanup(restore_stack_pointer)));                                            \
    __asm__ volatile("mov %%esp, %0\nsub $16, %%esp" : "=r"(saved_) : : "cc", "memory");                     \
    call;                                                                                                    \
  })
#define RESULT_ADDRESS
#endif
