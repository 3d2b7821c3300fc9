#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "base/shared_list.h"
#include "import/tflite/flat_table.h"
#include "ranvier/custom_operator.h"

namespace ranvier::tflite {

/// The parts of a .tflite file that all of its subgraphs share.
class ModelFile {
 public:
  /// `custom_operators` must outlive it.
  explicit ModelFile(FileBytes file, std::span<const CustomOperator> custom_operators = {});

  [[nodiscard]] std::span<const std::byte> bytes() const { return file_.span(); }
  [[nodiscard]] const FlatTable& root() const { return root_; }
  [[nodiscard]] std::span<const FlatTable> subgraphs() const { return subgraphs_; }

  /// Such as "CONV_2D", or "CUSTOM:" and a custom operator's name.
  [[nodiscard]] const std::string& operator_name(const FlatTable& op) const;
  /// The user's operator for such a name, or null.
  [[nodiscard]] const CustomOperator* custom_operator(std::string_view name) const;

  /// Empty for a tensor that is no constant.
  [[nodiscard]] std::span<const std::byte> buffer(std::uint32_t index) const;
  /// Bytes that lie after the FlatBuffer, as the weights of a model over 2 GiB do.
  [[nodiscard]] std::span<const std::byte> appended(std::uint64_t offset, std::uint64_t size) const;
  /// Keeps the file alive for a part of it, or copies a part that lacks `alignment`.
  [[nodiscard]] SharedBytes share(std::span<const std::byte> part, std::size_t alignment) const;
  /// Accounts for what is unpacked from the file, and throws beyond the bound that its size sets.
  void charge(std::size_t bytes) const { flatbuffer_.charge(bytes); }
  /// Memory that has been accounted for.
  [[nodiscard]] Buffer allocate(std::size_t bytes) const;
  /// Zero points, which tensors with as many channels share.
  [[nodiscard]] SharedList<std::int32_t> zeros(std::size_t count) const;

 private:
  FileBytes file_;
  std::span<const CustomOperator> custom_operators_;
  FlatBuffer flatbuffer_;
  FlatTable root_;
  std::vector<FlatTable> subgraphs_;
  std::vector<std::string> operator_names_;
  std::vector<std::span<const std::byte>> buffers_;
  mutable std::map<std::size_t, SharedList<std::int32_t>> zeros_;
};

}  // namespace ranvier::tflite
