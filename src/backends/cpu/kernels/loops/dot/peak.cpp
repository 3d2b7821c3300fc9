#include "backends/cpu/kernels/peak.h"

#include "backends/cpu/kernels/begin_set.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// Enough independent sums to hide the latency of every multiplier.
constexpr std::size_t chains = vector_registers * 3 / 4;

// Hides a value from the compiler, which could otherwise fold or drop the work.
template <class T>
RANVIER_INLINE void escape(T& value) {
  asm volatile("" : "+m"(value));
}

template <class Vector>
std::int64_t multiply_adds(std::int64_t rounds) {
  constexpr bool is_float = std::is_same_v<Vector, F32>;
  Vector start[chains + 1] = {};
  escape(start);
  Vector sums[chains];
  RANVIER_UNROLL
  for (std::size_t chain = 0; chain < chains; ++chain) sums[chain] = start[chain];
  const Vector factor = start[chains];
  for (std::int64_t round = 0; round < rounds; ++round) {
    RANVIER_UNROLL
    for (std::size_t chain = 0; chain < chains; ++chain) {
      const Vector other = sums[(chain + 1) % chains];
      if constexpr (is_float) {
        sums[chain] = multiply_add(other, factor, sums[chain]);
      } else {
        sums[chain] = dot(sums[chain], other, factor);
      }
    }
  }
  RANVIER_UNROLL
  for (std::size_t chain = 0; chain < chains; ++chain) start[chain] = sums[chain];
  escape(start);
  return rounds * static_cast<std::int64_t>(chains * lanes * (is_float ? 1 : dot_group));
}

std::int64_t move_bytes(std::int64_t rounds, std::byte* buffer, std::size_t bytes) {
  for (std::int64_t round = 0; round < rounds; ++round) {
    for (std::size_t at = 0; at < bytes / 2; at += 4 * vector_bytes) {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part) {
        std::byte* from = buffer + at + part * vector_bytes;
        store(from + bytes / 2, load<U8>(from));
      }
      asm volatile("" : : : "memory");
    }
  }
  return rounds * static_cast<std::int64_t>(bytes);
}

constexpr std::array rows{
    PeakKernel{kernel_info("peak"), multiply_adds<F32>, multiply_adds<I32>, move_bytes}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(PeakKernel, rows);
