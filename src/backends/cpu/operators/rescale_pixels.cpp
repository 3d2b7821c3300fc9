#include "backends/cpu/operators/rescale_pixels.h"

#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "base/buffer.h"

namespace ranvier::cpu {

void rescale_pixels(const FloatNormKernel& kernel, const NormAttributes& attributes,
                    FloatLines pixels) {
  constexpr std::size_t most_channels = 64;
  constexpr std::size_t widest_vector = buffer_alignment / sizeof(float);
  constexpr std::size_t least_row = 128;
  const std::size_t channels = pixels.extent;
  if (channels == 0 || channels >= most_channels) return kernel.run(attributes, pixels);
  const std::size_t row = round_up(least_row, std::lcm(channels, widest_vector));
  const std::size_t total = pixels.count * channels;
  if (total < 4 * row) return kernel.run(attributes, pixels);

  alignas(buffer_alignment) std::array<float, 3 * most_channels * widest_vector> room;
  float* repeated = room.data();
  for (FloatLines::Parameter* parameter : {&pixels.scale, &pixels.bias, &pixels.mean}) {
    if (!parameter->varies) continue;
    fill_repeating(repeated, row * sizeof(float), parameter->data, channels * sizeof(float));
    parameter->data = repeated;
    repeated += row;
  }
  pixels.count = total / row;
  pixels.extent = row;
  kernel.run(attributes, pixels);
  pixels.x += pixels.count * row;
  pixels.y += pixels.count * row;
  pixels.count = 1;
  pixels.extent = total % row;
  kernel.run(attributes, pixels);
}

}  // namespace ranvier::cpu
