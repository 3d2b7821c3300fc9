#pragma once

#include <type_traits>
#include <utility>

namespace ranvier {

template <class Signature>
class FunctionRef;

/// Refers to a callable that outlives it. Unlike std::function, it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, FunctionRef>)
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor): stands in for it
      : callable_(&callable), call_([](const void* erased, Args... arguments) -> Result {
          return (*static_cast<const Callable*>(erased))(std::forward<Args>(arguments)...);
        }) {}

  Result operator()(Args... arguments) const {
    return call_(callable_, std::forward<Args>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace ranvier
