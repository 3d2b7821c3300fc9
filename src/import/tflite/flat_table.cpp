#include "import/tflite/flat_table.h"

#include <flatbuffers/table.h>
#include <flatbuffers/verifier.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"

namespace ranvier::tflite {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as the file has them");

constexpr std::size_t offset_size = sizeof(flatbuffers::uoffset_t);
// The verifier asserts on more. A larger model keeps its weights after the FlatBuffer.
constexpr std::size_t largest_flatbuffer = FLATBUFFERS_MAX_BUFFER_SIZE - 1;

}  // namespace

FlatBuffer::FlatBuffer(std::span<const std::byte> bytes)
    : start_(reinterpret_cast<const std::uint8_t*>(bytes.data())),
      size_(std::min(bytes.size(), largest_flatbuffer)),
      allowance_(32 * bytes.size() + (std::size_t{64} << 20)) {}

FlatTable FlatBuffer::root() const { return table_at(start_); }

void FlatBuffer::charge(std::size_t bytes) const {
  if (bytes > allowance_) {
    fail(ErrorKind::limit, "the file unfolds into far more than its {} bytes", size_);
  }
  allowance_ -= bytes;
}

void FlatBuffer::fail_at(const std::uint8_t* place, const char* what) const {
  fail(ErrorKind::bad_model,
       "the file is truncated or damaged: {} at byte {} does not fit its {} bytes", what,
       place - start_, size_);
}

const std::uint8_t* FlatBuffer::follow(const std::uint8_t* offset) const {
  const flatbuffers::Verifier verifier(start_, size_);
  const auto distance = verifier.VerifyOffset(static_cast<std::size_t>(offset - start_));
  if (distance == 0) fail_at(offset, "the offset");
  return offset + distance;
}

FlatTable FlatBuffer::table_at(const std::uint8_t* offset) const {
  const std::uint8_t* table = follow(offset);
  if (!flatbuffers::Verifier(start_, size_).VerifyTableStart(table)) fail_at(table, "the table");
  return {this, table};
}

const std::uint8_t* FlatTable::locate(int field, std::size_t size) const {
  if (table_ == nullptr) return nullptr;
  const auto entry = static_cast<flatbuffers::voffset_t>(4 + 2 * field);
  const auto offset =
      reinterpret_cast<const flatbuffers::Table*>(table_)->GetOptionalFieldOffset(entry);
  if (offset == 0) return nullptr;
  const flatbuffers::Verifier verifier(buffer_->start_, buffer_->size_);
  if (!verifier.Verify(static_cast<std::size_t>(table_ - buffer_->start_) + offset, size)) {
    buffer_->fail_at(table_, "a field of the table");
  }
  return table_ + offset;
}

std::span<const std::byte> FlatTable::vector(int field, std::size_t element_size) const {
  const std::uint8_t* offset = locate(field, offset_size);
  if (offset == nullptr) return {};
  const std::uint8_t* list = buffer_->follow(offset);
  const flatbuffers::Verifier verifier(buffer_->start_, buffer_->size_);
  if (!verifier.VerifyVectorOrString(list, element_size)) buffer_->fail_at(list, "the list");
  return {reinterpret_cast<const std::byte*>(list + offset_size),
          flatbuffers::ReadScalar<flatbuffers::uoffset_t>(list) * element_size};
}

std::span<const std::byte> FlatTable::charged_vector(int field, std::size_t element_size) const {
  const std::span<const std::byte> elements = vector(field, element_size);
  if (!elements.empty()) buffer_->charge(elements.size());
  return elements;
}

std::string FlatTable::text(int field) const {
  const std::span<const std::byte> stored = charged_vector(field, 1);
  std::string letters(reinterpret_cast<const char*>(stored.data()), stored.size());
  // A converter's names come to tens of kilobytes.
  using Block [[gnu::vector_size(16)]] = std::uint8_t;
  const auto mask_controls = [](auto some) { return ((some < ' ') | (some == 0x7f)) ? '?' : some; };
  std::size_t at = 0;
  for (Block block; at + sizeof block <= letters.size(); at += sizeof block) {
    std::memcpy(&block, &letters[at], sizeof block);
    block = mask_controls(block);
    std::memcpy(&letters[at], &block, sizeof block);
  }
  for (; at < letters.size(); ++at)
    letters[at] = static_cast<char>(mask_controls(static_cast<std::uint8_t>(letters[at])));
  return letters;
}

FlatTable FlatTable::table(int field) const {
  const std::uint8_t* offset = locate(field, offset_size);
  return offset == nullptr ? FlatTable() : buffer_->table_at(offset);
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  // About what the importer makes of one entry.
  constexpr std::size_t bytes_for_each = 256;
  const std::span<const std::byte> offsets = vector(field, offset_size);
  if (offsets.empty()) return {};
  buffer_->charge(offsets.size() / offset_size * bytes_for_each);
  std::vector<FlatTable> entries;
  entries.reserve(offsets.size() / offset_size);
  for (std::size_t at = 0; at < offsets.size(); at += offset_size) {
    entries.push_back(buffer_->table_at(reinterpret_cast<const std::uint8_t*>(&offsets[at])));
  }
  return entries;
}

}  // namespace ranvier::tflite
