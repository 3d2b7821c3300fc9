#pragma once

// The property test of every kernel: on seeded random graphs, it agrees with the reference loops.

#include <gtest/gtest.h>

#include <functional>
#include <iostream>
#include <optional>
#include <string_view>

#include "backends/cpu/kernel_catalog.h"
#include "support/agreement.h"
#include "support/test_graph.h"

namespace ranvier::test {

struct KernelCheck {
  int cases = 60;
  Tolerance tolerance{};
  /// A small one lets small tensors take the paths of those that overflow a cache.
  std::size_t cache_bytes = std::size_t{1} << 20;
  bool bf16 = false;
  /// Whether a row runs beside its own set's other kernels, and not the best ones, where the choice
  /// of a way weighs one against the other.
  bool keeps_to_its_set = false;
  std::optional<Isa> cap{};
  /// By default, every tensor is streamed in half of the cases, and none in the others.
  std::optional<std::size_t> streamed_bytes{};
};

/// Runs `cases` graphs on the CPU back end, in both roundings, on one thread and on several, with
/// each input, each output and the arena against a page that faults. Each must give the reference
/// back end's outputs, the same bits on any number of threads, and have a step whose kernel's name
/// contains `kernel`.
void check_against_reference(std::string_view kernel, const cpu::PinnedKernels& pinned,
                             const KernelCheck& check,
                             const std::function<TestGraph(Random&)>& make_case);

/// The same for every row of a family that this CPU can run, and for the sets that stand in for
/// others. `make_case(row, random)` must return a graph that the row suits. `pinned` may hold rows
/// of other families, and `is_wanted` may pick some of the rows.
template <class Row, class MakeCase>
void check_every_row(KernelCheck check, const MakeCase& make_case, cpu::PinnedKernels pinned = {},
                     bool (*is_wanted)(const Row&) = nullptr) {
  std::vector<const Row*> rows = cpu::kernel_table<Row>();
#if defined(__x86_64__)
  if (!is_emulated()) {
    using enum cpu::KernelSet;
    cpu::append_kernel_rows<Row, emulated512>(rows);
    if constexpr (cpu::UsesDot<Row>) cpu::append_kernel_rows<Row, emulated512vnni, evexvnni>(rows);
  }
#endif
  for (const Row* row : rows) {
    if (is_wanted != nullptr && !is_wanted(*row)) continue;
    if (!host_supports(row->info.isa())) {
      std::cout << "[  NO ISA  ] " << row->info.name() << '\n';
      continue;
    }
    pinned.pin(*row);
    if (check.keeps_to_its_set) check.cap = row->info.isa();
    check_against_reference(row->info.name(), pinned, check,
                            [&](Random& random) { return make_case(*row, random); });
  }
}

/// An extent from 1 to `most`, often next to a multiple of a vector's length.
std::int64_t awkward_extent(Random& random, std::int64_t most);

}  // namespace ranvier::test
