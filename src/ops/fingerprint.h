#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ranvier::ops {

/// The function that FarmHash calls Fingerprint64, for keys of 4 bytes or more.
[[nodiscard]] std::uint64_t fingerprint(std::span<const std::byte> key);

}  // namespace ranvier::ops
