#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "android/NeuralNetworksTypes.h"
#include "import/nnapi/description.h"

namespace ranvier::nnapi {

inline constexpr std::size_t max_operand_bytes = std::numeric_limits<std::uint32_t>::max();

/// The API's extents, where 0 is unknown. No extents at all are an unknown rank.
std::optional<Shape> read_dimensions(std::uint32_t rank, const std::uint32_t* dimensions);

/// Throws if the extents that are known come to more than `max_operand_bytes`.
void check_operand_size(OperandCode code, const std::optional<Shape>& shape);

/// Throws unless the type is valid.
Declaration read_operand_type(const ANeuralNetworksOperandType& type);

/// The bytes of an operand, if its shape is fully known.
std::optional<std::size_t> known_bytes(OperandCode code, const std::optional<Shape>& shape);

}  // namespace ranvier::nnapi
