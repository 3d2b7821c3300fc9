#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>

#include "arguments.h"
#include "ranvier/ranvier.h"
#include "text.h"

namespace ranvier::cli {
namespace {

template <class Accepts>
CLI::Validator number_that(const std::string& wanted, Accepts accepts) {
  const auto complaint = [=](const std::string& word) {
    char* end = nullptr;
    const double value = std::strtod(word.c_str(), &end);
    const bool is_number = !word.empty() && *end == '\0' && std::isfinite(value);
    return is_number && accepts(value) ? "" : text("expected {}, got '{}'", wanted, word);
  };
  return {complaint, ""};
}

CLI::Validator whole_number_from(int least) {
  return number_that(text("a whole number from {} to 100000000", least), [=](double value) {
    return value >= least && value <= 1e8 && value == std::floor(value);
  });
}

CLI::Validator positive_number() {
  return number_that("a number above 0", [](double value) { return value > 0; });
}

CLI::App* add_command(CLI::App& app, Arguments& arguments, Command command, const char* name,
                      const char* description, const char* examples) {
  CLI::App* sub = app.add_subcommand(name, description);
  sub->callback([&arguments, command] { arguments.command = command; });
  sub->footer(examples);
  sub->add_option("MODEL", arguments.model, "A .tflite or .onnx file")->required()->type_name("");
  sub->add_flag("--json", arguments.json, "Print one JSON object instead of text");
  return sub;
}

// What every command that runs the model takes.
void add_run_options(CLI::App& sub, Arguments& arguments) {
  Options& options = arguments.options;
  sub.add_option("FILE", arguments.files, "Inputs in the model's order: .npy, JPEG, PNG or BMP")
      ->type_name("");
  sub.add_option("--input", arguments.named_files, "An input, by its name or number if given")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  sub.add_option("--mean", arguments.normalization.mean,
                 "Pixels of 0 to 255 become (pixel - mean) / std")
      ->type_name("X|R,G,B")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(number_that("a number", [](double) { return true; }));
  sub.add_option("--std", arguments.normalization.stddev, "Both default to what suits the model")
      ->type_name("X|R,G,B")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(positive_number());
  sub.add_option("--backend", options.backend, "cpu (the default), or reference for plain loops")
      ->type_name("NAME");
  sub.add_option("--threads", options.threads, "The most threads to use")
      ->type_name("N")
      ->check(whole_number_from(1));
  sub.add_flag_callback(
      "--exact", [&options] { options.exact = true; },
      "Round integers as TensorFlow Lite 2.19's reference kernels do");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  CLI::App* run = add_command(app, arguments, Command::run, "run", "Run a model once",
                              "Examples:\n"
                              "  ranvier run mobilenet.tflite cat.jpg --labels labels.txt\n"
                              "  ranvier run model.tflite --input audio=x.npy --output-dir out");
  add_run_options(*run, arguments);
  run->add_option("--output-dir", arguments.output_dir, "Write each output to DIR/output_<i>.npy")
      ->type_name("DIR")
      ->check([](const std::string& name) { return name.empty() ? "the name is empty" : ""; });
  run->add_option("--labels", arguments.labels, "The names of the classes, one to a line")
      ->type_name("FILE");
  run->add_option("--top", arguments.top, "How many classes to print (default 5)")
      ->type_name("N")
      ->check(whole_number_from(1));

  add_command(app, arguments, Command::info, "info",
              "Show a model's inputs, outputs, operators and size",
              "Example:\n  ranvier info mobilenet.tflite");

  CLI::App* bench =
      add_command(app, arguments, Command::bench, "bench", "Time loading and running a model",
                  "Inputs that are not given are made up.\n\n"
                  "Example:\n  ranvier bench mobilenet.tflite --threads 1 --json");
  add_run_options(*bench, arguments);
  CLI::Option* seconds =
      bench->add_option("--seconds", arguments.seconds, "How long to time for (default 1)")
          ->type_name("S")
          ->check(positive_number());
  bench->add_option("--runs", arguments.runs, "Time exactly this many runs instead")
      ->type_name("N")
      ->check(whole_number_from(1))
      ->excludes(seconds);
  bench->add_option("--warmup", arguments.warmup, "Untimed runs after the first (default 3)")
      ->type_name("N")
      ->check(whole_number_from(0));

  CLI::App* profile =
      add_command(app, arguments, Command::profile, "profile",
                  "Show each step's kernel, time, and share of the core's limit",
                  "It uses one thread unless told otherwise. Inputs that are not given are made "
                  "up.\n\nExample:\n  ranvier profile mobilenet.tflite cat.jpg");
  add_run_options(*profile, arguments);
  profile->add_option("--runs", arguments.runs, "Take the median of this many runs (default 21)")
      ->type_name("N")
      ->check(whole_number_from(1));
}

}  // namespace

std::optional<Arguments> parse_command_line(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Ranvier runs neural networks.", "ranvier");
  app.set_version_flag("--version", text("ranvier {}", version()));
  app.require_subcommand(1);
  app.footer(
      "Example:\n  ranvier run mobilenet.tflite cat.jpg --labels labels.txt\n\n"
      "Exit status: 0 for success, 1 for a bad model or input, 2 for bad usage.");
  add_commands(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    throw Error(ErrorKind::bad_option,
                chosen.empty()
                    ? text("expected run, info, bench or profile{}; see 'ranvier --help'",
                           count > 1 ? text(", got '{}'", words[1]) : "")
                    : text("{}; see 'ranvier {} --help'", error.what(), chosen[0]->get_name()));
  }
  return arguments;
}

}  // namespace ranvier::cli
