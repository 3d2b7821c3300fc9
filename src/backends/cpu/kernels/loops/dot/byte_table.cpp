#include "backends/cpu/kernels/unary.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

void look_rows_up(const ops::ByteTable& table, const std::uint8_t* x, std::uint8_t* y,
                  std::size_t length, std::size_t rows, std::ptrdiff_t y_step) {
  const ByteLookup look_up(table.data());
  const std::size_t whole = length / vector_bytes * vector_bytes;
  const std::size_t rest = length - whole;
  for (std::ptrdiff_t y_at = 0; rows > 0; --rows, x += length, y_at += y_step) {
    for (std::size_t at = 0; at < whole; at += vector_bytes)
      store(y + y_at + at, look_up(load<U8>(x + at)));
    if (rest > 0) store_bytes(y + y_at + whole, look_up(load_bytes(x + whole, rest)), rest);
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
