#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "base/buffer.h"

namespace ranvier {

/// Stands for the data of float32 weights that have to be aligned, widened or transposed. Fresh
/// pages for them all would cost more than that work, so a back end gets each part just before it
/// packs it.
struct Derivation {
  /// Smaller constants always have their data, since a shape rule may read it.
  static constexpr std::int64_t least_elements = 1024;

  /// Finds `count` elements from `first` on, on any thread. It makes them in the staging, which
  /// then owns them, or else they lie in the model's file, and need not be aligned.
  std::function<SharedBytes(Staging&, std::int64_t first, std::int64_t count)> find;
  /// What `first` and `count` must be multiples of.
  std::int64_t grain = 1;

  /// For floats that only lack their alignment.
  static Derivation of_unaligned(SharedBytes floats) {
    return {[floats = std::move(floats)](Staging&, std::int64_t first, std::int64_t /*count*/) {
      return SharedBytes(floats, floats.get() + first * std::int64_t{sizeof(float)});
    }};
  }
};

}  // namespace ranvier
