#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ranvier {

/// The instruction sets that kernels are written for or that can cap them. Within an architecture,
/// a later one is the better one.
enum class Isa : std::uint8_t {
  generic,
  sse41,
  avx2,  ///< With FMA and F16C.
  avxvnni,
  avx512,  ///< F, BW, DQ and VL.
  avx512vnni,
  neon,
  dotprod,
  i8mm,
};

std::string to_string(Isa isa);
/// Throws a `bad_option` error that lists the names.
Isa parse_isa(std::string_view name);

/// Whether this CPU, and the operating system, can run it.
bool host_supports(Isa isa);
/// Whether a kernel for `isa` may run here under the cap `cap`.
bool is_usable(Isa isa, Isa cap);
/// The sets that this CPU supports, the best last.
std::vector<Isa> host_isas();
/// The best set that is usable under `cap`.
Isa best_isa(Isa cap);

}  // namespace ranvier
