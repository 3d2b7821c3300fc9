#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace ranvier::cli {

/// All of a file or a pipe.
std::string read_file(const std::filesystem::path& path);

struct NewFile {
  std::filesystem::path path;
  std::string contents;
};

/// Makes the files' folders, and gives the files their names only once all are written in full.
void write_files(std::span<const NewFile> files);

}  // namespace ranvier::cli
