#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Machine code does not tell pointers from integers.
#pragma GCC diagnostic ignored "-Wint-conversion"
#pragma GCC diagnostic ignored "-Wincompatible-pointer-types"
#ifdef __clang__
#pragma clang diagnostic ignored "-Wincompatible-function-pointer-types"
#pragma clang diagnostic ignored "-Wincompatible-library-redeclaration"
#pragma clang diagnostic ignored "-Wdeprecated-non-prototype"
#pragma clang diagnostic ignored "-Wreturn-type"
#else
#pragma GCC diagnostic ignored "-Wbuiltin-declaration-mismatch"
#endif

#ifdef __SIZEOF_INT128__
typedef __int128 wide_t;
typedef unsigned __int128 uwide_t;
#else
typedef int64_t wide_t;
typedef uint64_t uwide_t;
#endif
typedef uint16_t char16_t;
typedef uint32_t char32_t;
typedef uintptr_t code();

// The bytes of x from an offset on, as a type.
#define PART(x, offset, type) (*(type *)((char *)&(x) + (offset)))
#define bit_cast(type, x)                                                                                    \
  ((union {                                                                                                  \
     __typeof__(x) from;                                                                                     \
     type to;                                                                                                \
   }){(x)}                                                                                                   \
       .to)
#define NAN(x) __builtin_isnan(x)
#define ABS(x) __builtin_fabs(x)
#define SQRT(x) __builtin_sqrt(x)
#define ROUND(x) __builtin_round(x)
#define FLOOR(x) __builtin_floor(x)
#define CEIL(x) __builtin_ceil(x)
#define POPCOUNT(x) __builtin_popcountll(x)
#define LZCOUNT(x) (__builtin_clzll(x) - 64 + 8 * sizeof(x))
#define INFINITY __builtin_inf()
