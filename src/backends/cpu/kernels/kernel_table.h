#pragma once

// A kernel is a row of its family's table. A family has a row type, declared in kernels/, and one
// source file in kernels/loops/, which is compiled once for each kernel set:
//
//     struct ScaleKernel {                       // kernels/scale.h
//       KernelInfo info;
//       void (*run)(const float* x, float* y, std::size_t count);
//     };
//
//     #include "backends/cpu/kernels/scale.h"    // kernels/loops/scale.cpp
//     #include "backends/cpu/kernels/begin_set.h"
//     namespace ranvier::cpu::RANVIER_SET { namespace {
//     void scale(...) { ... F32 ... }
//     constexpr std::array rows{ScaleKernel{kernel_info("f32_scale"), scale}};
//     }}
//     #include "backends/cpu/kernels/end_set.h"
//     RANVIER_KERNEL_ROWS(ScaleKernel, rows);
//
// A family that uses `dot` lives in kernels/loops/dot/, and its row type says
// `static constexpr bool uses_dot = true`. It is also compiled for the sets that differ only there.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/isa.h"

namespace ranvier::cpu {

enum class KernelSet : std::uint8_t {
  generic,
  sse41,
  avx2,
  avxvnni,
  avx512,
  avx512vnni,
  neon,
  dotprod,
  i8mm,
  // Portable vectors as wide as AVX-512's, with which tests run those loops on any CPU.
  emulated512,
  emulated512vnni,
  // `avxvnni` in AVX-512's encoding, likewise for tests.
  evexvnni,
};

constexpr bool is_arm(Isa isa) {
  return isa == Isa::neon || isa == Isa::dotprod || isa == Isa::i8mm;
}

/// What a set's products of bytes take off each unsigned operand. Arm's first dot products have no
/// mixed signs, so there those operands are made signed.
constexpr std::int32_t dot_offset_of(Isa isa) { return isa == Isa::dotprod ? 128 : 0; }

class KernelInfo {
 public:
  KernelInfo() = default;
  /// The name is `parts`, texts and numbers, one after another.
  template <class... Parts>
  constexpr explicit KernelInfo(Isa isa, const Parts&... parts) : isa_(isa) {
    (append(parts), ...);
  }

  /// Type, operation, tile and set, such as "f32_gemm_6x16_avx2".
  [[nodiscard]] constexpr std::string_view name() const { return {name_.data(), length_}; }
  [[nodiscard]] constexpr Isa isa() const { return isa_; }

 private:
  constexpr void append(std::string_view text) {
    for (const char letter : text) name_[length_++] = letter;
  }
  constexpr void append(std::size_t number) {
    if (number >= 10) append(number / 10);
    name_[length_++] = static_cast<char>('0' + number % 10);
  }

  std::array<char, 62> name_{};
  std::uint8_t length_ = 0;
  Isa isa_ = Isa::generic;
};

/// Defined by RANVIER_KERNEL_ROWS. It only returns data, so any CPU may call it. `hot` keeps
/// these together, or asking for them would bring the code of every set into memory.
template <class Row, KernelSet set>
[[gnu::hot]] std::span<const Row> kernel_rows();

template <class Row>
concept UsesDot = Row::uses_dot;

/// A family whose generic rows are as fast on x86 leaves out those of SSE4.1, to save their size.
template <class Row>
concept SkipsSse41 = Row::skips_sse41;

// Inlined for each set of each family, this would take a hundredth of the library.
template <class Row>
[[gnu::noinline]] void append_rows(std::span<const Row> rows, std::vector<const Row*>& table) {
  for (const Row& row : rows) table.push_back(&row);
}

template <class Row, KernelSet... sets>
void append_kernel_rows(std::vector<const Row*>& table) {
  (append_rows(kernel_rows<Row, sets>(), table), ...);
}

/// All of a family's rows for this architecture, whether this CPU can run them or not. The best set
/// comes first.
template <class Row>
std::vector<const Row*> kernel_table() {
  using enum KernelSet;
  std::vector<const Row*> table;
#if defined(__x86_64__)
  if constexpr (UsesDot<Row>) append_kernel_rows<Row, avx512vnni>(table);
  append_kernel_rows<Row, avx512>(table);
  if constexpr (UsesDot<Row>) append_kernel_rows<Row, avxvnni>(table);
  append_kernel_rows<Row, avx2>(table);
  if constexpr (!SkipsSse41<Row>) append_kernel_rows<Row, sse41>(table);
  append_kernel_rows<Row, generic>(table);
#else
  if constexpr (UsesDot<Row>) append_kernel_rows<Row, i8mm, dotprod>(table);
  append_kernel_rows<Row, neon, generic>(table);
#endif
  return table;
}

}  // namespace ranvier::cpu

/// Publishes the array `rows`, of the set's namespace, as its rows of the family `Row`.
#define RANVIER_KERNEL_ROWS(Row, rows)                                                   \
  template <>                                                                            \
  [[gnu::hot]] std::span<const ranvier::cpu::Row>                                        \
  ranvier::cpu::kernel_rows<ranvier::cpu::Row, ranvier::cpu::KernelSet::RANVIER_SET>() { \
    return RANVIER_SET::rows;                                                            \
  }                                                                                      \
  static_assert(true)
