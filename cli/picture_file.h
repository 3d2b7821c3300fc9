#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ranvier::cli {

/// Rows of pixels, top first, each with `channels` values.
struct Picture {
  std::size_t height = 0;
  std::size_t width = 0;
  std::size_t channels = 0;
  std::vector<std::uint8_t> pixels;
};

/// Whether the file starts as a JPEG, PNG or BMP does.
bool is_picture(std::string_view file);

/// As grey, RGB or RGBA, for 1, 3 or 4 `channels`; turned upright if a camera noted how it was
/// held.
Picture decode_picture(std::string_view file, std::size_t channels);

}  // namespace ranvier::cli
