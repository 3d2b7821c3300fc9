#include "nnapi/cases.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string_view>

#include "support/shared_data.h"

namespace ranvier::test {
namespace {

using nlohmann::json;

std::filesystem::path data_dir() { return shared_dir() / "conformance" / "nnapi"; }

// By the gzip command, since a cross build has no zlib to link.
std::string decompress(const std::filesystem::path& file) {
  std::string command = "gzip -dc <'";
  for (const char letter : file.string()) command += letter == '\'' ? "'\\''" : std::string{letter};
  std::FILE* stream = popen((command + "'").c_str(), "r");
  if (stream == nullptr) throw std::runtime_error("cannot start gzip");
  std::string text;
  std::array<char, 65536> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), stream)) {
    text.append(block.data(), count);
  }
  if (pclose(stream) != 0) throw std::runtime_error("cannot read " + file.string());
  return text;
}

Bytes decode_base64(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  Bytes bytes;
  std::uint32_t pending = 0;
  int bits = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    pending = pending << 6 | static_cast<std::uint32_t>(digits.find(digit));
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes.push_back(static_cast<std::uint8_t>(pending >> bits));
  }
  return bytes;
}

std::int32_t code_of(const json& name) {
  return static_cast<std::int32_t>(
      abi().constants.at("ANEURALNETWORKS_" + name.get<std::string>()));
}

Operand read_operand(const json& entry) {
  static const std::map<std::string, Lifetime> lifetimes{
      {"TEMPORARY_VARIABLE", Lifetime::temporary},
      {"SUBGRAPH_INPUT", Lifetime::input},
      {"SUBGRAPH_OUTPUT", Lifetime::output},
      {"CONSTANT_COPY", Lifetime::copied},
      {"CONSTANT_REFERENCE", Lifetime::mapped},
      {"SUBGRAPH", Lifetime::subgraph},
      {"NO_VALUE", Lifetime::no_value}};
  Operand operand{.type = code_of(entry.at("type")),
                  .dims = entry.at("dims"),
                  .lifetime = lifetimes.at(entry.at("lifetime")),
                  .data = decode_base64(entry.at("data").get_ref<const std::string&>()),
                  .scale = entry.at("scale"),
                  .zero_point = entry.at("zero_point"),
                  .is_ignored = entry.at("is_ignored")};
  if (entry.contains("per_channel")) {
    operand.channel_dim = entry["per_channel"].at("dim");
    entry["per_channel"].at("scales").get_to(operand.channel_scales);
  }
  return operand;
}

Subgraph read_subgraph(const json& entry) {
  Subgraph graph{{}, {}, entry.at("inputs"), entry.at("outputs")};
  for (const json& operand : entry.at("operands")) graph.operands.push_back(read_operand(operand));
  for (const json& op : entry.at("operations")) {
    graph.operations.push_back({code_of(op.at("name")), op.at("inputs"), op.at("outputs")});
  }
  return graph;
}

Case read_case(const json& entry) {
  Case test{entry.at("name"),
            entry.at("relaxed"),
            entry.at("expect_failure"),
            {},
            read_subgraph(entry.at("main")),
            {}};
  if (entry.contains("multinomial_tolerance")) {
    test.multinomial_tolerance = entry["multinomial_tolerance"].get<double>();
  }
  for (const json& graph : entry.at("referenced")) test.referenced.push_back(read_subgraph(graph));
  return test;
}

Abi read_abi() {
  const json facts = json::parse(std::ifstream(data_dir() / "abi.json"));
  Abi result;
  for (const json& function : facts.at("functions")) {
    std::string parameters;
    for (const json& parameter : function.at("params")) {
      parameters += (parameters.empty() ? "" : ", ") + parameter.at("type").get<std::string>();
    }
    result.functions[function.at("name")] = {
        function.at("symbol_version"),
        function.at("returns").get<std::string>() + "(" + parameters + ")"};
  }
  const auto add_constants = [&](const json& list) {
    for (const auto& item : list.items()) result.constants[item.key()] = item.value();
  };
  for (const json& list : facts.at("enums")) add_constants(list);
  for (const char* key : {"constants", "oem_constants", "values"}) add_constants(facts.at(key));
  for (const auto& item : facts["enums"].at("OperationCode").items()) {
    result.operation_names[item.value()] = item.key().substr(item.key().find('_') + 1);
  }
  for (const auto& item : facts.at("structs").items()) {
    const json& layout = item.value().at("lp64");
    result.structs[item.key()] = {layout.at("size"), layout.at("align"), layout.at("offsets")};
  }
  return result;
}

}  // namespace

std::vector<std::filesystem::path> case_files() {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(data_dir())) {
    if (entry.path().extension() == ".gz") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<Case> read_cases(const std::filesystem::path& file, const std::string& filter) {
  const bool wants_all = file.filename().string().find(filter) != std::string::npos;
  const std::string text = decompress(file);
  std::vector<Case> cases;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = std::string_view(text).substr(start, end - start);
    if (wants_all || line.find('"' + filter + '"') != std::string_view::npos) {
      cases.push_back(read_case(json::parse(line)));
    }
    start = end + 1;
  }
  return cases;
}

const Abi& abi() {
  static const Abi facts = read_abi();
  return facts;
}

}  // namespace ranvier::test
