#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "api/nnapi/boundary.h"
#include "import/nnapi/description.h"

struct ANeuralNetworksModel {
  enum class State : std::uint8_t { open, finished, invalid };

  void expect_open() const;
  /// Throws unless it was finished and found valid. The result outlives the model.
  [[nodiscard]] std::shared_ptr<const ranvier::nnapi::Description> finished() const;

  State state = State::open;
  std::shared_ptr<ranvier::nnapi::Description> description =
      std::make_shared<ranvier::nnapi::Description>();
  /// The values, by operand, that `finish` has yet to copy from the client's memory.
  std::map<std::size_t, std::span<const std::byte>> late_values;
};
