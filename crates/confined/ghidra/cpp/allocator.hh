// Sends C++ allocations to mimalloc. The core makes millions of small ones for a large function.
#pragma once

#include <cstddef>
#include <new>

extern "C" {
void *mi_malloc(std::size_t size) noexcept;
void mi_free(void *block) noexcept;
}

void *operator new(std::size_t size) {
  void *block = mi_malloc(size);
  if (block == nullptr)
    throw std::bad_alloc();
  return block;
}

void *operator new(std::size_t size, const std::nothrow_t & /*unused*/) noexcept { return mi_malloc(size); }
void operator delete(void *block) noexcept { mi_free(block); }
void operator delete(void *block, std::size_t /*size*/) noexcept { mi_free(block); }
