#include "ranvier/shape.h"

#include "base/error.h"

namespace ranvier {
namespace {

// Far above any real tensor, and low enough that byte counts and their sums cannot overflow.
constexpr std::int64_t max_elements = std::int64_t{1} << 40;

}  // namespace

Shape::Shape(std::initializer_list<std::int64_t> extents)
    : Shape(std::span(extents.begin(), extents.size())) {}

Shape::Shape(std::span<const std::int64_t> extents) {
  for (const std::int64_t extent : extents) push_back(extent);
}

void Shape::push_back(std::int64_t extent) {
  if (rank_ == max_rank) fail(ErrorKind::limit, "a tensor may have at most {} axes", max_rank);
  extents_[rank_++] = extent;
}

bool Shape::is_static() const noexcept {
  return std::all_of(begin(), end(), [](std::int64_t extent) { return extent >= 0; });
}

std::int64_t Shape::elements(std::size_t first, std::size_t last) const {
  // Zeros are left out of the bound, so that the strides of an empty tensor are safe too.
  std::int64_t product = 1;
  bool empty = false;
  for (std::size_t axis = first; axis < last; ++axis) {
    const std::int64_t extent = extents_[axis];
    require(extent >= 0, "shape {} has an unknown or negative extent", *this);
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, extent, &product) || product > max_elements) {
      fail(ErrorKind::limit, "shape {} has more than 2^40 elements", *this);
    }
  }
  return empty ? 0 : product;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    if (text.size() > 1) text += ',';
    text += extent == Shape::dynamic ? "?" : std::to_string(extent);
  }
  return text + "]";
}

}  // namespace ranvier
