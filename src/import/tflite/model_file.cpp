#include "import/tflite/model_file.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "import/custom_operators.h"
#include "import/tflite/schema.h"

namespace ranvier::tflite {
namespace {

constexpr std::string_view custom_prefix = "CUSTOM:";

std::string name_of(const FlatTable& operator_code) {
  // Old files have only the one-byte field; new ones put 127 there when the code does not fit it.
  const std::int32_t code = std::max<std::int32_t>(
      operator_code.scalar<std::int8_t>(operator_code_field::small_builtin_code),
      operator_code.integer(operator_code_field::builtin_code));
  if (code == custom_operator_code) {
    return std::string(custom_prefix) + operator_code.text(operator_code_field::custom_code);
  }
  if (code < 0 || code >= std::ssize(builtin_names())) return format_text("BUILTIN_{}", code);
  return std::string(builtin_names()[static_cast<std::size_t>(code)]);
}

}  // namespace

ModelFile::ModelFile(FileBytes file, std::span<const CustomOperator> custom_operators)
    : file_(std::move(file)),
      custom_operators_(custom_operators),
      flatbuffer_(file_.span()),
      root_(flatbuffer_.root()) {
  const auto version = root_.scalar<std::uint32_t>(model_field::version);
  if (version != schema_version) {
    fail(ErrorKind::unsupported, "the file has schema version {}; it must be {}", version,
         schema_version);
  }
  for (const FlatTable& code : root_.tables(model_field::operator_codes)) {
    operator_names_.push_back(name_of(code));
  }
  for (const FlatTable& entry : root_.tables(model_field::buffers)) {
    // Writers put an offset of 1 as a placeholder.
    const auto offset = entry.scalar<std::uint64_t>(buffer_field::offset);
    buffers_.push_back(offset > 1
                           ? appended(offset, entry.scalar<std::uint64_t>(buffer_field::size))
                           : entry.bytes(buffer_field::data));
  }
  subgraphs_ = root_.tables(model_field::subgraphs);
  require(!subgraphs_.empty(), "the model has no subgraph");
}

const std::string& ModelFile::operator_name(const FlatTable& op) const {
  const auto index = op.scalar<std::uint32_t>(operator_field::opcode_index);
  require(index < operator_names_.size(), "operator code {} does not exist; there are {}", index,
          operator_names_.size());
  return operator_names_[index];
}

const CustomOperator* ModelFile::custom_operator(std::string_view name) const {
  if (!name.starts_with(custom_prefix)) return nullptr;
  return find_custom_operator(custom_operators_, name.substr(custom_prefix.size()));
}

std::span<const std::byte> ModelFile::buffer(std::uint32_t index) const {
  if (index == 0) return {};  // It stands for no buffer, and need not be in the file.
  require(index < buffers_.size(), "buffer {} does not exist; there are {}", index,
          buffers_.size());
  return buffers_[index];
}

std::span<const std::byte> ModelFile::appended(std::uint64_t offset, std::uint64_t size) const {
  require(offset <= file_.size && size <= file_.size - offset,
          "the file is truncated or damaged: {} bytes at byte {} do not fit its {} bytes", size,
          offset, file_.size);
  return bytes().subspan(offset, size);
}

SharedBytes ModelFile::share(std::span<const std::byte> part, std::size_t alignment) const {
  if (reinterpret_cast<std::uintptr_t>(part.data()) % alignment == 0) {
    return {file_.data, part.data()};
  }
  charge(part.size());
  return share_copy(part.data(), part.size());
}

SharedList<std::int32_t> ModelFile::zeros(std::size_t count) const {
  SharedList<std::int32_t>& list = zeros_[count];
  if (list.empty()) list = std::vector<std::int32_t>(count);
  return list;
}

Buffer ModelFile::allocate(std::size_t bytes) const {
  charge(bytes);
  return Buffer(bytes);
}

}  // namespace ranvier::tflite
