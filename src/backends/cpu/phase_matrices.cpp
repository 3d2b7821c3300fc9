#include "backends/cpu/phase_matrices.h"

#include <utility>

namespace ranvier::cpu {

void for_each_position(const PerAxis& counts, FunctionRef<void(const PerAxis&)> visit) {
  for (std::int64_t at = 0; at < counts[0] * counts[1] * counts[2]; ++at)
    visit({at / counts[2] / counts[1], at / counts[2] % counts[1], at % counts[2]});
}

PhaseMatrices::PhaseMatrices(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                             const ops::TransposedConv& op, const Shape& filter, bool on_each_run)
    : groups_(op.groups), on_each_run_(on_each_run) {
  const std::size_t first_axis = classes_.size() - op.window.axes.size();
  for (std::size_t axis = 0; axis < op.window.axes.size(); ++axis)
    classes_[first_axis + axis] = {op.window.axes[axis], filter[axis + 1]};
  const std::int64_t depth = filter.back();
  const bool is_depthwise =
      arithmetic.is_float() && depth == 1 && filter[0] == groups_ && groups_ > 1;
  // Where a line of taps reads neighbouring inputs, it is one segment.
  const ops::WindowAxis& along = op.window.axes.back();
  const bool joins_lines = groups_ == 1 && along.stride % along.dilation == 0;
  const auto add_part = [&](const PerAxis& first) {
    const ops::Move move = picking(first, filter);
    const StridedCopy pick(kernels.best<CopyKernel>(), move, size_of(arithmetic.weights().dtype));
    const std::int64_t column = move.axes[0].to_step;
    if (is_depthwise) {
      const DepthwiseFilter taps(kernels, arithmetic, {}, {groups_, 1},
                                 {groups_, 1, column, column, 1, 1}, [] { return false; });
      parts_.push_back({taps, pick, matrix_bytes_});
      matrix_bytes_ += round_up(taps.packed_bytes(), buffer_alignment);
      return;
    }
    const std::int64_t segment = joins_lines ? classes_[2].size(first[2]) * depth : depth;
    const Gemm gemm(kernels, arithmetic,
                    {filter[0] / groups_, column, segment, 1, column / segment, segment});
    parts_.push_back({gemm, pick, matrix_bytes_});
    matrix_bytes_ += gemm.packed_bytes() * static_cast<std::size_t>(groups_);
  };
  for_each_position({classes_[0].count(), classes_[1].count(), classes_[2].count()}, add_part);
}

const PhaseMatrices::Part& PhaseMatrices::part(const PerAxis& first_taps) const {
  std::int64_t index = 0;
  for (std::size_t axis = 0; axis < classes_.size(); ++axis)
    index = index * classes_[axis].count() + first_taps[axis];
  return parts_[static_cast<std::size_t>(index)];
}

std::string_view PhaseMatrices::kernel_name() const {
  const auto* gemm = std::get_if<Gemm>(&parts_.front().scheme);
  return gemm != nullptr ? gemm->kernel_name()
                         : std::get<DepthwiseFilter>(parts_.front().scheme).kernel().info.name();
}

void PhaseMatrices::pack(const void* weights, const void* bias, std::byte* packed) const {
  const Buffer own = on_each_run_ ? Buffer() : Buffer(picked_bytes());
  std::byte* picked = on_each_run_ ? packed + matrix_bytes_ : own.data();
  for (const auto& [scheme, pick, offset] : parts_) {
    pick.run(static_cast<const std::byte*>(weights), picked);
    const Gemm* const gemm = std::get_if<Gemm>(&scheme);
    if (gemm == nullptr) std::get<DepthwiseFilter>(scheme).pack(picked, bias, packed + offset);
    for (std::int64_t group = 0; gemm != nullptr && group < groups_; ++group) {
      gemm->pack(picked, bias, group * gemm->layout().columns,
                 packed + offset + static_cast<std::size_t>(group) * gemm->packed_bytes());
    }
  }
}

ops::Move PhaseMatrices::picking(const PerAxis& first_taps, const Shape& filter) const {
  std::int64_t step = ops::step_of(filter, 0);
  std::vector<ops::MoveAxis> axes{{filter[0], step}};
  std::int64_t from = 0;
  for (std::size_t axis = 0; axis < classes_.size(); ++axis) {
    step /= classes_[axis].taps;
    axes.push_back({classes_[axis].size(first_taps[axis]), -classes_[axis].period * step});
    from += classes_[axis].last(first_taps[axis]) * step;
  }
  axes.push_back({filter.back(), 1});
  return ops::dense_move(std::move(axes), from);
}

}  // namespace ranvier::cpu
