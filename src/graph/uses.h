#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace ranvier {

/// Who writes and who reads each value, as indices into `Graph::nodes`. A snapshot: it does not
/// follow changes to the graph.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  [[nodiscard]] std::optional<std::size_t> producer(ValueId id) const { return uses_[id].producer; }
  /// In order. A node that reads the value twice is there twice.
  [[nodiscard]] std::span<const std::size_t> readers(ValueId id) const {
    return std::span(readers_).subspan(uses_[id].first_reader, uses_[id].readers);
  }
  [[nodiscard]] bool is_output(ValueId id) const { return uses_[id].is_output; }

  /// The value's reader, if it is read once and is no output: only then may a fusion hide it.
  [[nodiscard]] std::optional<std::size_t> sole_reader(ValueId id) const;

 private:
  struct Use {
    std::optional<std::size_t> producer;
    std::size_t first_reader = 0;
    std::size_t readers = 0;
    bool is_output = false;
  };
  std::vector<Use> uses_;
  std::vector<std::size_t> readers_;  // Those of each value, one after another.
};

}  // namespace ranvier
