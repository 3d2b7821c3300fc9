#pragma once

// FlatBuffers tables, read by field number. Each read is verified first, so no schema is compiled
// in, and nothing that is never read can make a file fail.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/buffer.h"

namespace ranvier::tflite {

class FlatTable;

/// One FlatBuffer. Its bytes must outlive it, and it must outlive its tables.
class FlatBuffer {
 public:
  /// `bytes` are aligned to 4 at least. They may go on after the FlatBuffer's end.
  explicit FlatBuffer(std::span<const std::byte> bytes);
  FlatBuffer(const FlatBuffer&) = delete;
  FlatBuffer& operator=(const FlatBuffer&) = delete;

  [[nodiscard]] FlatTable root() const;

  /// Accounts for memory that is filled from the file. Tables may share their parts, so without a
  /// bound a small file could unfold into gigabytes.
  void charge(std::size_t bytes) const;

 private:
  friend class FlatTable;

  [[noreturn]] void fail_at(const std::uint8_t* place, const char* what) const;
  [[nodiscard]] const std::uint8_t* follow(const std::uint8_t* offset) const;
  [[nodiscard]] FlatTable table_at(const std::uint8_t* offset) const;

  const std::uint8_t* start_;
  std::size_t size_;
  mutable std::size_t allowance_;
};

/// A table, or the absence of one, whose fields then all have their defaults.
class FlatTable {
 public:
  FlatTable() = default;

  [[nodiscard]] bool present() const { return table_ != nullptr; }

  template <class T>
    requires std::is_arithmetic_v<T>
  [[nodiscard]] T scalar(int field, T fallback = {}) const {
    if (const std::uint8_t* at = locate(field, sizeof(T))) copy_bytes(&fallback, at, sizeof(T));
    return fallback;
  }
  [[nodiscard]] std::int32_t integer(int field, std::int32_t fallback = 0) const {
    return scalar(field, fallback);
  }
  /// An enumeration, or the type of a union.
  [[nodiscard]] int code(int field) const { return scalar<std::uint8_t>(field); }
  [[nodiscard]] bool flag(int field, bool fallback = false) const {
    return scalar<std::uint8_t>(field, fallback ? 1 : 0) != 0;
  }
  [[nodiscard]] bool has(int field) const { return locate(field, 1) != nullptr; }

  /// A copy, since writers do not all align their vectors.
  template <class T>
  [[nodiscard]] std::vector<T> list(int field) const {
    const std::span<const std::byte> bytes = charged_vector(field, sizeof(T));
    std::vector<T> elements(bytes.size() / sizeof(T));
    copy_bytes(elements.data(), bytes.data(), bytes.size());
    return elements;
  }
  /// With control characters replaced, as names end up in messages.
  [[nodiscard]] std::string text(int field) const;
  /// A vector of bytes, where it lies.
  [[nodiscard]] std::span<const std::byte> bytes(int field) const { return vector(field, 1); }
  /// The bytes of a vector that is about to be copied, or read through. They may be unaligned.
  [[nodiscard]] std::span<const std::byte> charged_vector(int field,
                                                          std::size_t element_size) const;

  [[nodiscard]] FlatTable table(int field) const;
  [[nodiscard]] std::vector<FlatTable> tables(int field) const;

 private:
  friend class FlatBuffer;

  FlatTable(const FlatBuffer* buffer, const std::uint8_t* table) : buffer_(buffer), table_(table) {}

  /// Null if the field is absent.
  [[nodiscard]] const std::uint8_t* locate(int field, std::size_t size) const;
  [[nodiscard]] std::span<const std::byte> vector(int field, std::size_t element_size) const;

  const FlatBuffer* buffer_ = nullptr;
  const std::uint8_t* table_ = nullptr;
};

}  // namespace ranvier::tflite
