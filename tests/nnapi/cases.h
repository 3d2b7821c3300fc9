#pragma once

// Android's conformance cases, read from the shared data.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nnapi/client.h"

namespace ranvier::test {

struct Case {
  std::string name;
  bool relaxed = false;
  bool expect_failure = false;
  std::optional<double> multinomial_tolerance;
  Subgraph main;
  std::vector<Subgraph> referenced;
};

/// In order of their names.
std::vector<std::filesystem::path> case_files();
/// With a `filter`, only the cases whose file's name contains it, or that have an operation of
/// exactly that name.
std::vector<Case> read_cases(const std::filesystem::path& file, const std::string& filter = "");

/// What abi.json says.
struct Abi {
  struct Function {
    std::string version;
    std::string declaration;  ///< Such as "int(ANeuralNetworksModel**)".
  };
  struct Struct {
    std::size_t size;
    std::size_t alignment;
    std::vector<std::size_t> offsets;
  };

  std::map<std::string, Function> functions;
  std::map<std::string, std::int64_t> constants;  ///< Every enumerator, and the unnamed values.
  std::map<std::int32_t, std::string> operation_names;
  std::map<std::string, Struct> structs;
};

const Abi& abi();

}  // namespace ranvier::test
