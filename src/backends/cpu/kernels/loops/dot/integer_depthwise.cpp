#include "backends/cpu/kernels/depthwise.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/depthwise_tiles.h"
#include "backends/cpu/kernels/loops/requantizer.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

class ByteBlock {
 public:
  using Sum = I32;
  static constexpr std::string_view type_name = "q8";
  static constexpr std::size_t group = dot_group;
  static constexpr std::size_t vectors = 4;

  RANVIER_INLINE explicit ByteBlock(const Epilogue& epilogue) : epilogue_(epilogue) {}

  RANVIER_INLINE static void zip(const U8* lines, I32 (&operands)[4]) {
    const U8 low = zip_low(lines[0], lines[1]);
    const U8 high = zip_high(lines[0], lines[1]);
    if constexpr (group == 4) {
      const U16 next_low = as<U16>(zip_low(lines[group - 2], lines[group - 1]));
      const U16 next_high = as<U16>(zip_high(lines[group - 2], lines[group - 1]));
      operands[0] = as<I32>(zip_low(as<U16>(low), next_low));
      operands[1] = as<I32>(zip_high(as<U16>(low), next_low));
      operands[2] = as<I32>(zip_low(as<U16>(high), next_high));
      operands[3] = as<I32>(zip_high(as<U16>(high), next_high));
    } else {
      operands[0] = as<I32>(zip_low(low, U8{}));
      operands[1] = as<I32>(zip_high(low, U8{}));
      operands[2] = as<I32>(zip_low(high, U8{}));
      operands[3] = as<I32>(zip_high(high, U8{}));
    }
  }

  RANVIER_INLINE U8 finish(const I32 (&sums)[4], const std::byte* header) const {
    using Kind = Epilogue::Kind;
    if (epilogue_.kind == Kind::plain_bytes) [[likely]] {
      return requantize<Kind::plain_bytes>(sums, header);
    }
    return epilogue_.kind == Kind::bytes ? requantize<Kind::bytes>(sums, header)
                                         : requantize<Kind::exact_bytes>(sums, header);
  }

 private:
  template <Epilogue::Kind kind>
  RANVIER_INLINE U8 requantize(const I32 (&sums)[4], const std::byte* header) const {
    constexpr std::size_t row_bytes = vectors * vector_bytes;
    const Requantizer<kind> requantizer(epilogue_);
    I32 values[4];
    RANVIER_UNROLL
    for (std::size_t v = 0; v < 4; ++v) {
      values[v] = requantizer.rescale(sums[v], header + row_bytes + v * vector_bytes, row_bytes);
    }
    return requantizer.narrow(values);
  }

  Epilogue epilogue_;
};

template <std::size_t planes>
constexpr std::array<DepthwiseKernel, 5> fixed_size_kernels() {
  return {flat_kernel<ByteBlock, 3, 2, planes>(), sliding_kernel<ByteBlock, 3, 1, 2, planes>(),
          sliding_kernel<ByteBlock, 3, 2, 1, planes>(),
          sliding_kernel<ByteBlock, 5, 1, 1, planes>(),
          sliding_kernel<ByteBlock, 5, 2, 1, planes>()};
}

// Unrolled tiles of portable integer vectors take long to compile, and gain little.
template <std::size_t most_planes>
constexpr auto kernels() {
  std::array<IntegerDepthwiseKernel, 5 * most_planes + 1> table{};
  auto row = table.begin();
  if constexpr (most_planes >= 1) {
    for (const DepthwiseKernel& kernel : fixed_size_kernels<1>()) *row++ = {kernel};
  }
  if constexpr (most_planes >= 2) {
    for (const DepthwiseKernel& kernel : fixed_size_kernels<most_planes>()) *row++ = {kernel};
  }
  *row = {any_size_kernel<ByteBlock, vector_registers == 32 ? 2 : 1>()};
  return table;
}

constexpr bool is_portable = set_isa == Isa::generic && vector_bytes == 16;
constexpr auto rows = kernels<is_portable ? 0 : dot_group / 2>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(IntegerDepthwiseKernel, rows);
