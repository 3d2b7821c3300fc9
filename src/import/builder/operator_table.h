#pragma once

#include <span>
#include <string_view>

#include "import/builder/attribute_reader.h"
#include "ops/operator.h"

namespace ranvier::builder {

struct OperatorRow {
  std::string_view name;
  Operator (*make)(AttributeReader& attributes);
};

/// Every operator, in alphabetical order.
std::span<const OperatorRow> operator_rows();

/// Throws an error that lists the names.
const OperatorRow& find_operator(std::string_view name);

}  // namespace ranvier::builder
