#include "backends/cpu/kernels/depthwise.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/depthwise_dilated.h"
#include "backends/cpu/kernels/loops/depthwise_flat.h"
#include "backends/cpu/kernels/loops/depthwise_sliding.h"
#include "backends/cpu/kernels/loops/depthwise_taps.h"
#if defined(RANVIER_AVX2_SET)
#include "backends/cpu/kernels/loops/depthwise_patches.h"
#endif

namespace ranvier::cpu::RANVIER_SET {
namespace {

class FloatBlock {
 public:
  using Sum = F32;
  static constexpr std::string_view type_name = "f32";
  static constexpr std::size_t group = 1;
  static constexpr std::size_t vectors = 1;

  RANVIER_INLINE explicit FloatBlock(const Epilogue& epilogue)
      : min_(epilogue.min), max_(epilogue.max) {}

  RANVIER_INLINE static void zip(const U8* lines, F32 (&operands)[1]) {
    operands[0] = as<F32>(lines[0]);
  }

  template <bool>
  RANVIER_INLINE static void add(F32 (&sums)[1], const F32 (&operands)[1], const std::byte* weights,
                                 int /*first*/, int /*end*/) {
    sums[0] = multiply_add(operands[0], load<F32>(weights), sums[0]);
  }

  template <class... Sums>
  RANVIER_INLINE Stored<sizeof...(Sums)> finish(const std::byte* /*header*/,
                                                const Sums&... sums) const {
    return {as<U8>(clamp(sums[0], splat<F32>(min_), splat<F32>(max_)))...};
  }

  template <class Use>
  RANVIER_INLINE void with_finisher(const std::byte* /*header*/, const Use& use) const {
    use(*this);
  }

 private:
  float min_;
  float max_;
};

constexpr bool is_roomy = vector_registers == 32;
constexpr bool has_many_pointers = set_isa == Isa::neon;

constexpr auto rows = std::to_array<FloatDepthwiseKernel>({
    {flat_kernel<FloatBlock, 3, is_roomy ? 4 : 2>()},
#if defined(RANVIER_AVX2_SET)
    {patch_kernel<FloatBlock, 3, 1, 2, 4>()},
    {patch_kernel<FloatBlock, 3, 2, 2, 2>()},
    {patch_kernel<FloatBlock, 5, 1, 2, 4>()},
    {patch_kernel<FloatBlock, 5, 2, 2, 4>()},
    {patch_kernel<FloatBlock, 7, 1, 2, 4>()},
#endif
    {sliding_kernel<FloatBlock, 3, 1, is_roomy ? 4 : 2>()},
    {sliding_kernel<FloatBlock, 3, 2, has_many_pointers ? 3 : 2>()},
    {sliding_kernel<FloatBlock, 5, 1, 2>()},
    {sliding_kernel<FloatBlock, 5, 2, is_roomy ? 2 : 1>()},
    {sliding_kernel<FloatBlock, 3, 1, 1>("_by_line")},
    {sliding_kernel<FloatBlock, 5, 1, 1>("_by_line")},
    {sliding_kernel<FloatBlock, 7, 1, is_roomy ? 2 : 1>()},
    {sliding_kernel<FloatBlock, 7, 2, is_roomy ? 2 : 1>()},
#if defined(RANVIER_AVX2_SET)
    {dilated_kernel<FloatBlock>()},
#endif
    {any_size_kernel<FloatBlock, 4, set_isa != Isa::generic>()},
    {flat_any_kernel<FloatBlock, 4>()},
});

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatDepthwiseKernel, rows);
