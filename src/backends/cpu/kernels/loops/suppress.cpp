#include "backends/cpu/kernels/suppress.h"

#include "backends/cpu/kernels/begin_set.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

std::size_t find_above(const float* scores, std::size_t first, std::size_t count, float floor) {
  if (first < count && scores[first] > floor) return first;
  while (first + lanes <= count && !any_lane(load<F32>(scores + first) > floor)) first += lanes;
  while (first < count && !(scores[first] > floor)) ++first;
  return first;
}

bool hides(const BoxBlock* kept, std::size_t count, const ops::Box& box, float max_overlap) {
  const F32 left = splat<F32>(box.x1);
  const F32 top = splat<F32>(box.y1);
  const F32 right = splat<F32>(box.x2);
  const F32 bottom = splat<F32>(box.y2);
  const F32 area = (right - left) * (bottom - top);
  for (std::size_t first = 0; first < count; first += lanes) {
    const BoxBlock& block = kept[first / BoxBlock::room];
    const std::size_t at = first % BoxBlock::room;
    const F32 x1 = load<F32>(block.x1 + at);
    const F32 y1 = load<F32>(block.y1 + at);
    const F32 x2 = load<F32>(block.x2 + at);
    const F32 y2 = load<F32>(block.y2 + at);
    // Spelled out, since `min` and `max` treat NaN differently in each set.
    const F32 width = (right < x2 ? right : x2) - (x1 < left ? left : x1);
    const F32 height = (bottom < y2 ? bottom : y2) - (y1 < top ? top : y1);
    const F32 shared = width * height;
    const F32 ratio = shared / ((x2 - x1) * (y2 - y1) + area - shared);
    const F32 if_wide = width > 0 ? ratio : F32{};
    if (any_lane(in_register(height > 0 ? if_wide : F32{}) >= max_overlap)) return true;
  }
  return false;
}

constexpr std::array rows{SuppressKernel{kernel_info("f32_suppress"), find_above, hides}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(SuppressKernel, rows);
