#include "table.h"

#include <algorithm>

#include "text.h"

namespace ranvier::cli {
namespace {

std::size_t characters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](unsigned char byte) { return byte >> 6 != 2; });
}

}  // namespace

std::string table(std::string_view alignment, std::vector<Row> rows) {
  std::vector<std::size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], characters(row[column]));
    }
  }
  std::string lines;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - characters(row[column]), ' ');
      line += "  ";
      line += alignment[column] == '>' ? padding + row[column] : row[column] + padding;
    }
    lines += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return lines;
}

}  // namespace ranvier::cli
