#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "import/onnx/proto.h"

namespace ranvier::onnx {

/// The code of TensorProto.DataType for either 4-bit integer.
constexpr bool is_4bit(std::int64_t type_code) { return type_code == 21 || type_code == 22; }

/// A name from the file, fit for a message.
std::string printable_name(std::string_view name);

/// Decodes the tensors of one file, wherever and however their elements are stored.
class TensorReader {
 public:
  TensorReader(FileBytes file, std::filesystem::path path);

  /// From a TensorProto within the file.
  TensorProto read(std::string_view message);
  /// The same, but what may be a layer's weights can have a derivation in place of its data.
  TensorProto read_initializer(std::string_view message);
  /// From a SparseTensorProto.
  TensorProto read_sparse(std::string_view message);

 private:
  struct Stored;

  SharedBytes elements(Stored& stored, DataType type, const Shape& shape);
  const FileBytes& external_file(const std::string& location);
  void charge(std::size_t bytes);

  FileBytes file_;
  std::filesystem::path path_;
  std::map<std::filesystem::path, FileBytes> external_files_;
  std::size_t allowance_;  // Tensors may overlap or be sparse, so a small file could unfold.
};

}  // namespace ranvier::onnx
