#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ranvier/options.h"
#include "ranvier/tensor.h"

namespace ranvier::cli {

enum class Command : std::uint8_t { run, info, bench, profile };

/// What the command line asks for. Each command reads its own part.
struct Arguments {
  Command command = Command::run;
  std::string model;
  Options options;
  bool json = false;

  std::vector<std::string> files;
  std::vector<std::string> named_files;  ///< Each is [NAME=]FILE.
  Normalization normalization;

  std::optional<std::string> output_dir;
  std::optional<std::string> labels;
  int top = 5;

  std::optional<int> runs;
  double seconds = 1;
  int warmup = 3;
};

/// Nothing, if help or the version was asked for and has been printed. Bad usage is a `bad_option`.
std::optional<Arguments> parse_command_line(int count, const char* const* words);

}  // namespace ranvier::cli
