#pragma once

#include <typeindex>
#include <typeinfo>
#include <unordered_map>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"

namespace ranvier::cpu {

/// Rows that stand in for their whole family, so that a test can drive one kernel at a time.
class PinnedKernels {
 public:
  template <class Row>
  void pin(const Row& row) {
    rows_[typeid(Row)] = &row;
  }

  template <class Row>
  [[nodiscard]] const Row* find() const {
    const auto found = rows_.find(typeid(Row));
    return found == rows_.end() ? nullptr : static_cast<const Row*>(found->second);
  }

 private:
  std::unordered_map<std::type_index, const void*> rows_;
};

/// The kernels that one compilation may choose from. It is cheap to copy.
class KernelCatalog {
 public:
  /// `pinned` must outlive it.
  KernelCatalog(Isa cap, const PinnedKernels& pinned) : cap_(cap), pinned_(&pinned) {}

  /// The rows that may run here, the best set's first. Within a set they keep their table's order.
  template <class Row>
  [[nodiscard]] std::vector<const Row*> rows() const {
    if (const Row* row = pinned_->find<Row>()) return {row};
    std::vector<const Row*> table = whole_table<Row>();
    std::erase_if(table, [&](const Row* row) { return !is_usable(row->info.isa(), cap_); });
    return table;
  }

  /// The first of those that `suits`, or null.
  template <class Row, class Predicate>
  [[nodiscard]] const Row* find(const Predicate& suits) const {
    if (const Row* row = pinned_->find<Row>()) return suits(*row) ? row : nullptr;
    for (const Row* row : whole_table<Row>()) {
      if (is_usable(row->info.isa(), cap_) && suits(*row)) return row;
    }
    return nullptr;
  }

  template <class Row>
  [[nodiscard]] bool is_pinned() const {
    return pinned_->find<Row>() != nullptr;
  }

  /// For a family with one row in each set.
  template <class Row>
  [[nodiscard]] const Row& best() const {
    return *find<Row>([](const Row& /*row*/) { return true; });
  }

 private:
  // Never destroyed, since a thread may still be planning when the process exits.
  template <class Row>
  static const std::vector<const Row*>& whole_table() {
    static const auto* const table = new std::vector<const Row*>(kernel_table<Row>());
    return *table;
  }

  Isa cap_;
  const PinnedKernels* pinned_;
};

}  // namespace ranvier::cpu
