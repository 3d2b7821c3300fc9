#include "import/tflite/sparse_tensor.h"

#include <algorithm>
#include <vector>

#include "base/error.h"

// A sparse tensor is a tree. Its levels are the tensor's axes, counted in blocks, and then the axes
// within a block. A dense level has every child; a compressed one lists those that it has.

namespace ranvier::tflite {
namespace {

namespace sparsity_field {
constexpr int traversal_order = 0, block_map = 1, levels = 2;
}
namespace level_field {
constexpr int is_compressed = 0, dense_size = 1, segments_type = 2, indices_type = 4;
}

struct Level {
  std::int64_t extent = 0;
  std::int64_t step = 0;  // In the dense tensor.
  bool is_compressed = false;
  std::vector<std::int64_t> segments{};  // Where each parent's children start in `indices`.
  std::vector<std::int64_t> indices{};
};

template <class T>
std::vector<std::int64_t> widened(const FlatTable& holder) {
  const std::vector<T> values = holder.list<T>(0);
  return {values.begin(), values.end()};
}

// A union of vectors of three widths, whose table follows its type.
std::vector<std::int64_t> read_indices(const FlatTable& level, int type_field) {
  const FlatTable holder = level.table(type_field + 1);
  const int type = level.code(type_field);
  require(type >= 1 && type <= 3, "the sparse indices have unknown type {}", type);
  if (type == 1) return widened<std::int32_t>(holder);
  return type == 2 ? widened<std::uint16_t>(holder) : widened<std::uint8_t>(holder);
}

std::vector<Level> read_levels(const FlatTable& sparsity, const Shape& shape) {
  const auto order = sparsity.list<std::uint32_t>(sparsity_field::traversal_order);
  const auto blocked_axes = sparsity.list<std::uint32_t>(sparsity_field::block_map);
  const auto tables = sparsity.tables(sparsity_field::levels);
  const std::size_t count = shape.rank() + blocked_axes.size();
  require(blocked_axes.size() <= shape.rank() && order.size() == count && tables.size() == count,
          "the sparsity does not describe a tensor of shape {}", shape);

  std::vector<Level> axes(count);
  std::vector<std::size_t> level_of(count);
  for (std::size_t axis = 0; axis < count; ++axis) {
    level_of[axis] = static_cast<std::size_t>(std::ranges::find(order, axis) - order.begin());
    require(level_of[axis] < count, "the sparse traversal order lacks axis {}", axis);
    if (axis < shape.rank()) {
      axes[axis] = {shape[axis], shape.elements(axis + 1, shape.rank())};
      continue;
    }
    const std::size_t outer = blocked_axes[axis - shape.rank()];
    const std::int64_t block = tables[level_of[axis]].integer(level_field::dense_size);
    require(outer < shape.rank() && block > 0 && axes[outer].extent % block == 0,
            "sparse blocks of {} along axis {} do not fit shape {}", block, outer, shape);
    axes[axis] = {block, axes[outer].step};
    axes[outer] = {axes[outer].extent / block, axes[outer].step * block};
  }

  std::vector<Level> levels;
  for (std::size_t depth = 0; depth < count; ++depth) {
    Level& level = levels.emplace_back(axes[order[depth]]);
    level.is_compressed = tables[depth].flag(level_field::is_compressed);
    if (level.is_compressed) {
      level.segments = read_indices(tables[depth], level_field::segments_type);
      level.indices = read_indices(tables[depth], level_field::indices_type);
    }
  }
  return levels;
}

// Replaces the nodes of one level, each given by its place in the dense tensor, by their children.
std::vector<std::int64_t> descend(const std::vector<std::int64_t>& parents, const Level& level) {
  std::vector<std::int64_t> children;
  if (!level.is_compressed) {
    for (const std::int64_t parent : parents) {
      for (std::int64_t index = 0; index < level.extent; ++index) {
        children.push_back(parent + index * level.step);
      }
    }
    return children;
  }
  require(level.segments.size() == parents.size() + 1 && level.segments.front() == 0 &&
              std::ranges::is_sorted(level.segments) &&
              level.segments.back() == std::ssize(level.indices),
          "the sparse segments do not divide {} indices among {} rows", level.indices.size(),
          parents.size());
  for (std::size_t parent = 0; parent < parents.size(); ++parent) {
    require(level.segments[parent + 1] - level.segments[parent] <= level.extent,
            "a sparse row has more than its {} elements", level.extent);
    for (std::int64_t at = level.segments[parent]; at < level.segments[parent + 1]; ++at) {
      const std::int64_t index = level.indices[static_cast<std::size_t>(at)];
      require(index >= 0 && index < level.extent, "sparse index {} is outside an extent of {}",
              index, level.extent);
      children.push_back(parents[parent] + index * level.step);
    }
  }
  return children;
}

}  // namespace

void densify(const FlatTable& sparsity, const Shape& shape, std::size_t element_size,
             std::span<const std::byte> stored, std::byte* dense) {
  if (shape.elements() == 0) return;
  std::vector<std::int64_t> places{0};
  for (const Level& level : read_levels(sparsity, shape)) places = descend(places, level);
  require(stored.size() == places.size() * element_size,
          "{} sparse elements need {} bytes, but the buffer has {}", places.size(),
          places.size() * element_size, stored.size());
  std::fill_n(dense, static_cast<std::size_t>(shape.elements()) * element_size, std::byte{0});
  for (std::size_t index = 0; index < places.size(); ++index) {
    copy_bytes(dense + static_cast<std::size_t>(places[index]) * element_size,
               &stored[index * element_size], element_size);
  }
}

}  // namespace ranvier::tflite
