#include "files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "text.h"

namespace ranvier::cli {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail_io(std::string_view action, const fs::path& path, int code = errno) {
  throw Error(ErrorKind::io, text("{}: cannot {}: {}", path.string(), action,
                                  std::generic_category().message(code)));
}

// Files under hidden names, which are removed unless they get their real ones.
class Drafts {
 public:
  Drafts() = default;
  Drafts(const Drafts&) = delete;
  Drafts& operator=(const Drafts&) = delete;
  ~Drafts() {
    for (const Draft& draft : drafts_) std::remove(draft.hidden.c_str());
  }

  void write(const NewFile& file) {
    std::error_code error;
    const fs::path folder = file.path.parent_path();
    fs::create_directories(folder, error);
    if (error) fail_io("make the folder", folder, error.value());
    if (fs::is_directory(file.path, error)) fail_io("write", file.path, EISDIR);

    const fs::path hidden = folder / text(".{}.{}", file.path.filename().string(), getpid());
    std::remove(hidden.c_str());  // A killed process with the same number may have left it.
    File stream(std::fopen(hidden.c_str(), "wbx"));
    if (!stream) fail_io("write", file.path);
    drafts_.push_back({hidden, file.path});
    const std::string& bytes = file.contents;
    if (std::fwrite(bytes.data(), 1, bytes.size(), stream.get()) != bytes.size() ||
        std::fclose(stream.release()) != 0) {
      fail_io("write", file.path);
    }
  }

  void publish() {
    for (const Draft& draft : drafts_) {
      if (std::rename(draft.hidden.c_str(), draft.path.c_str()) != 0) fail_io("write", draft.path);
    }
    drafts_.clear();
  }

 private:
  struct Draft {
    fs::path hidden;
    fs::path path;
  };
  std::vector<Draft> drafts_;
};

}  // namespace

std::string read_file(const fs::path& path) {
  const File stream(std::fopen(path.c_str(), "rb"));
  struct stat status{};
  if (!stream || fstat(fileno(stream.get()), &status) != 0) fail_io("open", path);
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
    throw Error(ErrorKind::io, text("{}: this is a device, not a file", path.string()));
  }
  std::string bytes;
  bytes.reserve(status.st_size);
  std::array<char, 65536> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), stream.get())) {
    bytes.append(block.data(), count);
  }
  if (std::ferror(stream.get()) != 0) fail_io("read", path);
  return bytes;
}

void write_files(std::span<const NewFile> files) {
  Drafts drafts;
  for (const NewFile& file : files) drafts.write(file);
  drafts.publish();
}

}  // namespace ranvier::cli
