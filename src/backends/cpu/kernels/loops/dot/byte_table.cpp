#include "backends/cpu/kernels/unary.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

template <std::size_t count>
RANVIER_INLINE void look_up(const ByteLookup& table, U8 (&bytes)[count]) {
  if constexpr (requires { table(bytes); }) {
    table(bytes);
  } else {
    for (U8& vector : bytes) vector = table(vector);
  }
}

void look_rows_up(const ops::ByteTable& entries, const std::uint8_t* x, std::uint8_t* y,
                  std::size_t length, std::size_t rows, std::ptrdiff_t y_step) {
  const ByteLookup table(entries.data());
  constexpr std::size_t together = vector_bytes == 32 ? 2 : 1;
  const std::size_t whole = length - length % (together * vector_bytes);
  for (std::ptrdiff_t y_at = 0; rows > 0; --rows, x += length, y_at += y_step) {
    std::size_t at = 0;
    for (; at < whole; at += together * vector_bytes) {
      U8 bytes[together];
      RANVIER_UNROLL
      for (std::size_t v = 0; v < together; ++v) bytes[v] = load<U8>(x + at + v * vector_bytes);
      look_up(table, bytes);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < together; ++v) store(y + y_at + at + v * vector_bytes, bytes[v]);
    }
    for (; at < length; at += vector_bytes) {
      const std::size_t count = std::min(length - at, vector_bytes);
      U8 bytes[] = {load_bytes(x + at, count)};
      look_up(table, bytes);
      store_bytes(y + y_at + at, bytes[0], count);
    }
  }
}

void look_bytes_up(const ops::ByteTable& table, const std::uint8_t* x, std::uint8_t* y,
                   std::size_t count) {
  look_rows_up(table, x, y, count, 1, 0);
}

constexpr std::array table_rows{
    ByteTableKernel{kernel_info("u8_table"), look_bytes_up, look_rows_up}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ByteTableKernel, table_rows);
