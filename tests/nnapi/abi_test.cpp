// The library and its headers against the facts of Android's.

#include <dlfcn.h>
#include <elf.h>
#include <gmock/gmock.h>

#include <cstddef>
#include <fstream>
#include <set>
#include <sstream>

#include "nnapi/cases.h"
#include "support/shared_data.h"

namespace ranvier::test {
namespace {

std::string read_file(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

struct DynamicFacts {
  std::set<std::string> exports;
  std::string soname;
};

DynamicFacts read_dynamic_facts(const std::string& image) {
  const auto at = [&]<class T>(std::size_t offset, T value) {
    std::memcpy(&value, &image.at(offset), sizeof value);
    return value;
  };
  const Elf64_Ehdr header = at(0, Elf64_Ehdr{});
  const auto section = [&](std::size_t index) {
    return at(header.e_shoff + index * sizeof(Elf64_Shdr), Elf64_Shdr{});
  };
  DynamicFacts facts;
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_DYNSYM && table.sh_type != SHT_DYNAMIC) continue;
    const char* strings = &image.at(section(table.sh_link).sh_offset);
    for (std::size_t offset = 0; offset < table.sh_size; offset += table.sh_entsize) {
      if (table.sh_type == SHT_DYNAMIC) {
        const Elf64_Dyn entry = at(table.sh_offset + offset, Elf64_Dyn{});
        if (entry.d_tag == DT_SONAME) facts.soname = strings + entry.d_un.d_val;
        continue;
      }
      // The absolute symbols are the names of the two versions.
      const Elf64_Sym symbol = at(table.sh_offset + offset, Elf64_Sym{});
      if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
          ELF64_ST_BIND(symbol.st_info) != STB_LOCAL) {
        facts.exports.insert(strings + symbol.st_name);
      }
    }
  }
  return facts;
}

// The headers without comments and directives, and with single spaces.
std::string header_code() {
  std::string code;
  for (const auto& file : std::filesystem::directory_iterator(source_dir() / "include/android")) {
    std::string text = read_file(file);
    for (const auto& [open, close] :
         {std::pair<std::string, std::string>{"/*", "*/"}, {"#", "\n"}}) {
      for (std::size_t start = 0; (start = text.find(open, start)) != std::string::npos;) {
        text.erase(start, text.find(close, start) + close.size() - start);
      }
    }
    std::istringstream words(text);
    for (std::string word; words >> word;) code += (code.ends_with('(') ? "" : " ") + word;
  }
  return code;
}

// As abi.json has it: the result, and the parameters without their names.
std::string declaration_of(const std::string& code, const std::string& name) {
  const std::size_t start = code.find(' ' + name + '(');
  if (start == std::string::npos) return "missing";
  const std::size_t result = code.rfind(' ', start - 1) + 1;
  const std::size_t first = start + name.size() + 2;
  std::istringstream list(code.substr(first, code.find(')', first) - first));
  std::string parameters;
  for (std::string parameter; std::getline(list, parameter, ',') && parameter != "void";) {
    parameters += (parameters.empty() ? "" : ",") + parameter.substr(0, parameter.rfind(' '));
  }
  return code.substr(result, start - result) + "(" + parameters + ")";
}

TEST(Abi, TheLibraryExportsAndroidsFunctionsAndNothingElse) {
  RANVIER_NEEDS_SHARED_DATA();
  const DynamicFacts facts = read_dynamic_facts(read_file(RANVIER_NNAPI_LIBRARY));
  EXPECT_EQ(facts.soname, "libneuralnetworks.so");
  std::set<std::string> names;
  for (const auto& [name, function] : abi().functions) {
    names.insert(name);
    EXPECT_NE(dlvsym(RTLD_DEFAULT, name.c_str(), function.version.c_str()), nullptr) << name;
  }
  EXPECT_EQ(facts.exports, names);
}

TEST(Abi, TheHeadersDeclareAndroidsFunctionsAndConstants) {
  RANVIER_NEEDS_SHARED_DATA();
  const std::string code = header_code();
  for (const auto& [name, function] : abi().functions) {
    EXPECT_EQ(declaration_of(code, name), function.declaration) << name;
  }
  for (const auto& [name, value] : abi().constants) {
    if (!name.starts_with("ANEURALNETWORKS_")) continue;
    const std::size_t start = code.find(' ' + name + " = ");
    ASSERT_NE(start, std::string::npos) << name;
    EXPECT_EQ(std::stoll(code.substr(start + name.size() + 4, 20)), value) << name;
  }
  EXPECT_EQ(ANeuralNetworks_getRuntimeFeatureLevel(),
            abi().constants.at("ANEURALNETWORKS_FEATURE_LEVEL_8"));
  EXPECT_EQ(ANeuralNetworks_getDefaultLoopTimeout(), abi().constants.at("default_loop_timeout_ns"));
  EXPECT_EQ(ANeuralNetworks_getMaximumLoopTimeout(), abi().constants.at("maximum_loop_timeout_ns"));
}

template <class T>
void expect_layout(const std::string& name, const std::vector<std::size_t>& offsets) {
  const Abi::Struct& layout = abi().structs.at(name);
  EXPECT_EQ(sizeof(T), layout.size) << name;
  EXPECT_EQ(alignof(T), layout.alignment) << name;
  EXPECT_EQ(offsets, layout.offsets) << name;
}

TEST(Abi, StructsHaveAndroidsLayout) {
  RANVIER_NEEDS_SHARED_DATA();
  using Type = ANeuralNetworksOperandType;
  using Params = ANeuralNetworksSymmPerChannelQuantParams;
  expect_layout<Type>(
      "ANeuralNetworksOperandType",
      {offsetof(Type, type), offsetof(Type, dimensionCount), offsetof(Type, dimensions),
       offsetof(Type, scale), offsetof(Type, zeroPoint)});
  expect_layout<Params>(
      "ANeuralNetworksSymmPerChannelQuantParams",
      {offsetof(Params, channelDim), offsetof(Params, scaleCount), offsetof(Params, scales)});
}

}  // namespace
}  // namespace ranvier::test
