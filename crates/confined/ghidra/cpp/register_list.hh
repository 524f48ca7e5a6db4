// ARM's `vldm` and `vstm`, which include `vpush` and `vpop`.
#pragma once

#include "modes.hh"

#include <optional>

namespace reswarm {

// SLEIGH parses such a list by recursion, into arrays of a fixed size whose ends it does not check.
// A list that would overrun them must not reach it.
class OverlongList {
public:
  static constexpr g::int4 LENGTH = 4;

  static std::optional<OverlongList> at(g::LoadImage &image, const Modes &modes, const g::Address &address) {
    if (!modes.isArm)
      return std::nullopt;
    g::uint1 bytes[LENGTH] = {};
    image.loadFill(bytes, LENGTH, address);
    if (modes.isCodeBigEndian)
      for (g::int4 start = 0, size = modes.thumb ? 2 : LENGTH; start < LENGTH; start += size)
        std::reverse(bytes + start, bytes + start + size);
    uint32_t first = bytes[0] | bytes[1] << 8, second = bytes[2] | bytes[3] << 8;
    OverlongList list{modes.thumb ? first << 16 | second : second << 16 | first};
    bool isList = (list.word & 0x0e000e00) == 0x0c000a00 && list.bit(24) != list.bit(23) &&
                  (list.bit(23) || list.bit(21)) && (!modes.thumb || list.word >> 29 == 7);
    bool fits = list.count() >= 1 && list.count() <= MOST_PARSED;
    return isList && !fits ? std::optional(list) : std::nullopt;
  }

  // Throws what SLEIGH would for bytes that are no instruction, or for one that has no p-code.
  [[noreturn]] void refuse() const {
    if (bit(8) || count() == 0 || firstSingle() + count() > 32)
      throw g::BadDataError("the list of registers is not valid");
    throw g::UnimplError("the list of registers is too long", LENGTH);
  }

  string text() const {
    return string(bit(20) ? "vldm" : "vstm") + (bit(23) ? "ia r" : "db r") + std::to_string(word >> 16 & 15) +
           (bit(21) ? "!,{s" : ",{s") + std::to_string(firstSingle()) + "-s" +
           std::to_string(firstSingle() + count() - 1) + "}";
  }

private:
  static constexpr uint32_t MOST_PARSED = 24;

  uint32_t word;

  explicit OverlongList(uint32_t word) : word(word) {}
  bool bit(int number) const { return (word >> number & 1) != 0; }
  uint32_t count() const { return (word & 0xff) >> (word >> 8 & 1); }
  uint32_t firstSingle() const { return (word >> 11 & 30) | (word >> 22 & 1); }
};

} // namespace reswarm
