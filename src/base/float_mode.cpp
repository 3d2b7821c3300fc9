#include "base/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace ranvier {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t default_mode = 0x1F80;  // MXCSR: every exception masked
constexpr std::uint64_t flush_bits = 0x8040;    // flush to zero, and denormals are zero
std::uint64_t read_mode() { return _mm_getcsr(); }
void write_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t default_mode = 0;
constexpr std::uint64_t flush_bits = 1U << 24;  // FPCR.FZ
std::uint64_t read_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "Ranvier runs on x86-64 and Arm64"
#endif

}  // namespace

FloatModeScope::FloatModeScope(Denormals denormals) : saved_(read_mode()) {
  write_mode(denormals == Denormals::flush ? default_mode | flush_bits : default_mode);
}

FloatModeScope::~FloatModeScope() { write_mode(saved_); }

}  // namespace ranvier
