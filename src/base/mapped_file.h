#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/buffer.h"

namespace ranvier {

/// The whole of a file, aligned to `buffer_alignment`.
struct FileBytes {
  SharedBytes data;
  std::size_t size = 0;

  [[nodiscard]] std::span<const std::byte> span() const { return {data.get(), size}; }
};

/// Maps a file read-only. One that cannot be mapped, such as a pipe, is read instead.
/// Throws an `io` error, which leaves it to the caller to name the file.
FileBytes map_file(const std::filesystem::path& path);

/// If `data` lies in a mapped file, takes that file's pages out of the process's memory, and
/// returns true. They stay readable, from the system's cache of the file.
bool release_mapped_file(const SharedBytes& data);

/// Notes that `bytes` of `data` have been read for the last time, and whenever such bytes add up to
/// enough, does that for the part of the file that they lie in.
void release_mapped_pages(const SharedBytes& data, std::size_t bytes);

}  // namespace ranvier
