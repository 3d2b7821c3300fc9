#include "runtime/settings.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <limits>

#include "base/cpu_count.h"
#include "base/environment.h"
#include "base/error.h"
#include "runtime/backend_list.h"

namespace ranvier {
namespace {

template <class Number>
auto parser_of(const char* what) {
  return [what](const std::string& text) {
    Number number{};
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, number);
    if (parsed.ec != std::errc{} || parsed.ptr != end) {
      fail(ErrorKind::bad_option, "expected a number of {}, got '{}'", what, text);
    }
    return number;
  };
}

template <class Number>
Number not_negative(Number limit) {
  if (limit >= 0) return limit;
  fail(ErrorKind::bad_option, "a limit must be 0 or more, got {}", limit);
}

bool parse_switch(const std::string& text) {
  if (text != "0" && text != "1") fail(ErrorKind::bad_option, "expected 0 or 1, got '{}'", text);
  return text == "1";
}

// The option if it is set, or else the variable, or else `fallback`; each passed through `accept`.
// A fallback that takes time to find is given as a function.
template <class T, class Parse, class Fallback, class Accept>
T choose(const std::optional<T>& option, const char* variable, const Parse& parse,
         const Fallback& fallback, const Accept& accept) {
  if (option) return accept(*option);
  if (const auto text = environment_variable(variable)) {
    return with_context(variable, [&] { return T(accept(parse(*text))); });
  }
  if constexpr (std::is_invocable_v<Fallback>) {
    return accept(fallback());
  } else {
    return accept(T(fallback));
  }
}

}  // namespace

Settings resolve_settings(const Options& options) {
  constexpr std::identity as_is;
  Settings settings;
  settings.backend =
      choose(options.backend, "RANVIER_BACKEND", as_is, std::string("cpu"),
             [](const std::string& list) { return join(parse_backend_names(list), ","); });
  settings.threads =
      choose(options.threads, "RANVIER_THREADS", parser_of<int>("threads"), default_threads,
             [](int threads) {
               if (threads < 1)
                 fail(ErrorKind::bad_option, "threads must be 1 or more, got {}", threads);
               return std::min(threads, max_threads);
             });
  settings.exact = choose(options.exact, "RANVIER_EXACT", parse_switch, false, as_is);
  settings.isa =
      choose(options.isa, "RANVIER_ISA", as_is, to_string(host_isas().back()),
             [](const std::string& name) { return to_string(best_isa(parse_isa(name))); });
  settings.strict = choose(options.strict, "RANVIER_STRICT", parse_switch, false, as_is);
  settings.device = choose(options.device, "RANVIER_DEVICE", as_is, std::string(), as_is);
  settings.bf16 = choose(options.bf16, "RANVIER_BF16", parse_switch, false, as_is);
  return settings;
}

RunOptions resolve_run_options(RunOptions options, const ModelLimits& limits) {
  constexpr double never = std::numeric_limits<double>::infinity();
  const double timeout = choose(options.timeout_seconds, "RANVIER_TIMEOUT",
                                parser_of<double>("seconds"), never, not_negative<double>);
  options.timeout_seconds = timeout == never ? std::nullopt : std::optional(timeout);
  options.max_bytes = options.max_bytes.value_or(limits.bytes);
  options.max_loop_iterations = choose(options.max_loop_iterations, "RANVIER_MAX_ITERATIONS",
                                       parser_of<std::int64_t>("iterations"),
                                       std::int64_t{100'000'000}, not_negative<std::int64_t>);
  return options;
}

ModelLimits resolve_limits(const Limits& limits) {
  constexpr ModelLimits defaults;
  const auto up_to = [](int most) {
    return [most](int limit) {
      if (limit > most)
        fail(ErrorKind::bad_option, "that limit may be at most {}, got {}", most, limit);
      return not_negative(limit);
    };
  };
  return {
      choose(limits.max_bytes, "RANVIER_MAX_BYTES", parser_of<std::size_t>("bytes"), defaults.bytes,
             std::identity{}),
      choose(limits.max_operations, "RANVIER_MAX_OPERATIONS", parser_of<std::int64_t>("operations"),
             defaults.operations, not_negative<std::int64_t>),
      choose(limits.max_nodes, "RANVIER_MAX_NODES", parser_of<std::int64_t>("nodes"),
             defaults.nodes, not_negative<std::int64_t>),
      choose(limits.max_depth, "RANVIER_MAX_DEPTH", parser_of<int>("levels"), defaults.depth,
             up_to(ModelLimits::deepest)),
      choose(limits.max_rank, "RANVIER_MAX_RANK", parser_of<int>("axes"), defaults.rank,
             up_to(Shape::max_rank))};
}

CompileOptions compile_options(const Settings& settings, const ModelLimits& limits) {
  return {.rounding = settings.exact ? Rounding::exact : Rounding::nearest_even,
          .isa = parse_isa(settings.isa),
          .threads = settings.threads,
          .bf16 = settings.bf16,
          .strict = settings.strict,
          .limits = limits};
}

}  // namespace ranvier
