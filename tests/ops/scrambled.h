#pragma once

#include <cstdint>

namespace ranvier::test {

/// The sequence from which the scripts in data/ make their inputs and their checksums.
inline std::uint64_t scrambled(std::uint64_t index) {
  return ((index + 1) * (index + 1) * 0x9E3779B97F4A7C15) >> 32;
}

}  // namespace ranvier::test
