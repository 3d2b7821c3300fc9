#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ranvier/export.h"
#include "ranvier/tensor.h"

namespace ranvier {

struct OperatorCount {
  std::string name;  ///< As the model's format calls it, such as "CONV_2D".
  std::size_t count = 0;
};

struct ModelSummary {
  std::string format;  ///< Such as "tflite".
  std::size_t file_bytes = 0;
  std::size_t weight_bytes = 0;
  std::vector<OperatorCount> operators;  ///< The most frequent first.
  /// Of one run at the inputs' default shapes. Absent if the data decide, or those shapes don't
  /// fit.
  std::optional<std::int64_t> multiply_adds;
};

/// A validated graph. It is immutable; copies share it, and threads may too.
class RANVIER_API Model {
 public:
  /// Maps the file and verifies it. Its contents decide the format, not its name.
  /// The file must stay as it is while this model lives; a `Program` does not need it.
  static Model load(const std::filesystem::path& path);
  /// Reads a copy of `bytes`. `name` stands for the file's in messages.
  static Model from_bytes(std::span<const std::byte> bytes, const std::string& name = "model");

  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] std::span<const TensorInfo> inputs() const noexcept;
  [[nodiscard]] std::span<const TensorInfo> outputs() const noexcept;
  [[nodiscard]] ModelSummary summary() const;

  struct Contents;
  /// For the library's own use.
  explicit Model(std::shared_ptr<const Contents> contents) noexcept;
  [[nodiscard]] const Contents& contents() const noexcept { return *contents_; }

 private:
  std::shared_ptr<const Contents> contents_;
};

}  // namespace ranvier
