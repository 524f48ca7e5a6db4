// For the operations on the lanes of vectors.
static inline int128_t unsigned_lane(uint128_t vector, int index, int lane) {
  return vector >> 8 * lane * index % 128 & (((uint128_t)1 << 8 * lane) - 1);
}
static inline int128_t signed_lane(uint128_t vector, int index, int lane) {
  return (int128_t)((uint128_t)unsigned_lane(vector, index, lane) << (128 - 8 * lane)) >> (128 - 8 * lane);
}
#define LANE_TOP (((int128_t)1 << 8 * lane) - 1)
#define LANE_U(vector, index) unsigned_lane(vector, index, lane)
#define LANE_S(vector, index) signed_lane(vector, index, lane)
#define LANE_F(vector, index)                                                                                \
  (lane == 4 ? bit_cast(float, (uint32_t)LANE_U(vector, index)) : bit_cast(double, (uint64_t)LANE_U(vector, index)))
#define LANE_FLOAT(x) (lane == 4 ? bit_cast(uint32_t, (float)(x)) : bit_cast(uint64_t, (double)(x)))
#define LANE_LEAST(x, y) ((x) < (y) ? (x) : (y))
#define LANE_MOST(x, y) ((x) > (y) ? (x) : (y))
#define LANE_CLAMP(x) LANE_MOST(LANE_LEAST(x, LANE_TOP >> 1), ~(LANE_TOP >> 1))
#define LANE_SHIFTED(x, count) ((count) < 0 ? (x) >> LANE_LEAST(-(count), 64) : (x) << LANE_LEAST(count, 64))
#define LANE_ROUNDED(x, mode) ((mode) % 8 == 1 ? FLOOR(x) : (mode) % 8 == 2 ? CEIL(x) : (mode) % 8 == 3 ? TRUNC(x) : ROUND(x))
// A signed lane of a with b above it.
#define LANE_OF_BOTH(index, bytes) signed_lane((index) < size / (bytes) ? a : b, (index) % (size / (bytes)), bytes)
#define LANE_FOLD(count, first, next)                                                                        \
  ({                                                                                                         \
    int128_t all = first;                                                                                    \
    for (int k = 0; k < (count); k++)                                                                        \
      all = next;                                                                                            \
    all;                                                                                                     \
  })
#define LANE_SECOND(first, second, ...) second
#define ON_LANES(name, value)                                                                                \
  static inline uint128_t name(uint128_t a, uint128_t b, uint128_t c, int lane, int size) {                  \
    uint128_t result = 0;                                                                                    \
    for (int i = 0; i < 16 / lane; i++)                                                                      \
      result |= ((uint128_t)(value) & LANE_TOP) << 8 * lane * i;                                             \
    return result;                                                                                           \
  }
#define LANE_SIZE(...) LANE_SECOND(__VA_ARGS__)
