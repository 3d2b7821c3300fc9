#pragma once

// The operand lists that an operation accepts, parsed from the notation of `OperationRow::forms`.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "import/nnapi/description.h"

namespace ranvier::nnapi {

struct OperandRule {
  std::uint32_t codes = 0;  ///< A bit for each accepted `OperandCode`.
  std::size_t min_rank = 0;
  std::size_t max_rank = Shape::max_rank;
  bool is_optional = false;
};

struct ListRule {
  std::vector<OperandRule> operands;
  std::vector<std::size_t> counts;      ///< Where the list may end, in rising order.
  std::optional<std::size_t> repeated;  ///< The one of `operands` that may come many times.

  [[nodiscard]] bool accepts(std::size_t count) const;
  /// The rule for an operand of a list whose `count` is accepted.
  [[nodiscard]] const OperandRule& at(std::size_t index, std::size_t count) const;
};

/// One alternative, for one choice of `T`.
struct Form {
  ListRule inputs;
  ListRule outputs;
};

std::vector<Form> parse_forms(std::string_view text);

/// The first form that the operands fit. If none does, it throws what is wrong with the nearest.
const Form& match_form(const std::vector<Form>& forms, const Declarations& operands);

}  // namespace ranvier::nnapi
