// Takes the call's number and up to six arguments. As the kernel does, it returns a failure as a negated error number.
#define system_call(...) SYSTEM_CALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL(number, a, b, c, d, e, f, ...)                                                           \
  enter_kernel(number, (intptr_t)(a), (intptr_t)(b), (intptr_t)(c), (intptr_t)(d), (intptr_t)(e), (intptr_t)(f))

#if defined __linux__ && defined __i386__
// The sixth argument goes in the frame pointer, which a compiler does not give up.
static inline intptr_t enter_kernel(intptr_t number, intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e,
                                    intptr_t f) {
  intptr_t rest[] = {number, f}, result;
  __asm__ volatile("push %%ebp; mov 4(%%eax), %%ebp; mov (%%eax), %%eax; int $0x80; pop %%ebp"
                   : "=a"(result)
                   : "a"(rest), "b"(a), "c"(b), "d"(c), "S"(d), "D"(e)
                   : "memory");
  return result;
}
#elif defined __linux__ && defined __arm__
// So does the number, in Thumb code.
static inline intptr_t enter_kernel(intptr_t number, intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e,
                                    intptr_t f) {
  register intptr_t r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d,
                       r4 __asm__("r4") = e, r5 __asm__("r5") = f, r6 __asm__("r6") = number;
  __asm__ volatile("push {r7}; mov r7, r6; svc 0; pop {r7}"
                   : "+r"(r0)
                   : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6)
                   : "memory");
  return r0;
}
#elif defined __linux__ && defined __x86_64__
static inline intptr_t enter_kernel(intptr_t number, intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e,
                                    intptr_t f) {
  register intptr_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
}
#elif defined __linux__ && defined __aarch64__
static inline intptr_t enter_kernel(intptr_t number, intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e,
                                    intptr_t f) {
  register intptr_t x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d,
                       x4 __asm__("x4") = e, x5 __asm__("x5") = f, x8 __asm__("x8") = number;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
  return x0;
}
#else
// Elsewhere it is left to whoever builds this.
intptr_t enter_kernel(intptr_t number, intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f);
#endif
