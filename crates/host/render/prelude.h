#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Machine code does not tell pointers from integers.
#pragma GCC diagnostic ignored "-Wint-conversion"
#pragma GCC diagnostic ignored "-Wincompatible-pointer-types"
#pragma GCC diagnostic ignored "-Waddress-of-packed-member"
#ifdef __clang__
#pragma clang diagnostic ignored "-Wincompatible-function-pointer-types"
#pragma clang diagnostic ignored "-Wincompatible-library-redeclaration"
#pragma clang diagnostic ignored "-Wdeprecated-non-prototype"
#pragma clang diagnostic ignored "-Wreturn-type"
#else
#pragma GCC diagnostic ignored "-Wbuiltin-declaration-mismatch"
// Its sums wrap, and it reads memory as any type. Clang takes these only as options.
#pragma GCC optimize("wrapv", "no-strict-aliasing")
#ifdef __i386__
// Its casts round. In return, a constant has x87's precision unless it is cast.
#pragma GCC optimize("excess-precision=standard")
#endif
#endif

// What a vector register holds is aligned in no way.
#ifdef __SIZEOF_INT128__
typedef __int128 int128_t __attribute__((aligned(1)));
typedef unsigned __int128 uint128_t __attribute__((aligned(1)));
#elif __BITINT_MAXWIDTH__ >= 128
typedef _BitInt(128) int128_t __attribute__((aligned(1)));
typedef unsigned _BitInt(128) uint128_t __attribute__((aligned(1)));
#endif
typedef uint16_t char16_t;
typedef uint32_t char32_t;
typedef uintptr_t code();

// The bytes of x from an offset on, as a type, or as so many of a type's bits.
#define PART(x, offset, type) (*(type *)((uint8_t *)&(x) + (offset)))
#define ODD_PART(x, offset, type, count) PART(x, offset, struct __attribute__((packed)) { type bits : count; }).bits
#define bit_cast(type, x)                                                                                    \
  ((union {                                                                                                  \
     __typeof__((void)0, x) from;                                                                            \
     type to;                                                                                                \
   }){(x)}                                                                                                   \
       .to)
#define IN_OWN_PRECISION(function, x)                                                                        \
  _Generic((x), float: function##f(x), long double: function##l(x), default: function(x))
#define IS_NAN(x) (__builtin_isnan(x) != 0)
#define ABS(x) IN_OWN_PRECISION(__builtin_fabs, x)
#define SQRT(x) IN_OWN_PRECISION(__builtin_sqrt, x)
#define ROUND(x) IN_OWN_PRECISION(__builtin_rint, x)
#define ROUND_AWAY(x) IN_OWN_PRECISION(__builtin_round, x)
#define TRUNC(x) IN_OWN_PRECISION(__builtin_trunc, x)
#define FLOOR(x) IN_OWN_PRECISION(__builtin_floor, x)
#define CEIL(x) IN_OWN_PRECISION(__builtin_ceil, x)
#define POPCOUNT(x) __builtin_popcountll(x)
#define LZCOUNT(x)                                                                                           \
  ({                                                                                                         \
    uint64_t bits_ = (x);                                                                                    \
    (bits_ ? __builtin_clzll(bits_) : 64) - 64 + 8 * (int)sizeof(x);                                         \
  })
#define INFINITY __builtin_inf()
#define NAN __builtin_nan("")
#define alloca(size) __builtin_alloca(size)
#define thread_pointer() ((uintptr_t)__builtin_thread_pointer())
#define builtin_memcpy(to, from, count) __builtin_memcpy(to, from, count)
#define builtin_strncpy(to, from, count) __builtin_strncpy(to, from, count)
#define builtin_wcsncpy(to, from, count)                                                                     \
  for (size_t at_ = 0; at_ < (count); at_++)                                                                 \
  (to)[at_] = at_ < sizeof(from) / sizeof *(from) ? (from)[at_] : 0

// x86's instructions with `rep`. They go upwards, also where the two stretches overlap.
#define inline_memcpy(to, from, size)                                                                        \
  ({                                                                                                         \
    uint8_t *to_ = (uint8_t *)(to), *from_ = (uint8_t *)(from);                                              \
    for (size_t left_ = (size); left_ > 0; left_--)                                                          \
      *to_++ = *from_++;                                                                                     \
  })
#define INLINE_FILL(type, to, value, count)                                                                  \
  ({                                                                                                         \
    type *to_ = (type *)(to), value_ = (value);                                                              \
    for (size_t left_ = (count); left_ > 0; left_--)                                                         \
      *to_++ = value_;                                                                                       \
  })
#define inline_memset(to, value, size) INLINE_FILL(uint8_t, to, value, size)
#define inline_fill16(to, value, count) INLINE_FILL(uint16_t, to, value, count)
#define inline_fill32(to, value, count) INLINE_FILL(uint32_t, to, value, count)
#define inline_fill64(to, value, count) INLINE_FILL(uint64_t, to, value, count)
#define inline_strlen(text)                                                                                  \
  ({                                                                                                         \
    const char *text_ = (const char *)(text);                                                                \
    size_t length_ = 0;                                                                                      \
    while (text_[length_] != 0)                                                                              \
      length_++;                                                                                             \
    length_;                                                                                                 \
  })
#define inline_memcmp(a, b, size)                                                                            \
  ({                                                                                                         \
    const uint8_t *a_ = (const uint8_t *)(a), *b_ = (const uint8_t *)(b);                                    \
    for (size_t left_ = (size); left_ > 1 && *a_ == *b_; left_--)                                            \
      a_++, b_++;                                                                                            \
    (*a_ > *b_) - (*a_ < *b_);                                                                               \
  })

// Between these is one atomic instruction. They share one lock, so it is atomic among the code that uses them.
__attribute__((weak)) bool atomic_instruction;
#define LOCK()                                                                                               \
  do {                                                                                                       \
  } while (__atomic_test_and_set(&atomic_instruction, __ATOMIC_SEQ_CST))
#define UNLOCK() __atomic_clear(&atomic_instruction, __ATOMIC_SEQ_CST)

// One of the pointers in a `va_list` that has just been started.
#define VA_POINTER(last, index)                                                                              \
  ({                                                                                                         \
    va_list list_;                                                                                           \
    va_start(list_, last);                                                                                   \
    __asm__ volatile("" : : "r"(&list_) : "memory");                                                         \
    ((uint8_t **)&list_)[index];                                                                             \
  })
#if defined __x86_64__ && !defined _WIN64 || defined __powerpc__ && !defined __powerpc64__
#define va_stack(last) VA_POINTER(last, 1)
#elif defined __aarch64__ && defined __linux__
// GCC saves the general registers just below the arguments on the stack.
#define va_stack(last) (VA_POINTER(last, 1) + (int32_t)(intptr_t)VA_POINTER(last, 3))
#else
#define va_stack(last) VA_POINTER(last, 0)
#endif
#define va_registers(last) VA_POINTER(last, 2)

#if defined __x86_64__ || defined __i386__
#define STACK_AT_ENTRY ((uint8_t *)__builtin_dwarf_cfa() - sizeof(void *))
#else
#define STACK_AT_ENTRY ((uint8_t *)__builtin_dwarf_cfa())
#endif

#ifdef __i386__
#define __regparm1 __attribute__((regparm(1)))
#define __regparm2 __attribute__((regparm(2)))
#define __regparm3 __attribute__((regparm(3)))
#ifndef __stdcall
#define __stdcall __attribute__((stdcall))
#endif
#endif
