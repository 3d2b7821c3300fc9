#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <type_traits>
#include <utility>

#include "backends/host/step.h"

namespace ranvier::host {

/// Refers to a callable in a `StepStore`. It allocates nothing, unless it is a reference loop.
struct StepFunction {
  void* callable;
  void (*call)(void* callable, const StepContext& context);

  void operator()(const StepContext& context) const { call(callable, context); }
};

/// Owns the callables of a plan's steps, side by side. Allocating and freeing each by itself would
/// be a large part of planning for a new shape.
class StepStore {
 public:
  StepStore() = default;
  StepStore(const StepStore&) = delete;
  StepStore& operator=(const StepStore&) = delete;
  ~StepStore() {
    for (const Cleanup* each = cleanups_; each != nullptr; each = each->next)
      each->destroy(each->callable);
  }

  template <class Callable>
  StepFunction keep(Callable callable) {
    constexpr bool needs_cleanup = !std::is_trivially_destructible_v<Callable>;
    Cleanup* const cleanup = needs_cleanup ? room_for<Cleanup>() : nullptr;
    Callable* const kept = std::construct_at(room_for<Callable>(), std::move(callable));
    if constexpr (needs_cleanup) {
      const auto destroy = [](void* erased) { std::destroy_at(static_cast<Callable*>(erased)); };
      cleanups_ = std::construct_at(cleanup, Cleanup{kept, destroy, cleanups_});
    }
    return {kept, [](void* erased, const StepContext& context) {
              (*static_cast<Callable*>(erased))(context);
            }};
  }

 private:
  struct Cleanup {
    void* callable;
    void (*destroy)(void* callable);
    const Cleanup* next;
  };

  template <class T>
  T* room_for() {
    return static_cast<T*>(memory_.allocate(sizeof(T), alignof(T)));
  }

  std::pmr::monotonic_buffer_resource memory_{2048, std::pmr::new_delete_resource()};
  const Cleanup* cleanups_ = nullptr;
};

}  // namespace ranvier::host
