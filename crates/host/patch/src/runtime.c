// What the compiler may call without being asked to. The linker keeps only what a patch uses.

#include <stddef.h>
#include <stdint.h>

#define WEAK __attribute__((weak))

WEAK void *memmove(void *to, const void *from, size_t size) {
  char *target = to;
  const char *source = from;
  for (size_t done = 0; done < size; done++) {
    size_t at = target < source ? done : size - 1 - done;
    target[at] = source[at];
  }
  return to;
}

WEAK void *memcpy(void *to, const void *from, size_t size) { return memmove(to, from, size); }

WEAK void *memset(void *to, int byte, size_t size) {
  while (size)
    ((char *)to)[--size] = (char)byte;
  return to;
}

#if __SIZEOF_POINTER__ == 4
static uint64_t divide(uint64_t number, uint64_t by, uint64_t *rest) {
  uint64_t left = 0;
  for (int bit = 0; bit < 64; bit++) {
    int carried = left >> 63;
    left = left << 1 | number >> 63;
    number <<= 1;
    if (carried || left >= by)
      left -= by, number |= 1;
  }
  *rest = left;
  return number;
}

static uint64_t size_of(int64_t number) { return number < 0 ? -(uint64_t)number : (uint64_t)number; }

WEAK uint64_t __udivdi3(uint64_t a, uint64_t b) { return divide(a, b, &a); }
WEAK uint64_t __umoddi3(uint64_t a, uint64_t b) { return divide(a, b, &a), a; }
WEAK int64_t __divdi3(int64_t a, int64_t b) {
  return __udivdi3(size_of(a), size_of(b)) * ((a < 0) == (b < 0) ? 1 : -1);
}
WEAK int64_t __moddi3(int64_t a, int64_t b) { return a - __divdi3(a, b) * b; }
#endif

#ifdef __arm__
// Under the base convention a vector comes back in r0 to r3, which is where these results belong.
typedef uint64_t pair __attribute__((vector_size(16)));
#define BASE WEAK __attribute__((pcs("aapcs")))

BASE pair __aeabi_uldivmod(uint64_t a, uint64_t b) { return (pair){__udivdi3(a, b), __umoddi3(a, b)}; }
BASE pair __aeabi_ldivmod(int64_t a, int64_t b) { return (pair){__divdi3(a, b), __moddi3(a, b)}; }
WEAK uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) { return __udivdi3(a, b); }
WEAK int32_t __aeabi_idiv(int32_t a, int32_t b) { return __divdi3(a, b); }
WEAK uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) { return __umoddi3(a, b) << 32 | __aeabi_uidiv(a, b); }
WEAK uint64_t __aeabi_idivmod(int32_t a, int32_t b) {
  return (uint64_t)__moddi3(a, b) << 32 | (uint32_t)__aeabi_idiv(a, b);
}
#endif
