#include "runtime/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/cpu_count.h"
#include "base/environment.h"
#include "base/error.h"

namespace ranvier {
namespace {

int parse_threads(const std::string& text) {
  int threads = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, threads);
  if (parsed.ec != std::errc{} || parsed.ptr != end) {
    fail(ErrorKind::bad_option, "expected a number of threads, got '{}'", text);
  }
  return threads;
}

bool parse_switch(const std::string& text) {
  if (text != "0" && text != "1") fail(ErrorKind::bad_option, "expected 0 or 1, got '{}'", text);
  return text == "1";
}

// The option if it is set, or else the variable, or else `fallback`; each passed through `accept`.
template <class T, class Parse, class Accept>
T choose(const std::optional<T>& option, const char* variable, const Parse& parse,
         const T& fallback, const Accept& accept) {
  if (option) return accept(*option);
  if (const auto text = environment_variable(variable)) {
    return with_context(variable, [&] { return T(accept(parse(*text))); });
  }
  return accept(fallback);
}

}  // namespace

std::span<const Backend* const> all_backends() {
  static const std::array backends{&cpu_backend(), &reference_backend()};
  return backends;
}

const Backend& find_backend(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Backend* backend : all_backends()) {
    if (backend->name() == name) return *backend;
    names.push_back(backend->name());
  }
  fail(ErrorKind::bad_option, "unknown back end '{}'; the names are {}", name, join(names));
}

Settings resolve_settings(const Options& options) {
  constexpr std::identity as_is;
  Settings settings;
  settings.backend =
      choose(options.backend, "RANVIER_BACKEND", as_is, std::string(all_backends()[0]->name()),
             [](const std::string& name) { return std::string(find_backend(name).name()); });
  settings.threads =
      choose(options.threads, "RANVIER_THREADS", parse_threads, available_cpus(), [](int threads) {
        if (threads < 1) fail(ErrorKind::bad_option, "threads must be 1 or more, got {}", threads);
        return std::min(threads, max_threads);
      });
  settings.exact = choose(options.exact, "RANVIER_EXACT", parse_switch, false, as_is);
  settings.isa =
      choose(options.isa, "RANVIER_ISA", as_is, to_string(host_isas().back()),
             [](const std::string& name) { return to_string(best_isa(parse_isa(name))); });
  return settings;
}

CompileOptions compile_options(const Settings& settings) {
  return {settings.exact ? Rounding::exact : Rounding::nearest_even, parse_isa(settings.isa),
          settings.threads};
}

}  // namespace ranvier
