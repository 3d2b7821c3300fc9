#include "base/isa.h"

#include <algorithm>
#include <array>
#include <bitset>

#include "base/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace ranvier {
namespace {

constexpr auto isa_names = std::to_array<std::string_view>(
    {"generic", "sse41", "avx2", "avxvnni", "avx512", "avx512vnni", "neon", "dotprod", "i8mm"});

using IsaSet = std::bitset<isa_names.size()>;

constexpr std::size_t index_of(Isa isa) { return static_cast<std::size_t>(isa); }
constexpr bool is_arm(Isa isa) { return isa >= Isa::neon; }

#if defined(__x86_64__)
struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Registers cpuid(unsigned leaf, unsigned subleaf) {
  Registers r;
  __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
  return r;
}

// The built-in also asks whether the operating system saves the registers.
IsaSet detect() {
  __builtin_cpu_init();
  const unsigned features = cpuid(1, 0).ecx;  // Once: a hypervisor takes long over each.
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (features & bit_F16C) != 0;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  IsaSet set;
  set[index_of(Isa::generic)] = true;
  set[index_of(Isa::sse41)] = (features & bit_SSE4_1) != 0;
  set[index_of(Isa::avx2)] = avx2;
  set[index_of(Isa::avxvnni)] = avx2 && (cpuid(7, 1).eax & bit_AVXVNNI) != 0;
  set[index_of(Isa::avx512)] = avx512;
  set[index_of(Isa::avx512vnni)] = avx512 && __builtin_cpu_supports("avx512vnni");
  return set;
}
#else
IsaSet detect() {
  const bool dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  IsaSet set;
  set[index_of(Isa::generic)] = true;
  set[index_of(Isa::neon)] = true;
  set[index_of(Isa::dotprod)] = dotprod;
  set[index_of(Isa::i8mm)] = dotprod && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  return set;
}
#endif

}  // namespace

std::string to_string(Isa isa) { return std::string(isa_names[index_of(isa)]); }

Isa parse_isa(std::string_view name) {
  const auto* found = std::ranges::find(isa_names, name);
  if (found == isa_names.end()) {
    fail(ErrorKind::bad_option, "unknown instruction set '{}'; the names are {}", name,
         join(isa_names));
  }
  return static_cast<Isa>(found - isa_names.begin());
}

bool host_supports(Isa isa) {
  static const IsaSet supported = detect();
  return supported[index_of(isa)];
}

bool is_usable(Isa isa, Isa cap) {
  return isa == Isa::generic || (host_supports(isa) && is_arm(isa) == is_arm(cap) && isa <= cap);
}

std::vector<Isa> host_isas() {
  std::vector<Isa> isas;
  for (std::size_t index = 0; index < isa_names.size(); ++index) {
    if (host_supports(static_cast<Isa>(index))) isas.push_back(static_cast<Isa>(index));
  }
  return isas;
}

Isa best_isa(Isa cap) {
  Isa best = Isa::generic;
  for (const Isa isa : host_isas()) {
    if (is_usable(isa, cap)) best = isa;
  }
  return best;
}

}  // namespace ranvier
