#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "ranvier/export.h"

namespace ranvier {

/// A tensor's extents, outermost first. It never allocates. The empty shape is a scalar's.
class RANVIER_API Shape {
 public:
  static constexpr std::size_t max_rank = 8;
  /// In a declared shape: an extent that each run may choose.
  static constexpr std::int64_t dynamic = -1;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents);
  explicit Shape(std::span<const std::int64_t> extents);

  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  [[nodiscard]] std::int64_t operator[](std::size_t axis) const noexcept { return extents_[axis]; }
  [[nodiscard]] std::int64_t& operator[](std::size_t axis) noexcept { return extents_[axis]; }
  [[nodiscard]] std::int64_t back() const noexcept { return extents_[rank_ - 1]; }
  [[nodiscard]] const std::int64_t* begin() const noexcept { return extents_.data(); }
  [[nodiscard]] const std::int64_t* end() const noexcept { return extents_.data() + rank_; }

  /// Adds an innermost axis. Throws beyond `max_rank`.
  void push_back(std::int64_t extent);

  /// Whether no extent is `dynamic`.
  [[nodiscard]] bool is_static() const noexcept;
  /// The product of the extents. Throws if one is negative or the product is absurdly large.
  [[nodiscard]] std::int64_t elements() const { return elements(0, rank_); }
  /// The same for the axes from `first` up to, but without, `last`.
  [[nodiscard]] std::int64_t elements(std::size_t first, std::size_t last) const;

  friend bool operator==(const Shape& a, const Shape& b) noexcept {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, max_rank> extents_{};
  std::size_t rank_ = 0;
};

/// Such as "[1,224,224,3]". A dynamic extent is shown as "?".
RANVIER_API std::string to_string(const Shape& shape);

}  // namespace ranvier
