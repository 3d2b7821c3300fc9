#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ranvier::cli {

using Row = std::vector<std::string>;

/// Lays out indented columns. `alignment` has a '<' or a '>' for each. Cells may hold any bytes:
/// they are made printable here.
std::string table(std::string_view alignment, std::vector<Row> rows);

}  // namespace ranvier::cli
